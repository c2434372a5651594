"""How a team plays, counted on both back ends: real play against a count in NumPy, and scenes that are set up."""

from collections import Counter, defaultdict
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from rlgym.api import RLGym
from rlgym.rocket_league.common_values import BOOST_LOCATIONS

from docs import make_reference
from examples.quickstart_env import build_env
from rlgym_sb3 import Task
from rlgym_sb3.game.play_statistics import STATISTICS, TOTALS, figures_of
from tests.playing import IDLE, STRAIGHT_BOOST, chase, same_action
from tests.real_play import ram

pytestmark = pytest.mark.usefixtures("short_probe")

BLUE, ORANGE = 0, 1
MOST_BOOST_A_STEP = 33.34 * 8 / 120


@pytest.fixture(params=["native", "python"])
def open_task(request, make):
    """Python's is played by RLGym's own engine."""

    def open_env(n_matches=1, opponents=None, **settings):
        task = Task(**{"ends": [], "starts": "kickoff", **settings})
        source = task if request.param == "native" else task.to_rlgym
        env = make(source, n_matches, n_workers=0, seed=0, opponents=opponents)
        env.reset()
        return env

    return open_env


def rows_of_teams(env):
    return env._origin.cars.play_totals(range(env.n_matches)).sum(axis=0)


def totals(env, name):
    return rows_of_teams(env)[:, TOTALS.index(name)].tolist()


def figures(env, key):
    return [figures_of(row)[key] for row in rows_of_teams(env)]


def states_of(env):
    return env.get_attr("state", [env.rows_of(match)[0] for match in range(env.n_matches)])


def play(env, steps, *actions):
    for _ in range(steps):
        env.step(np.array(actions) if actions else same_action(env, IDLE))


def put(body, position, velocity=(0, 0, 0), yaw=np.pi / 2):
    body.position[:], body.linear_velocity[:], body.euler_angles = position, velocity, np.array([0, yaw, 0])


def set_scene(env, ball=((0, 0, 93.15),), blue=((-3000, -3000, 17),), orange=((3000, 3000, 17),), boost=0):
    """Each body is given as the arguments of `put`."""
    [state] = states_of(env)
    put(state.ball, *ball)
    for car in state.cars.values():
        put(car.physics, *(blue, orange)[car.team_num])
        car.boost_amount = boost
    env.env_method("set_state", state, indices=0)


def count_by_hand(histories, team):
    """One team's samples and events, from the states of steps of 8 ticks. A kickoff follows each goal."""
    samples, events = defaultdict(list), Counter()
    for history in histories:
        first, holder, since_kickoff_touch = history[0], None, None
        is_kickoff = not first.ball.position[:2].any() and all(car.physics.position[1] for car in first.cars.values())
        for before, state in pairwise(history):
            if before.goal_scored:
                holder, since_kickoff_touch, is_kickoff = None, None, True
            ball = state.ball if team == BLUE else state.inverted_ball
            own = {agent: car for agent, car in state.cars.items() if car.team_num == team}
            alive = [car for car in own.values() if not car.is_demoed]
            for car in alive:
                y = (car.physics if team == BLUE else car.inverted_physics).position[1]
                samples["boost_held"].append(car.boost_amount)
                samples["speed"].append(np.linalg.norm(car.physics.linear_velocity))
                samples["time_in_air"].append(not car.on_ground)
                for name, low in (("defensive", 0), ("middle", 1), ("attacking", 2)):
                    samples[f"time_in_{name}_third"].append(np.digitize(y, [-5120 / 3, 5120 / 3]) == low)
            if alive:
                distances = [np.linalg.norm(car.physics.position - state.ball.position) for car in alive]
                samples["ball_distance"].append(min(distances))
            touchers = {car.team_num for car in state.cars.values() if car.ball_touches}
            holder_before, holder = holder, holder if not touchers else min(touchers) if len(touchers) == 1 else None
            samples["possession"] += [one == team for one in (holder_before, holder) if one is not None]
            if since_kickoff_touch is not None or touchers:
                since_kickoff_touch = 0 if since_kickoff_touch is None else since_kickoff_touch + 8
            if is_kickoff and (since_kickoff_touch == 240 or state.goal_scored):
                samples["kickoffs_won"].append(ball.position[1] > 0)
                is_kickoff = False
            events["goals"] += state.goal_scored and ball.position[1] > 0
            events["own_goals"] += state.goal_scored and ball.position[1] < 0 and holder == team
            for agent, car in () if before.goal_scored else state.cars.items():
                was = before.cars[agent]
                events["demolitions"] += agent not in own and car.is_demoed and not was.is_demoed
                if agent in own and car.ball_touches and not was.ball_touches:
                    events["touches"] += 1
                    samples["touch_height"].append(before.ball.position[2])
                if agent in own and car.boost_amount > was.boost_amount and not was.is_demoed:
                    events.update(pads=1, rise=car.boost_amount - was.boost_amount)
    return {key: np.mean(values) for key, values in samples.items()}, events


