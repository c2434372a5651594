"""A user's own reward classes: which are taken for built-in terms, which must not be, and what is said about them."""

import copy
import random
import re
import threading
import time

import numpy as np
import pytest
from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward, TouchReward
from rlgym_tools.rocket_league.reward_functions.aerial_distance_reward import AerialDistanceReward
from rlgym_tools.rocket_league.reward_functions.auto_reward_normalizer import AutoRewardNormalizer
from rlgym_tools.rocket_league.reward_functions.ball_travel_reward import BallTravelReward
from rlgym_tools.rocket_league.reward_functions.boost_change_reward import BoostChangeReward
from rlgym_tools.rocket_league.reward_functions.boost_keep_reward import BoostKeepReward
from rlgym_tools.rocket_league.reward_functions.demo_reward import DemoReward
from rlgym_tools.rocket_league.reward_functions.distribute_rewards_wrapper import DistributeRewardsWrapper
from rlgym_tools.rocket_league.reward_functions.flip_reset_reward import FlipResetReward

from benchmarks.conversion import largest_difference, tools_env, tutorial_env
from examples import speed1_rlgym_env
from examples.custom_rewards import PerCarReward
from rlgym_sb3 import Task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks import rewards
from rlgym_sb3.tasks.reward_conversion.reader import RewardReader
from rlgym_sb3.tasks.reward_conversion.starting_hook import FORMULAS, starting_hook
from tests.sample_play import sample_play, short_play

norm = np.linalg.norm
STEPS_TRAINED = 0


def read(function, team_size=1, play=None, **hooks):
    reader = RewardReader(Task(team_size=team_size), hooks)
    reader._play = play or sample_play(team_size)
    return reader.read(function)


def terms_of(function, team_size=1):
    found = read(function, team_size)
    assert [converted.obstacle for converted in found if converted.obstacle] == []
    return [term for converted in found for _, term in converted.terms]


def obstacle_of(function):
    [converted] = read(function)
    return converted.obstacle


def as_the_users(function):
    function.__class__ = type("Mine", (type(function),), {})
    return function


def speed_to_ball(car, state):
    offset = state.ball.position - car.physics.position
    return car.physics.linear_velocity @ offset / norm(offset) / 2300


class Of(PerCarReward):
    def __init__(self, formula):
        self.formula = formula

    def reward(self, car, state):
        return self.formula(car, state)


class StrongTouch(PerCarReward):
    def __init__(self, least_kph, most_kph):
        self.least_kph, self.most_kph = least_kph, most_kph

    def reward(self, car, state):
        kph = norm(state.ball.linear_velocity - self.previous.ball.linear_velocity) * 9 / 250
        return min(kph / self.most_kph, 1) if car.ball_touches and kph >= self.least_kph else 0


class HardHit(PerCarReward):
    """The play cannot tell its 300 from 0.13 of a car's top speed, which is 299."""

    def reward(self, car, state):
        kick = norm(state.ball.linear_velocity - self.previous.ball.linear_velocity)
        return 0.13 * np.clip(kick / 2300, 0, 1) if car.ball_touches and kick > 300 else 0


class GuardedFaceBall(PerCarReward):
    is_squared = False

    def reward(self, car, state):
        offset = state.ball.position - car.physics.position
        if norm(offset) < 1e-6:
            return 0.0
        cosine = car.physics.forward @ offset / norm(offset)
        if self.is_squared:
            cosine **= 2
        return 0 if car.is_demoed else cosine


def test_the_tutorials_env_converts_with_no_hook_and_is_left_as_it_was(capsys):
    env = tutorial_env()
    before = copy.deepcopy([vars(inner) for inner in env.reward_fn.reward_fns])
    streams = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    task = Task.from_rlgym(env)
    assert streams == (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2])
    assert (env.state, [vars(inner) for inner in env.reward_fn.reward_fns]) == (None, before)
    assert list(task.rewards.values()) == [
        rewards.InAir(weight=0.002, while_demolished=True),
        rewards.SpeedToBall(weight=0.01, allow_negative=False, while_demolished=True),
        rewards.BallToGoal(weight=0.1, allow_negative=False, target_y=6000, target_z=0),
        rewards.Goal(weight=10),
    ]
    said = capsys.readouterr().err.splitlines()
    assert [line.split()[1] for line in said] == ["InAirReward", "SpeedTowardBallReward", "VelocityBallToGoalReward"]
    assert "is {'speed_to_ball'" in said[1]
    assert largest_difference(task, env, steps=130) < 1e-5


