import json

import numpy as np
import pytest
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence
from rlgym_tools.rocket_league.state_mutators.augment_mutator import AugmentMutator
from rlgym_tools.rocket_league.state_mutators.weighted_sample_mutator import WeightedSampleMutator

from examples.quickstart_env import build_env
from rlgym_sb3 import Task, _core, load_task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.batch_state import BatchState, Scene
from rlgym_sb3.game.hook_memory import Memory
from rlgym_sb3.game.records import agents_of, as_records
from rlgym_sb3.tasks import starts
from rlgym_sb3.tasks.rules import HITBOXES
from rlgym_sb3.tasks.saving import stored_task
from tests.real_play import rows
from tests.tasks.test_state_bank import table


def batch_of(records, team_size):
    scene = Scene(agents_of(*team_size), np.arange(len(records)), np.random.default_rng(0), Memory(0))
    return BatchState(records, None, scene)


@pytest.fixture
def played(make):
    """The states of many matches of one team size: at the start, and after each step with this throttle."""

    def play(matches, steps=0, throttle=0, seed=0, **settings):
        task = Task(action="continuous", ends=[], **settings)
        [team_size], env, seen = task.shapes(), make(task, matches, seed=seed), []
        for step in range(steps + 1):
            env.step(np.tile([throttle, 0, 0, 0, 0, -1, -1, -1], (env.num_envs, 1))) if step else env.reset()
            seen.append(batch_of(env._open_backend.records(range(matches)), team_size))
        return seen

    return play


def distances_to_ball(state):
    return np.linalg.norm(state.cars.position - state.ball.position[:, None], axis=-1)


@pytest.mark.parametrize("team_size", ["1v0", "2v1", 5])
def test_cars_in_the_air_fall_freely_with_their_flip(played, team_size):
    start, later = played(100, 1, team_size=team_size, starts={"air": {"car_speed": [0, 300], "ball_speed": 0}})
    assert not start.cars.wheels_with_contact.any()
    assert later.cars.can_flip.all()
    fall = (later.cars.linear_velocity - start.cars.linear_velocity) * 15
    assert np.mean(np.abs(fall - [0, 0, -650]).max(axis=-1) < 5) > 0.99


def test_no_body_in_the_air_begins_in_a_surface(played):
    still = {"height": [100, 1944], "car_speed": 0, "ball_speed": 1, "spin": 0}
    start, later = played(400, 1, team_size=5, starts={"air": still}, mutators={"gravity": 0})
    assert np.abs(later.cars.position - start.cars.position).max() < 1
    assert np.abs(later.ball.position - start.ball.position).max() < 1


def test_an_aimed_car_flies_nose_first_at_the_ball(played):
    [start] = played(50, team_size=2, starts={"air": {"aimed": 1}})
    to_ball = (start.ball.position[:, None] - start.cars.position) / distances_to_ball(start)[..., None]
    heading = start.cars.linear_velocity / np.linalg.norm(start.cars.linear_velocity, axis=-1, keepdims=True)
    is_aimed = np.minimum((to_ball * heading).sum(-1), (to_ball * start.cars.forward).sum(-1)) > 0.9999
    assert is_aimed.any(axis=1).all()
    assert is_aimed.any(axis=0).all()


@pytest.mark.parametrize("team_size", ["0v1", 3])
def test_cars_on_walls_have_contact_and_drive_on(played, team_size):
    wall = {"others_on_walls": 1, "car_speed": [700, 900]}
    start, *later = played(200, 2, throttle=1, team_size=team_size, starts={"wall": wall}, hitbox=HITBOXES)
    assert start.cars.on_ground.all()
    assert np.abs(start.cars.up[..., 2]).max() < 1e-6
    assert np.mean([state.cars.wheels_with_contact.all(axis=-1) for state in later]) > 0.99
    assert np.mean((later[-1].cars.up * start.cars.up).sum(-1) > 0.99) > 0.98
    assert np.mean((later[-1].cars.linear_velocity * start.cars.forward).sum(-1) > 700) > 0.97
    assert np.abs(np.abs(later[-1].ball.position[:, 0]) - 4096 + 93).max() < 10


