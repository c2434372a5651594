import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import ModuleType

import gymnasium
import nbclient
import nbformat
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecCheckNan, VecMonitor, is_vecenv_wrapped

from docs import make_reference
from examples import custom_rewards, quickstart_env, speed1_rlgym_env, speed2_drop_ins, speed3_task, v1_port
from rlgym_sb3 import check_hook, load_agent, load_task
from rlgym_sb3.__main__ import main
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.evaluation import duels
from rlgym_sb3.train import train
from tests.harness.runs import column, start
from tests.playing import record
from tests.test_train import SMALL


@pytest.mark.parametrize(
    ("env", "term"),
    [
        ("examples.speed1_rlgym_env:build_env", "NearBall"),
        ("examples.speed2_drop_ins:build_env", "NearBall"),
        ("examples.speed3_task:task", "near_ball"),
        ("examples/speed3_task.yml", "near_ball"),
    ],
)
def test_each_speed_trains_and_logs_its_terms(tmp_path, env, term):
    (tmp_path / "small.yml").write_text(SMALL)
    run = train(env=env, n_timesteps=64, log_folder=tmp_path, conf_file=tmp_path / "small.yml")
    assert 0 < column(run, f"reward/{term}")[0] < 0.1
    if "task" in env:
        [stored] = (record.with_name("task.yml") for record in run.glob("*/run.yml"))
        assert load_task(stored).rewards == speed3_task.task.rewards


def test_the_three_speeds_are_one_game(make):
    first, second = (record(make(own.build_env, 2, seed=0), 3) for own in (speed1_rlgym_env, speed2_drop_ins))
    np.testing.assert_allclose(first[..., -2], second[..., -2], atol=1e-4)
    reward = speed1_rlgym_env.build_env().reward_fn
    assert check_hook(speed3_task.task.rewards, reward, speed3_task.task, steps=200).largest_difference < 1e-5
    assert load_task("examples/speed3_task.yml") == speed3_task.task


def test_the_third_checks_its_hooks_when_it_is_run():
    result = subprocess.run([sys.executable, "-m", "examples.speed3_task"], capture_output=True, text=True)
    assert (result.stderr, result.stdout.count("HookCheck(states=7800")) == ("", 3)


def test_the_v1_port_has_what_the_old_script_had(tmp_path, short_survey):
    model = v1_port.main(tmp_path, steps=192, save_every=96, n_steps=8)
    matches = model.env.unwrapped
    assert [len(matches.rows_of(match)) for match in range(matches.n_matches)] == [2] * 5 + [1] * 2
    assert len({tuple(factory.keywords.values()) for factory, _ in v1_port.MATCHES}) > 2
    assert model.action_space.shape == (8,)
    assert model.gamma == model.get_vec_normalize_env().gamma == pytest.approx(0.99342, abs=1e-5)
    assert any(isinstance(layer, torch.nn.Mish) for layer in model.policy.modules())
    assert all(is_vecenv_wrapped(model.env, wrapper) for wrapper in (VecCheckNan, VecMonitor))

    saved = [PPO.load(tmp_path / f"rl_model_{steps}_steps.zip") for steps in (192, 384)]
    assert [own.policy.optimizer.param_groups[0]["lr"] for own in saved] == [1e-4, 2e-5]
    assert model.num_timesteps == 384 < model.get_vec_normalize_env().obs_rms.count
    assert load_agent(tmp_path / "final.agent").schooling.game.components.action.gain == 1.5


def test_the_v1_ports_bot_beats_one_that_stands_still():
    assert evaluate(v1_port.terrier, "idle", duels=16)["score"] > 0.6


def test_the_reference_is_up_to_date():
    assert make_reference.FILE.read_text(encoding="utf-8") == make_reference.page()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", Path(page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_readmes_program_trains():
    names = {}
    exec(blocks("README.md", "python")[0].replace("100_000", "1"), names)
    assert names["model"].num_timesteps == 64 * 64 * 4


def test_the_readmes_commands_follow_each_other(tmp_path, monkeypatch, request, brief_duels, short_survey):
    """But for `tune` and `torchrun`, which take minutes at their smallest."""
    commands = [line.partition("#")[0].split() for line in blocks("README.md", "sh")[1].splitlines()]
    (tmp_path / "my_env.py").write_text("from examples.quickstart_env import build_env\n")
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("my_env", None))
    small = {"n_envs": 5, "n_workers": 0, "rollout_steps": 40, "batch_size": 40, "eval_freq": 0}
    run, budget = train(n_timesteps=16, **small), 16
    for _, command, *arguments in (own for own in commands if own[0] == "rlgym-sb3" and own[1] != "tune"):
        budget += 64
        briefly = {
            "train": ["-n", budget, "-params", *(f"{key}:{own}" for key, own in small.items())],
            "evaluate": ["-n", 2],
            "enjoy": ["--seconds", 0.2, *["--no-render"] * ("--video" not in arguments)],
        }
        main([command, *arguments, *map(str, briefly.get(command, []))])
    assert (column(run, "reward_weights/touch")[-1], column(run, "past/snapshots")[-1]) == (0.5, 1)
    assert all(Path(own).exists() for own in ("logs/ppo/my_env-build_env_1", "match.mp4", "my_bot/bot.toml"))