def test_an_env_of_rlgym_tools_rewards_converts_with_no_hook():
    env = tools_env()
    task = Task.from_rlgym(env)
    assert len(task.rewards) == 16
    assert largest_difference(task, env, steps=130) < 1e-5


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (Of(lambda car, _: norm(car.physics.linear_velocity)), rewards.Speed(weight=2300, while_demolished=True)),
        (
            Of(lambda car, _: -2 * (car.boost_amount / 100) ** 0.7),
            rewards.BoostKept(weight=-2, exponent=0.7, while_demolished=True),
        ),
        (
            Of(lambda car, state: state.goal_scored * (8 if state.scoring_team == car.team_num else -6)),
            rewards.Goal(weight=8, concede=-0.75),
        ),
        (StrongTouch(18, 90), rewards.TouchStrength(min_speed=500, full_speed=2500)),
        (GuardedFaceBall(), rewards.FaceBall()),
        (HardHit(), rewards.TouchStrength(weight=0.13, min_speed=300)),
        (as_the_users(FlipResetReward(2, 5)), rewards.FlipReset(obtain_flip=2, hit_ball=5)),
        (
            as_the_users(AerialDistanceReward(3, 2, 1)),
            rewards.AerialDistance(weight=2, touch_height=1.5, ball_distance=0.5),
        ),
    ],
    ids=lambda own: type(own).__name__,
)
def test_a_class_is_recognised_with_its_scale_and_its_parameters(function, expected):
    assert terms_of(function) == [expected]


@pytest.mark.parametrize(
    "function",
    [
        DemoReward(2, 3, 0.5),
        BoostChangeReward(2, 0.5),
        BallTravelReward(1, 2, 3, -4, 5, 6, -7),
        DistributeRewardsWrapper(TouchReward(), selflessness=0.3, team_coef=0.8),
    ],
    ids=lambda own: type(own).__name__,
)
def test_a_users_copy_of_a_class_of_rlgym_tools_becomes_what_the_original_does(function):
    assert terms_of(as_the_users(copy.deepcopy(function)), 2) == terms_of(function, 2)