@pytest.mark.parametrize("hitbox", HITBOXES)
def test_a_dribbles_ball_rides_on_the_roof(played, hitbox):
    seen = played(40, 6, throttle=0.02, team_size="1v0", starts={"dribble": {"offset": 0}}, hitbox=hitbox)
    seats = np.array([state.ball.position - state.cars.position[:, 0] for state in seen])
    assert np.abs(seats - seats[0])[..., 2].max() < 8
    assert np.abs(seats - seats[0]).max() < 25
    assert seen[-1].ball.position[:, 2].min() > 130
    assert sum(state.cars.ball_touches for state in seen[:4]).all()


def test_any_car_may_dribble_and_it_heads_upfield(played):
    [start] = played(100, team_size="2v1", starts="dribble")
    dribbles = distances_to_ball(start) < 150
    assert (dribbles.sum(axis=1) == 1).all()
    assert dribbles.any(axis=0).all()
    assert start.mirrored.cars.linear_velocity[dribbles][:, 1].min() > -100


def test_a_dribbles_ball_falls_to_the_roof_in_its_time_and_drifts_by_its_length(played):
    def seen(steps, **dribble):
        return played(60, steps, throttle=0.02, team_size="1v0", starts={"dribble": {"offset": 0, **dribble}})

    *_, before, after = seen(16, fall_seconds=1, drift=0)
    assert not before.cars.ball_touches.any()
    assert after.cars.ball_touches.all()
    for seconds in (0.5, 1.5):
        [start] = seen(0, fall_seconds=seconds, drift=400)
        drifts = np.linalg.norm(start.ball.linear_velocity - start.cars.linear_velocity[:, 0], axis=1)
        assert drifts.max() == pytest.approx(400 * seconds, rel=0.1)


@pytest.mark.parametrize(("defended", "least", "most"), [(0, 0.2, 0.8), (1, 1, 1)])
def test_a_defended_dribble_has_the_opponent_nearer_to_its_goal(played, defended, least, most):
    [start] = played(100, starts={"dribble": {"defended": defended}})
    is_blues = distances_to_ball(start)[:, 0] < 150
    blue, orange = start.cars.position[..., 1].T
    assert 0 < is_blues.mean() < 1
    assert least <= np.mean(orange > blue) <= most


def test_a_dribbles_twin_fits_the_hitbox(played):
    settings = {"starts": "dribble", "hitbox": "plank"}
    twin = Task(**settings).to_rlgym()
    twin.reset()
    assert twin.state.ball.position[2] == pytest.approx(played(1, **settings)[0].ball.position[0, 2])


@pytest.mark.parametrize(
    ("name", "places"),
    [
        ("kickoff", [0.0, 0.0, -256.0, -3840.0, -0.0, 4608.0]),
        ("random", [312.4, -1982.8, 2059.3, 3615.6, 1141.8, -2644.4]),
        ("shot", [654.0, -3282.5, 2754.7, 2988.6, 894.2, -2480.2]),
        ("save", [-845.0, -2742.4, -617.2, 2059.1, 1005.3, 1498.6]),
        ("aerial", [-979.7, 675.6, -617.2, 2059.1, 1005.3, 1498.6]),
    ],
)
def test_a_seed_draws_what_it_always_has(name, places):
    record = _core.draw_start(json.dumps(starts.Start.members()[name]().for_core()), 2, 2, 1, 5)
    state = batch_of(as_records(record), (2, 2))
    assert [*state.ball.position[0, :2], *state.cars.position[0, [0, 3], :2].ravel()] == pytest.approx(places, abs=0.06)


def lopsided(state):
    """Nothing in it is its own reflection."""
    state.ball.position, state.ball.angular_velocity = [300, 500, 700], [1, 2, 3]
    state.cars.position = [[1000, -2000, 400], [-700, 900, 600]]
    state.cars.euler_angles = [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]]
    state.cars.angular_velocity, state.cars.boost_amount = [3, 2, 1], [20, 70]
    state.boost_pad_timers[:, [1, 18]] = 3


