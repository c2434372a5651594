"""Carries the numbers of a user's metrics function through shared memory."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.backends.workers.values import BadValueError, one_number

MetricsFunction = Callable[[Any, dict[str, Any]], Mapping[str, Any] | None]

MAX_METRICS = 256
_SB3_KEYS = ("terminal_observation", "TimeLimit.truncated", "episode")


class MetricColumns:
    """One worker's columns, named in the order in which its matches first report them."""

    def __init__(self) -> None:
        self.by_name: dict[str, int] = {}

    def write(self, metrics: Mapping[str, Any] | None, agents: Sequence[Hashable], table: Array) -> None:
        """Fill `table`, the rows of one match."""
        table[:] = np.nan
        if metrics is None:
            return
        if not isinstance(metrics, Mapping):
            raise BadValueError(f"must return a dict of names and numbers, not {metrics!r:.200}")
        for name, value in metrics.items():
            column = self._column(name)
            if not isinstance(value, Mapping):
                table[:, column] = _number(name, value)
                continue
            for agent, agents_value in value.items():
                if agent not in agents:
                    raise BadValueError(f"gave {name!r} for {agent!r}, which is not one of the agents {agents}")
                table[agents.index(agent), column] = _number(name, agents_value)

    def _column(self, name: str) -> int:
        if name not in self.by_name:
            if not isinstance(name, str) or name in _SB3_KEYS:
                raise BadValueError(f"used the name {name!r}; a name is a string other than SB3's {_SB3_KEYS}")
            if len(self.by_name) == MAX_METRICS:
                raise BadValueError(f"used more than {MAX_METRICS} names, the last being {name!r}")
            self.by_name[name] = len(self.by_name)
        return self.by_name[name]


def read(names: Sequence[str], table: Array) -> list[dict[str, Any]]:
    """The values that each of one worker's rows has."""
    rows = table[:, : len(names)].tolist()
    return [{name: value for name, value in zip(names, row, strict=True) if value == value} for row in rows]


def _number(name: str, value: Any) -> float:
    try:
        return one_number(value)
    except BadValueError as error:
        raise BadValueError(f"gave a value for {name!r} that {error}") from None
