"""The figures of play in a training's log."""

import numpy as np
import pytest

from rlgym_sb3 import Task
from rlgym_sb3.game.play_statistics import STATISTICS
from tests.training.runs import column, lines, start

pytestmark = pytest.mark.usefixtures("short_probe")


def ball_drops_on_blue(state):
    """Blue has 80 boost, and orange 20."""
    state.ball.position, state.ball.linear_velocity = (0, -3000, 140), (0, 0, -200)
    state.cars.position = [(0, -3000, 17), (0, 3000, 17)]
    state.cars.boost_amount = [80, 20]


# An episode lasts as long as a rollout of 16 steps.
TASK = Task(starts=ball_drops_on_blue, ends={"timeout": 1.05}, mutators={"boost_consumption": 0, "boost_pads": False})


def build_env():
    return TASK.to_rlgym()


@pytest.fixture(params=["TASK", "build_env"])
def env(request):
    return f"{__name__}:{request.param}"


def test_self_play_logs_both_teams_and_no_share_that_is_always_a_half(tmp_path, env):
    run = start(tmp_path, "eval_freq: 0", env=env)
    logged = {key.removeprefix("game/") for key in lines(run)[0] if key.startswith("game/")}
    assert logged == STATISTICS.keys() - {"possession", "kickoffs_won"}
    assert column(run, "game/boost_held") == [50, 50]


def test_against_an_opponent_the_log_has_the_learners_figures_but_all_touches(tmp_path, env):
    run = start(tmp_path, "eval_freq: 0, n_envs: 1, n_timesteps: 64, opponents: {idle: 1}", env=env)
    assert column(run, "game/boost_held") == [80, 20, 80, 20]
    assert column(run, "game/possession") == [1, 0, 1, 0]
    assert len(column(run, "game/touch_height")) == 2
    assert np.all(column(run, "game/touches_per_minute"))
