import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from docs import make_reference
from examples import speed1_rlgym_env, speed2_drop_ins, speed3_task
from rlgym_sb3 import check_hook, load_task
from rlgym_sb3.train import train
from tests.harness.runs import column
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
        [stored] = run.glob("*/task.yml")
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


def test_the_reference_is_up_to_date():
    assert make_reference.FILE.read_text(encoding="utf-8") == make_reference.page()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", Path(page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_readmes_program_trains():
    names = {}
    exec(blocks("README.md", "python")[0].replace("100_000", "1"), names)
    assert names["model"].num_timesteps == 64 * 64 * 4


@pytest.mark.parametrize("page", ["docs/tasks.md", "docs/hooks.md"])
def test_the_task_that_opens_a_page_plays(make, page):
    names = {}
    exec(blocks(page, "python")[0], names)
    env = make(names["task"], 6, seed=0)
    env.reset()
    env.action_space.seed(0)
    paid = [env.step(np.array([env.action_space.sample()] * env.num_envs))[1] for _ in range(300)]
    assert np.any(paid)
