"""The places where duels are played: in the Rust physics, in RLGym's, or in an env's own engine."""

import json
from typing import Any, Literal, Protocol

import numpy as np
from rlgym.rocket_league.common_values import GOAL_THRESHOLD

from rlgym_sb3 import _core
from rlgym_sb3.agents.game_rules import STATE_RULES, GameRules
from rlgym_sb3.agents.players.kickoffs import varied_kickoff
from rlgym_sb3.game.control_delays import ENGINE_DELAY
from rlgym_sb3.game.meshes import load_meshes
from rlgym_sb3.game.records import Array, fields_of
from rlgym_sb3.game.team_sizes import TeamSize
from rlgym_sb3.tasks.rules import HITBOXES
from rlgym_sb3.training.evaluation.python_engines import RLGymEngines

Physics = Literal["rust", "rlgym"]

# Enough to batch a network's passes. One of RLGym's arenas takes 20 ms to make.
MOST_ARENAS: dict[Physics, int] = {"rust": 256, "rlgym": 64}


class DuelArenas(Protocol):
    count: int

    def begin(self, number: int, rng: np.random.Generator) -> Array:
        """Opens a duel in that arena, and returns its record."""

    def advance(self, ticks: Array, controls: Array, delays: Array) -> tuple[Array, Array]:
        """Takes (arenas,), (arenas, cars, 8) and (arenas, cars).

        Returns a record and a flag for a goal, where ticks are above 0.
        """

    def close(self) -> None: ...


class Kickoffs:
    """Soccar's pitch and kickoffs, under the rules' mutators and hitboxes."""

    def __init__(self, shape: TeamSize, n_duels: int, physics: Physics, rules: GameRules) -> None:
        self.count, self._shape, self._rules = min(n_duels, MOST_ARENAS[physics]), shape, rules
        load_meshes()
        boost_rules = json.dumps(rules.mutators[0].model_dump(exclude=set(STATE_RULES)))
        self._engines = (
            RLGymEngines(shape, self.count, rules)
            if physics == "rlgym"
            else _core.Arenas(self.count, boost_rules, _core.usable_cores())
        )

    def begin(self, number: int, rng: np.random.Generator) -> Array:
        records, rules = varied_kickoff(self._shape, rng), self._rules
        [start] = fields_of(records, sum(self._shape))
        mutators = rules.mutators[rng.integers(len(rules.mutators))]
        for name in STATE_RULES:
            start[name] = getattr(mutators, name)
        drawn = rng.integers(len(rules.hitboxes), size=sum(self._shape))
        start["cars"]["hitbox_type"] = [HITBOXES.index(rules.hitboxes[index]) for index in drawn]
        self._engines.place(number, records.tobytes(), int(rng.integers(2**63)))
        return np.asarray(records[0])

    def advance(self, ticks: Array, controls: Array, delays: Array) -> tuple[Array, Array]:
        delays = np.where(delays == ENGINE_DELAY, self._rules.rlbot_delay, delays).astype(np.uint32)
        records = self._engines.advance(ticks, controls, delays).reshape(np.count_nonzero(ticks), -1)
        return records, np.abs(fields_of(records, sum(self._shape))["position"][:, 1]) > GOAL_THRESHOLD

    def close(self) -> None:
        """The engines go with this object."""


def engine_rules(rules: GameRules) -> dict[str, Any]:
    """The mutators in use that no state carries, and that RLGym's engine lacks."""
    return rules.mutators[0].model_dump(exclude=set(STATE_RULES), exclude_defaults=True)
