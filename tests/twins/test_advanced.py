import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlgym_sb3 import Task
from rlgym_sb3.tasks.observations import Advanced, PreviousAction
from tests.real_play import RARE_MOMENTS, histories, moments_in, rows
from tests.twins.test_observations import TABLE, assert_twin_agrees

PADS = slice(17, 51)


def test_the_twin_agrees_through_every_rare_moment():
    part = Advanced(padding=3)
    played = histories(team_size=["2v2", "3v1", "0v1"], observation=[part])
    assert moments_in(played) == {*RARE_MOMENTS, "pad", "goal"}
    assert_twin_agrees(part, [history[::3] for history in played])


@settings(max_examples=15)
@given(
    part=st.builds(Advanced, padding=st.sampled_from([0, 5]), opposite_pad_timers=st.booleans())
    | st.just(PreviousAction()),
    teams=st.tuples(st.integers(0, 5), st.integers(1, 5)),
    seed=st.integers(0, 100),
)
def test_twins_agree_for_any_parameters_and_teams(part, teams, seed):
    assert_twin_agrees(part, histories(1, 25, seed, team_size=teams, observation=[part]))


def test_each_index_is_gigalearns(make):
    ball = [1000, 2000, 500, 230, -460, 690, 3, 1.5, -3]
    # Blue faces positive y, so its right is negative x.
    cars = [[500, -1000, 1000, 0, np.pi / 2, 0, 0, 1150, 0, 0.3, 0.6, 0.9, 40], [-2500, 0, 17, *[0] * 9, 100]]
    task = Task(observation="advanced", starts={"states": {"source": np.array([[*ball, *cars[0], *cars[1]]])}})
    blue, orange = make(task, 1).reset()
    on_the_field = [0.1, -0.2, 0.2, 0, 1, 0, 0, 0, 1, 0, 0.5, 0, 0.1, 0.2, 0.3]
    from_the_car = [0.2, -0.1, 0.3, 0.6, -0.1, -0.1, -0.7, -0.1, 0.3, 0.4, 0, 1, 0, 0]
    of_ball = [0.2, 0.4, 0.1, 0.1, -0.2, 0.3, 1, 0.5, -1]
    assert len(blue) == 109
    np.testing.assert_allclose(blue[:80], [*of_ball, *[0] * 8, *[1] * 34, *on_the_field, *from_the_car], atol=1e-6)
    np.testing.assert_allclose(orange[80:], [*np.multiply(on_the_field, [-1, -1, 1] * 5), *from_the_car], atol=1e-6)


@pytest.mark.parametrize(
    ("is_opposite", "of_blue", "of_orange"),
    [(True, {3: 0.25, 30: 0.1}, {3: 0.1, 30: 0.25}), (False, {0: 0.5, 3: 0.1, 30: 0.25}, {3: 0.25, 30: 0.1, 33: 0.5})],
)
def test_a_taken_pad_shows_the_opposite_timer_as_in_gigalearn_or_its_own(make, is_opposite, of_blue, of_orange):
    env = make(Task(observation=Advanced(opposite_pad_timers=is_opposite)), 1)
    env.reset()
    [state] = env.get_attr("state", 0)
    state.boost_pad_timers[[0, 3, 30]] = 1, 9, 3
    seen = rows(env.env_method("set_state", state, indices=0)[0])[:, PADS]
    np.testing.assert_allclose(seen, [[team.get(pad, 1) for pad in range(34)] for team in (of_blue, of_orange)], 1e-6)


@pytest.mark.usefixtures("short_probe")
@pytest.mark.parametrize("as_rlgym", [False, True])
def test_the_previous_action_is_the_one_last_chosen_even_while_it_is_delayed(make, as_rlgym):
    task = Task(observation=["previous_action", "advanced"], action_delay=8, ends={"timeout": 4 * 8 / 120})
    env = make(task.to_rlgym if as_rlgym else task, 1, n_workers=0)
    assert not env.reset()[:, :8].any()
    for actions in np.random.default_rng(0).integers(90, size=(6, 2)):
        observations, _, dones, _ = env.step(actions)
        for controls in (observations[:, :8], observations[:, 17:25]):
            np.testing.assert_array_equal(controls, TABLE[actions] * ~dones[:, None])
