from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rlgym.rocket_league.common_values import BOOST_LOCATIONS

from rlgym_sb3.game.rendering.painter import Captions, FrameState, paint
from rlgym_sb3.game.rendering.panel import Panel
from rlgym_sb3.game.rendering.pitch import HEADER, SIZE, place_of
from rlgym_sb3.game.rendering.style import GOLD, TEAMS, WHITE
from tests.agents.envs import kickoff
from tests.game.rendering.pictures import changed, pixels_of

BALL, BLUE, ORANGE = (2500, 600, 93), (-1400, -1700, 17), (400, 3600, 17)


@pytest.fixture(scope="module")
def moment():
    still = {"positions": np.array([BALL, BLUE, ORANGE], float), "velocities": np.zeros((3, 3))}
    return replace(FrameState.of(kickoff(), (0, 0, 0, 0)), **still, forwards=np.array([[0.0, 1, 0]] * 2))


def middle_near(picture, color, place, reach=40):
    found = pixels_of(picture, color)
    return found[np.linalg.norm(found - place_of(*place[:2]), axis=1) < reach].mean(axis=0)


def test_the_ball_and_the_cars_are_where_they_are(moment):
    picture = paint(moment)
    for color, place in ((WHITE, BALL), (TEAMS[0], BLUE), (TEAMS[1], ORANGE)):
        np.testing.assert_allclose(middle_near(picture, color, place), place_of(*place[:2]), atol=3)


def test_the_pitch_is_not_mirrored():
    physics = kickoff().cars["blue-0"].physics
    (ahead_x, ahead_y), (right_x, right_y) = (
        np.subtract(place_of(*1000 * own[:2]), place_of(0, 0)) for own in (physics.forward, physics.right)
    )
    assert ahead_x * right_y - ahead_y * right_x > 0  # clockwise, as a picture's y runs down
    assert place_of(0, -5120)[0] < place_of(0, 5120)[0]


@pytest.mark.parametrize("forward", [(1, 0, 0), (0, 1, 0), (-0.6, -0.8, 0)])
def test_a_boosting_car_has_its_flame_behind_it(moment, forward):
    turned = replace(moment, forwards=np.array([forward, forward], float))
    flame = changed(paint(turned), paint(replace(turned, is_boosting=np.array([True, False]))), 40).mean(axis=0)
    behind = np.subtract(BLUE, np.multiply(forward, 290))
    np.testing.assert_allclose(flame, place_of(*behind[:2]), atol=4)


def test_a_bar_shows_the_boost(moment):
    gold = [len(pixels_of(paint(replace(moment, boost=np.array([own, 0]))), GOLD, 0)) for own in (0, 50, 100)]
    assert np.diff(gold).tolist() == [36, 36]


def test_a_high_ball_is_larger_and_above_its_place(moment):
    high = paint(replace(moment, positions=moment.positions + np.array([[0, 0, 1500], [0] * 3, [0] * 3])))
    assert middle_near(high, WHITE, BALL, 80)[1] < place_of(*BALL[:2])[1] - 30
    assert len(pixels_of(high, WHITE)) > 1.5 * len(pixels_of(paint(moment), WHITE)) - 300


@pytest.mark.parametrize("pad", [0, 3, 27, 33])
def test_a_taken_pad_goes_dark(moment, pad):
    difference = changed(paint(moment), paint(replace(moment, is_pad_taken=np.arange(34) == pad)))
    np.testing.assert_allclose(difference.mean(axis=0), place_of(*BOOST_LOCATIONS[pad][:2]), atol=1)


def test_each_score_and_the_clock_have_their_own_place_in_the_header(moment):
    places = [
        changed(paint(moment), paint(replace(moment, **own)))
        for own in ({"score": (3, 0)}, {"seconds": 61}, {"score": (0, 3)})
    ]
    assert all(own[:, 1].max() < HEADER for own in places)
    assert places[0][:, 0].max() < places[1][:, 0].min() < places[1][:, 0].max() < places[2][:, 0].min()


@given(st.text(max_size=300), st.floats(width=32), st.integers(0, 10**6))
def test_any_name_and_any_state_can_be_drawn(moment, name, number, goals):
    odd = {key: np.full_like(getattr(moment, key), number) for key in ("positions", "velocities", "forwards", "boost")}
    assert paint(replace(moment, score=(goals, 0), **odd), Captions(name, name, 1)).size == SIZE


def test_between_steps_things_travel_but_never_across_a_reset(moment):
    later = replace(moment, seconds=0.1, positions=moment.positions + np.array([[100, 0, 0], [3000, 0, 0], [0, 0, 0]]))
    travel = moment.towards(later, 0.025, is_same_episode=True).positions - moment.positions
    np.testing.assert_allclose(travel[:, 0], [25, 0, 0])
    np.testing.assert_array_equal(moment.towards(later, 0.025, is_same_episode=False).positions, moment.positions)


def test_a_panel_charts_each_figure_and_grows_to_hold_many(moment):
    panel, picture = Panel(), paint(moment)
    for step in range(100):
        panel.add_step({"rising": [step, np.nan]})
    line = pixels_of(np.asarray(panel.beside(picture))[34:, SIZE[0] :], TEAMS[0], 0)
    assert np.corrcoef(line.T)[0, 1] < -0.99
    assert not len(pixels_of(np.asarray(panel.beside(picture))[:, SIZE[0] :], TEAMS[1], 0))
    narrow = panel.beside(picture).width
    panel.add_step({f"term {number}": [1, np.inf] for number in range(30)})
    assert panel.beside(picture).width == 2 * narrow - SIZE[0]
