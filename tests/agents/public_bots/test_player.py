"""Names, timing, kickoffs and teams, with made-up weights."""

import pickle
import shutil

import numpy as np
import pytest
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence

from rlgym_sb3 import Task, load_agent
from rlgym_sb3.__main__ import main
from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.public_bots.player import PublicBot
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.enjoy import enjoy
from rlgym_sb3.game.records import as_records, fields_of, shape_of
from rlgym_sb3.twins.shared_info import record_of
from tests.agents.public_bots.made_up_pack import made_up_pack
from tests.playing import IDLE, same_action

FULL_SPEED = [1, 0, 0, 0, 0, 0, 1, 0]
RIGHT, LEFT, BACK_RIGHT, BACK_LEFT, BACK = SPOTS = [
    (-2048, -2560, 0.25),
    (2048, -2560, 0.75),
    (-256, -3840, 0.5),
    (256, -3840, 0.5),
    (0, -4608, 0.5),
]
THE_MATCH = np.zeros(1, np.int64)


@pytest.fixture(scope="module", autouse=True)
def pack(tmp_path_factory):
    with made_up_pack(tmp_path_factory.mktemp("pack")):
        yield


@pytest.fixture(scope="module")
def engine():
    return RocketSimEngine()


def kickoff(engine, blue, orange):
    state = engine.create_base_state()
    MutatorSequence(FixedTeamSizeMutator(len(blue), len(orange)), KickoffMutator()).apply(state, {})
    for car, (x, y, half_turns) in zip(state.cars.values(), [*blue, *orange], strict=True):
        side = -1 if car.is_orange else 1
        car.physics.position = np.float32([side * x, side * y, 17])
        car.physics.euler_angles = np.float32([0, (half_turns + car.is_orange) * np.pi, 0])
    return state


def records_of(state):
    return as_records(record_of(state, list(state.cars), None)).copy()


def driver_for(name, state):
    driver = load_agent(name).driver(shape_of(state), 1, np.random.default_rng(0))
    return lambda records: driver.decide(THE_MATCH, records, np.ones((1, len(state.cars)), bool))


def scripted_cars(name, state):
    """A network's first decision is held back, and a script's is not."""
    return driver_for(name, state)(records_of(state))[:, 0].any(axis=1).tolist()


@pytest.mark.parametrize(
    ("given", "deterministic", "name"),
    [
        ("nexto@2.0", None, "nexto@2"),
        ("necto@.50", True, "necto@0.5"),
        ("element@0", False, "element"),
        ("nexto", True, "nexto"),
        ("nexto", False, "nexto@1"),
    ],
)
def test_each_player_has_one_name(given, deterministic, name):
    assert load_agent(given, deterministic=deterministic).name == load_agent(name).name == name


@pytest.mark.parametrize("name", ["nexto@", "nexto@hot", "nexto@-1", "nexto@nan", "nexto@inf", "nexto@1@2"])
def test_a_bad_temperature_is_refused(name):
    with pytest.raises(UsageError, match="temperature"):
        load_agent(name)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean 'nexto'"):
        load_agent("Nexto")