def test_real_play_is_counted_as_by_hand(open_task):
    terms = {"shot": {"rule": "rocketsim", "seconds": 2}, "save": {"rule": "rocketsim", "seconds": 2}}
    env = open_task(8, team_size=2, starts=["kickoff", "shot", "save"], rewards=terms)
    for match, cars in ((0, ("blue-0", "orange-0")), (1, ("orange-0", "blue-0"))):
        env.env_method("set_state", ram(states_of(env)[match], *cars), indices=env.rows_of(match)[0])
    state = states_of(env)[2]
    put(state.ball, (0, 3000, 93.15))
    put(state.cars["blue-0"].physics, (0, 2750, 17), (0, 2000, 0))
    env.env_method("set_state", state, indices=env.rows_of(2)[0])
    rng, actions, steps, paid = np.random.default_rng(0), same_action(env, STRAIGHT_BOOST), [states_of(env)], Counter()
    for step in range(200):
        observations = env.step(actions)[0]
        actions = chase(observations, rng) if step > 5 else actions
        steps.append(states_of(env))
        for name, values in env.reward_terms().items():
            paid.update({(name, team): values.reshape(8, 2, 2)[:, team].sum() for team in (BLUE, ORANGE)})
    minutes = 8 * 200 / 900
    for team, row in enumerate(rows_of_teams(env)):
        counted, (means, events) = figures_of(row), count_by_hand(zip(*steps, strict=True), team)
        assert counted.pop("touch_height") == pytest.approx(means.pop("touch_height"), rel=0.06)
        collected = counted.pop("boost_collected_per_minute") * minutes
        assert 200 < events["rise"] - 0.01 <= collected <= events["rise"] + events["pads"] * MOST_BOOST_A_STEP
        events.update(shots=paid["shot", team], saves=paid["save", team])
        rates = {key: events[key.removesuffix("_per_minute")] / minutes for key in counted if key not in means}
        assert counted == pytest.approx(means | rates, rel=1e-4)
        assert row[TOTALS.index("own_goals")] == events["own_goals"]
        assert min(events["touches"], events["demolitions"]) > 0
    assert min(sum(totals(env, name)) for name in ("goals", "shots", "kickoffs")) > 0


def test_figures_hardly_depend_on_the_length_of_the_steps(make):
    """The same play, in steps of 8 ticks and of 1. Matches with a goal part ways at the kickoff, and are left out."""
    task = Task(ends=[], starts=["kickoff", "random"])
    long, short = (make(task.replace(tick_skip=ticks), 48, n_workers=0, seed=0) for ticks in (8, 1))
    observations, rng = long.reset(), np.random.default_rng(0)
    short.reset()
    for _ in range(120):
        actions = chase(observations, rng)
        observations = long.step(actions)[0]
        play(short, 8, *actions)
    by_match = np.array([env._origin.cars.play_totals(range(48)) for env in (long, short)])
    is_goalless = ~by_match[..., TOTALS.index("goals")].any(axis=(0, 2))
    assert is_goalless.sum() > 30
    of_long, of_short = (figures_of(rows[is_goalless, BLUE].sum(axis=0)) for rows in by_match)
    assert of_long == pytest.approx(of_short, rel=0.05)


