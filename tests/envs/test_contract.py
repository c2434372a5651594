"""SB3's VecEnv contract, on the same game over both back ends, with and without opponents."""

import copy

import numpy as np
import pytest
from gymnasium import spaces
from rlgym.rocket_league.api import GameState
from rlgym.rocket_league.done_conditions import TimeoutCondition
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecCheckNan, VecEnv, VecFrameStack, VecMonitor, VecNormalize

from examples.quickstart_env import build_env
from rlgym_sb3 import RLGymVecEnv, Task
from tests.playing import IDLE, STRAIGHT_BOOST, record, same_action

EPISODE_STEPS = 15
OWN_SPEED = slice(61, 63)


def one_second_env():
    env = build_env()
    env.truncation_cond = TimeoutCondition(1)
    return env


class RestlessIdler:
    """It decides within the learner's steps."""

    tick_skip = 5

    def __call__(self, agent, state):
        return np.zeros(8)


# Each has six rows, of which the first four are two matches of self-play.
SELF_PLAY = [None] * 3
OPPOSED = [None, None, "idle", RestlessIdler]
BACK_ENDS = {
    "native-in-caller": (Task(ends=["goal", {"timeout": 1}]), 0, SELF_PLAY),
    "native-threads": (Task(ends=["goal", {"timeout": 1}]), 2, SELF_PLAY),
    "native-opposed": (Task(ends=["goal", {"timeout": 1}]), 2, OPPOSED),
    "python-in-caller": (one_second_env, 0, SELF_PLAY),
    "python-workers": (one_second_env, 2, SELF_PLAY),
    "python-opposed": (one_second_env, 2, OPPOSED),
}


@pytest.fixture(scope="module", params=BACK_ENDS)
def back_end(request):
    return BACK_ENDS[request.param]


@pytest.fixture(scope="module")
def open_env(back_end):
    with RLGymVecEnv(back_end[0], n_workers=back_end[1], opponents=back_end[2]) as env:
        yield env


@pytest.fixture
def env(open_env):
    open_env.seed(0)
    open_env.reset()
    return open_env


def shoot(env, match, direction):
    """Put the ball where it crosses a goal line during the next step."""
    row = env.rows_of(match)[0]
    state = env.get_attr("state", row)[0]
    state.ball.position[:] = 0, direction * 5150, 200
    state.ball.linear_velocity[:] = 0, direction * 2000, 0
    env.env_method("set_state", state, indices=row)


def test_every_learning_agent_is_a_row(env, back_end):
    assert isinstance(env, VecEnv)
    assert (env.n_matches, env.num_envs, env.rows_of(1)) == (len(back_end[2]), 6, range(2, 4))
    assert env.observation_space == spaces.Box(-np.inf, np.inf, (92,), np.float32)
    assert env.action_space == spaces.Discrete(90)
    assert env.get_attr("agents") == [["blue-0", "orange-0"]] * 6
    assert env.reset_infos == [{}] * 6
    assert env.env_is_wrapped(Monitor) == [False] * 6


def test_a_step_has_sb3s_types(env):
    observations, rewards, dones, infos = env.step(same_action(env, IDLE))
    assert (observations.shape, observations.dtype) == ((6, 92), np.float32)
    assert (rewards.shape, rewards.dtype, dones.shape, dones.dtype) == ((6,), np.float32, (6,), bool)
    assert infos == [{}] * 6


def test_an_action_drives_only_its_own_row(env):
    actions = same_action(env, IDLE)
    actions[3] = STRAIGHT_BOOST
    for _ in range(5):
        observations, *_ = env.step(actions)
    assert list(np.linalg.norm(observations[:, OWN_SPEED], axis=1) > 0.1) == [row == 3 for row in range(6)]
    assert np.linalg.norm(env.get_attr("state", 3)[0].cars["orange-0"].physics.linear_velocity) > 230


def test_a_timeout_truncates_and_resets(env):
    actions = np.array([STRAIGHT_BOOST, IDLE] * 3)
    for _ in range(2):
        for _ in range(EPISODE_STEPS - 1):
            assert not env.step(actions)[2].any()
        observations, _, dones, infos = env.step(actions)
        assert dones.all()
        assert all(info["TimeLimit.truncated"] is True for info in infos)
        last = np.array([info["terminal_observation"] for info in infos])
        assert list(np.linalg.norm(last[:, OWN_SPEED], axis=1) > 0.3) == [True, False] * 3
        assert not observations[:, OWN_SPEED].any()


@pytest.mark.parametrize("direction", [1, -1])
def test_a_goal_terminates_only_its_match(env, direction):
    goals_before = env.game_totals().goals
    shoot(env, 1, direction)
    observations, rewards, dones, infos = env.step(same_action(env, IDLE))
    assert list(dones) == [False, False, True, True, False, False]
    assert list(rewards) == [0, 0, 10 * direction, -10 * direction, 0, 0]
    assert [info.get("TimeLimit.truncated") for info in infos] == [None, None, False, False, None, None]
    assert direction * infos[2]["terminal_observation"][1] * 2300 > 5215.5
    assert direction * infos[3]["terminal_observation"][1] * 2300 < -5215.5
    assert not observations[2:4, :2].any()
    assert env.game_totals().goals == goals_before + 1
    assert not env.step(same_action(env, IDLE))[2].any()


