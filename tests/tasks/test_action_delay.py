"""Each player's controls act exactly as late as its own delay says, wherever it plays."""

import pickle
from functools import partial

import numpy as np
import pytest
import yaml
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym_tools.rocket_league.action_parsers.delayed_action import DelayedAction

from examples.quickstart_env import build_env
from rlgym_sb3 import RLGymVecEnv, Task, _core, drop_ins, load_agent, load_task, save_agent
from rlgym_sb3.agents.name_resolution import find_player
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.envs.opponents.snapshot_pool import Snapshot
from rlgym_sb3.envs.playback import MatchPlayback
from rlgym_sb3.train import train
from rlgym_sb3.training.evaluation import arenas, duels
from rlgym_sb3.training.evaluation.best_model import Conditions, settings_of
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.twins.actions import DelayedRepeatAction
from rlgym_sb3.twins.shared_info import controls_of
from tests.agents.envs import TABLE, soccar
from tests.agents.models import assert_plays_as, lively, reloaded
from tests.playing import STRAIGHT_BOOST
from tests.timing import (
    AGENTS,
    TickByTick,
    Timed,
    Weaver,
    motion_of,
    observation_of,
    seeing_its_controls,
    timed_bot,
    timed_model,
)
from tests.training.runs import events, latest, start

pytestmark = pytest.mark.usefixtures("short_probe")

DELAYS = [0, 1, 7, 8]
TIMINGS = [(8, 0), (8, 7), (12, 12), (3, 2)]
assert_same_motion = partial(np.testing.assert_allclose, atol=0.02)


def in_rust_physics(task):
    return task.to_rlgym(drop_ins.RocketSimEngine(task.action_delay > 0))


SOURCES = {
    "native": (lambda task: task, drop_ins.RocketSimEngine),
    "twins": (lambda task: partial(in_rust_physics, task), drop_ins.RocketSimEngine),
    "twins in RLGym's engine": (lambda task: task.to_rlgym, RocketSimEngine),
}


