"""A step's infos for those who may never read them, and what our own code reads in their place."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from rlgym_sb3.backends.buffers import Array, Observations, map_arrays
from rlgym_sb3.backends.steps import EpisodeEnds, Step

Infos = Sequence[dict[str, Any]]

_KEYS = ("episode", "is_success", "opponent", "goal_difference")


class LazyInfos(list[dict[str, Any]]):
    """A list that makes its dicts when it is first used. From then on they count, as its user may have changed them."""

    def __init__(self, step: Step) -> None:
        self.step, self.is_filled = step, False

    def fill(self) -> None:
        if not self.is_filled:
            self.is_filled = True
            list.extend(self, self.step.infos())

    def __radd__(self, other: object) -> Any:
        self.fill()
        return NotImplemented  # which leaves the sum to the other list

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return list, (self.copy(),)


def _filling(name: str) -> Callable[..., Any]:
    def method(*arguments: Any, **keywords: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, LazyInfos):
                argument.fill()
        return getattr(list, name)(*arguments, **keywords)

    return method


for _name in vars(list).keys() - {
    "__new__",
    "__init__",
    "__getattribute__",
    "__class_getitem__",
    "__hash__",
    "__doc__",
}:
    setattr(LazyInfos, _name, _filling(_name))


def unread_step(infos: Infos) -> Step | None:
    """The arrays behind the infos, for as long as they are known to say the same."""
    return infos.step if isinstance(infos, LazyInfos) and not infos.is_filled else None


def episode_ends(dones: Array, infos: Infos) -> EpisodeEnds:
    if step := unread_step(infos):
        return step.ends
    rows = np.flatnonzero(dones)
    ended = [infos[row] for row in rows.tolist()]
    return EpisodeEnds(rows, *([info.get(key) for info in ended] for key in _KEYS))


def timeouts(dones: Array, infos: Infos) -> tuple[Array, Observations] | None:
    """The rows whose episodes were truncated, and their terminal observations."""
    if step := unread_step(infos):
        if not step.is_truncated.any():
            return None
        return step.ends.rows[step.is_truncated], map_arrays(itemgetter(step.is_truncated), step.terminal_observations)
    rows = [
        row
        for row in np.flatnonzero(dones).tolist()
        if infos[row].get("TimeLimit.truncated") and infos[row].get("terminal_observation") is not None
    ]
    if not rows:
        return None
    last = [infos[row]["terminal_observation"] for row in rows]
    if isinstance(last[0], dict):
        return np.array(rows), {key: np.stack([parts[key] for parts in last]) for key in last[0]}
    return np.array(rows), np.stack(last)
