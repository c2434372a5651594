"""The rules of the Rocket League that an agent was trained in. Workers import this, so it loads no torch."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from rlgym_sb3.game.team_sizes import TeamSize, name_of, read_shapes
from rlgym_sb3.tasks.part import Model
from rlgym_sb3.tasks.rules import Mutators, read_hitboxes
from rlgym_sb3.tasks.task import Task

STATE_RULES = ("gravity", "boost_consumption", "dodge_deadzone")
"""The mutators that a state carries. The others belong to the engine."""


def _named(shapes: Mapping[Any, float]) -> dict[str, float]:
    return {name_of(shape): frequency for shape, frequency in sorted(read_shapes(shapes).items())}


class GameRules(Model):
    """The defaults are those of 1v1 Soccar."""

    team_sizes: Annotated[dict[str, float], AfterValidator(_named)] = Field(default={"1v1": 1.0})
    """With their relative frequencies."""
    hitboxes: Annotated[tuple[str, ...], AfterValidator(read_hitboxes)] = ("octane",)
    """Each car draws one."""
    mutators: Annotated[tuple[Mutators, ...], Field(min_length=1)] = (Mutators(),)
    """Each game draws one."""
    rlbot_delay: bool = True
    own_engine: str | None = None
    """The name of an engine or a game mode that only the env itself can play."""

    @classmethod
    def of_task(cls, task: Task) -> "GameRules":
        return cls(team_sizes=_named(task.shapes()), hitboxes=task.hitbox, mutators=(task.mutators,))

    def with_shapes(self, shapes: Mapping[TeamSize, float]) -> "GameRules":
        return self.replace(team_sizes=_named(shapes))

    def duel_shapes(self) -> dict[TeamSize, float]:
        """The team sizes that have two teams."""
        return {shape: frequency for shape, frequency in read_shapes(self.team_sizes).items() if min(shape)}

    def departures(self) -> list[str]:
        """How it differs from Soccar at the same team sizes, in words."""
        words = [self.own_engine] if self.own_engine else []
        for name, usual in Mutators():
            low, high = self._range_of(name)
            if not low == high == usual:
                words.append(f"{name} {low:g}" if low == high else f"{name} {low:g} to {high:g}")
        if set(self.hitboxes) != {"octane"}:
            words.append(f"hitbox {' or '.join(dict.fromkeys(self.hitboxes))}")
        return words + ["no rlbot_delay"] * (not self.rlbot_delay)

    def changes_since(self, before: "GameRules") -> list[str]:
        """The rules that differ. One that an env draws at random is the same if some of its values can be."""
        is_same = {
            "team sizes": self.duel_shapes().keys() == before.duel_shapes().keys(),
            "hitbox": not set(self.hitboxes).isdisjoint(before.hitboxes),
            "engine": (self.own_engine, self.rlbot_delay) == (before.own_engine, before.rlbot_delay),
        }
        for name in Mutators.model_fields:
            lows, highs = zip(self._range_of(name), before._range_of(name), strict=True)
            is_same[name] = max(lows) <= min(highs)
        return [name for name, same in is_same.items() if not same]

    def _range_of(self, mutator: str) -> tuple[float, float]:
        values = [getattr(variant, mutator) for variant in self.mutators]
        return min(values), max(values)