@pytest.mark.parametrize(
    ("mirror", "changes"),
    [(False, [[]]), ("sides", [[], ["x"]]), ("teams", [[], ["x", "y"]]), (True, [[], ["x"], ["y"], ["x", "y"]])],
)
def test_a_mirror_gives_the_states_that_rlgym_tools_makes(make, mirror, changes):
    plain, expected = Task(starts=lopsided).to_rlgym(), []
    for axes in changes:
        plain.reset()
        state = plain.state
        for axis in axes:
            {"x": AugmentMutator.swap_left_right, "y": AugmentMutator.swap_front_back}[axis](state)
        state._inverted_ball = state._inverted_boost_pad_timers = None
        for car in state.cars.values():
            car._inverted_physics = None
        agents = sorted(state.cars, key=lambda agent: state.cars[agent].team_num)
        expected.append(rows(plain.obs_builder.build_obs(agents, state, {})).ravel())
    task = Task(starts={lopsided: {"mirror": mirror}})
    np.random.seed(0)
    twin = task.to_rlgym()
    for drawn in (make(task, 40, seed=0).reset().reshape(40, -1), [rows(twin.reset()).ravel() for _ in range(40)]):
        errors = np.abs(np.array(drawn)[:, None] - expected).max(axis=-1)
        assert errors.min(axis=1).max() < 1e-5
        assert set(errors.argmin(axis=1)) == set(range(len(changes)))


@pytest.mark.parametrize(("team_size", "cars", "ys"), [(1, 2, {-1000, 1000}), ("2v1", 3, {-1000})])
def test_a_table_is_mirrored_but_uneven_teams_keep_their_places(played, team_size, cars, ys):
    [start] = played(40, team_size=team_size, starts={"states": {"source": table(1, cars), "mirror": "both"}})
    assert set(start.cars.position[..., 1].ravel()) == ys
    assert set(np.sign(start.ball.linear_velocity[:, 0])) == {-1, 1}


def test_a_mirror_is_stored_only_where_it_is_used(tmp_path):
    task = Task(starts={"kickoff": 1, "save": {"mirror": True}, "states": {"source": table(), "mirror": "sides"}})
    assert [start.get("mirror") for start in stored_task(task)["starts"].values()] == [None, "both", "sides"]
    task.save(tmp_path / "task.yml")
    assert load_task(tmp_path / "task.yml").starts == task.starts


def converted(team_size, *mutators):
    env = build_env()
    env.state_mutator = MutatorSequence(FixedTeamSizeMutator(*team_size), *mutators)
    return Task.from_rlgym(env).starts


def test_rlgym_tools_augmentation_becomes_a_mirror():
    assert converted((2, 2), KickoffMutator(), AugmentMutator()) == {"kickoff": starts.Kickoff(mirror="both")}
    sideways = MutatorSequence(starts.Wall().to_rlgym("high"), AugmentMutator(randomize_front_back=False))
    mix = WeightedSampleMutator([KickoffMutator(), sideways], [1, 3])
    assert converted((2, 1), mix) == {
        "kickoff": starts.Kickoff(weight=0.25),
        "high": starts.Wall(weight=0.75, mirror="sides"),
    }


@pytest.mark.parametrize(
    ("team_size", "start", "settings", "reason"),
    [
        ((2, 1), starts.Kickoff(), {}, "uneven teams"),
        ((1, 1), starts.Kickoff(), {"randomize_left_right": False}, "reflects the two halves"),
        ((2, 2), starts.States(source=table(1, 4)), {}, "shuffles the team-mates"),
    ],
)
def test_an_augmentation_that_no_mirror_equals_is_refused(team_size, start, settings, reason):
    with pytest.raises(UsageError, match=f"AugmentMutator .*{reason}"):
        converted(team_size, start.to_rlgym(), AugmentMutator(**settings))