def test_a_goal_at_the_timeout_is_not_a_truncation(env):
    for _ in range(EPISODE_STEPS - 1):
        env.step(same_action(env, IDLE))
    shoot(env, 0, 1)
    infos = env.step(same_action(env, IDLE))[3]
    assert [info["TimeLimit.truncated"] for info in infos] == [False] * 2 + [True] * 4


def test_unbroken_contact_is_one_touch(env):
    state = env.get_attr("state", 0)[0]
    car = state.cars["blue-0"].physics
    state.ball.position[:] = car.position + car.forward * 10 + [0, 0, 130]
    env.env_method("set_state", state, indices=0)
    before, rewarded = env.game_totals(), []
    for _ in range(EPISODE_STEPS - 1):
        rewarded.append(env.step(same_action(env, IDLE))[1][0] > 0)
    contacts = np.count_nonzero(np.diff(np.array([0, *rewarded])) == 1)
    assert env.game_totals().touches - before.touches == contacts
    assert 0 < contacts < sum(rewarded)
    assert env.game_totals().minutes - before.minutes == pytest.approx(env.n_matches * 14 / 900)


def test_the_caller_owns_what_it_is_given(env):
    results = [env.reset()] + [env.step(same_action(env, STRAIGHT_BOOST)) for _ in range(EPISODE_STEPS)]
    copies = copy.deepcopy(results)
    for _ in range(EPISODE_STEPS):
        env.step(same_action(env, IDLE))
    np.testing.assert_equal(results, copies)

    *arrays, infos = results[-1]
    arrays += [info["terminal_observation"] for info in infos]
    assert all(array.flags.writeable and array.flags.owndata for array in arrays)
    assert len({id(info) for step in results[1:] for info in step[3]}) == 6 * EPISODE_STEPS


def test_actions_are_read_when_the_step_starts(env):
    actions = same_action(env, STRAIGHT_BOOST)
    env.step_async(actions)
    actions[:] = IDLE
    assert (np.linalg.norm(env.step_wait()[0][:, OWN_SPEED], axis=1) > 0.01).all()


def test_a_seed_applies_once_at_the_next_reset(env):
    assert env.seed(2**40) == [2**40 + row for row in range(6)]
    first, unseeded = record(env, 50), record(env, 50)
    env.seed(2**40)
    np.testing.assert_array_equal(record(env, 50), first)
    assert not np.array_equal(unseeded, first)
    kickoffs = first[::EPISODE_STEPS, :, 52:54]
    assert len(np.unique(kickoffs, axis=0)) > 1
    assert len(env.seed()) == 6


def test_the_constructors_seed_is_the_first_resets(env, back_end, make):
    env.seed(7)
    seeded = make(back_end[0], n_workers=back_end[1], opponents=back_end[2], seed=7)
    np.testing.assert_array_equal(record(seeded, 40), record(env, 40))


@pytest.mark.filterwarnings("ignore:A task's starts read no reset options")
def test_options_are_used_up_by_one_reset(env):
    env.set_options({"level": 2})
    env.reset()
    assert env._options == [{}] * 6
    with pytest.raises(ValueError, match="needs 6 dicts"):
        env.set_options([{}, {}])
    with pytest.raises(ValueError, match="Match 1 resets as a whole"):
        env.set_options([{}, {}, {"level": 1}, {"level": 2}, {}, {}])


def test_attributes_belong_to_matches(env):
    assert not env.has_attr("nickname")
    with pytest.raises(AttributeError, match="nickname"):
        env.get_attr("nickname")
    env.set_attr("nickname", ["all"])
    env.set_attr("nickname", ["middle"], indices=2)
    assert env.has_attr("nickname")
    assert env.get_attr("nickname") == [["all"]] * 2 + [["middle"]] * 2 + [["all"]] * 2
    assert env.get_attr("nickname", [5, 3, 3, np.int64(0)]) == [["all"], ["middle"], ["middle"], ["all"]]
    assert env.get_attr("nickname", np.int64(-3)) == [["middle"]]
    assert env.get_attr("nickname", []) == []
    assert env.get_attr("render_mode", range(2)) == [None, None]
    with pytest.raises(IndexError, match="no row 6"):
        env.get_attr("nickname", 6)


def test_a_method_runs_once_for_each_match(env):
    class Tally:
        total = 0

        def __call__(self, amount, *, times):
            self.total += amount * times
            return self.total

    env.set_attr("tally", Tally())
    assert env.env_method("tally", 2, times=3) == [6] * 6
    assert env.env_method("tally", 1, times=1, indices=[4, 5, 0]) == [7, 7, 7]
    assert env.env_method("tally", 0, times=1) == [7, 7, 6, 6, 7, 7]
    with pytest.raises(AttributeError, match="no_such_method"):
        env.env_method("no_such_method")


