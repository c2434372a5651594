import shutil
import signal
import subprocess
import sys
import time
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image, ImageGrab
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import load_results

from rlgym_sb3 import Task, save_agent
from rlgym_sb3.__main__ import main
from rlgym_sb3.enjoy import enjoy
from rlgym_sb3.game.rendering.panel import Panel
from rlgym_sb3.game.rendering.pitch import SIZE
from rlgym_sb3.game.rendering.style import GRASS
from rlgym_sb3.game.rendering.window import Window
from rlgym_sb3.tools import watching
from rlgym_sb3.train import train
from tests import signals
from tests.agents.envs import delayed_env
from tests.agents.models import lively
from tests.game.rendering.pictures import changed, pixels_of, read_video
from tests.training.runs import start

pytestmark = pytest.mark.usefixtures("short_probe")


@pytest.fixture(scope="module")
def run(tmp_path_factory, short_probe, brief_duels):
    """Of Soccar1v1-v1, with checkpoints at 64, 128 and 192 steps."""
    settings = ("n_timesteps: 192", "save_freq: 64", "eval_freq: 64", "eval_episodes: 1", "eval_opponents: idle")
    return start(tmp_path_factory.mktemp("watching"), *settings, verbose=0)


@pytest.fixture
def charted(monkeypatch):
    """The figures of each step, as the panel gets them."""
    steps, add_step = [], Panel.add_step
    monkeypatch.setattr(Panel, "add_step", lambda panel, figures: (steps.append(figures), add_step(panel, figures)))
    return steps


def test_a_video_lasts_as_long_as_the_play_at_any_tick_skip(run, tmp_path, capsys):
    file = tmp_path / "out.mp4"
    main(["enjoy", str(run), "chaser", "--video", str(file), "--seconds", "2", "--env-kwargs", "tick_skip:30"])
    facts, frames = read_video(file)
    assert (facts["duration"], facts["size"], len(frames)) == (2, SIZE, 60)
    assert all(len(changed(*pair, 40)) > 10 for pair in pairwise(frames[30:]))
    assert "[Soccar1v1-v1_1, 192 steps] 0 - 0 [chaser]" in capsys.readouterr().out


def test_a_gif_does_too(tmp_path):
    enjoy("chaser", video=tmp_path / "out.gif", n_timesteps=15)
    with Image.open(tmp_path / "out.gif") as gif:
        assert gif.n_frames * gif.info["duration"] == 1000


@pytest.mark.parametrize("env", [None, Task().to_rlgym], ids=["task", "factory"])
def test_each_goal_goes_to_the_team_that_scored(env):
    (for_blue, none), (neither, for_orange) = (
        enjoy(*players, env=env, no_render=True, seconds=40, seed=0)["goals"]
        for players in (("sweeper", "idle"), ("idle", "sweeper"))
    )
    assert min(for_blue, for_orange) >= 2
    assert none == neither == 0


