import numpy as np
import pytest

from rlgym_sb3 import Task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks.starts import States
from tests.real_play import rows, states


def table(count=3, cars=2):
    ball = [0, 0, 200, 10, 20, 30, 1, 2, 3]
    each_car = [[400 * car - 900, -1000, 17, 0, 0.5, 0, 100, 0, 0, 0, 0, 1, 60] for car in range(cars)]
    result = np.tile([*ball, *np.ravel(each_car)], (count, 1))
    result[:, 0] = np.arange(count) % 1000
    return result


@pytest.mark.parametrize("form", ["array", "lists", "npy", "npz"])
def test_every_state_is_drawn_with_its_values(make, tmp_path, form):
    np.save(tmp_path / "bank.npy", table())
    np.savez(tmp_path / "bank.npz", anything=table())
    source = {"array": table(), "lists": table().tolist()}.get(form, tmp_path / f"bank.{form}")
    env = make(Task(starts=States(source=source)), 30, seed=0)
    env.reset()
    drawn = env.get_attr("state", range(0, 60, 2))
    assert {state.ball.position[0] for state in drawn} == {0, 1, 2}
    ball, car = drawn[0].ball, drawn[0].cars["orange-0"]
    body = car.physics
    assert [*ball.position[1:], *ball.linear_velocity, *ball.angular_velocity] == [0, 200, 10, 20, 30, 1, 2, 3]
    found = [*body.position, *body.euler_angles, *body.linear_velocity, *body.angular_velocity, car.boost_amount]
    np.testing.assert_allclose(found, table()[0, 22:], atol=1e-6)


def test_game_states_from_play_come_back_in_both_back_ends(make):
    originals = states()[::100]
    task = Task(team_size=2, starts=States(source=originals))
    twin = task.to_rlgym()
    # The ball, and each car's position, heading, motion and boost.
    kept = np.r_[0:9, 52:68]
    expected = np.array([rows(twin.obs_builder.build_obs(list(s.cars), s, {}))[:, kept].ravel() for s in originals])
    native = make(task, 50, seed=0).reset()[:, kept].reshape(50, -1)
    for drawn in (*native, *(rows(twin.reset())[:, kept].ravel() for _ in range(20))):
        assert np.abs(expected - drawn).max(axis=1).min() < 1e-3


def test_each_bank_serves_the_matches_of_its_size(make):
    small, large = table(1, 2), table(1, 4)
    large[:, 0] = 2300
    env = make(Task(team_size=[1, "2v2"], starts=[States(source=small), States(source=large)]), 4)
    assert env.reset()[:, 0].round(3).tolist() == [0] * 4 + [1, 1, -1, -1] * 2


def changed(row, column, value):
    result = table(30_000)
    result[row, column] = value
    return result


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda: changed(25_000, 2, np.nan), "in state 25000, the ball has a position that is not finite"),
        (lambda: changed(1, 22, 5000), "in state 1, car 1 is outside the arena"),
        (lambda: changed(2, 12, np.inf), "in state 2, car 0 has a rotation_mtx"),
        (lambda: changed(2, 3, 1e300), "in state 2, the ball has a linear_velocity"),
        (lambda: changed(2, 21, 255), "in state 2, car 0 has a boost of 255"),
        (lambda: table()[:, :-1], r"should have shape .* not \(3, 34\)"),
        (lambda: table()[0], "should have shape"),
        (lambda: table(0), "should have shape"),
        (lambda: table().astype(str), "should hold numbers"),
        (lambda: [*table(1, 2), *table(1, 4)], "differ in their number of cars"),
        (lambda: table(cars=4), "at least one start for 1v1"),
        (lambda: "missing.npy", "missing.npy: No such file"),
        (lambda: __file__, "is not a whole .npy or .npz"),
        (lambda: 5, "should be an array, a file or a list"),
    ],
)
def test_a_bad_bank_is_refused_before_any_match_exists(source, message):
    with pytest.raises(UsageError, match=message):
        Task(starts={"states": {"source": source()}})


def test_a_bank_that_no_match_can_use_is_refused():
    with pytest.raises(UsageError, match="states is for 4 cars, and no team_size has that many"):
        Task(starts=["kickoff", States(source=table(cars=4))])


def test_boost_from_0_to_1_is_pointed_out():
    source = table()
    source[:, 21::13] = 0.6
    with pytest.warns(UserWarning, match="A full tank is 100"):
        States(source=source)


def test_a_later_change_to_the_array_does_not_reach_the_task(make):
    source = table().astype(np.float32)
    task = Task(starts=States(source=source))
    source[:] = np.nan
    assert np.isfinite(make(task, 1).reset()).all()


@pytest.mark.parametrize(
    ("position", "roll", "on_ground"),
    [
        ((0, 0, 17), 0, True),
        ((0, 0, 40), np.pi, False),
        ((3700, 0, 1000), 0, False),
        ((0, 4700, 1000), 0, False),
        ((4079, 0, 1000), -np.pi / 2, True),
        ((0, 0, 2027), np.pi, True),
    ],
)
def test_a_car_begins_on_the_ground_only_at_a_surface(make, position, roll, on_ground):
    source = table(1)
    source[0, 9:15] = *position, 0, np.pi / 2, roll
    assert make(Task(starts={"states": source}), 1).reset()[0, 69] == on_ground


def test_game_states_keep_their_teams():
    with pytest.raises(UsageError, match="holds 2v2 states, not 3v1"):
        Task(team_size="3v1", starts={"states": states()[:2]})
