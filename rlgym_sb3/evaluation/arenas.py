"""The places where duels are played, in either physics."""

from typing import Literal, Protocol

import numpy as np
from rlgym.rocket_league.sim import RocketSimEngine

from rlgym_sb3 import _core
from rlgym_sb3.hooks.records import Array, agents_of
from rlgym_sb3.meshes import load_meshes
from rlgym_sb3.tasks.team_sizes import Shape

Physics = Literal["rust", "rlgym"]

# Enough to batch a network's passes. One of RLGym's arenas takes 20 ms to make.
MOST_ARENAS: dict[Physics, int] = {"rust": 256, "rlgym": 64}


class Arenas(Protocol):
    def place(self, number: int, record: bytes, seed: int) -> None: ...

    def advance(self, ticks: Array, controls: Array) -> Array:
        """Takes (arenas,) and (arenas, cars, 8). Returns the records of the arenas with ticks above 0, end to end."""


def open_arenas(physics: Physics, shape: Shape, count: int) -> Arenas:
    if physics == "rlgym":
        return _RLGymArenas(shape, count)
    load_meshes()
    return _core.Arenas(count, _core.usable_cores())


class _RLGymArenas:
    def __init__(self, shape: Shape, count: int) -> None:
        self._agents = agents_of(*shape)
        self._engines = [RocketSimEngine() for _ in range(count)]

    def place(self, number: int, record: bytes, seed: int) -> None:
        """RLGym's engine takes no seed."""
        self._engines[number].set_state(_core.game_state_of(record, self._agents), {})

    def advance(self, ticks: Array, controls: Array) -> Array:
        records = bytearray()
        for number in np.flatnonzero(ticks).tolist():
            each_tick = controls[number, :, None].repeat(ticks[number], axis=1)
            state = self._engines[number].step(dict(zip(self._agents, each_tick, strict=True)), {})
            records += _core.record_of(state, self._agents)
        return np.frombuffer(records, np.uint8)
