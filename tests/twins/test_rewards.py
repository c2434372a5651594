import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rlgym.rocket_league.reward_functions import GoalReward, TouchReward
from rlgym_tools.rocket_league.reward_functions.demo_reward import DemoReward
from rlgym_tools.rocket_league.reward_functions.distribute_rewards_wrapper import DistributeRewardsWrapper
from rlgym_tools.rocket_league.reward_functions.velocity_player_to_ball_reward import VelocityPlayerToBallReward

from rlgym_sb3.tasks import rewards
from rlgym_sb3.twins.following import note_set_state
from tests.real_play import RARE_MOMENTS, histories, moments_in, rows
from tests.sample_play import native_histories

LIBRARY = {name: member() for name, member in rewards.Reward.members().items() if name != "hook"}


def distance_gained(state):
    """Uses the previous state, the mirrored view and memory."""
    total = state.memory("total")
    total += state.mirrored.cars.position[..., 1] - state.previous.mirrored.cars.position[..., 1]
    return total / 1000


@pytest.fixture(scope="module")
def played():
    sizes = {"2v2": 2, "1v3": 1, "1v0": 1}
    whole = histories(80, seed=3, team_size=sizes, rewards=[*LIBRARY.values(), distance_gained])
    return [up_to_a_goal(history) for history in whole]


@pytest.fixture(scope="module")
def arranged():
    return native_histories([*LIBRARY.values(), distance_gained])


def up_to_a_goal(history):
    """A history lacks the kickoff from which the next step begins."""
    return history[: next((index + 1 for index, step in enumerate(history) if step.state.goal_scored), None)]


def replay(function, history):
    agents, shared_info = list(history[0].state.cars), {}
    function.reset(agents, history[0].state, shared_info)
    flags = dict.fromkeys(agents, False)
    return np.array([rows(function.get_rewards(agents, s.state, flags, flags, shared_info)) for s in history[1:]])


def paid(label, history):
    return np.array([step.terms[label] for step in history[1:]])


def test_the_play_has_every_rare_moment(played):
    assert moments_in(played) == {*RARE_MOMENTS, "pad", "goal"}


def earners_in(label, history):
    cars = history[0].state.cars.values()
    return {car.team_num for car, own in zip(cars, paid(label, history).T, strict=True) if own.any()}


@pytest.mark.parametrize(
    "part",
    [*(part for name, part in LIBRARY.items() if name != "episode_end"), rewards.Hook(distance_gained)],
    ids=lambda part: part.label(),
)
def test_a_twin_pays_what_a_native_match_does(played, arranged, part):
    twin, earners = pickle.loads(pickle.dumps(part.to_rlgym())), set()
    telling = [[own for own in arranged if team in earners_in(part.label(), own)][:3] for team in (0, 1)]
    for history in (*played[::2], *telling[0], *telling[1]):
        native = paid(part.label(), history)
        np.testing.assert_allclose(replay(twin, history), native, atol=1e-6)
        earners |= earners_in(part.label(), history)
    assert earners == {0, 1}


@pytest.mark.parametrize(
    ("label", "theirs", "scale"),
    [
        ("goal", GoalReward(), 1),
        ("touch", TouchReward(), 1),
        ("speed_to_ball", VelocityPlayerToBallReward(), 15),
        ("demolition", DemoReward(victim_punishment=0), 1),
    ],
)
def test_rewards_that_others_ship_agree(played, label, theirs, scale):
    for history in played:
        # Theirs pay a wreck for the speed that it had.
        is_whole = np.array([[not car.is_demoed for car in step.state.cars.values()] for step in history[1:]])
        expected = replay(theirs, history) * scale * (is_whole if label == "speed_to_ball" else 1)
        np.testing.assert_allclose(paid(label, history), expected, atol=1e-5)


@settings(max_examples=10)
@given(spirit=st.floats(0, 1), zero_sum=st.booleans(), weight=st.floats(-5, 5), teams=st.sampled_from(["3v3", "1v2"]))
def test_sharing_is_that_of_rlgym_tools(spirit, zero_sum, weight, teams):
    sharing = {"team_spirit": spirit, "zero_sum": zero_sum, "weight": weight}
    terms = [rewards.FaceBall(**sharing), rewards.Hook(distance_gained, **sharing)]
    for history in histories(2, 20, team_size=teams, rewards=terms):
        for term in terms:
            plain = term.replace(team_spirit=0, zero_sum=False).to_rlgym()
            theirs = DistributeRewardsWrapper(plain, selflessness=spirit, team_coef=1, opp_coef=int(zero_sum))
            np.testing.assert_allclose(paid(term.label(), history), replay(theirs, history), atol=1e-4)
            np.testing.assert_allclose(paid(term.label(), history), replay(term.to_rlgym(), history), atol=1e-6)


def test_a_twin_takes_cars_in_any_order_and_with_any_ids(played):
    history = copy.deepcopy(played[0])
    for step in history:
        step.state.cars = {(7, agent): car for agent, car in reversed(step.state.cars.items())}
    for part in (rewards.BallToGoal(), rewards.Hook(distance_gained)):
        np.testing.assert_allclose(replay(part.to_rlgym(), history)[:, ::-1], paid(part.label(), history), atol=1e-6)


def test_a_twin_forgets_at_a_state_that_is_set_and_remembers_through_a_copy(arranged):
    history = max(arranged, key=lambda own: np.count_nonzero(paid("air_dribble", own)))
    agents, twin = list(history[0].state.cars), rewards.AirDribble().to_rlgym()
    coasting = [not any(car.ball_touches for car in step.state.cars.values()) for step in history[1:]]
    end = 1 + np.flatnonzero(paid("air_dribble", history).any(axis=1) & coasting)[0]
    replay(twin, history[:end])
    was_set = {}
    note_set_state(history[end - 1].state, was_set)
    for shared_info, expected in (({}, 1), (was_set, 0)):
        rewarded = pickle.loads(pickle.dumps(twin)).get_rewards(agents, history[end].state, {}, {}, shared_info)
        assert sum(rewarded.values()) == expected


def test_a_twin_from_before_a_term_had_its_later_parameters_pays_the_same(played):
    twin = rewards.BallToGoal().to_rlgym()
    twin._term = '{"type": "ball_to_goal", "weight": 1.0, "zero_sum": false, "team_spirit": 0.0}'
    for name in ("opponent_scale", "allow_negative", "target_y", "target_z"):
        del vars(twin.part)[name]
    loaded = pickle.loads(pickle.dumps(twin))
    assert loaded.part == rewards.BallToGoal()
    np.testing.assert_allclose(replay(loaded, played[0]), paid("ball_to_goal", played[0]), atol=1e-6)
