import shutil
import sys
from pathlib import Path

import pytest

from rlgym_sb3 import load_agent
from rlgym_sb3.__main__ import main
from rlgym_sb3.benchmark import benchmark
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.tools.zoo.card import names_in, read_card
from rlgym_sb3.tools.zoo.folder import command_for_others
from rlgym_sb3.train import train
from rlgym_sb3.training.launch import describe_machine
from tests.training.runs import start

FEW = {"duels": 2, "episodes": 8, "physics": "rust"}

pytestmark = pytest.mark.usefixtures("short_probe", "brief_duels")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, quiet = tmp_path_factory.mktemp("runs"), {"eval_freq": 0, "verbose": 0}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "orig_argv", ["/home/me/my env/python", "/home/me/my env/rlgym-sb3", "train", "--seed", "3"])
        soccar = start(folder, "save_freq: 64", seed=3, **quiet)
        patch.setattr(sys, "orig_argv", ["python", "-m", "rlgym_sb3.train", "--resume", "logs/train"])
        train(resume=soccar, n_timesteps=192, verbose=0)
    return soccar, *(start(folder, env=env, **quiet) for env in ("TouchBall-v0", "CartPole-v1"))


@pytest.fixture(scope="module")
def zoo(runs, tmp_path_factory):
    snapshots = [runs[0] / f"rl_model_{steps}_steps.zip" for steps in (128, 64)]
    return benchmark(add=[*runs, *snapshots], log_dir=tmp_path_factory.mktemp("zoo"), **FEW).parent


def test_runs_join_by_algorithm_and_env_and_checkpoints_by_steps(zoo):
    assert {name: load_agent(zoo / name).steps for name in names_in(zoo)} == {
        "ppo/CartPole-v1": 128,
        "ppo/Soccar1v1-v1": 192,
        "ppo/Soccar1v1-v1-64": 64,
        "ppo/Soccar1v1-v1-128": 128,
        "ppo/TouchBall-v0": 128,
    }
    assert names_in(zoo)[2:4] == ["ppo/Soccar1v1-v1-64", "ppo/Soccar1v1-v1-128"]


def test_a_card_says_how_it_was_trained_without_the_machines_paths(zoo):
    training, page = read_card(zoo / "ppo/Soccar1v1-v1").training, (zoo / "ppo/Soccar1v1-v1/README.md").read_text()
    assert training.commands == ["rlgym-sb3 train --seed 3", "rlgym-sb3 train --resume logs/train"]
    assert (training.seed, training.steps, training.machines) == (3, 192, [describe_machine("auto")])
    assert training.seconds is not None
    assert read_card(zoo / "ppo/TouchBall-v0").training.commands == ["# rlgym_sb3.train.train(), called from Python"]
    assert all(
        text in page for text in (*training.commands, *training.machines, "| sweeper | 0.500 (", "| compact, details |")
    )
    assert "torchrun" not in page


def test_a_card_has_no_credential_and_no_path_though_its_run_has(runs, tmp_path):
    run = shutil.copytree(runs[1], tmp_path / "run")
    flags = f"--env-kwargs api_token:hunter2 --env={Path.home()}/me/env.py:build -f '/srv/my logs/a' -i hf://me/bot"
    (run / "TouchBall-v0/command.txt").write_text(f"python -m rlgym_sb3 train {flags}\n")
    folder = benchmark(add=run, log_dir=tmp_path / "zoo", **FEW).parent / "ppo/TouchBall-v0"
    shown = "rlgym-sb3 train --env-kwargs 'api_token:***' --env=env.py:build -f a -i hf://me/bot"
    assert read_card(folder).training.commands == [shown]
    assert shown in (folder / "README.md").read_text()


def test_a_command_that_rl_zoo_noted_on_windows_shows_no_folder():
    command = r"C:\Users\ann\venv\python.exe train.py -f D:\bots\logs"
    assert command_for_others(command) == "python.exe train.py -f logs"


def test_the_time_of_a_run_that_began_from_an_agent_is_not_passed_off_as_the_whole(zoo, tmp_path):
    run = start(
        tmp_path,
        env="Soccar1v1-v1",
        env_kwargs={"team_size": 2},
        trained_agent=zoo / "ppo/Soccar1v1-v1",
        eval_freq=0,
        verbose=0,
    )
    board = benchmark(add=run, log_dir=tmp_path / "zoo", **FEW)
    assert ", from step 192 |" in board.read_text()
    assert ", from step 192 |" in (board.parent / "ppo/Soccar1v1-v1/README.md").read_text()
    assert "from step" not in (zoo / "benchmark.md").read_text()


