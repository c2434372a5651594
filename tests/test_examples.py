import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import nbclient
import nbformat
import numpy as np
import pytest
import torch
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecCheckNan, VecMonitor, is_vecenv_wrapped

import rlgym_sb3
from docs import make_reference
from examples import speed1_rlgym_env, speed2_drop_ins, speed3_task, v1_port
from rlgym_sb3 import Task, check_hook, load_agent, load_task
from rlgym_sb3.__main__ import main
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.train import train
from rlgym_sb3.training.evaluation import duels
from tests.agents.public_bots.made_up_pack import made_up_pack
from tests.playing import record
from tests.training.runs import column, start
from tests.training.test_train import SMALL


@pytest.mark.parametrize(
    ("env", "term"),
    [
        ("examples.speed1_rlgym_env:build_env", "NearBall"),
        ("examples.speed2_drop_ins:build_env", "NearBall"),
        ("examples.speed3_task:task", "near_ball"),
        ("examples/speed3_task.yml", "near_ball"),
    ],
)
def test_each_speed_trains_and_logs_its_terms(tmp_path, short_probe, env, term):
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


def test_the_v1_port_has_what_the_old_script_had(tmp_path, short_probe):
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
    assert load_agent(tmp_path / "final.agent").training_spec.game.components.action.gain == 1.5


def test_the_v1_ports_bot_beats_one_that_stands_still():
    assert evaluate(v1_port.terrier, "idle", duels=16)["score"] > 0.6


def test_the_reference_is_up_to_date():
    assert make_reference.FILE.read_text(encoding="utf-8") == make_reference.page()
    assert make_reference.RATINGS_FILE.read_text(encoding="utf-8") == make_reference.ratings_page()


@pytest.mark.parametrize("page", sorted(page.as_posix() for page in Path("docs").rglob("*.md")))
def test_no_row_of_a_table_is_broken_in_two(page):
    rows = re.findall(r"^\| .*", Path(page).read_text(encoding="utf-8"), re.MULTILINE)
    assert [row for row in rows if not row.endswith("|")] == []


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", Path(page).read_text(encoding="utf-8"), re.DOTALL)


def commands_in(*scripts):
    """The arguments of each `rlgym-sb3` command."""
    lines = [shlex.split(line, comments=True) for script in scripts for line in script.splitlines()]
    return [line[1:] for line in lines if line[:1] == ["rlgym-sb3"]]


TINY_RUN = {"n_envs": 5, "n_workers": 0, "rollout_steps": 40, "batch_size": 40, "eval_freq": 0}


def briefly_evaluating(arguments):
    return ["--games" if "--games" in arguments else "-n", "2"]


def follow(commands):
    """Runs the commands in order, on small budgets.

    It leaves out `tune`, which takes minutes at its smallest, and `download-bots`, which needs the network.
    """
    budget = 16
    for command, *arguments in (line for line in commands if line[0] not in ("tune", "download-bots")):
        budget += 64
        briefly = {
            "train": ["-n", budget, "-params", *(f"{key}:{value}" for key, value in TINY_RUN.items())],
            "evaluate": briefly_evaluating(arguments),
            "enjoy": ["--seconds", 0.2, *["--no-render"] * ("--video" not in arguments)],
        }
        main([command, *arguments, *map(str, briefly.get(command, []))])


def test_the_readmes_commands_follow_each_other(tmp_path, monkeypatch, request, brief_duels, short_probe):
    commands = commands_in(*blocks("README.md", "sh"))
    (tmp_path / "my_env.py").write_text("from examples.quickstart_env import build_env\n")
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("my_env", None))
    run = train(n_timesteps=16, **TINY_RUN)
    with made_up_pack(tmp_path / "pack"):
        follow(commands)
    assert "nexto" in Path("nexto.html").read_text("utf-8")
    assert (column(run, "reward_weights/touch")[-1], column(run, "past/snapshots")[-1]) == (0.5, 1)
    assert all(Path(own).exists() for own in ("logs/ppo/my_env-build_env_1", "match.mp4", "my_bot/bot.toml"))


def test_the_first_pages_commands_go_from_an_install_to_a_bot(tmp_path, monkeypatch, brief_duels):
    commands = commands_in(*blocks("docs/index.md", "sh"))
    (tmp_path / "my_task.yml").write_text(*blocks("docs/index.md", "yaml"))
    monkeypatch.chdir(tmp_path)
    follow(commands)
    assert all(Path(file).exists() for file in ("match.mp4", "my_bot/bot.toml", "logs/ppo/my_task_1"))


def test_the_readmes_ratios_follow_from_its_speeds():
    rows = re.findall(r"\| ([\d,]+) \| \**([\d.]+)\** \| [\d.]+ GB", Path("README.md").read_text(encoding="utf-8"))
    speeds = [int(speed.replace(",", "")) for speed, _ in rows]
    assert len(rows) == 5
    assert [float(ratio) for _, ratio in rows] == [round(speed / speeds[0], 1) for speed in speeds]


def test_the_api_page_has_every_public_name():
    page = Path("docs/reference/api.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^::: rlgym_sb3\.(\w+)$", page, re.MULTILINE)) == sorted(rlgym_sb3.__all__)


SMALLER_BUDGETS = {"100_000": "1", "50_000": "128", "n_steps=256).learn(2000": "n_steps=16).learn(1"}


