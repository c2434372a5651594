"""Reward terms, and changing weights, on both back ends."""

import csv

import numpy as np
import pytest
from rlgym.rocket_league.reward_functions import CombinedReward
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence
from rlgym_tools.rocket_league.reward_functions.distribute_rewards_wrapper import DistributeRewardsWrapper
from rlgym_tools.rocket_league.state_mutators.random_physics_mutator import RandomPhysicsMutator
from rlgym_tools.rocket_league.state_mutators.weighted_sample_mutator import WeightedSampleMutator
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize

from examples.quickstart_env import build_env
from rlgym_sb3 import MatchError, RewardTermsCallback, Task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks.rewards import InAir
from tests.fixed_rewards import ByTeam, Level, env_with
from tests.playing import IDLE, same_action

pytestmark = pytest.mark.usefixtures("short_probe")

TASK = Task(
    rewards={
        "Level": {"type": lambda state: np.ones_like(state.cars.boost_amount), "weight": 2},
        "ByTeam": {"type": lambda state: 1 - 2 * state.cars.team_num, "weight": 3},
    },
    starts={"KickoffMutator": {"type": "kickoff"}, "RandomPhysicsMutator": {"type": "random", "weight": 0}},
    ends={"timeout": 0.2},
)


def same_in_rlgym():
    mix = WeightedSampleMutator([KickoffMutator(), RandomPhysicsMutator()], [1, 0])
    return env_with(
        CombinedReward((Level(1), 2), (ByTeam(), 3)),
        state_mutator=MutatorSequence(FixedTeamSizeMutator(), mix),
        truncation_cond=TASK.ends[0].to_rlgym(),
    )


@pytest.fixture(params=["native", "workers"])
def env(request, make):
    env = make(TASK if request.param == "native" else same_in_rlgym, 4, n_workers=2, seed=0)
    env.reset()
    return env


def step(env):
    return env.step(same_action(env, IDLE))


def terms_of(env):
    return {name: values[:2].tolist() for name, values in env.reward_terms().items()}


def test_terms_add_up_to_the_reward_and_arrive_as_episode_totals(env):
    step(env)
    env.reset()
    for number in range(1, 7):
        _, paid, dones, infos = step(env)
        assert terms_of(env) == {"Level": [2, 2], "ByTeam": [3, -3]}
        np.testing.assert_array_equal(sum(env.reward_terms().values()), paid)
        assert dones.all() == (number % 3 == 0)
        assert infos[1].get("reward_terms") == ({"Level": 6, "ByTeam": -9} if dones.all() else None)


def test_reward_weights_change_from_the_next_step(env):
    step(env)
    env.set_reward_weights({"ByTeam": -1})
    assert env.reward_weights() == {"Level": 2, "ByTeam": -1}
    assert step(env)[1].tolist() == [1, 3] * 4
    assert step(env)[3][0]["reward_terms"] == {"Level": 6, "ByTeam": 1}


def test_start_weights_change_from_the_next_episode(env):
    def share_of_kickoffs():
        return np.mean([[step(env) for _ in range(3)][-1][0][:, 0] == 0 for _ in range(40)])

    assert share_of_kickoffs() == 1
    env.set_start_weights({"RandomPhysicsMutator": 3})
    assert 0.15 < share_of_kickoffs() < 0.35
    env.set_start_weights({"KickoffMutator": 0})
    assert env.start_weights() == {"KickoffMutator": 0, "RandomPhysicsMutator": 3}
    assert share_of_kickoffs() == 0


def test_a_bad_change_is_refused_whole(env):
    for change, weights, message in [
        (env.set_reward_weights, {"Level": 9, "ByTeem": 1}, "Did you mean 'ByTeam'"),
        (env.set_reward_weights, {"Level": 9, "ByTeam": np.nan}, "the weight of ByTeam must be a number"),
        (env.set_reward_weights, [9, 9], "must be a dict"),
        (env.set_start_weights, {"KickoffMutator": -1}, "from 0 to"),
        (env.set_start_weights, {"KickoffMutator": 0}, "at least one start"),
    ]:
        with pytest.raises(UsageError, match=message):
            change(weights)
    assert step(env)[1].tolist() == [5, -1] * 4


