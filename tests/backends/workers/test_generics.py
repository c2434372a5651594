"""Any RLGym env: its agent ids, observations, actions and rewards."""

import enum
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from rlgym.rocket_league.reward_functions import GoalReward, TouchReward
from rlgym_tools.rocket_league.action_parsers.delayed_action import DelayedAction
from rlgym_tools.rocket_league.obs_builders.relative_default_obs import RelativeDefaultObs
from rlgym_tools.rocket_league.reward_functions.stack_reward import StackReward
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from examples.quickstart_env import build_env
from rlgym_sb3 import MatchError, RLGymVecEnv
from tests.playing import IDLE, record, same_action
from tests.toys import place_and_time, walk_env

UNBOUNDED = partial(spaces.Box, -np.inf, np.inf, dtype=np.float32)


def assert_equals_serial_loop(env, factories, seed):
    rng, serial = np.random.default_rng(seed), [factory() for factory in factories]
    np.testing.assert_array_equal(env.reset(), [row for match in serial for row in match.reset().values()])
    for _ in range(15):
        actions = rng.integers(3, size=env.num_envs)
        observations, rewards, dones, infos = env.step(actions)
        for number, match in enumerate(serial):
            rows = dict(zip(match.agents, env.rows_of(number), strict=True))
            last, earned, terminated, truncated = match.step({agent: actions[[row]] for agent, row in rows.items()})
            is_over = any(terminated.values()) or any(truncated.values())
            following = match.reset() if is_over else last
            for agent, row in rows.items():
                info = {"terminal_observation": last[agent], "TimeLimit.truncated": not terminated[agent]}
                expected = following[agent], earned[agent], is_over, info if is_over else {}
                np.testing.assert_equal((observations[row], rewards[row], dones[row], infos[row]), expected)


def race(n_agents, finish, steps):
    """One agent reaching the finish ends the match for all."""
    return partial(
        walk_env,
        range(n_agents),
        start=lambda index, shared_info: float(index),
        terminate=lambda agent, state: np.bool_(state.positions[agent] >= finish),
        truncate=lambda agent, state: state.time >= steps + agent,
    )


@given(st.lists(st.builds(race, st.integers(1, 4), st.integers(1, 12), st.integers(1, 6)), min_size=1, max_size=4))
def test_any_mix_of_matches_equals_a_serial_loop(factories):
    with RLGymVecEnv(factories, n_workers=0) as env:
        assert_equals_serial_loop(env, factories, seed=0)


def test_five_uneven_matches_on_three_workers_equal_a_serial_loop(make):
    factories = [race(n_agents, 7, 4) for n_agents in (3, 1, 2, 4, 1)]
    assert_equals_serial_loop(make(factories, n_workers=3), factories, seed=1)


def test_agent_ids_need_only_be_hashable(make, n_workers):
    def build():
        import threading

        colour = enum.Enum("Colour", "RED")
        return walk_env([7, ("env", 0), frozenset([1]), None, colour.RED, threading.Lock()])

    env = make(build, 2, n_workers=n_workers)
    env.reset()
    rewards = env.step(np.arange(12) % 3)[1]
    assert list(rewards) == [0, 101, 202, 300, 401, 502] * 2


def test_rows_follow_the_envs_agents_not_the_order_of_its_dicts(make):
    def build():
        env = walk_env()
        build_obs = env.obs_builder.build_obs
        env.obs_builder.build_obs = lambda agents, *rest: build_obs(agents[::-1], *rest)
        return env

    assert list(make(build, 1, n_workers=0).reset()[:, 0]) == [0, 100]


@pytest.mark.parametrize(
    ("observe", "declared", "space", "second_row"),
    [
        (lambda a, s: [s.positions[a], True, 2], ("real", -1), UNBOUNDED((3,)), [100, 1, 2]),
        (lambda a, s: np.full((2, 2), s.positions[a]), ("real", (2, 2)), UNBOUNDED((2, 2)), [[100] * 2] * 2),
        (lambda a, s: s.positions[a], None, UNBOUNDED((1,)), [100]),
        (lambda a, s: np.array([1, 2]), ("real", 2), UNBOUNDED((2,)), [1, 2]),
        (lambda a, s: int(a == "b"), ("discrete", 4), spaces.Discrete(4), 1),
        (lambda a, s: np.ones((1, 1, 3), np.uint8), None, spaces.Box(0, 255, (1, 1, 3), np.uint8), [[[1, 1, 1]]]),
        (place_and_time, spaces.Box(0, 500, (2,), np.float64), spaces.Box(0, 500, (2,), np.float32), [100, 0]),
    ],
)
def test_an_observations_space_is_measured(make, observe, declared, space, second_row):
    env = make(partial(walk_env, observe=observe, observation_space=declared), 1, n_workers=0)
    assert env.observation_space == space
    assert space.contains(env.reset()[1])
    env.step([0, 0])
    np.testing.assert_array_equal(env.reset()[1], second_row)


def test_dict_observations_train_under_wrappers(make, n_workers):
    def observe(agent, state):
        return {"time": state.time, "own": [state.positions[agent]] * 2, "map": np.eye(2)}

    env = make(partial(walk_env, observe=observe), 2, n_workers=n_workers)
    assert env.observation_space == spaces.Dict(time=UNBOUNDED((1,)), own=UNBOUNDED((2,)), map=UNBOUNDED((2, 2)))
    env.reset()
    for _ in range(5):
        observations, _, _, infos = env.step([0, 1, 2, 0])
    np.testing.assert_equal(infos[2]["terminal_observation"], {"time": [5], "own": [10, 10], "map": np.eye(2)})
    assert list(observations["own"][:, 0]) == [0, 100, 0, 100]
    PPO("MultiInputPolicy", VecFrameStack(VecNormalize(env), 2), n_steps=16, n_epochs=1).learn(64)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"outer": {"inner": 1}}, "cannot nest"),
        ({1: 1.0}, "all strings"),
        ([np.zeros(2), np.zeros(3)], "different shapes"),
        ("left", "not numbers"),
    ],
)
def test_an_observation_that_sb3_cannot_take_is_refused(observation, message):
    with pytest.raises(MatchError, match=f"match 0: the observation of agent 'a' .*{message}"):
        RLGymVecEnv(partial(walk_env, observe=lambda agent, state: observation), 1, n_workers=0)