def test_a_users_model_keeps_its_name_and_any_other_folder_does_not(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(saved / "plain", "nexto")
    (tmp_path / "necto").mkdir()
    with pytest.warns(UserWarning, match="your own model.*nexto@0"):
        assert isinstance(load_agent("nexto"), Agent)
    assert isinstance(load_agent("nexto@0"), PublicBot)
    assert isinstance(load_agent("necto"), PublicBot)


def test_they_are_listed(capsys):
    main(["list", "agents"])
    assert capsys.readouterr().out.count("public bot") == 3


@pytest.mark.parametrize("temperature", [0.5, 2])
def test_each_head_is_sampled_from_its_softmax(temperature):
    table, rng = load_agent("necto").actions, np.random.default_rng(0)
    logits = rng.normal(size=(1, 12)).astype(np.float32)
    weights = np.einsum("a,b,c,d,e->abcde", *np.split(np.exp(logits[0] / temperature), [3, 6, 8, 10])).ravel()
    drawn = np.bincount(table.choose(logits.repeat(50_000, axis=0), temperature, rng), minlength=72) / 50_000
    np.testing.assert_allclose(drawn, weights / weights.sum(), atol=0.007)
    np.testing.assert_allclose(table.probabilities(logits, temperature)[0], weights / weights.sum(), rtol=1e-4)


@pytest.mark.parametrize(("name", "delay"), [("element", 7), ("necto", 8), ("nexto", 7)])
def test_a_decision_acts_as_late_as_in_rlbot(engine, name, delay):
    state = kickoff(engine, [LEFT], [LEFT])
    state.ball.position[1] = 500
    bot, given = load_agent(f"{name}@5", seed=0), []
    for state.tick_count in range(0, 80, bot.tick_skip):
        given += [bot("blue-0", state)] * bot.tick_skip
    acting = np.array([np.zeros(8), *given])  # The engine adds a tick.
    changes = np.flatnonzero(np.diff(acting, axis=0).any(axis=1)) + 1
    assert changes.tolist() == list(range(delay, 81, 8))


@pytest.mark.parametrize("name", ["element", "necto", "nexto"])
@pytest.mark.parametrize("change", ["ball", "place", "heading"])
def test_only_a_real_kickoff_starts_a_script(engine, name, change):
    state = kickoff(engine, [RIGHT], [RIGHT])
    assert scripted_cars(name, state) == [True, True]
    blue = state.cars["blue-0"].physics
    if change == "heading":
        blue.euler_angles = np.zeros(3, np.float32)
    else:
        (state.ball if change == "ball" else blue).position[0] -= 20
    assert not scripted_cars(name, state)[0]


@pytest.mark.parametrize(
    ("name", "blue", "orange", "going"),
    [
        ("nexto", [RIGHT, LEFT, BACK], [BACK, LEFT, RIGHT], [1, 4]),
        ("necto", [BACK, BACK_RIGHT], [BACK_RIGHT], [1, 2]),
        ("necto", [BACK], [LEFT], [1]),
        ("element", [RIGHT, LEFT], [BACK, BACK_LEFT], [0, 3]),
    ],
)
def test_the_nearest_car_takes_the_kickoff(engine, name, blue, orange, going):
    assert np.flatnonzero(scripted_cars(name, kickoff(engine, blue, orange))).tolist() == going


@pytest.mark.parametrize("name", ["element", "nexto"])
@pytest.mark.parametrize("spot", SPOTS)
def test_the_script_is_a_speed_flip_in_rlgyms_engine(engine, name, spot):
    state = engine.set_state(kickoff(engine, [spot], [spot]), {})
    decide, have_flipped = driver_for(name, state), set()
    for _ in range(20):
        state = engine.step(dict(zip(state.cars, decide(records_of(state)).astype(float), strict=True)), {})
        have_flipped |= {agent for agent, car in state.cars.items() if car.has_flipped}
    assert have_flipped == set(state.cars)
    for car in state.cars.values():
        velocity, to_ball = car.physics.linear_velocity[:2], -car.physics.position[:2]
        assert velocity @ to_ball / np.linalg.norm(to_ball) > (2280 if name == "element" else 1950)


def test_a_kickoff_that_follows_a_goal_is_flipped_on_time(engine):
    """A timed game lines the cars up only as the step after the goal begins."""
    state = kickoff(engine, [BACK], [BACK])
    at_once = driver_for("nexto", state)
    state = engine.set_state(state, {})
    late, due = driver_for("nexto", state), records_of(state)
    fields_of(due, 2)["position"][:, 1], fields_of(due, 2)["is_kickoff_due"] = 5300, True
    for step in range(21):
        plans = at_once(records_of(state))
        np.testing.assert_array_equal(late(records_of(state) if step else due), plans)
        state = engine.step(dict(zip(state.cars, plans.astype(float), strict=True)), {})


@pytest.mark.parametrize(("name", "index"), [("element", 75), ("nexto", 21)])
def test_a_demolished_car_is_seen_as_such(engine, name, index):
    state, seen = kickoff(engine, [BACK], [BACK]), []
    for state.cars["blue-0"].demo_respawn_timer in (0.0, 2.0):
        matches, cars = load_agent(name).in_matches((1, 1), 1), np.array([[True, False]])
        seen.append(matches.observe(THE_MATCH, records_of(state), cars, np.zeros((1, 8), np.float32))[0, index])
    assert seen == [0, 1]


def test_element_sees_the_opponent_of_its_own_rank(engine):
    def observation(blue, orange, car):
        state = kickoff(engine, blue, orange)
        cars, matches = np.arange(len(state.cars))[None] == car, load_agent("element").in_matches(shape_of(state), 1)
        return matches.observe(THE_MATCH, records_of(state), cars, np.zeros((1, 8), np.float32))

    for car, (own, marked) in enumerate([(BACK, BACK_LEFT), (LEFT, RIGHT), (BACK_RIGHT, BACK_LEFT)]):
        among_many = observation([BACK, LEFT, BACK_RIGHT], [BACK_LEFT, RIGHT], car)
        np.testing.assert_array_equal(among_many, observation([own], [marked], 0))


def test_only_element_needs_an_opponent(engine):
    state = kickoff(engine, [BACK], [])
    assert load_agent("nexto")("blue-0", state).tolist() == FULL_SPEED
    with pytest.raises(UsageError, match="element needs an opponent"):
        load_agent("element")("blue-0", state)


@pytest.mark.parametrize("is_native", [True, False])
def test_as_opponents_they_flip_at_the_kickoff_on_both_back_ends(make, is_native):
    task = Task(starts="kickoff")
    env = make(task if is_native else task.to_rlgym, 3, n_workers=0, seed=0, opponents=["element", "necto", "nexto"])
    env.reset()
    for _ in range(20):
        env.step(same_action(env, IDLE))
    for state in env.get_attr("state"):
        idle, bot = sorted(np.linalg.norm(car.physics.linear_velocity) for car in state.cars.values())
        assert idle < 10 < 1900 < bot


def test_a_bot_that_has_played_can_be_sent_to_another_process(engine):
    bot, state = load_agent("element"), kickoff(engine, [BACK], [BACK])
    controls = bot("blue-0", state)
    assert pickle.loads(pickle.dumps(bot))("blue-0", state).tolist() == controls.tolist() != [0] * 8


def test_they_can_be_watched():
    summary = enjoy("nexto@2", "element", no_render=True, seconds=2, seed=0, verbose=0)
    assert summary["players"] == ["nexto@2", "element"]
