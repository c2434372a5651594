import io

import pytest
import torch
from PIL import Image
from stable_baselines3 import PPO
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.training.runs import start, write

pytestmark = pytest.mark.usefixtures("short_probe", "brief_duels")

EVALUATED = ("batch_size: 32", "eval_freq: 64", "eval_episodes: 1", "eval_opponents: chaser")


def test_each_evaluation_leaves_a_clip_for_tensorboard_and_wandb_and_changes_no_weight(tmp_path, own_wandb):
    run = start(tmp_path, *EVALUATED, "track: true", "wandb: {mode: offline}", eval_clip=0.4)
    clips = [(run / "clips" / f"{steps}_steps.gif").read_bytes() for steps in (64, 128)]
    assert [Image.open(io.BytesIO(clip)).n_frames for clip in clips] == [10, 10]
    images = EventAccumulator(str(run)).Reload().Images("eval/clip")
    assert [(own.step, own.encoded_image_string) for own in images] == list(zip((64, 128), clips, strict=True))
    assert {file.read_bytes() for file in (run / "wandb").glob("offline-run-*/**/*.gif")} == set(clips)
    weights = [PPO.load(own / "Soccar1v1-v1.zip").policy.state_dict() for own in (run, start(tmp_path, *EVALUATED))]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    "env", ["Shoot-v0", "tests.tools.watching.envs:with_own_observation", "tests.tools.watching.envs:Lamp-v0"]
)
def test_every_kind_of_env_has_clips(tmp_path, env):
    run = start(tmp_path, *EVALUATED, "n_timesteps: 64", env=env, eval_clip=0.4)
    with Image.open(run / "clips/64_steps.gif") as clip:
        assert clip.n_frames == 10


def test_an_env_that_cannot_be_drawn_is_refused_before_the_training(tmp_path, refusal):
    flags = ["-conf", write(tmp_path, *EVALUATED), "-f", tmp_path / "logs", "--eval-clip", 1]
    assert "eval_clip: this env is not Rocket League" in refusal("--env", "tests.toys:walk_env", *flags)
    assert not (tmp_path / "logs").exists()
