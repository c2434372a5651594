from itertools import pairwise
from operator import attrgetter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rlgym.rocket_league.api import Car, GameState, PhysicsObject
from rlgym.rocket_league.math import euler_to_rotation

from rlgym_sb3 import BatchState, MatchError, Task
from rlgym_sb3.game.rotations import angles_of, rotation_of
from tests.real_play import RARE_MOMENTS, histories, moments_in

ANGLES = {"euler_angles", "pitch", "yaw", "roll"}


def public(kind):
    return {name for name in dir(kind) if name[0] != "_" and name.islower()}


BODY_FIELDS = public(PhysicsObject) - {"inverted", "quaternion"}
CAR_FIELDS = public(Car) - {"physics", "inverted_physics", "bump_victim_id"}


@pytest.fixture(scope="module")
def seen():
    """Each step's batch state, kept past its step, and RLGym's states of the same matches."""
    batches = []

    def keep(state):
        batches.append(state)
        return np.zeros_like(state.cars.boost_amount)

    played = histories(team_size="2v1", rewards=keep)
    assert moments_in(played) == {*RARE_MOMENTS, "pad", "goal"}
    return [(batch, [history[step].state for history in played]) for step, batch in enumerate(batches[:-1], 1)]


def assert_same(ours, objects, names):
    for name in names:
        expected = np.vectorize(attrgetter(name), otypes=[object])(np.array(objects, object)).tolist()
        np.testing.assert_array_equal(getattr(ours, name), expected, name)


def test_every_field_of_rlgyms_has_its_value(seen):
    assert public(GameState) <= public(BatchState)
    for batch, states in seen:
        cars = [list(state.cars.values()) for state in states]
        assert_same(batch, states, ["tick_count", "goal_scored", "boost_pad_timers", "inverted_boost_pad_timers"])
        assert_same(batch.config, [state.config for state in states], ["gravity", "boost_consumption"])
        assert_same(batch.cars, cars, CAR_FIELDS)
        for name in ("ball", "inverted_ball"):
            assert_same(getattr(batch, name), [getattr(state, name) for state in states], BODY_FIELDS - ANGLES)
        for name in ("physics", "inverted_physics"):
            bodies = [[getattr(car, name) for car in own] for own in cars]
            assert_same(getattr(batch.cars, name), bodies, BODY_FIELDS - ANGLES)
        victims = [[[*batch.agents, None][victim] for victim in own] for own in batch.cars.bump_victim_id]
        assert victims == [[car.bump_victim_id for car in own] for own in cars]
        assert [[0, 1, None][team] for team in batch.scoring_team] == [state.scoring_team for state in states]


def test_the_mirrored_view_is_what_each_team_sees(seen):
    for batch, states in seen[::10]:
        for match, state in enumerate(states):
            cars = list(state.cars.values())
            for index, (car, others) in enumerate(zip(cars, ([1, 2], [0, 2], [0, 1]), strict=True)):
                turn = "inverted_" * car.is_orange
                view, bodies = batch.mirrored, [getattr(own, f"{turn}physics") for own in cars]
                for name in BODY_FIELDS - ANGLES:
                    ours = [getattr(part, name)[match, index] for part in (view.ball, view.cars, view.others)]
                    theirs = [getattr(body, name) for body in (getattr(state, f"{turn}ball"), *bodies)]
                    np.testing.assert_equal(ours, [theirs[0], theirs[1 + index], np.take(theirs[1:], others, axis=0)])
                assert view.others.boost_amount[match, index].tolist() == [cars[i].boost_amount for i in others]
                assert (view.boost_pad_timers[match, index] == getattr(state, f"{turn}boost_pad_timers")).all()


def test_team_mates_come_before_opponents():
    teams = []
    histories(1, 1, team_size="1v2", rewards=lambda s: teams.append(s.mirrored.others.team_num) or s.cars.is_blue)
    assert teams[0].tolist() == [[[1, 1], [1, 0], [1, 0]]]


def test_previous_is_the_step_before_or_the_kickoff_after_a_goal(seen):
    for (earlier, _), (later, _) in pairwise(seen):
        goes_on = ~earlier.goal_scored
        np.testing.assert_array_equal(later.previous.cars.position[goes_on], earlier.cars.position[goes_on])
        assert not later.previous.ball.position[~goes_on, :2].any()
        assert (later.tick_count - later.previous.tick_count == 8).all()


@given(st.tuples(st.floats(-np.pi / 2, np.pi / 2), st.floats(-3.14, 3.14), st.floats(-3.14, 3.14)))
def test_euler_angles_are_rlgyms_and_survive_pointing_straight_up(angles):
    rotation = euler_to_rotation(np.array(angles))
    np.testing.assert_allclose(rotation_of(np.array(angles)), rotation, atol=1e-12)
    np.testing.assert_allclose(rotation_of(angles_of(rotation.round(7))), rotation, atol=1e-6)
    if abs(angles[0]) < 1.5:
        np.testing.assert_allclose(angles_of(rotation), angles, atol=1e-9)


@pytest.mark.parametrize(
    "path",
    [
        "ball.position",
        "ball.forward",
        "cars.boost_amount",
        "cars.rotation_mtx",
        "cars.on_ground",
        "boost_pad_timers",
        "previous.cars.position",
        "mirrored.cars.position",
        "mirrored.cars.boost_amount",
        "mirrored.others.team_num",
        "is_terminated",
        "matches",
    ],
)
def test_a_hook_cannot_change_the_state(seen, path):
    batch = seen[0][0]
    with pytest.raises(ValueError, match="read-only"):
        attrgetter(path)(batch)[...] = 0
    owner, _, name = f"previous.{path}".rpartition(".") if path == "boost_pad_timers" else path.rpartition(".")
    with pytest.raises(AttributeError, match="only a start hook"):
        setattr(attrgetter(owner)(batch) if owner else batch, name, 0)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda state: setattr(state.ball, "linear_velocty", 0), "Did you mean 'linear_velocity'"),
        (lambda state: setattr(state.cars, "forward", 0), "follows from other fields"),
        (lambda state: state.cars.euler_angles.fill(0), "read-only"),
        (lambda state: state.mirrored.cars.position.fill(0), "read-only"),
        (lambda state: state.mirrored.cars.boost_amount.fill(0), "read-only"),
        (lambda state: state.previous, "no previous one"),
        (lambda state: state.is_terminated, "only the current state of a reward hook"),
    ],
)
def test_an_edit_that_would_be_lost_is_an_error(make, edit, message):
    with pytest.raises(MatchError, match=message):
        make(Task(starts=edit), 2).reset()
