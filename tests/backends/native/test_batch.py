import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlgym_sb3 import RLGymVecEnv, Task
from tests.playing import IDLE, chase, record, same_action


def chase_history(env, steps):
    observations, rng, history = env.reset(), np.random.default_rng(0), []
    for _ in range(steps):
        observations, rewards, dones, _ = env.step(chase(observations, rng))
        history.append(np.column_stack([observations, rewards, dones]))
    return np.array(history)


def test_one_seed_gives_the_same_play_at_any_thread_count(make):
    first, *others = [chase_history(make("Soccar3v3-v0", 7, n_workers=n, seed=3), 900) for n in (0, 1, 2, 5)]
    demolition_timer, done = 68, -1
    assert first[..., demolition_timer].any()
    assert first[..., done].any()
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_seeding_again_forgets_all_that_was_played(make):
    env = make("Soccar2v2-v0", 4, seed=1)
    first = chase_history(env, 400)
    env.seed(1)
    np.testing.assert_array_equal(chase_history(env, 400), first)


def test_different_seeds_share_no_match(make):
    task = Task(starts={"random": 1}, ends={"timeout": 0.1})
    episodes = np.concatenate([record(make(task, 16, seed=seed), 10)[::2, ::2, :92] for seed in range(8)])
    starts = episodes.reshape(-1, 92)
    assert len(np.unique(starts, axis=0)) == len(starts)


def test_other_python_threads_run_during_a_step(make):
    env = make(Task(tick_skip=1200), 16, n_workers=1)
    env.reset()
    env.step_async(same_action(env, IDLE))
    stepping, seen = threading.Event(), []
    watcher = threading.Thread(target=lambda: seen.append(stepping.wait() and stepping.is_set()))
    watcher.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the watcher can run only if the step lets go of the GIL
    try:
        stepping.set()
        env._backend.finish_step()
        stepping.clear()
    finally:
        sys.setswitchinterval(interval)
    watcher.join()
    assert seen == [True]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: state.ball.position.fill(np.nan), "the ball has a position that is not finite"),
        (lambda state: state.ball.position.fill(9000), "the ball is outside the arena"),
        (lambda state: state.cars["orange-0"].physics.rotation_mtx.fill(1), "'orange-0' .* not a rotation"),
        (lambda state: setattr(state.cars["blue-0"], "boost_amount", None), "boost_amount of agent 'blue-0'"),
        (lambda state: setattr(state.cars["blue-0"], "hitbox_type", 9), "hitbox_type .* from 0 to 5"),
        (lambda state: setattr(state.config, "gravity", np.inf), "config.gravity"),
        (lambda state: setattr(state, "boost_pad_timers", np.zeros(3)), "boost_pad_timers"),
        (lambda state: state.cars.pop("blue-0"), "1 blue and 1 orange"),
    ],
)
def test_a_state_that_the_physics_cannot_take_is_refused(make, damage, message):
    env = make("Quickstart1v1-v0", 2, seed=0)
    env.reset()
    untouched = make("Quickstart1v1-v0", 2, seed=0)
    untouched.reset()
    state = env.get_attr("state", 2)[0]
    damage(state)
    with pytest.raises(ValueError, match=f"match 1 cannot take this state: .*{message}"):
        env.env_method("set_state", state, indices=2)
    np.testing.assert_array_equal(env.step([IDLE] * 4)[0], untouched.step([IDLE] * 4)[0])


def vectors(*limits):
    return st.tuples(*(st.floats(low, high, width=32) for low, high in limits))


ON_THE_FIELD = vectors((-4096, 4096), (-5120, 5120), (0, 2044)).filter(lambda at: abs(at[0]) + abs(at[1]) < 8064)
IN_A_GOAL = vectors((-892, 892), (-6000, 6000), (0, 642))
BODIES = st.tuples(ON_THE_FIELD | IN_A_GOAL, vectors(*[(-1e5, 1e5)] * 3), vectors(*[(-100, 100)] * 3))


@given(bodies=st.lists(BODIES, min_size=3, max_size=3))
def test_any_state_that_is_accepted_can_be_played(bodies):
    with RLGymVecEnv("Soccar1v1-v0", 1, seed=0) as env:
        env.reset()
        state = env.get_attr("state", 0)[0]
        for body, values in zip([state.ball, *(car.physics for car in state.cars.values())], bodies, strict=True):
            body.position[:], body.linear_velocity[:], body.angular_velocity[:] = values
        env.env_method("set_state", state, indices=0)
        for action in range(0, 90, 3):
            assert np.isfinite(env.step([action, 89 - action])[0]).all()


def test_options_are_not_ignored_silently(make):
    env = make("Soccar1v1-v0", 1)
    env.set_options({"level": 1})
    with pytest.warns(UserWarning, match="no reset options"):
        env.reset()