def scripted(actions, delay):
    return Timed(lambda agent, state, _: TABLE[actions[state.tick_count // 8]], 8, delay)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """By (tick skip, delay), a model and the folder of its agent."""
    found = {}
    for seed, (tick_skip, delay) in enumerate(TIMINGS):
        with RLGymVecEnv(seeing_its_controls(tick_skip=tick_skip, action_delay=delay), 1) as env:
            model, folder = lively(env, seed=seed), tmp_path_factory.mktemp("agent")
            save_agent(model, folder, deterministic=True)
            found[tick_skip, delay] = model, folder
    return found


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("delay", DELAYS)
def test_a_step_begins_with_the_previous_controls_and_hooks_see_the_latest(make, source, delay):
    as_source, engine = SOURCES[source]
    env = make(as_source(seeing_its_controls(action_delay=delay, ends={"timeout": 1})), 1, n_workers=0, seed=0)
    observations, rng = env.reset(), np.random.default_rng(delay)
    for _ in range(2):
        actions = rng.integers(90, size=(15, 2))
        players = {agent: scripted(actions[:, car], delay) for car, agent in enumerate(AGENTS)}
        by_hand = TickByTick(engine(rlbot_delay=False), env.get_attr("state", 0)[0], players)
        for step in actions:
            expected = [observation_of(agent, by_hand.state, by_hand.chosen[agent]) for agent in AGENTS]
            np.testing.assert_allclose(observations, expected, atol=1e-4)
            observations = env.step(step)[0]
            by_hand.play(8)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("delay", [0, 7])
def test_each_opponent_keeps_its_own_timing(make, trained, source, delay):
    as_source, engine = SOURCES[source]
    usual = 0 if source != "native" and delay == 0 else 1  # The engine's
    opponents = {folder: timed_model(model, *timing) for timing, (model, folder) in trained.items()}
    opponents |= {"striker": timed_bot(load_agent("striker"), usual), Weaver(5): timed_bot(Weaver(5), usual)}
    opponents |= {Weaver(5, late): timed_bot(Weaver(5), late) for late in (0, 5)}
    task = Task(action_delay=delay, observation=lambda state: state.mirrored.others.controls[:, :, 0])
    env = make(as_source(task), n_workers=0, seed=0, opponents=list(opponents))
    env.reset()
    actions = np.random.default_rng(0).integers(90, size=12)
    matches = [
        TickByTick(engine(rlbot_delay=False), state, {"blue-0": scripted(actions, delay), "orange-0": opponent})
        for state, opponent in zip(env.get_attr("state"), opponents.values(), strict=True)
    ]
    for action in actions:
        observations = env.step(np.full(env.num_envs, action))[0]
        for state, seen, by_hand in zip(env.get_attr("state"), observations, matches, strict=True):
            assert_same_motion(motion_of(state), motion_of(by_hand.play(8)))
            np.testing.assert_allclose(seen, by_hand.chosen["orange-0"], atol=1e-5)


@pytest.mark.parametrize("delay", [1, 7])
def test_a_car_that_respawns_within_a_step_still_has_its_controls(make, delay):
    def wrecked(state):
        state.cars.demo_respawn_timer[:, 0] = (delay + 1.5) / 120

    env = make(Task(action_delay=delay, starts=wrecked), 1, seed=0)
    env.reset()
    players = dict.fromkeys(AGENTS, scripted([STRAIGHT_BOOST] * 3, delay))
    by_hand = TickByTick(drop_ins.RocketSimEngine(rlbot_delay=False), env.get_attr("state", 0)[0], players)
    for _ in range(3):
        env.step(np.full(2, STRAIGHT_BOOST))
    ours, expected = (state.cars["blue-0"] for state in (env.get_attr("state", 0)[0], by_hand.play(24)))
    assert ours.boost_active_time == pytest.approx(expected.boost_active_time)
    assert ours.boost_active_time > 0


def test_past_acts_as_late_as_the_learner(make):
    env = make(seeing_its_controls(action_delay=7), seed=0, opponents=["past"])
    model = lively(env)
    env._backend.past.add(Snapshot(agent_of(model, deterministic=True).policy, 0), pool_size=1)
    env.reset()
    actions = np.random.default_rng(0).integers(90, size=15)
    players = {"blue-0": scripted(actions, 7), "orange-0": timed_model(model, 8, 7)}
    by_hand = TickByTick(drop_ins.RocketSimEngine(rlbot_delay=False), env.get_attr("state", 0)[0], players)
    for action in actions:
        env.step(action[None])
        assert_same_motion(motion_of(env.get_attr("state", 0)[0]), motion_of(by_hand.play(8)))


@pytest.mark.parametrize(("physics", "engine"), [("rust", drop_ins.RocketSimEngine), ("rlgym", RocketSimEngine)])
@pytest.mark.parametrize("timings", [TIMINGS[:2], TIMINGS[2:]])
def test_so_does_each_player_of_a_duel(trained, monkeypatch, physics, engine, timings):
    records, begin, advance = [], arenas.SoccarArenas.begin, arenas.SoccarArenas.advance
    monkeypatch.setattr(arenas.SoccarArenas, "begin", lambda *given: records.append(begin(*given)) or records[-1])
    monkeypatch.setattr(
        arenas.SoccarArenas, "advance", lambda *given: records.append((result := advance(*given))[0][0]) or result
    )
    monkeypatch.setattr(duels, "DUEL_TICKS", 120)
    DuelGame(physics=physics).play(*(find_player(trained[key][1]) for key in timings), 1, np.random.default_rng(0))
    first, *later = (_core.game_state_of(record.tobytes(), AGENTS) for record in records)
    players = {agent: timed_model(trained[key][0], *key) for agent, key in zip(AGENTS, timings, strict=True)}
    by_hand = TickByTick(engine(rlbot_delay=False), first, players)
    for state in later:
        assert_same_motion(motion_of(state), motion_of(by_hand.play(state.tick_count - by_hand.state.tick_count)))
    assert by_hand.state.tick_count == 120


def test_so_does_each_player_that_is_watched(make, trained):
    timings, backend = TIMINGS[:2], make(Task(action_delay=4), 1)._origin.cars
    playback = MatchPlayback(backend, *(find_player(trained[key][1]) for key in timings), seed=0)
    players = {agent: timed_model(trained[key][0], *key) for agent, key in zip(AGENTS, timings, strict=True)}
    by_hand = TickByTick(drop_ins.RocketSimEngine(rlbot_delay=False), playback.state, players)
    for _ in range(15):
        playback.step()
        assert_same_motion(motion_of(playback.state), motion_of(by_hand.play(8)))


@pytest.mark.parametrize(("timing", "stride"), [((8, 7), 2), ((12, 12), 1), ((3, 2), 1)])
def test_a_loaded_agent_holds_its_controls_back_in_an_engine_with_rlbots_delay(make, trained, timing, stride):
    (model, folder), env = trained[timing], make(Task(), 1, seed=0)
    bot, engine = load_agent(folder), drop_ins.RocketSimEngine()
    assert bot.tick_skip == stride
    for _ in range(2):
        env.reset()
        bot.reset()
        state = engine.set_state(env.get_attr("state", 0)[0], {})
        players = dict.fromkeys(AGENTS, timed_model(model, *timing))
        by_hand = TickByTick(drop_ins.RocketSimEngine(rlbot_delay=False), state, players)
        while state.tick_count < 96:
            state = engine.step({agent: np.tile(bot(agent, state), (stride, 1)) for agent in AGENTS}, {})
            assert_same_motion(motion_of(state), motion_of(by_hand.play(stride)))


def env_with(parser, rlbot_delay=True):
    env = build_env()
    env.action_parser, env.transition_engine = parser, RocketSimEngine(rlbot_delay)
    return env


def repeated(parser=None):
    return RepeatAction(parser or LookupTableAction(), 8)


@pytest.mark.parametrize(
    ("parser", "rlbot_delay", "delay"),
    [
        (repeated(), False, 0),
        (DelayedAction(repeated(), 6), True, 7),
        (DelayedAction(repeated(), 7), False, 7),
        (DelayedAction(DelayedAction(repeated(), 3), 4), True, 8),
        (repeated(DelayedAction(LookupTableAction(), 1)), False, 8),
    ],
)
def test_a_converted_env_has_the_same_timing(parser, rlbot_delay, delay):
    env = env_with(parser, rlbot_delay)
    task = Task.from_rlgym(env)
    assert (task.tick_skip, task.action_delay) == (8, delay)
    twin = task.to_rlgym()
    assert Task.from_rlgym(twin) == task
    env.reset()
    twin.reset()
    twin.set_state(env.state)
    env.set_state(twin.state)
    for actions in np.random.default_rng(0).integers(90, size=(10, 2, 1)):
        for each in (env, twin):
            each.step(dict(zip(AGENTS, actions, strict=True)))
        assert_same_motion(motion_of(twin.state), motion_of(env.state))


def test_an_agent_of_an_env_with_a_delayed_action_keeps_its_timing_and_needs_no_code(make, tmp_path):
    model = lively(make(lambda: soccar(parser=DelayedAction(repeated(), 6)), 1, n_workers=0))
    assert_plays_as(bot := reloaded(model, tmp_path), model)
    assert (bot.training_spec.game.action_delay, (tmp_path / "code").exists()) == (7, False)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Task(action_delay=9), "action_delay: should be at most the tick_skip of 8, not 9"),
        (lambda: Task(action_delay=7).replace(tick_skip=4), "at most the tick_skip of 4"),
        (lambda: Task(action_delay=-1), "action_delay"),
        (lambda: Task(action_delay=1.5), "action_delay"),
        (lambda: Task(action_delay=0).to_rlgym(RocketSimEngine()), "needs an engine with rlbot_delay=False"),
        (lambda: Task.from_rlgym(env_with(DelayedAction(repeated(), 8))), r"action_delay: DelayedAction \(.* 9 ticks"),
        (lambda: find_player(Weaver(4, 5)), "the action_delay of Weaver must be from 0 to 4, not 5"),
    ],
)
def test_a_delay_that_cannot_be_played_is_refused(attempt, cause):
    with pytest.raises(UsageError, match=cause):
        attempt()