@pytest.mark.parametrize("page", ["docs/tasks.md", "docs/hooks.md"])
def test_the_task_that_opens_a_page_plays(make, page):
    names = {"gymnasium": gymnasium}
    exec("\n".join(blocks(page, "python")), names)
    env = make(names["task"], 6, seed=0)
    env.reset()
    env.action_space.seed(0)
    paid = [env.step(np.array([env.action_space.sample()] * env.num_envs))[1] for _ in range(300)]
    assert np.any(paid)


@pytest.fixture
def run_page(tmp_path, monkeypatch, short_survey):
    """Runs a page's Python in a folder of its own, on small budgets. Returns the names that it defines."""
    monkeypatch.setattr(duels, "DUEL_TICKS", 240)

    def run(page, names=None, **given):
        names = given if names is None else names
        code = "\n".join(blocks(page, "python"))
        monkeypatch.chdir(tmp_path)
        exec(
            code.replace("100_000", "1")
            .replace("50_000", "128")
            .replace("n_steps=256).learn(2000", "n_steps=16).learn(1"),
            names,
        )
        return names

    return run


def test_the_agents_page_plays_a_saved_agent(run_page):
    names = run_page("docs/agents.md")
    assert names["bots"]["blue-0"].steps == 1024
    assert names["state"].ball.position[:2].any()


def test_the_opponents_page_trains_from_python_and_from_yaml(run_page, tmp_path):
    [written] = blocks("docs/opponents.md", "yaml")
    with run_page("docs/opponents.md")["env"] as env:
        assert (env.num_envs, len(env._past.pool)) == (32, 1)
    (tmp_path / "page.yml").write_text(f"{written}  n_envs: 10\n  n_steps: 4\n  batch_size: 68\n  eval_freq: 0\n")
    assert column(train(n_timesteps=1, conf_file="page.yml"), "past/snapshots")[0] == 1


def test_the_evaluation_page_runs_and_names_every_key(run_page, capsys):
    page, [commands] = Path("docs/evaluation.md").read_text(encoding="utf-8"), blocks("docs/evaluation.md", "sh")
    names = run_page("docs/evaluation.md")
    keys = {*names["report"], *evaluate("idle", env="Save-v0", duels=1)}
    assert [key for key in keys if f"`{key}`" not in page] == []
    assert load_agent("my_run/best_model.agent").steps == 1024
    for line in commands.splitlines():
        main([*line.partition("#")[0].split()[1:], "-n", "2"])
        assert "(95%)" in capsys.readouterr().out


def test_the_ppo_page_saves_a_model_that_stock_sb3_loads(run_page):
    run_page("docs/ppo.md")
    assert PPO.load("my_model").num_timesteps == 64 * 256


def test_the_migration_page_trains_an_rlgym_env(run_page):
    run_page("docs/migrating.md", build_rlgym_v2_env=quickstart_env.build_env)
    assert load_agent("my_bot.agent").steps == 128


@pytest.fixture
def page_as_module(run_page, monkeypatch):
    """For a page whose functions are found by name."""

    def run(page, **names):
        module = ModuleType("page")
        monkeypatch.setitem(sys.modules, "page", module)
        vars(module).update(names)
        run_page(page, vars(module))
        return module

    return run


def test_the_page_of_the_three_speeds_converts_its_env(page_as_module):
    given = {name: getattr(speed3_task, name) for name in ("np", "Task", "behind_ball", "lifting_touch")}
    given |= {"PerCarReward": custom_rewards.PerCarReward, "build_env": speed1_rlgym_env.build_env}
    page = page_as_module("docs/three_speeds.md", **given)
    assert load_task("my_task.yml").rewards == page.task.rewards
    assert list(page.task.rewards) == list(speed3_task.task.rewards)


def test_the_watching_page_records_a_training(run_page, tmp_path):
    run_page("docs/watching.md")
    assert [own.suffix for own in (tmp_path / "videos").iterdir()] == [".mp4"]


def test_the_training_pages_metrics_are_logged(page_as_module, tmp_path):
    run = start(tmp_path, f"metrics: '{page_as_module('docs/training.md').__name__}:my_metrics'")
    assert column(run, "metrics/ball_height")[0] > 90


def test_the_vec_env_page_fades_a_reward_and_masks_actions(run_page, make):
    factories = dict.fromkeys(["build_env", "build_1v1", "build_2v2"], quickstart_env.build_env)
    given = {"BaseCallback": BaseCallback, "MaskablePPO": MaskablePPO}
    names = run_page("docs/vec_env.md", RLGymVecEnv=partial(make, n_workers=0), **factories, **given)
    names["model"].env.reset()
    assert not get_action_masks(names["model"].env).all()
    env = make("Soccar1v1-v0", 1)
    PPO("MlpPolicy", env, n_steps=2, batch_size=4).learn(8, names["FadeOutShaping"]())
    assert env.reward_weights()["speed_to_ball"] == pytest.approx(0.1 * (1 - 4 / 50e6), abs=1e-12)


def test_the_notebook_runs_in_a_kernel(tmp_path):
    notebook = nbformat.read("examples/getting_started.ipynb", 4)
    smaller = {
        "50_000": "1",
        "3_000_000": "1",
        "4_000_000": "40_000",
        "duels=200": "duels=2",
        "seconds=20": "seconds=1",
    }
    for cell in notebook.cells:
        cell.source = re.sub("|".join(smaller), lambda found: smaller[found[0]], cell.source)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in own for own in shown)
    assert any("<video" in own.get("text/html", "") for own in shown)
    assert load_agent(tmp_path / "logs/ppo/Soccar1v1-v0_1").steps >= 40_000
    assert (tmp_path / "my_bot/bot.toml").exists()
