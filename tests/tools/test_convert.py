import pytest

from rlgym_sb3 import Task, load_task
from rlgym_sb3.__main__ import main
from tests.sample_play import sample_play, short_play

ENV = """
from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward

from benchmarks.conversion import InAirReward
from examples.custom_rewards import NearBall
from examples.quickstart_env import build_env


def build(near_ball=0):
    env = build_env()
    terms = [(GoalReward(), 10), (InAirReward(), 0.1), (NearBall(), near_ball)]
    env.reward_fn = CombinedReward(*(term for term in terms if term[1]))
    return env
"""
HOOKS = """
import numpy as np


def near_ball(state):
    return np.exp(-np.linalg.norm(state.ball.position[:, None] - state.cars.position, axis=-1) / {})
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rlgym_sb3.tasks.reward_conversion.reader.SamplePlay", lambda task: sample_play())
    (tmp_path / "converted_bot.py").write_text(ENV)


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit, match="2"):
        main(["convert", *arguments])
    return capsys.readouterr().err


def test_the_command_reports_each_part_and_keeps_the_file_that_was_there(tmp_path, capsys):
    (tmp_path / "converted_bot.yml").write_text("mine")
    main(["convert", "converted_bot.py:build", "--task-kwargs", "hitbox:plank"])
    printed = capsys.readouterr().out
    for line in ("tick_skip: 8", "starts: kickoff (", "GoalReward is {'goal': 10.0}", "InAirReward is {'in_air'"):
        assert line in printed
    task = load_task(tmp_path / "converted_bot.yml")
    assert task.rewards == Task(rewards={"goal": 10, "in_air": {"weight": 0.1, "while_demolished": True}}).rewards
    assert task.hitbox == ("plank",)
    assert (tmp_path / "set_aside_1" / "converted_bot.yml").read_text() == "mine"


def test_a_class_that_needs_a_hook_converts_once_its_hook_pays_the_same(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("rlgym_sb3.tasks.reward_conversion.reader.SamplePlay", lambda task: short_play())
    arguments = ["converted_bot.py:build", "--env-kwargs", "near_ball:0.5", "-o", "tasks/bot.yml"]
    (tmp_path / "wrong_hooks.py").write_text(HOOKS.format(1001))
    (tmp_path / "right_hooks.py").write_text(HOOKS.format(1000))
    assert "def near_ball(state):" in refusal(capsys, *arguments)
    assert "NearBall: your hook differs" in refusal(capsys, *arguments, "--hooks", "wrong_hooks.py")
    assert not (tmp_path / "tasks").exists()
    main(["convert", *arguments, "--hooks", "right_hooks.py"])
    term = load_task(tmp_path / "tasks" / "bot.yml").rewards["near_ball"]
    assert (term.weight, term.function.__module__) == (0.5, "right_hooks")


def test_only_an_rlgym_env_is_converted_and_only_into_yaml(capsys):
    assert "no function that builds an RLGym env" in refusal(capsys, "Soccar1v1-v0")
    assert "ends in .yml" in refusal(capsys, "converted_bot.py:build", "-o", "converted_bot.py")
