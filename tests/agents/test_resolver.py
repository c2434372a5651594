"""Every function and command takes a name to mean the same model."""

import shutil

import pytest

from rlgym_sb3 import load_agent
from rlgym_sb3.agents.name_resolution import ModelKind, find_player, numbered_run, resolve
from rlgym_sb3.agents.storage.checkpoints import choose_checkpoint
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.enjoy import enjoy
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint
from rlgym_sb3.training.checkpoints.warm_start import WarmStart
from tests.training.runs import start


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return start(tmp_path_factory.mktemp("resolver"), "save_freq: 64", "eval_freq: 0", verbose=0)


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "ppo" / trained.name)


def watched_steps(name, **flags):
    shown = enjoy(name, no_render=True, n_timesteps=1, verbose=0, **flags)["players"][0]
    return int(shown.split(", ")[1].removesuffix(" steps"))


def steps_by_each(name):
    return {load_agent(name).steps, find_player(name).steps, WarmStart(str(name)).steps, watched_steps(name)}


@pytest.mark.parametrize(
    ("within", "kind", "steps"),
    [
        ("", ModelKind.CHECKPOINT, 128),
        ("rl_model_64_steps.zip", ModelKind.CHECKPOINT, 64),
        ("rl_model_64_steps", ModelKind.CHECKPOINT, 64),
        ("Soccar1v1-v1.agent", ModelKind.AGENT, 128),
    ],
)
def test_a_path_is_one_model(run, within, kind, steps):
    assert resolve(run / within).kind is kind
    assert steps_by_each(run / within) == {steps}


def test_a_damaged_checkpoint_is_passed_over_by_all(run):
    for name in ("rl_model_128_steps.zip", "Soccar1v1-v1.zip"):
        (run / name).write_bytes(b"half")
    with pytest.warns(UserWarning, match="rl_model_128_steps.zip is damaged"):
        steps = {*steps_by_each(run), Checkpoint.latest_of(run).state.steps}
    assert steps == {64}


def test_a_run_without_checkpoints_is_its_agent(run):
    for file in list(run.rglob("*.zip")):
        file.unlink()
    assert resolve(run).kind is ModelKind.AGENT
    assert steps_by_each(run) == {128}


@pytest.mark.parametrize("wanted", [62, 64])
def test_a_rollback_and_enjoy_choose_the_same_checkpoint(run, wanted):
    assert Checkpoint(choose_checkpoint(run, wanted)).state.steps == watched_steps(run, load_checkpoint=wanted) == 64


def test_a_built_in_bot_is_never_a_folder_of_its_name(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run.rename("striker")
    assert resolve("striker") is None
    assert not hasattr(load_agent("striker"), "steps")
    with pytest.raises(UsageError, match="no run, checkpoint or agent striker"):
        WarmStart("striker")
    assert steps_by_each("./striker") == {128}


def test_a_zoo_name_and_the_flags_of_rl_zoo(run, tmp_path):
    assert resolve("ppo/TouchBall-v0").kind is ModelKind.AGENT
    assert WarmStart("ppo/TouchBall-v0").steps == load_agent("ppo/TouchBall-v0").steps
    assert numbered_run(tmp_path, "ppo", "Soccar1v1-v1", 0, or_in_the_zoo=False) == run


def test_the_files_of_sb3s_callback_count_only_where_there_are_no_others(run, tmp_path):
    (plain := tmp_path / "plain").mkdir()
    (tmp_path / "data").write_text("{}")
    for folder in (run, plain):
        shutil.make_archive(str(folder / "rl_model_999_steps"), "zip", tmp_path, "data")
    assert resolve(run, "last").path.name == "rl_model_128_steps.zip"
    for wanted in ("last", 999):
        assert resolve(plain, wanted)[:2] == (ModelKind.SB3_ZIP, plain / "rl_model_999_steps.zip")
