"""Hooks of each kind in native matches, and in the RLGym env of the same task."""

from functools import partial

import numpy as np
import pytest

from rlgym_sb3 import MatchError, Task
from rlgym_sb3.tasks import ends, rewards, starts
from tests.playing import IDLE, record, same_action


@pytest.fixture(params=["native", "twins"])
def play(request, make):
    return lambda task, n, **settings: make(
        task if request.param == "native" else task.to_rlgym, n, n_workers=0, **settings
    )


def ones(state):
    return np.ones_like(state.cars.boost_amount)


def ball_y(state):
    return ones(state) * state.ball.position[:, 1:2]


def about_to_score(state):
    state.ball.position[:, 1], state.ball.linear_velocity = 5100, (0, 3000, 0)


def count_steps(state):
    steps = state.memory("steps")
    steps += 1
    return steps


def test_the_designs_example(make):
    def near_ball(state):
        offset = state.ball.position[:, None] - state.cars.position
        return np.exp(-np.linalg.norm(offset, axis=-1) / 1000)

    env = make(Task(rewards={"goal": 10, near_ball: 0.1}), 3)
    env.reset()
    observations, paid, *_ = env.step(same_action(env, IDLE))
    distances = np.linalg.norm(observations[:, :3] - observations[:, 52:55], axis=1) * 2300
    np.testing.assert_allclose(paid, 0.1 * np.exp(-distances / 1000), 1e-4)


def test_rewards_and_terminal_observations_see_the_state_before_the_reset(play):
    task = Task(
        starts=about_to_score,
        rewards={ball_y: 1, "goal": 1000, (lambda state: state.is_terminated & ~state.is_truncated): 1e4},
        observation=["default", lambda state: ball_y(state)[..., None]],
    )
    env = play(task, 2)
    assert (env.reset()[:, -1] == 5100).all()
    observations, paid, dones, infos = env.step(same_action(env, IDLE))
    [final_y] = {info["terminal_observation"][-1] for info in infos}
    assert final_y > 5215.5
    np.testing.assert_allclose(paid, final_y + 1e4 + np.array([1000, -1000] * 2))
    assert dones.all()
    assert (observations[:, -1] == 5100).all()


def test_memory_lasts_for_one_episode_of_one_hook(play):
    def has_run_its_length(state):
        return count_steps(state)[:, 0] >= 2 + state.memory("length", per_car=False, shared=True)

    def choose_length(state):
        state.memory("length", per_car=False, shared=True)[:] = state.rng.integers(3, size=len(state.matches))

    task = Task(
        rewards=[count_steps, count_steps],
        observation=lambda state: np.dstack(
            [count_steps(state), ones(state) * state.memory("length", per_car=False, shared=True)[:, None]]
        ),
        ends=has_run_its_length,
        starts=choose_length,
    )
    history = record(play(task, 5, seed=0), 20)
    (observed, length, _, _), (_, _, paid, done) = history[:-1].transpose(2, 0, 1), history[1:].transpose(2, 0, 1)
    np.testing.assert_array_equal(paid, 2 * observed)
    np.testing.assert_array_equal(done, observed == 2 + length)
    np.testing.assert_array_equal(history[1:, :, 0], np.where(done, 1, observed + 1))
    assert set(length.flat) == {0, 1, 2}


def test_memory_does_not_round_what_it_is_given(make):
    def halves(state):
        state.memory("value", 0)[:] = 0.5
        return state.memory("value", 0) + state.memory("place", [1, 2, 3])[..., 2]

    assert (record(make(Task(rewards=halves), 2), 1)[1, :, -2] == 3.5).all()


@pytest.mark.parametrize("truncates", [False, True])
def test_one_cars_end_truncates_the_others(play, truncates):
    env = play(Task(ends=ends.Hook(lambda state: state.cars.is_orange, truncates=truncates)), 1)
    env.reset()
    *_, dones, infos = env.step([IDLE, IDLE])
    assert dones.all()
    assert [info["TimeLimit.truncated"] for info in infos] == [True, truncates]


def test_a_hook_is_called_once_a_step_for_each_team_shape(make):
    calls = []

    def note(state):
        calls.append((state.matches.tolist(), state.agents))
        return ones(state) * state.matches[:, None]

    env = make(Task(team_size={1: 2, "2v1": 1, "0v1": 1}, rewards=note), 4)
    env.reset()
    assert env.step(same_action(env, IDLE))[1].tolist() == [0, 0, 1, 1, 2, 2, 2, 3]
    assert calls == [([0, 1], ("blue-0", "orange-0")), ([2], ("blue-0", "blue-1", "orange-0")), ([3], ("orange-0",))]


def test_a_start_hook_edits_its_base_and_mixes_with_native_starts(play):
    def hover(state, height):
        state.cars.position[..., 2] = height
        state.cars.euler_angles = (0, 0, np.pi)
        state.cars.boost_amount = 77

    env = play(Task(starts={"kickoff": 1, starts.Hook(partial(hover, height=900), base="random"): 3}), 100, seed=0)
    observations = env.reset()
    is_hovering = observations[:, 54] > 0.1
    assert 0.6 < is_hovering.mean() < 0.9
    height, up, boost, on_ground = observations[is_hovering][:, [54, 60, 67, 69]].T
    np.testing.assert_allclose(
        [height * 2300, up, boost, on_ground], np.broadcast_to([[900], [-1], [0.77], [0]], (4, len(up))), 1e-5
    )
    assert observations[is_hovering, 0].std() > 0.5
    assert not observations[~is_hovering, 0].any()