def test_the_real_size_wins_over_a_wrong_claim(make):
    def underpadded():
        env = build_env(2)
        env.obs_builder.zero_padding = 1
        return env

    with pytest.warns(UserWarning, match=r"declares .*92.* returns shape \(132,\)"):
        assert make(underpadded, 1, n_workers=0).observation_space.shape == (132,)


@pytest.mark.parametrize(
    ("declared", "space", "shape_given"),
    [
        (("discrete", np.int64(3)), spaces.Discrete(3), (1,)),
        (spaces.Discrete(3, start=-1), spaces.Discrete(3, start=-1), (1,)),
        (("multi_discrete", [3, 2]), spaces.MultiDiscrete([3, 2]), (2,)),
        (("MultiDiscrete", np.array([3, 2])), spaces.MultiDiscrete([3, 2]), (2,)),
        (("discrete", (3, 2)), spaces.MultiDiscrete([3, 2]), (2,)),
        (("multi_binary", 4), spaces.MultiBinary(4), (4,)),
        (("real", 8), spaces.Box(-1, 1, (8,)), (8,)),
        (("continuous", (2, 3)), spaces.Box(-1, 1, (2, 3)), (2, 3)),
    ],
)
def test_each_kind_of_action_reaches_the_parser_whole(make, declared, space, shape_given):
    env = make(partial(walk_env, action_space=declared), 1, n_workers=0)
    assert env.action_space == space
    env.reset()
    space.seed(0)
    actions = np.array([space.sample(), space.sample()])
    env.step(actions)
    given = env.get_attr("state", 0)[0].last_actions["b"]
    env.step([space.sample(), space.sample()])  # must not change an action that the env has kept
    assert (given.shape, given.dtype) == (shape_given, space.dtype)
    np.testing.assert_array_equal(given.ravel(), actions[1].ravel())


@pytest.mark.parametrize("declared", [None, 90, ("discrete", 0), ("discrete", 2.5), ("wavy", 3), spaces.Tuple([])])
def test_an_unreadable_action_space_says_what_to_pass(declared):
    with pytest.raises(ValueError, match="or pass action_space="):
        RLGymVecEnv(partial(walk_env, action_space=declared), 1, n_workers=0)


def test_spaces_can_be_overridden(make, n_workers):
    observation_space, action_space = spaces.Box(-999, 999, (2,), np.float64), spaces.Box(0, 5, (1,))
    factory = partial(walk_env, action_space="anything")
    env = make(factory, 2, n_workers=n_workers, observation_space=observation_space, action_space=action_space)
    assert (env.observation_space, env.action_space) == (observation_space, action_space)
    env.reset()
    observations = env.step([[4.5]] * 4)[0]
    assert (observations.dtype, observations[1, 0]) == (np.float64, 104.5)
    SAC("MlpPolicy", env, learning_starts=8, buffer_size=100, batch_size=8).learn(16)


def test_an_override_is_checked_against_real_observations():
    with pytest.raises(ValueError, match=r"shape \(3,\), but in match 0 agent 'a' has .* \(2,\)"):
        RLGymVecEnv(walk_env, 1, n_workers=0, observation_space=UNBOUNDED((3,)))


def test_matches_with_different_spaces_are_named():
    with pytest.raises(ValueError, match=r"match 0 has .*\(92,\).* match 1 has .*\(132,\).* Pad"):
        RLGymVecEnv([build_env, partial(build_env, 2)], n_workers=0)
    with pytest.raises(ValueError, match=r"Discrete\(3\) and agent 'a' of match 1 has Discrete\(4\)"):
        RLGymVecEnv([walk_env, partial(walk_env, action_space=("discrete", 4))], n_workers=0)


def test_vector_rewards_go_through_the_reducer(make, n_workers):
    factory = partial(walk_env, reward=lambda agent, state: np.array([state.positions[agent], 1]))
    env = make(factory, 2, n_workers=n_workers, reward_reducer=lambda reward: reward @ [2, 0.5])
    env.reset()
    assert list(env.step([0, 1, 2, 0])[1]) == [0.5, 202.5, 4.5, 200.5]

    env = make(factory, 1, n_workers=0)
    env.reset()
    with pytest.raises(MatchError, match=r"reward of agent 'a' .* pass reward_reducer="):
        env.step([0, 0])


def test_rlgym_tools_components_work_unchanged(make):
    def build():
        env = build_env(2)
        env.obs_builder = RelativeDefaultObs(zero_padding=None)
        env.action_parser = DelayedAction(env.action_parser, delay_ticks=3)
        env.transition_engine.config = {"rlbot_delay": False}
        env.reward_fn = StackReward([GoalReward(), TouchReward()])
        return env

    env = make(build, 2, reward_reducer=sum)
    assert record(env, 10).shape[:2] == (11, 8)


def test_an_env_inside_rlgym_ppos_wrapper_is_found(make):
    class RLGymV2GymWrapper:
        def __init__(self, rlgym_env):
            self.rlgym_env = rlgym_env

    env = make(lambda: RLGymV2GymWrapper(build_env()), 2)
    env.reset()
    assert env.step(same_action(env, IDLE))[0].shape == (4, 92)