def test_a_twin_that_reads_controls_is_told_how_to_get_them():
    env = env_with(repeated())
    env.reset()
    with pytest.raises(ValueError, match="DelayedRepeatAction in place of RepeatAction"):
        controls_of("blue-0", env.shared_info)
    env.action_parser = DelayedRepeatAction(LookupTableAction(), 8, 6)
    env.reset()
    assert not controls_of("blue-0", env.shared_info).any()
    env.step(dict.fromkeys(AGENTS, np.array([20])))
    np.testing.assert_array_equal(controls_of("blue-0", env.shared_info), TABLE[20])


def test_only_a_delay_that_is_not_the_default_is_stored_or_compared(make, tmp_path):
    conditions = {}
    for delay in DELAYS:
        task = Task(action_delay=delay)
        task.save(file := tmp_path / "task.yml")
        assert load_task(file).action_delay == delay
        assert ("action_delay" in yaml.safe_load(file.read_text())) == (delay != 1)
        conditions[delay] = Conditions.of_episodes(settings_of(make(task, 1)))
    assert "action_delay" not in conditions[1].digests
    assert [conditions[delay].changes_since(conditions[1]) for delay in DELAYS] == [
        ["action_delay"] * (delay != 1) for delay in DELAYS
    ]


def test_a_task_that_was_pickled_without_the_newer_settings_has_their_defaults():
    task = Task()
    del vars(task)["action_delay"], vars(task.action)["table"]
    assert pickle.loads(pickle.dumps(task)) == Task()


def test_another_delay_is_reported_and_keeps_the_pool(tmp_path, capsys):
    run = start(tmp_path, "opponents: {past: 1}, snapshot_freq: 64, batch_size: 32")
    train(resume=run, n_timesteps=160, env_kwargs={"action_delay": 7})
    assert "task.action_delay: 1 -> 7" in events(run)[-1]
    assert "action parser" not in events(run)[-1]
    assert latest(run).state.pool[0].steps == 0
    capsys.readouterr()
    start(tmp_path, "batch_size: 32", trained_agent=run)
    assert "action_delay was 7 in" in "".join(capsys.readouterr())
