"""Agents saved in format version 1. Every later release must open them and play the same: never remake them."""

import re
from pathlib import Path

import numpy as np
import pytest

from rlgym_sb3 import load_agent
from tests.agents.envs import TABLE, kickoff

FOLDER = Path(__file__).parent / "format_1"


def decisions(bot):
    """Each car's lookup action in a made-up episode."""
    state, chosen = kickoff(), []
    for step in range(8):
        state.tick_count = step * bot.tick_skip
        for number, body in enumerate((state.ball, *(car.physics for car in state.cars.values()))):
            waves = np.sin(np.arange(1, 4) * (1 + step + 10 * number))
            body.position, body.linear_velocity = waves * (3000, 4000, 300) + (0, 0, 400), 1000 * waves[::-1]
            body.angular_velocity, body.euler_angles = 2 * waves, waves
        chosen += [int(np.flatnonzero((bot(agent, state) == TABLE).all(axis=1))[0]) for agent in state.cars]
    return chosen


@pytest.mark.parametrize(
    ("name", "trust", "tick_skip", "expected"),
    [
        ("of_task", False, 6, [10, 12, 22, 22, 13, 10, 22, 22, 13, 13, 22, 22, 10, 13, 22, 22]),
        ("with_code", True, 4, [22, 79, 18, 82, 6, 6, 62, 27, 62, 62, 6, 62, 22, 79, 22, 18]),
    ],
)
def test_it_still_makes_the_same_decisions(name, trust, tick_skip, expected):
    bot = load_agent(FOLDER / name, trust=trust)
    assert (bot.tick_skip, decisions(bot)) == (tick_skip, expected)


def test_they_hold_no_machines_paths():
    files = [file for file in FOLDER.rglob("*") if file.suffix in (".pkl", ".yml", ".md", ".py")]
    assert len(files) == 7
    assert not [file for file in files if re.search(rb"__file__|/\w+/\w+", file.read_bytes())]
