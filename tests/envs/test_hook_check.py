import numpy as np
import pytest
from rlgym.api import RewardFunction
from rlgym.rocket_league.done_conditions import GoalCondition
from rlgym.rocket_league.obs_builders import DefaultObs
from rlgym.rocket_league.reward_functions import CombinedReward, TouchReward
from rlgym.rocket_league.state_mutators import KickoffMutator

from rlgym_sb3 import Task, check_hook


class Progress(RewardFunction):
    """The ball's best progress towards the opponents' goal in this episode, as a trainer would write it."""

    def reset(self, agents, initial_state, shared_info):
        self.best = dict.fromkeys(agents, 0.0)

    def get_rewards(self, agents, state, is_terminated, is_truncated, shared_info):
        for agent in agents:
            ball = state.inverted_ball if state.cars[agent].is_orange else state.ball
            self.best[agent] = max(self.best[agent], ball.position[1] / 5120)
        return {agent: self.best[agent] + is_terminated[agent] for agent in agents}


def progress(state):
    best = state.memory("best")
    np.maximum(best, state.mirrored.ball.position[..., 1] / 5120, out=best)
    return best + state.is_terminated


@pytest.mark.filterwarnings("error")
def test_a_faithful_rewrite_passes_across_episodes_and_team_sizes():
    task = Task(team_size=["1v1", "2v1"], starts="shot", ends=["goal", {"timeout": 4}])
    states, difference = check_hook(progress, Progress(), task, steps=200)
    assert states == 13 * 200
    assert difference < 1e-6


@pytest.mark.parametrize(
    ("hook", "original", "message"),
    [
        (lambda s: np.maximum(s.mirrored.ball.position[..., 1] / 5120, 0), Progress(), "the hook gives .* Progress"),
        (lambda s: s.cars.ball_touches, TouchReward(), "the hook gives [2-8] and TouchReward 1"),
        (lambda s: (s.cars.ball_touches > 0) & s.cars.is_blue, TouchReward(), "agent 'orange-0' in match"),
        (lambda s: (s.cars.ball_touches > 0) | (s.cars.ball_touches > 0).any(0), TouchReward(), "gives 1 and"),
        (lambda s: s.ball.position[:, 1] > 5215.5, GoalCondition(), "gives 0 and GoalCondition 1"),
        ({"default": {"boost_coef": 1}}, DefaultObs(1), "at tick 0, at feature (67|87)"),
        ("default", DefaultObs(3), "gives 92 values and DefaultObs 172"),
    ],
)
def test_a_typical_slip_is_caught_and_placed(hook, original, message):
    with pytest.raises(AssertionError, match=message):
        check_hook(hook, original)


def test_observations_are_compared_at_starts_and_ends_too():
    assert check_hook("default", DefaultObs(1), Task(ends={"timeout": 0.2}), steps=9).states == 13 * (9 + 3)


def test_agreeing_on_nothing_is_no_quiet_pass():
    with pytest.warns(UserWarning, match="TouchReward gave 0 on all 26 states"):
        check_hook("goal", TouchReward(), Task(), steps=2)


def test_a_mutator_cannot_be_compared():
    with pytest.raises(ValueError, match="must be an RLGym RewardFunction, ObsBuilder or DoneCondition"):
        check_hook("kickoff", KickoffMutator())


def test_a_small_weight_hides_no_difference():
    with pytest.raises(AssertionError, match="gives 0 and CombinedReward 1e-05"):
        check_hook(lambda state: 0 * state.cars.team_num, CombinedReward((TouchReward(), 1e-5)), steps=100)


def test_the_originals_own_exception_is_not_blamed_on_the_hook():
    class Needy(Progress):
        def reset(self, agents, initial_state, shared_info):
            self.best = shared_info["scoreboard"]

    with pytest.raises(KeyError, match="scoreboard"):
        check_hook(progress, Needy())
