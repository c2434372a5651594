"""An exported bot presses on each tick what its car had on that tick of training."""

import pickle
import sys

import numpy as np
import pytest
import torch
from rlgym_tools.rocket_league.action_parsers.advanced_lookup_table_action import AdvancedLookupTableAction

from rlgym_sb3 import Task, drop_ins, save_agent
from rlgym_sb3.export import export
from tests.agents.models import lively
from tests.tasks.test_games import scoreboard
from tests.timing import AGENTS, TickByTick, Timed, motion_of, seeing_its_controls

pytest.importorskip("rlgym_rlbot", reason="RLBot needs Python 3.11")

from tests.tools.exporters.game import Play, Tick, serving
from tests.tools.exporters.test_rlbot import SPY

TABLE = AdvancedLookupTableAction.make_lookup_table()


def exported(model, folder):
    save_agent(model, folder / "agent", deterministic=True)
    (bot := export(folder / "agent", folder / "bot")).joinpath("spy.py").write_text(SPY)
    return bot


def training_episode(model, delay, n_steps):
    """The env's own steps. The ticks within them are played again by hand, and must lead to the same states."""
    env = model.env
    observations, actions = env.reset(), {}
    player = Timed(lambda agent, *_: TABLE[actions[agent]], 8, delay)
    engine = drop_ins.RocketSimEngine(rlbot_delay=False)
    by_hand = TickByTick(engine, env.get_attr("state", 0)[0], dict.fromkeys(AGENTS, player))
    played = Play([Tick(by_hand.state, dict(by_hand.acting), {})] * (1 if delay else 2), [])
    for _ in range(n_steps):
        played.observations.append(observations)
        chosen = model.predict(observations, deterministic=True)[0]
        actions.update(zip(AGENTS, chosen, strict=True))
        observations = env.step(chosen)[0]
        played.ticks.extend(Tick(by_hand.play(1), dict(by_hand.acting), {}) for _ in range(8))
        np.testing.assert_allclose(motion_of(by_hand.state), motion_of(env.get_attr("state", 0)[0]), atol=0.02)
    return played


@pytest.mark.parametrize(("delay", "team"), [(0, 0), (1, 1), (7, 0), (8, 1)])
def test_with_its_delay_its_table_and_its_previous_controls(make, tmp_path, delay, team):
    task = seeing_its_controls(action_delay=delay, action={"lookup": TABLE})
    model = lively(make(task, 1, seed=0), policy_kwargs={"net_arch": []})
    # It turns against its previous controls, so they change at most decisions.
    model.policy.action_net.weight.data[:, -8:] -= 3 * torch.as_tensor(TABLE, dtype=torch.float32)
    episodes, bot = [training_episode(model, delay, 20) for _ in range(2)], exported(model, tmp_path)
    with serving(f'"{sys.executable}" spy.py', bot, team, team) as server:
        for played in episodes:
            expected = [tick.pressed[AGENTS[team]] for tick in played.ticks[2:]]
            np.testing.assert_allclose(server.kick_off(played), expected, atol=1e-6)
            assert np.diff(expected, axis=0).any(axis=1).sum() > 15
            server.show(played.ticks[-1], "GoalScored")
    seen = pickle.loads((bot / "seen.pkl").read_bytes())
    np.testing.assert_allclose(seen, [rows[team] for played in episodes for rows in played.observations], atol=1e-3)


def opponents_controls(state):
    return state.mirrored.others.controls[:, :, 0]


def test_a_hook_reads_the_score_the_clock_and_the_other_cars_controls_from_the_packet(make, tmp_path):
    task = Task(observation=[scoreboard, opponents_controls], action={"lookup": TABLE}, ends={"game": 120})
    model = lively(make(task, 1, seed=0))
    played, bot = training_episode(model, 1, 2), exported(model, tmp_path)
    with serving(f'"{sys.executable}" spy.py', bot, 1, 1) as server:
        for server.score, server.clock in [((0, 0), 300), ((1, 3), 42.5), ((4, 4), None)]:
            server.kick_off(played)
            server.show(played.ticks[-1], "GoalScored")
    seen = np.array(pickle.loads((bot / "seen.pkl").read_bytes()))
    assert seen[:, :4].tolist() == [[0, 0, 300, 0]] * 2 + [[3, 1, 42.5, 0]] * 2 + [[4, 4, 0, 1]] * 2
    np.testing.assert_allclose(seen[:, 4:], [rows[1, 4:] for rows in played.observations] * 3, atol=1e-6)
    assert seen[1, 4:].any()