def test_hooks_follow_the_seed_at_any_thread_count(make):
    def scatter(state):
        state.ball.position[:, :2] = state.rng.uniform(-900, 900, (len(state.matches), 2))

    task = Task(
        starts=scatter, rewards=lambda s: s.rng.random(ones(s).shape), ends={"timeout": 0.2}, team_size=[1, "1v2"]
    )
    first, again, other = (record(make(task, 6, n_workers=n, seed=seed), 10) for n, seed in ((0, 1), (3, 1), (0, 2)))
    np.testing.assert_array_equal(first, again)
    assert not np.isin(first[:, :, 0], other[:, :, 0]).any()


def test_setting_a_state_observes_it_with_the_hooks(make):
    env = make(Task(observation=[lambda state: ball_y(state)[..., None], "default"]), 3)
    env.reset()
    [state] = env.get_attr("state", 2)
    state.ball.position[1] = 460
    [observations] = env.env_method("set_state", state, indices=2)
    np.testing.assert_allclose(observations["orange-0"][:3], [460, 0, -0.2])


def in_match_2(value, car=1):
    def faulty(state):
        values = ones(state).astype(float)
        values[state.matches == 2, car] = value
        return values

    return faulty


def picky(state):
    if 2 in state.matches:
        raise KeyError("not this one")
    return ones(state)


def out_of_bounds(state):
    state.cars.position[state.matches == 2, 1, 0] = 5000


@pytest.mark.parametrize(
    ("settings", "match", "message"),
    [
        ({"rewards": in_match_2(np.nan)}, 2, r"the reward hook 'faulty' gave NaN for agent 'orange-0' \(car 1\)"),
        ({"rewards": {"far": in_match_2(1e300, 0)}}, 2, r"hook 'far' gave 1e\+300 for agent 'blue-0'"),
        ({"success": in_match_2(-np.inf)}, 2, "hook 'faulty' gave -inf"),
        ({"rewards": {in_match_2(1e38): 1e9}}, 2, "the reward of agent 'orange-0' is inf"),
        ({"ends": in_match_2(np.nan)}, 2, "the end hook 'faulty' gave NaN for agent 'orange-0'"),
        ({"ends": in_match_2(0.5)}, 2, "neither true nor false"),
        ({"observation": lambda s: in_match_2(np.nan)(s)[..., None]}, 2, r"'orange-0' \(car 1\) at feature 0"),
        ({"rewards": picky}, 2, "(?s)hook 'picky' raised KeyError: 'not this one'.*'blue-0'.*in picky"),
        ({"rewards": lambda s: ones(s) * (1 // (len(s.matches) == 1))}, 0, "on matches 0 to 3 together"),
        ({"rewards": lambda s: s.cars.velocity}, 0, "Did you mean 'linear_velocity'"),
        ({"rewards": lambda s: s.ball.position[:, 0]}, 0, r"shape \(4,\) for matches 0 to 3 .* = \(4, 2\)"),
        ({"rewards": lambda s: 1.0}, 0, r"returned shape \(\)"),
        ({"rewards": lambda s: None}, 0, "must return an array of numbers, not None"),
        ({"rewards": lambda s: [[1], [1, 2]]}, 0, "must return an array of numbers"),
        ({"ends": lambda s: s.ball.position > 0}, 0, r"should return \(matches,\) = \(4,\) or"),
        ({"observation": ones}, 0, r"should return \(matches, cars, features\)"),
        ({"observation": lambda s: np.ones((4, 2, 1 + s.tick_count[0]))}, 0, r"\(4, 2, 9\) .* = \(4, 2, 1\)"),
        ({"starts": out_of_bounds}, 2, r"hook 'out_of_bounds' .* 'orange-0' \(car 1\) is outside the arena"),
        ({"starts": lambda s: s.ball.linear_velocity.fill(np.nan)}, 0, "the ball has a linear_velocity that is not"),
        ({"starts": lambda s: s.cars.team_num.fill(0)}, 0, "hook 'lambda' gave 0 for agent 'orange-0' .* as its team"),
        ({"starts": lambda s: s.cars.hitbox_type.fill(9)}, 0, "hitbox_type from 0 to 5"),
        ({"starts": lambda s: {"ball": 0}}, 0, "must edit the state in place"),
    ],
)
def test_a_faulty_hook_is_named_with_its_match(make, capfd, settings, match, message):
    with pytest.raises(MatchError, match=message) as raised:
        record(make(Task(**settings), 4), 1)
    assert raised.value.match == match
    assert capfd.readouterr().err == ""


def test_a_reset_makes_the_env_usable_after_a_hooks_fault(make):
    env = make(Task(rewards=lambda state: ones(state) / (3 - count_steps(state)).astype(int).item(0)), 1)
    with np.errstate(divide="ignore"), pytest.raises(MatchError, match="gave inf"):
        record(env, 3)
    with pytest.raises(RuntimeError, match="Call reset"):
        env.step([IDLE, IDLE])
    assert record(env, 2)[1:, 0, -2].tolist() == [0.5, 1]


def test_ctrl_c_in_a_hook_leaves_no_half_step(make):
    def interrupted(state):
        raise KeyboardInterrupt

    env = make(Task(rewards=interrupted), 2, n_workers=2)
    with pytest.raises(KeyboardInterrupt):
        record(env, 1)
    with pytest.raises(RuntimeError, match="Call reset"):
        env.step(same_action(env, IDLE))


def test_a_twins_fault_names_the_hook_and_the_workers_match(make):
    sound, faulty = Task(), Task(rewards=rewards.Hook(lambda state: ones(state) * np.nan))
    with pytest.raises(MatchError, match=r"match 1: .*the reward hook 'lambda' gave NaN for agent 'blue-0'"):
        record(make([sound.to_rlgym, faulty.to_rlgym], n_workers=1), 1)