@pytest.fixture
def run_page(tmp_path, monkeypatch, short_probe):
    """Runs a page's Python as a script in a folder of its own, on small budgets. Returns the names that it defines."""
    monkeypatch.setattr(duels, "DUEL_TICKS", 240)

    def run(page, module_name="__main__", n_blocks=None):
        code = "\n".join(blocks(page, "python")[:n_blocks])
        for budget, smaller in SMALLER_BUDGETS.items():
            code = code.replace(budget, smaller)
        module, script = ModuleType(module_name), tmp_path / "page.py"
        module.__file__ = str(script)
        script.write_text(code, encoding="utf-8")
        monkeypatch.setitem(sys.modules, module_name, module)
        monkeypatch.chdir(tmp_path)
        exec(compile(code, script, "exec"), vars(module))
        return vars(module)

    return run


def pages_without_a_test():
    """Those with Python that no test below runs by name."""
    tested = re.findall(r'run_page\("(.+?)"', Path(__file__).read_text(encoding="utf-8"))
    pages = sorted(page.as_posix() for page in Path("docs").rglob("*.md"))
    return [page for page in pages if page not in tested and blocks(page, "python")]


@pytest.mark.parametrize("page", pages_without_a_test())
def test_a_pages_python_runs(run_page, page):
    run_page(page)


def test_the_readmes_program_trains(run_page):
    assert run_page("README.md")["model"].num_timesteps == 64 * 64 * 4


def test_the_rlgym_env_page_trains_and_converts_its_env(run_page, make):
    [session] = blocks("docs/guides/rlgym_env.md", "pycon")
    names = run_page("docs/guides/rlgym_env.md")
    build_env = names["build_env"]
    assert load_agent("near_ball.agent").steps == 1024
    with pytest.raises(ValueError, match=re.escape(session.partition("UsageError: ")[2].strip())):
        Task.from_rlgym(build_env)
    assert list(names["task"].rewards) == ["goal", "near_ball"]

    env = make(build_env, 1, n_workers=0, metrics=names["metrics"], action_masks=names["lookup_masks"])
    env.reset()
    assert not get_action_masks(env).all()
    assert env.step(np.zeros(2, int))[3][0].keys() >= {"ball_height", "boost"}
    PPO("MlpPolicy", env, n_steps=2, batch_size=4).learn(8, names["FadeOutShaping"]())
    assert env.reward_weights()["NearBall"] == pytest.approx(0.1 * (1 - 4 / 50e6), abs=1e-12)


def test_the_first_speed_converts_to_a_file_of_the_third(tmp_path):
    Task.from_rlgym(speed1_rlgym_env.build_env, rewards=speed3_task.task.rewards).save(tmp_path / "my_task.yml")
    assert load_task(tmp_path / "my_task.yml").rewards == speed3_task.task.rewards


def test_the_tasks_of_the_tasks_page_play(run_page, make):
    names = run_page("docs/guides/tasks.md")
    for task in (names["task"], names["dribble"]):
        env = make(task, 6, seed=0)
        env.reset()
        env.action_space.seed(0)
        paid = [env.step(np.array([env.action_space.sample()] * env.num_envs))[1] for _ in range(300)]
        assert np.any(paid)


def test_the_page_on_using_a_bot_plays_a_saved_agent(run_page):
    names = run_page("docs/guides/using_a_bot.md")
    assert names["bots"]["blue-0"].steps == 1024
    assert names["state"].ball.position[:2].any()


def test_the_opponents_page_trains_from_python_and_from_yaml(run_page, tmp_path):
    """The tests of `learn_together` run the page's other blocks."""
    [written] = blocks("docs/guides/opponents.md", "yaml")
    with run_page("docs/guides/opponents.md", n_blocks=1)["env"] as env:
        assert (env.num_envs, len(env._past.pool)) == (32, 1)
    (tmp_path / "page.yml").write_text(f"{written}  n_envs: 10\n  n_steps: 4\n  batch_size: 68\n  eval_freq: 0\n")
    assert column(train(n_timesteps=1, conf_file="page.yml"), "past/snapshots")[0] == 1


def test_the_evaluating_page_runs_and_names_every_key(run_page, capsys, monkeypatch):
    monkeypatch.setattr(duels, "GAME_SECONDS", 0.1)
    page = Path("docs/guides/evaluating.md").read_text(encoding="utf-8")
    commands = commands_in(blocks("docs/guides/evaluating.md", "sh")[0])
    names = run_page("docs/guides/evaluating.md")
    keys = {*names["report"], *evaluate("idle", env="Save-v0", duels=1)}
    assert [key for key in keys if f"`{key}`" not in page] == []
    assert load_agent("my_run/best_model.agent").steps == 1024
    assert commands
    for arguments in commands:
        main([*arguments, *briefly_evaluating(arguments)])
        assert "(95%)" in capsys.readouterr().out


def test_the_watching_page_records_a_video(run_page, tmp_path):
    run_page("docs/guides/watching.md")
    assert [own.suffix for own in (tmp_path / "videos").iterdir()] == [".mp4"]


def test_the_page_on_faster_training_saves_a_model_that_stock_sb3_loads(run_page):
    run_page("docs/guides/faster_training.md")
    assert PPO.load("my_model").num_timesteps == 64 * 256


def test_the_migration_page_trains_an_rlgym_env(run_page):
    run_page("docs/guides/migrating.md")
    assert load_agent("my_bot.agent").steps == 128


def test_the_training_pages_metrics_are_logged(run_page, tmp_path):
    run_page("docs/guides/training.md", module_name="page")
    assert column(start(tmp_path, "metrics: 'page:my_metrics'"), "metrics/ball_height")[0] > 90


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