class Clock:
    def __init__(self, tick_skip):
        self.tick_skip, self.calls = tick_skip, []

    def __deepcopy__(self, memo):
        return self

    def __call__(self, agent, state):
        self.calls.append((agent, state.tick_count, np.linalg.norm(state.cars[agent].physics.linear_velocity[:2])))
        return [self.tick_skip == 3, 0, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("env", [None, Task().to_rlgym], ids=["task", "factory"])
def test_two_players_in_one_match_keep_their_own_cars_and_paces(env):
    blue, orange = Clock(3), Clock(20)
    enjoy(blue, orange, env=env, no_render=True, seconds=1)
    for bot, agent in ((blue, "blue-0"), (orange, "orange-0")):
        assert [call[:2] for call in bot.calls[2:]] == [(agent, tick) for tick in range(0, 120, bot.tick_skip)]
    assert blue.calls[-1][2] > 500 > 1 > orange.calls[-1][2]


def test_a_seed_repeats_a_show(run):
    rewards = [enjoy(run, "striker", no_render=True, seconds=40, seed=seed)["mean_return"] for seed in (1, 1, 2)]
    assert rewards[0] == rewards[1] != rewards[2]


@pytest.mark.parametrize(
    ("flags", "steps"),
    [([], 192), (["--exp-id", "1", "--load-checkpoint", "128"], 128), (["--load-last-checkpoint"], 192)],
)
def test_rl_zoos_flags_find_the_model(run, flags, steps, capsys):
    idle = ["--n-envs", "1", "--device", "cpu", "--norm-reward", "--custom-objects", "-P", "--deterministic"]
    main(
        [
            "enjoy",
            "--algo",
            "ppo",
            "--env",
            "Soccar1v1-v1",
            "-f",
            str(run.parents[1]),
            "--no-render",
            "-n",
            "15",
            *flags,
            *idle,
        ]
    )
    assert f"1 seconds of play; [Soccar1v1-v1_1, {steps} steps]" in capsys.readouterr().out


def test_the_best_model_is_the_one_that_the_run_kept(run):
    best = enjoy(run / "best_model.agent", no_render=True, n_timesteps=1)["players"]
    assert enjoy(run, load_best=True, no_render=True, n_timesteps=1)["players"] == best


def test_a_drill_keeps_its_own_starts_and_counts_successes(tmp_path):
    summary = enjoy("chaser", env="TouchBall-v0", no_render=True, seed=0, reward_log=tmp_path)
    assert summary["episodes"] > 8
    assert summary["success_rate"] > 0.7
    assert load_results(tmp_path)["r"].mean() == pytest.approx(summary["mean_return"])
    enjoy("idle", env="TouchBall-v0", no_render=True, n_timesteps=1, reward_log=tmp_path)
    assert len(load_results(tmp_path / "set_aside_1")) == summary["episodes"]


def test_the_panel_has_the_value_and_the_terms_that_add_up_to_the_reward(run, tmp_path, charted):
    enjoy(run, "chaser", video=tmp_path / "out.mp4", seconds=1, panel=True)
    assert read_video(tmp_path / "out.mp4")[0]["size"][0] > SIZE[0]
    value, whole, *terms = np.array([list(step.values()) for step in charted[1:]]).swapaxes(0, 1)
    assert list(charted[-1])[2:4] == ["goal", "touch"]
    np.testing.assert_allclose(sum(terms), whole, atol=1e-6)
    assert whole[-1, 1] > 0.01
    assert np.isfinite(value).tolist() == [[True, False]] * len(value)


def test_an_agent_of_a_users_env_plays_without_it_and_shows_its_rewards_with_it(tmp_path, charted):
    run = start(tmp_path, "eval_freq: 0", env="tests.tools.watching.envs:with_own_observation", verbose=0)
    enjoy(run, video=tmp_path / "out.mp4", n_timesteps=2, panel=True)
    assert list(charted[-1])[2:] == ["GoalReward", "TouchReward"]
    next(run.glob("*/signature")).unlink()
    with pytest.warns(UserWarning, match="No rewards are shown.*--trust"):
        enjoy(run, video=tmp_path / "out.mp4", n_timesteps=2, panel=True)
    assert list(charted[-1]) == ["critic's value"]
    enjoy(run, video=tmp_path / "out.mp4", n_timesteps=2, panel=True, trust=True)
    assert list(charted[-1])[2:] == ["GoalReward", "TouchReward"]


def test_a_runs_env_comes_with_its_arguments_and_scheduled_values(tmp_path, charted):
    env, settings = (
        "tests.tools.watching.envs:with_spirit",
        ("env_kwargs: {team_size: 2}", "reward_weights: {Spirit: 10}"),
    )
    start(tmp_path, "eval_freq: 0", "shared_info: {spirit: {0: 0, 128: 0.5}}", *settings, env=env, verbose=0)
    enjoy(env=env, folder=tmp_path / "logs", video=tmp_path / "out.mp4", n_timesteps=2, panel=True)
    assert charted[-1]["Spirit"] == [10 * 0.5 * 4] * 2


def test_a_task_with_hooks_is_played_once_it_is_named(tmp_path):
    start(tmp_path, "eval_freq: 0", "batch_size: 32", env=(env := "tests.tools.watching.envs:HOOKED_DRILL"), verbose=0)
    assert enjoy(env=env, folder=tmp_path / "logs", no_render=True, seconds=1)["mean_return"] == 3 * 0.25


def test_a_wrapper_does_not_change_the_return_that_is_reported(tmp_path):
    settings = (
        "eval_freq: 0",
        "batch_size: 32",
        "env_wrapper: {gymnasium.wrappers.ClipReward: {min_reward: 0, max_reward: 0.1}}",
    )
    run = start(tmp_path, *settings, env="tests.tools.watching.envs:Lamp-v0", verbose=0)
    assert enjoy(run, no_render=True, seconds=2)["mean_return"] == 5


def test_following_changes_to_each_new_checkpoint_and_outlasts_a_damaged_one(run, tmp_path, monkeypatch, capsys):
    copy = shutil.copytree(run, tmp_path / run.name)
    events = {
        16: lambda: train(resume=copy, conf_file=run.parents[2] / "conf.yml", n_timesteps=256, eval_freq=0, verbose=0),
        400: (copy / "rl_model_999_steps.zip").touch,
    }

    def opponent(agent, state):
        events.pop(state.tick_count, lambda: None)()
        return [0] * 8

    monkeypatch.setattr(watching, "_SECONDS_BETWEEN_LOOKS", 0)
    with pytest.warns(UserWarning, match="agent before it plays on, as .*rl_model_999_steps.zip is damaged"):
        summary = enjoy(copy, opponent, follow=True, no_render=True, seconds=6)
    assert summary["players"][0] == "Soccar1v1-v1_1, 256 steps"
    assert capsys.readouterr().out.count("Now playing") == 1


def test_a_gymnasium_agent_is_recorded_as_its_env_draws_itself(tmp_path):
    save_agent(PPO("MlpPolicy", "tests.tools.watching.envs:Lamp-v0"), tmp_path / "agent")
    summary = enjoy(tmp_path / "agent", video=tmp_path / "out.mp4", seconds=2)
    facts, frames = read_video(tmp_path / "out.mp4")
    assert (summary["steps"], summary["episodes"], summary["mean_return"], facts["duration"]) == (10, 2, 5, 2)
    np.testing.assert_allclose([frame.mean() for frame in frames[3::6]], [50, 100, 150, 200, 0] * 2, atol=4)


def test_a_window_plays_at_real_speed_until_it_is_closed(display, monkeypatch):
    show, seen = Window.show, []

    def show_and_look(window, picture):
        show(window, picture)
        seen.append(time.monotonic())
        if seen[-1] - seen[0] > 1:
            seen.append(ImageGrab.grab(xdisplay=display))
            window._root.focus_force()
            window._root.event_generate("<Escape>")

    monkeypatch.setattr(Window, "show", show_and_look)
    began = time.monotonic()
    assert 0 < enjoy("chaser")["seconds"] <= time.monotonic() - began + 0.1
    assert len(pixels_of(seen[-1], GRASS[0], 0)) > 100_000


def test_ctrl_c_keeps_the_video_so_far(tmp_path):
    command = [sys.executable, "-m", "rlgym_sb3.enjoy", "chaser", "--video", tmp_path / "out.mp4", "--seconds", "1e6"]
    with subprocess.Popen(command, start_new_session=True) as process:
        while process.poll() is None and not any(file.stat().st_size for file in tmp_path.iterdir()):
            time.sleep(0.05)
        signals.send(signals.interpreters(process.pid)[0].pid, signal.SIGINT)
    assert process.returncode == 0
    assert read_video(tmp_path / "out.mp4")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("chaser --video out.avi", "ends in .mp4 or .gif"),
        ("chaser --no-render --seconds 0", "must be above 0"),
        ("chaser --no-render --seconds .nan", "must be above 0"),
        ("chaser --no-render --panel", "--panel needs"),
        ("chaser --no-render --follow", "--follow takes a run"),
        ("chaser --no-render --load-best", "only a run has checkpoints"),
        ("chaser idle --opponent striker", "two opponents"),
        ("chasr --no-render", "Did you mean 'chaser'"),
        ("chaser idle --env Shoot-v0 --no-render", "no car for idle"),
        ("chaser --env CartPole-v1 --no-render", "not Rocket League"),
        ("chaser --env tests.toys:walk_env --no-render", "not Rocket League"),
        ("chaser --no-render --env-kwargs teamsize:2", "Did you mean 'team_size'"),
        ("{run} --no-render --load-checkpoint 5", "no checkpoint at 5. Choose from: "),
        ("{run} --no-render --load-best --follow", "only one of"),
        ("{run} --no-render --algo ppo", "one is named already"),
        ("-f {logs} --no-render --exp-id 7", "no run Soccar1v1-v1_7. Its runs of that env are numbered 1."),
    ],
)
def test_a_mistake_is_named(run, refused, arguments, message):
    assert message in refused("enjoy", *(word.format(run=run, logs=run.parents[1]) for word in arguments.split()))


def test_a_display_that_is_missing_or_does_not_answer_is_named(refused, monkeypatch, no_display):
    assert "needs a display, and DISPLAY is not set. Record a file" in refused("enjoy", "chaser")
    monkeypatch.setenv("DISPLAY", "no display")
    assert "A window cannot be opened" in refused("enjoy", "chaser")


def test_an_empty_run_and_a_damaged_agent_are_named(run, tmp_path, refused, make):
    empty = shutil.copytree(run, tmp_path / "empty", ignore=shutil.ignore_patterns("*.zip", "*.agent"))
    assert "has not saved a model yet" in refused("enjoy", empty, "--no-render")
    save_agent(lively(make(delayed_env, 1, n_workers=0)), tmp_path / "agent")
    (tmp_path / "agent/weights.safetensors").write_bytes(b"half")
    assert "weights.safetensors is missing or damaged" in refused(
        "enjoy", tmp_path / "agent", "--video", tmp_path / "a.gif"
    )
    assert not (tmp_path / "a.gif").exists()
