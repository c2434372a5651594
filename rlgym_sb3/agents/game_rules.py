"""The rules of the Rocket League that an env plays. Workers import this, so it loads no torch."""

import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

import RocketSim  # type: ignore[import-not-found]
from pydantic import AfterValidator, Field
from rlgym.rocket_league import sim

from rlgym_sb3 import drop_ins
from rlgym_sb3.backends.workers.match import RLGymMatch
from rlgym_sb3.common.errors import WorkerError
from rlgym_sb3.game.team_sizes import TeamSize, name_of, read_shapes
from rlgym_sb3.tasks import starts
from rlgym_sb3.tasks.part import Model
from rlgym_sb3.tasks.rules import HITBOXES, Mutators, read_hitboxes
from rlgym_sb3.tasks.task import Task

if TYPE_CHECKING:
    from rlgym_sb3.envs.origin import EnvOrigin

T = TypeVar("T")

STATE_RULES = ("gravity", "boost_consumption", "dodge_deadzone")
"""The mutators that a state carries. The others belong to the engine."""

_MOST_MATCHES_READ = 64
_MOST_VARIANTS = 16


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
        values = [getattr(own, mutator) for own in self.mutators]
        return min(values), max(values)


class _Sighting(NamedTuple):
    """What one match shows of the rules."""

    mutators: dict[str, Any]
    hitboxes: list[str]
    rlbot_delay: bool = True
    own_engine: str | None = None


def rules_in(origin: "EnvOrigin") -> GameRules:
    """A factory or a start hook may set any rule, so its rules are read from the matches as they are now."""
    task = origin.task
    if task is not None and not any(isinstance(start, starts.Hook) for start in task.starts.values()):
        return GameRules.of_task(task)
    shapes, sightings = task.shapes() if task else {origin.shape or (1, 1): 1.0}, []
    if (batch := origin._batch()) is not None and vars(batch):
        matches = [number for number, shape in enumerate(batch.shapes) if shape]
        shapes = shapes if task else dict(Counter(filter(None, batch.shapes)))
        with suppress(WorkerError):
            sightings = batch.call(_sight, _spread(matches, _MOST_MATCHES_READ))
    if task is not None:
        rules = GameRules.of_task(task)
        if not sightings:
            return rules
    else:
        sightings = sightings or [origin.inspect_match(_sight_of_match)]
        first = sightings[0]
        rules = GameRules(team_sizes=_named(shapes), rlbot_delay=first.rlbot_delay, own_engine=first.own_engine)
    mutators = [rules.mutators[0].replace(**own.mutators) for own in sightings]
    return rules.replace(
        hitboxes=_variants(sorted(hitbox for own in sightings for hitbox in own.hitboxes)),
        mutators=_variants(sorted(mutators, key=list)),
    )


def _variants(ordered: Sequence[T]) -> list[T]:
    """A few, in about the same proportions."""
    return [ordered[0]] if ordered[0] == ordered[-1] else _spread(ordered, _MOST_VARIANTS)


def _spread(items: Sequence[T], most: int) -> list[T]:
    if len(items) <= most:
        return list(items)
    return [items[index * (len(items) - 1) // (most - 1)] for index in range(most)]


def _sight_of_match(match: RLGymMatch) -> _Sighting:
    return _sight(match.env)


def _sight(env: Any) -> _Sighting:
    if env.state is None:
        env.reset()
    state, engine = env.state, getattr(env, "transition_engine", None)
    try:
        # Rounded, since a state may hold them in 32 bits.
        mutators: dict[str, Any] = {name: round(float(getattr(state.config, name)), 6) for name in STATE_RULES}
        mutators |= getattr(engine, "_boost_rules", {})
        Mutators(**mutators)
        hitboxes = [HITBOXES[car.hitbox_type] for car in state.cars.values()]
    except (AttributeError, LookupError, TypeError, ValueError):
        return _Sighting({}, ["octane"], own_engine=f"{type(engine).__name__} with rules that a task cannot have")
    if engine is None:
        return _Sighting(mutators, hitboxes)
    if name := _own_engine(engine):
        return _Sighting(mutators, hitboxes, own_engine=name)
    return _Sighting(mutators, hitboxes, bool(engine.config["rlbot_delay"]))


def _own_engine(engine: Any) -> str | None:
    """None for RLGym's engine and for the drop-in, in Soccar and with none of their methods replaced."""
    # RLGym's engine has no public way to tell its mode.
    mode = getattr(getattr(engine, "_arena", None), "game_mode", RocketSim.GameMode.SOCCAR)
    if mode != RocketSim.GameMode.SOCCAR:
        names = [name.lower() for name, own in vars(RocketSim.GameMode).items() if own == mode]
        return f"{type(engine).__name__} in {names[0] if names else mode} mode"
    for stock in (sim.RocketSimEngine, drop_ins.RocketSimEngine):
        methods = {name: own for name, own in vars(stock).items() if not name.startswith("__")}
        if isinstance(engine, stock) and all(
            inspect.getattr_static(engine, name) is methods[name] for name in methods if callable(methods[name])
        ):
            return None
    return type(engine).__name__