@pytest.mark.parametrize("tick_skip", [1, 8, 12])
@pytest.mark.parametrize("has_keeper", [False, True])
def test_a_shot_is_saved_or_scores(open_task, tick_skip, has_keeper):
    env = open_task(tick_skip=tick_skip)
    keeper = ((0 if has_keeper else 3000, 4200, 100), (0, 0, 750), 0)  # It rises into the ball's path.
    set_scene(env, ((0, 1500, 93.15),), ((0, 1250, 17), (0, 2000, 0)), keeper)
    play(env, 216 // tick_skip)
    counts = [totals(env, name) for name in ("shots", "saves", "goals", "own_goals")]
    assert counts == [[1, 0], [0, has_keeper], [not has_keeper, 0], [0, 0]]


def test_a_slow_goal_is_no_shot_and_can_be_an_own_goal(open_task):
    env = open_task()
    set_scene(env, ((0, -4900, 93.15),), ((0, -4650, 17), (0, -800, 0), -np.pi / 2))
    play(env, 15)
    assert [totals(env, name) for name in ("goals", "own_goals", "shots")] == [[0, 1], [1, 0], [0, 0]]
    assert figures(env, "possession") == [1, 0]
    assert figures(env, "touch_height") == [pytest.approx(93.15, abs=0.1), None]


@pytest.mark.parametrize("tick_skip", [1, 8])
def test_a_touch_in_the_air_has_the_balls_height(open_task, tick_skip):
    env = open_task(tick_skip=tick_skip)
    set_scene(env, ((0, 0, 1000), (0, 0, 1)), ((0, -200, 950), (0, 1500, 0)))
    play(env, 16 // tick_skip)
    assert figures(env, "touch_height") == [pytest.approx(1000, abs=2), None]
    assert figures(env, "time_in_air") == [1, 0]


def test_a_wreck_is_off_the_field_and_collects_no_boost_as_it_returns(open_task):
    env = open_task()
    set_scene(env)
    env.env_method("set_state", ram(states_of(env)[0]), indices=0)
    play(env, 60)
    assert totals(env, "demolitions") == [1, 0]
    assert totals(env, "car_ticks") == totals(env, "field_ticks") == [480, pytest.approx(480 - 360, abs=8)]
    assert states_of(env)[0].cars["orange-0"].boost_amount > 30
    assert totals(env, "boost_collected")[ORANGE] == 0


def test_each_pad_goes_to_the_car_on_it_as_far_as_its_tank_has_room(open_task):
    env = open_task()
    for x, y, height in BOOST_LOCATIONS:
        before = totals(env, "boost_collected")
        set_scene(env, ((0, 500, 93.15),), blue=((x + 400, y, 17),), orange=((x, y, 17),), boost=30)
        play(env, 1)
        assert np.subtract(totals(env, "boost_collected"), before).tolist() == [0, 70 if height == 73 else 12]


def test_boost_that_recharges_or_is_set_is_not_collected(open_task):
    env = open_task(mutators={"boost_recharge": 50})
    for boost in (0, 90):
        set_scene(env, boost=boost)
        play(env, 15)
    assert totals(env, "boost_collected") == [0, 0]
    assert 50 < figures(env, "boost_held")[BLUE] < 70


@pytest.mark.parametrize("winner", [BLUE, ORANGE])
def test_a_kickoff_is_won_two_seconds_after_its_first_touch(open_task, winner):
    env = open_task()
    set_scene(env, blue=((0, -2000, 17),), orange=((0, 2000, 17), (0, 0, 0), -np.pi / 2), boost=30)
    [state] = states_of(env)
    state.cars[("orange-0", "blue-0")[winner]].physics.position[0] = 3000
    env.env_method("set_state", state, indices=0)
    actions = [STRAIGHT_BOOST if team == winner else IDLE for team in (BLUE, ORANGE)]
    while not env.game_totals().touches:
        play(env, 1, *actions)
    play(env, 29)
    assert figures(env, "kickoffs_won") == [None, None]
    play(env, 1)
    assert figures(env, "kickoffs_won") == [winner == BLUE, winner == ORANGE]


@pytest.mark.parametrize(("start", "is_kickoff"), [({"kickoff": {"shift": 400}}, True), ("random", False)])
def test_a_shifted_kickoff_is_one_and_open_play_is_not(make, start, is_kickoff):
    env = make(Task(starts=start, ends=[{"timeout": 8}]), 32, n_workers=0, seed=0)
    observations, rng = env.reset(), np.random.default_rng(0)
    for _ in range(119):
        observations = env.step(chase(observations, rng, randomness=0))[0]
    by_match = env._origin.cars.play_totals(range(32))[:, BLUE]
    judged = by_match[by_match[:, TOTALS.index("goals")] == 0, TOTALS.index("kickoffs")]
    assert judged.mean() > 0.7 if is_kickoff else judged.mean() < 0.1


def test_the_kickoff_after_a_goal_begins_afresh(open_task):
    env = open_task()
    set_scene(env, ((0, 4900, 93.15),), ((0, 4650, 17), (0, 800, 0)))
    while not env.game_totals().goals:
        play(env, 1)
    possession = totals(env, "possession_ticks")
    play(env, 5)
    assert totals(env, "possession_ticks") == possession
    assert totals(env, "boost_collected") == [0, 0]
    actions, rng = same_action(env, IDLE), np.random.default_rng(0)
    for _ in range(90):
        actions[BLUE] = chase(env.step(actions)[0], rng, randomness=0)[BLUE]
    assert totals(env, "kickoffs") == [1, 1]


def test_a_drill_has_no_contest_and_no_figures_for_its_absent_team(open_task):
    env = open_task(team_size=[(1, 0)])
    set_scene(env, blue=((0, -2000, 17),), boost=30)
    play(env, 60, STRAIGHT_BOOST)
    alone, absent = map(figures_of, rows_of_teams(env))
    assert [key for key, figure in alone.items() if figure is None] == ["possession", "kickoffs_won"]
    assert absent == dict.fromkeys(STATISTICS)


def test_the_learners_totals_follow_it_from_side_to_side(open_task):
    """The learner drives, and the opponent stands still."""
    env = open_task(3, ["idle", "idle", None], ends=[{"timeout": 1}])
    env.step(np.array([STRAIGHT_BOOST, STRAIGHT_BOOST, IDLE, IDLE]))
    env.reset()
    play(env, 50, STRAIGHT_BOOST, STRAIGHT_BOOST, IDLE, IDLE)
    learner = dict(zip(TOTALS, env._play_totals()[1], strict=True))
    assert learner["car_ticks"] == 4 * 51 * 8
    assert learner["speed"] == pytest.approx(sum(totals(env, "speed")), rel=0.02)
    assert min(totals(env, "speed")) > 0.3 * learner["speed"]


def test_a_seeded_reset_keeps_the_totals(open_task):
    env = open_task()
    play(env, 3)
    env.seed(1)
    env.reset()
    assert totals(env, "ticks") == [24, 24]


def spoil(name, state):
    car = state.cars["blue-0"]
    match name:
        case "no boost":
            car.boost_amount = None
        case "no physics":
            car.physics = None
        case "infinite speed":
            car.physics.linear_velocity = np.full(3, np.inf)
        case "a lost ball":
            state.ball.position = np.full(3, np.nan)
        case "no pads or config":
            state.boost_pad_timers = state.config = None
        case "lists":
            car.physics.position = car.physics.position.tolist()


def odd_env(oddity):
    """It spoils the state of its second step, once its own parts have read it."""

    class OddEnv(RLGym):
        def step(self, actions):
            result = super().step(actions)
            if self.state.tick_count == 16:
                spoil(oddity, self.state)
            return result

    env = build_env()
    env.__class__ = OddEnv
    return env


@pytest.mark.parametrize(
    ("oddity", "ticks_left_out"),
    [
        ("no boost", 8),
        ("no physics", 8),
        ("infinite speed", 8),
        ("a lost ball", 8),
        ("no pads or config", 0),
        ("lists", 0),
    ],
)
def test_what_cannot_be_read_of_a_state_is_left_out(make, oddity, ticks_left_out):
    env = make(partial(odd_env, oddity), 1, n_workers=0)
    env.reset()
    play(env, 2)
    assert totals(env, "ticks") == [16, 16]
    assert totals(env, "car_ticks")[BLUE] == 16 - ticks_left_out
    assert totals(env, "demolitions") == [0, 0]
    assert np.isfinite(rows_of_teams(env)).all()


def test_the_reference_has_every_figure():
    assert make_reference.STATISTICS_FILE.read_text(encoding="utf-8") == make_reference.statistics_page()
