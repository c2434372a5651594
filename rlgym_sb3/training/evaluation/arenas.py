"""The places where duels are played: in the Rust physics, in RLGym's, or in an env's own engine."""

import json
from typing import Any, Literal, Protocol

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.agents.game_rules import STATE_RULES, GameRules
from rlgym_sb3.agents.players.duel_starts import draw_start
from rlgym_sb3.common.defaults import DuelStart
from rlgym_sb3.game.control_delays import ENGINE_DELAY
from rlgym_sb3.game.meshes import load_meshes
from rlgym_sb3.game.records import Array, fields_of
from rlgym_sb3.game.team_sizes import TeamSize
from rlgym_sb3.tasks.rules import HITBOXES, Mutators
from rlgym_sb3.training.evaluation.python_engines import RLGymEngines

Physics = Literal["rust", "rlgym"]

# Enough to batch a network's passes. One of RLGym's arenas takes 20 ms to make.
MOST_ARENAS: dict[Physics, int] = {"rust": 512, "rlgym": 64}


class DuelArenas(Protocol):
    count: int

    def name_of(self, start: DuelStart) -> str:
        """What that start is here."""

    def begin(self, number: int, start: DuelStart, rng: np.random.Generator, is_new: bool = True) -> Array:
        """Places the ball and the cars in that arena, and returns its record.

        :param is_new: False for a later kickoff of the same game.
        """

    def advance(self, ticks: Array, controls: Array, delays: Array) -> tuple[Array, Array | None]:
        """Takes (arenas,), (arenas, cars, 8) and (arenas, cars).

        Where ticks are above 0, it returns a record and, unless the goals are Soccar's, a flag for a goal.
        """

    def close(self) -> None: ...


class SoccarArenas:
    """Soccar's pitch, under the rules' mutators and hitboxes."""

    def __init__(self, shape: TeamSize, count: int, physics: Physics, rules: GameRules) -> None:
        self.count, self._shape, self._rules = count, shape, rules
        load_meshes()
        boost_rules = json.dumps(rules.mutators[0].model_dump(exclude=set(STATE_RULES)))
        self._engines = (
            RLGymEngines(shape, count, rules)
            if physics == "rlgym"
            else _core.Arenas(count, boost_rules, _core.usable_cores())
        )
        self._drawn: dict[int, tuple[Mutators, Array]] = {}

    def name_of(self, start: DuelStart) -> str:
        return start

    def begin(self, number: int, start: DuelStart, rng: np.random.Generator, is_new: bool = True) -> Array:
        records, rules = draw_start(start, self._shape, rng), self._rules
        [state] = fields_of(records, sum(self._shape))
        if is_new:
            hitboxes = rng.integers(len(rules.hitboxes), size=sum(self._shape))
            self._drawn[number] = rules.mutators[rng.integers(len(rules.mutators))], hitboxes
        mutators, hitboxes = self._drawn[number]
        for name in STATE_RULES:
            state[name] = getattr(mutators, name)
        state["cars"]["hitbox_type"] = [HITBOXES.index(rules.hitboxes[index]) for index in hitboxes]
        self._engines.place(number, records.tobytes(), int(rng.integers(2**63)))
        return np.asarray(records[0])

    def advance(self, ticks: Array, controls: Array, delays: Array) -> tuple[Array, None]:
        delays = np.where(delays == ENGINE_DELAY, self._rules.rlbot_delay, delays).astype(np.uint32)
        return self._engines.advance(ticks, controls, delays).reshape(np.count_nonzero(ticks), -1), None

    def close(self) -> None:
        if isinstance(self._engines, RLGymEngines):
            self._engines.close()


def engine_rules(rules: GameRules) -> dict[str, Any]:
    """The mutators in use that no state carries, and that RLGym's engine lacks."""
    return rules.mutators[0].model_dump(exclude=set(STATE_RULES), exclude_defaults=True)