def test_state_and_shared_info_can_be_read_and_set(env, back_end):
    state = env.get_attr("state", 2)[0]
    assert isinstance(state, GameState)
    state.ball.position[:] = 1150, 0, 500
    [observations] = env.env_method("set_state", state, indices=2)
    assert observations["blue-0"][0] == pytest.approx(0.5)
    assert env.step(same_action(env, IDLE))[0][:, 0] == pytest.approx([0, 0, 0.5, -0.5, 0, 0])
    if isinstance(back_end[0], Task):
        assert not env.has_attr("shared_info")
    else:
        env.set_attr("shared_info", {"stage": 3}, indices=2)
        assert env.get_attr("shared_info", [1, 3]) == [{}, {"stage": 3}]


def test_a_call_during_a_step_does_not_lose_it(env):
    shoot(env, 1, 1)
    env.step_async(same_action(env, IDLE))
    assert env.get_attr("agents", 0) == [["blue-0", "orange-0"]]
    assert list(env.step_wait()[1]) == [0, 0, 10, -10, 0, 0]


def test_steps_out_of_order_are_refused(env):
    with pytest.raises(RuntimeError, match="No step is under way"):
        env.step_wait()
    env.step_async(same_action(env, STRAIGHT_BOOST))
    with pytest.raises(RuntimeError, match="already under way"):
        env.step_async(same_action(env, IDLE))
    assert not env.reset()[:, OWN_SPEED].any()
    assert not env.step(same_action(env, IDLE))[2].any()


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([0] * 5, r"shape \(6,\).* not \(5,\)"),
        (0, r"shape \(6,\).* not \(\)"),
        ([[0, 0]] * 6, r"not \(6, 2\)"),
        ([0] * 5 + [[0, 0]], "differ in shape"),
        ([0, 0, 0, -1, 0, 0], r"-1 of row 3 \(match 1\) is out of range"),
        ([0, 0, 0, 0, 90, 0], r"90 of row 4 \(match 2\)"),
        ([2**32 + 1] * 6, "out of range"),
        (np.full(6, 2**64 - 1, np.uint64), "out of range"),
        ([0.5] * 6, "0.5 of row 0"),
        ([np.nan] * 6, "nan of row 0"),
        (["1"] * 6, "must be numbers"),
    ],
)
def test_a_bad_action_is_refused_and_nothing_moves(env, actions, message):
    before = env.game_totals()
    with pytest.raises(ValueError, match=message):
        env.step(actions)
    assert env.game_totals() == before
    env.step([float(IDLE)] * 6)


def test_sb3s_wrappers_stack_on_top(env):
    normalized = VecNormalize(VecMonitor(VecCheckNan(env, raise_exception=True)), norm_reward=False, clip_obs=np.inf)
    wrapped = VecFrameStack(normalized, 3)
    assert wrapped.reset().shape == (6, 3 * 92)
    for _ in range(4):
        before, *_ = wrapped.step(same_action(env, STRAIGHT_BOOST))
    shoot(env, 0, 1)
    observations, _, _, infos = wrapped.step(same_action(env, IDLE))
    assert [(info["episode"]["r"], info["episode"]["l"]) for info in infos[:2]] == [(10, 5), (-10, 5)]
    for row, direction in enumerate([1, -1]):
        last = infos[row]["terminal_observation"]
        np.testing.assert_array_equal(last[:184], before[row, 92:])
        assert direction * normalized.unnormalize_obs(last[184:])[1] > 2
        assert not observations[row, :184].any()


@pytest.mark.parametrize(
    ("algorithm", "policy", "settings"),
    [
        (PPO, "MlpPolicy", {"n_steps": 16, "batch_size": 96, "n_epochs": 1}),
        (A2C, "MlpPolicy", {}),
        (DQN, "MlpPolicy", {"buffer_size": 600, "learning_starts": 30}),
        (RecurrentPPO, "MlpLstmPolicy", {"n_steps": 16, "batch_size": 96, "n_epochs": 1}),
    ],
)
def test_stock_algorithms_train_and_evaluate(env, algorithm, policy, settings):
    monitored = VecMonitor(env)
    model = algorithm(policy, monitored, seed=0, device="cpu", **settings)
    before = model.policy.parameters_to_vector()
    model.learn(96)
    assert not np.array_equal(model.policy.parameters_to_vector(), before)
    assert evaluate_policy(model, monitored, 6, return_episode_rewards=True)[1] == [EPISODE_STEPS] * 6


def test_a_new_env_needs_a_reset_and_a_closed_one_says_so(back_end):
    with RLGymVecEnv(back_end[0], n_workers=back_end[1], opponents=back_end[2][-1:]) as env:
        assert env.n_workers == min(back_end[1], 1)
        with pytest.raises(RuntimeError, match=r"Call reset\(\)"):
            env.step(same_action(env, IDLE))
        observations = env.reset()
        env.step_async(same_action(env, IDLE))
    env.close()
    assert np.isfinite(observations).all()
    for use in (env.reset, env.step_wait, lambda: env.get_attr("state")):
        with pytest.raises(RuntimeError, match="closed"):
            use()