NEAR_MISSES = {
    "clipped": lambda car, state: min(speed_to_ball(car, state), 0.97),
    "thresholded": lambda car, state: speed_to_ball(car, state) * (abs(speed_to_ball(car, state)) > 0.002),
    "offset": lambda car, state: speed_to_ball(car, state) + 1e-4,
    "orange gets more": lambda car, state: speed_to_ball(car, state) * (1 + 0.001 * car.team_num),
    "high touch": lambda car, state: bool(car.ball_touches) * (1 + 0.01 * (state.ball.position[2] > 1800)),
    "touch and goal": lambda car, state: bool(car.ball_touches) + 0.01 * state.goal_scored,
    "bump in the air": lambda car, state: (not car.on_ground) * (1 + 0.01 * car.had_car_contact),
    "on a wall": lambda car, state: not car.on_ground or car.physics.position[2] > 300,
    "late in the game": lambda car, state: bool(car.ball_touches) * (1 + (state.tick_count > 300 * 120)),
    "fast goal": lambda car, state: (
        state.goal_scored
        * (1 if state.scoring_team == car.team_num else -1)
        * (1 + (norm(state.ball.linear_velocity) > 3000))
    ),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_refused_and_its_nearest_term_is_named(name):
    assert obstacle_of(Of(NEAR_MISSES[name])).startswith("the nearest built-in is {")


class BonusThatNeverComes(PerCarReward):
    def reward(self, car, state):
        if car.is_demoed and car.ball_touches and state.goal_scored:
            return 50
        return bool(car.ball_touches)


class Rationed(PerCarReward):
    """Pays a touch by a rule that matters only from the hundredth of an episode on."""

    most = 100

    def __init__(self, rule):
        self.rule = rule

    def reset(self, *arguments):
        self.touches = 0

    def reward(self, car, state):
        self.touches += bool(car.ball_touches)
        return self.rule(self) if car.ball_touches else 0

    def stops(self):
        if self.touches > self.most:
            return 0
        return 1


class Fading(TouchReward):
    def get_rewards(self, agents, *arguments):
        scale = 1 - time.process_time() / 1e9
        return {agent: paid * scale for agent, paid in super().get_rewards(agents, *arguments).items()}


class Staged(TouchReward):
    steps = 0

    def get_rewards(self, agents, *arguments):
        self.steps += 1
        return {agent: paid * (self.steps < 1e8) for agent, paid in super().get_rewards(agents, *arguments).items()}


class StagedByAGlobal(TouchReward):
    def get_rewards(self, agents, *arguments):
        global STEPS_TRAINED
        STEPS_TRAINED += 1
        return {agent: paid * (STEPS_TRAINED < 1e8) for agent, paid in super().get_rewards(agents, *arguments).items()}


class Steered(TouchReward):
    def get_rewards(self, agents, *arguments):
        scale = arguments[-1].get("scale", 1)
        return {agent: paid * scale for agent, paid in super().get_rewards(agents, *arguments).items()}


class Locked(TouchReward):
    def __init__(self):
        self.lock = threading.Lock()


@pytest.mark.parametrize(
    ("function", "obstacle"),
    [
        (Of(lambda car, state: 0), "it paid 0 in every step"),
        (Of(lambda car, state: -0.5), "it paid -0.5 in every step"),
        (Of(lambda car, state: np.nan), "it paid a NaN"),
        (Of(lambda car, state: car.score), "it raised AttributeError"),
        (BonusThatNeverComes(), r"same as \{'touch': 1.0\} .* `.+` in line \d+ of test_reward_recognition.py was"),
        (Rationed(Rationed.stops), "`self.touches > self.most` in .* was never true"),
        (Rationed(lambda own: 0 < own.touches < 100), "`0 < own.touches` in .* was never false"),
        (Rationed(lambda own: 0.9 ** max(0, own.touches - 100)), "never gave `own.touches - 100`"),
        (Fading(), "changes as training goes on, with the clock"),
        (Staged(), "changes as training goes on, with steps"),
        (StagedByAGlobal(), "changes as training goes on, with STEPS_TRAINED"),
        (Steered(), r"reads shared_info\['scale'\]"),
        (Locked(), "cannot be copied"),
        (AutoRewardNormalizer(GoalReward()), "depends on earlier episodes"),
        (BoostKeepReward(activation_fn=lambda boost: min(boost, 99)), "activation_fn is not a power"),
    ],
    ids=lambda own: "" if isinstance(own, str) else type(own).__name__,
)
def test_what_the_play_cannot_show_to_be_equal_is_refused(function, obstacle):
    assert re.search(obstacle, obstacle_of(function))
    assert STEPS_TRAINED == 0


class Logging(CombinedReward):
    calls = 0

    def get_rewards(self, agents, state, is_terminated, is_truncated, shared_info):
        self.calls += 1
        shared_info["paid"] = super().get_rewards(agents, state, is_terminated, is_truncated, shared_info)
        return shared_info["paid"]


def test_a_users_sum_that_only_logs_is_read_term_by_term():
    function = Logging((GoalReward(), 4), (GuardedFaceBall(), 0.5))
    assert terms_of(function) == [rewards.Goal(weight=4), rewards.FaceBall(weight=0.5)]
    assert function.calls == 0


class Annealing(CombinedReward):
    steps = 0

    def get_rewards(self, *arguments):
        self.steps += 1
        return {agent: paid * (1 - self.steps / 1e10) for agent, paid in super().get_rewards(*arguments).items()}


def test_a_doubt_about_one_term_does_not_hide_one_about_the_sum():
    [converted] = read(Annealing(Rationed(Rationed.stops)), play=short_play())
    assert converted.obstacle.startswith("it paid the plain sum of its terms on the sample play, but it changes")


def test_each_function_without_a_term_has_a_hook_of_its_own_that_is_then_taken():
    def fuller_than(least):
        return BoostKeepReward(15, lambda boost: boost > least)

    function = CombinedReward(fuller_than(40), fuller_than(60), Locked())
    hooks = {
        "boost_keep_reward": lambda state: state.cars.boost_amount > 40,
        "locked": lambda state: state.is_truncated,
    }
    first, second, locked = read(function, play=short_play(), **hooks)
    assert "paid the same" in first.evidence
    assert "could not be compared" in locked.evidence
    assert second.obstacle.startswith("your hook differs")
    assert second.hook.startswith("def boost_keep_reward_2(state):")
    [broken] = read(fuller_than(40), play=short_play(), boost_keep_reward=lambda state: state.speed)
    assert broken.obstacle.startswith("the reward hook")


def test_the_error_ends_in_a_program_whose_rewards_play(make, monkeypatch):
    monkeypatch.setattr("rlgym_sb3.tasks.reward_conversion.reader.SamplePlay", lambda task: sample_play())
    with pytest.raises(UsageError, match="NearBall: the nearest built-in is") as raised:
        Task.from_rlgym(speed1_rlgym_env.build_env)
    exec(str(raised.value)[str(raised.value).index("import numpy") :], names := {})
    task = Task.from_rlgym(speed1_rlgym_env.build_env, rewards=names["rewards"])
    assert [term.weight for term in task.rewards.values()] == list(speed1_rlgym_env.build_env().reward_fn.weights)
    env = make(task, 3)
    env.reset()
    assert env.step(np.full(env.num_envs, 18))[1].any()


@pytest.mark.parametrize("name", [*FORMULAS, "bump"])
def test_a_starting_hook_pays_what_the_nearest_term_does_if_it_has_a_formula(name):
    play = copy.copy(sample_play())
    play.episodes = play.episodes[2::6]
    term = rewards.Reward.members()[name](weight=3)
    exec(starting_hook("mine", term), names := {"np": np})
    expected = play.paid_by_function(term.to_rlgym(), {})
    assert expected.any()
    paid = play.paid_by_function(rewards.Hook(names["mine"]).to_rlgym(), {})
    np.testing.assert_allclose(paid, expected * (name in FORMULAS), atol=1e-4)