def test_a_callback_logs_each_term_and_weights_can_change_during_training(env, tmp_path):
    def anneal(variables, _):
        env.set_reward_weights({"Level": 2 if variables["self"].num_timesteps < 64 else 0.5})
        return True

    model = PPO("MlpPolicy", VecNormalize(env), n_steps=8, n_epochs=1, seed=0)
    model.set_logger(configure(str(tmp_path), ["csv"]))

    model.learn(128, [RewardTermsCallback(), ConvertCallback(anneal)])
    with (tmp_path / "progress.csv").open() as file:
        lines = list(csv.DictReader(file))
    logged = [[float(line[key]) for key in ("reward/Level", "reward/ByTeam", "reward_size/ByTeam")] for line in lines]
    assert logged == [[2, 0, 3], [0.5, 0, 3]]


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        (lambda: Level(4), {}),
        (lambda: CombinedReward(Level(1), (Level(2), 3)), {"Level": [1, 1], "Level_2": [6, 6]}),
        (lambda: CombinedReward((CombinedReward((Level(1), 2), ByTeam()), 5)), {"Level": [10, 10], "ByTeam": [5, -5]}),
        (
            lambda: CombinedReward((DistributeRewardsWrapper(ByTeam(), opp_coef=0), 4)),
            {"DistributeRewardsWrapper.ByTeam": [2, -2]},
        ),
        (
            lambda: DistributeRewardsWrapper(CombinedReward((Level(1), 2), ByTeam())),
            {"Level": [2, 2], "ByTeam": [1, -1], "other": [-2, -2]},
        ),
    ],
)
def test_terms_are_found_however_they_are_nested(make, n_workers, reward, expected):
    env = make(lambda: env_with(reward()), 2, n_workers=n_workers)
    env.reset()
    step(env)
    assert terms_of(env) == expected


def test_a_weight_inside_a_wrapper_can_be_changed(make):
    env = make(lambda: env_with(DistributeRewardsWrapper(CombinedReward(Level(1), ByTeam()))), 1)
    env.reset()
    env.set_reward_weights({"ByTeam": 7})
    assert step(env)[1].tolist() == [7, -7]


def test_a_nested_sum_has_a_weight_of_its_own(make):
    env = make(lambda: env_with(CombinedReward(ByTeam(), (CombinedReward((Level(1), 3)), 0))), 1)
    env.reset()
    assert env.reward_weights() == {"ByTeam": 1, "Level": 3, "CombinedReward": 0}
    env.set_reward_weights({"CombinedReward": 2})
    assert step(env)[1].tolist() == [7, 5]


def test_the_keys_that_made_a_task_change_its_weights(make):
    first, second = (lambda state, scale=scale: state.cars.team_num * scale for scale in (1, 10))
    env = make(Task(rewards={first: 1, second: 1, InAir(zero_sum=True): 1, "in_air": 1}), 1)
    env.set_reward_weights({second: 0, InAir(zero_sum=True): 3})
    assert env.reward_weights() == {"lambda": 1, "lambda_2": 0, "in_air": 3, "in_air_2": 1}
    with pytest.raises(UsageError, match="does not single out"):
        env.set_reward_weights({step: 0})


def test_matches_with_different_terms_share_the_columns(make):
    env = make(
        [
            lambda: env_with(CombinedReward(Level(2))),
            lambda: env_with(CombinedReward(ByTeam())),
            lambda: env_with(Level(9)),
        ]
    )
    env.reset()
    step(env)
    assert {name: values.tolist() for name, values in env.reward_terms().items()} == {
        "Level": [2, 2, 0, 0, 0, 0],
        "ByTeam": [0, 0, 1, -1, 0, 0],
        "other": [0, 0, 0, 0, 9, 9],
    }


def test_the_users_reward_objects_stay_theirs(make, n_workers):
    env = make(same_in_rlgym, 2, n_workers=n_workers)
    env.reset()
    step(env)
    [function] = env.get_attr("reward_fn", 0)
    assert [type(term) for term in function.reward_fns] == [Level, ByTeam]
    function.reward_fns[0].level = 10
    env.set_attr("reward_fn", function)
    assert step(env)[1].tolist() == [23, 17] * 2
    assert terms_of(env) == {"Level": [20, 20], "ByTeam": [3, -3]}


def test_one_match_may_be_given_other_terms(make, n_workers):
    env = make(same_in_rlgym, 4, n_workers=n_workers)
    env.reset()
    env.set_attr("reward_fn", CombinedReward((ByTeam(), 5)), indices=0)
    step(env)
    assert {name: values.tolist() for name, values in env.reward_terms().items()} == {
        "Level": [0, 0] + [2, 2] * 3,
        "ByTeam": [5, -5] + [3, -3] * 3,
    }


def test_a_nan_names_its_term(make):
    env = make([build_env, lambda: env_with(CombinedReward(ByTeam(), Level(np.nan)))])
    env.reset()
    with pytest.raises(MatchError, match="match 1: the reward of agent 'blue-0' is NaN, from the term Level"):
        step(env)


def test_an_env_without_a_mix_says_what_it_needs(make):
    with pytest.raises(UsageError, match="needs rlgym-tools' WeightedSampleMutator"):
        make(build_env, 1, n_workers=0).set_start_weights({"kickoff": 1})