def test_the_figures_are_those_that_evaluate_gives(zoo):
    board = (zoo / "benchmark.md").read_text()
    for name, key, interval in (
        ("ppo/CartPole-v1", "mean_return", "return_interval"),
        ("ppo/TouchBall-v0", "success_rate", "success_interval"),
    ):
        report = evaluate(zoo / name, duels=8)
        [row] = (line for line in board.splitlines() if f"[{name}]" in line)
        assert row.endswith("| {:.3f} ({:.3f} to {:.3f}) |".format(report[key], *report[interval]))


def test_it_rebuilds_every_page_from_the_agents(zoo, tmp_path):
    copy = shutil.copytree(zoo, tmp_path / "zoo", ignore=shutil.ignore_patterns("*.md"))
    card = copy / "ppo/Soccar1v1-v1/card.yml"
    card.write_text(card.read_text().replace("value: 0.5", "value: 1.0"))
    main(["benchmark", "--log-dir", str(copy), "--duels", "2", "--episodes", "8", "--physics", "rust"])
    files = [file.relative_to(zoo) for pattern in ("*.md", "card.yml") for file in zoo.rglob(pattern)]
    assert len(files) == 11
    assert [(copy / file).read_text() for file in files] == [(zoo / file).read_text() for file in files]


def test_figures_of_another_method_get_a_table_of_their_own(zoo, tmp_path):
    copy = shutil.copytree(zoo, tmp_path / "zoo")
    board = benchmark("ppo/Soccar1v1-v1", log_dir=copy, **FEW | {"duels": 4}).read_text()
    assert (board.count("## Soccar1v1-v1"), board.count("4 1v1 duels"), board.count("2 1v1 duels")) == (2, 1, 1)


def test_a_users_pages_and_a_replaced_agent_are_set_aside(runs, tmp_path):
    (tmp_path / "benchmark.md").write_text("my board")
    benchmark(add=runs[1], log_dir=tmp_path, **FEW)
    assert (tmp_path / "set_aside_1/benchmark.md").read_text() == "my board"
    (folder := tmp_path / "ppo/TouchBall-v0").joinpath(".manifest.json").unlink()
    benchmark(log_dir=tmp_path, **FEW | {"episodes": 4})
    assert not (tmp_path / "set_aside_2").exists()
    (folder / "README.md").write_text("my page")
    benchmark(log_dir=tmp_path, **FEW)
    assert (tmp_path / "set_aside_2/ppo/TouchBall-v0/README.md").read_text() == "my page"
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    another = start(tmp_path / "ppo", env="TouchBall-v0", seed=7, eval_freq=0, verbose=0)
    benchmark(add=another, replace=True, log_dir=tmp_path, **FEW)
    assert {file.name: file.read_bytes() for file in (tmp_path / "set_aside_3/ppo/TouchBall-v0").iterdir()} == before
    assert read_card(folder).training.seed == 7


def test_mistakes_are_named_and_change_nothing(zoo, runs, tmp_path, refused):
    before = {file: file.read_bytes() for file in zoo.rglob("*.*")}
    assert "add --replace" in refused("benchmark", "--log-dir", zoo, "--add", runs[1])
    assert "neither a run nor within one" in refused("benchmark", "--log-dir", zoo, "--add", zoo / "ppo/TouchBall-v0")
    assert "1 or more" in refused("benchmark", "--log-dir", zoo, "--add", runs[1], "--replace", "--episodes", 0)
    assert "Did you mean 'ppo/TouchBall-v0'" in refused("benchmark", "ppo/TouchBal-v0", "--log-dir", zoo)
    assert "would both be" in refused("benchmark", "--log-dir", zoo, "--add", runs[1], runs[1], "--replace")
    changed = start(tmp_path, "env_kwargs: {g: 3}", env="Pendulum-v1", eval_freq=0, verbose=0)
    assert "has env_kwargs" in refused("benchmark", "--log-dir", zoo, "--add", changed)
    assert "has no agent" in refused("benchmark", "--log-dir", tmp_path)
    assert {file: file.read_bytes() for file in zoo.rglob("*.*")} == before
    (shutil.copytree(zoo, tmp_path / "zoo") / "ppo/CartPole-v1/card.yml").write_text("format_version: 3")
    assert "not a card of format_version 1" in refused("benchmark", "--log-dir", tmp_path / "zoo")
