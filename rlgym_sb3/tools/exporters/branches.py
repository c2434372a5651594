"""Lets a graph hold a network that has an `if` on the values of a tensor, which a trace cannot follow.

The graph computes every route through the network's code, and keeps the result of the one whose conditions hold.
A route that ends in an exception of the network's own is a failed check, and is left out.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

Route = list[bool]
"""The answer to each condition, in the order in which the network asks."""
Forward = Callable[[], dict[str, Tensor]]

_MOST_ROUTES = 16
_MOST_CONDITIONS = 200


class TooManyBranchesError(Exception):
    def __init__(self) -> None:
        super().__init__(f"it has over {_MOST_ROUTES} ways to branch on the values of tensors. Use torch.where.")


def routes_through(forward: Forward) -> list[Route]:
    """The first is the one that `forward` takes by itself."""
    found: list[Route] = []
    waiting: list[Route] = [[]]
    for _ in range(_MOST_CONDITIONS):
        branching = _Branching(beginning := waiting.pop())
        try:
            with branching:
                forward()
            found.append(branching.route)
        except Exception as error:
            if branching.route and error is branching.error_in_torch:
                raise
        if not (route := branching.route):
            return [[]]
        waiting += [[*route[:index], not route[index]] for index in range(len(beginning), len(route))]
        if len(found) > _MOST_ROUTES:
            break
        if not waiting:
            return found
    raise TooManyBranchesError


def along_routes(forward: Forward, routes: Sequence[Route]) -> dict[str, Tensor]:
    """What `forward` gives, without a look at any tensor's values."""
    if routes == [[]]:
        return forward()
    with _Branching(routes[0]):
        results = forward()
    for route in routes[1:]:
        with (branching := _Branching(route)):
            outputs = forward()
        is_taken = reduce(operator.and_, branching.agreements)
        results = {name: torch.where(is_taken, outputs[name], result) for name, result in results.items()}
    return results


class _Branching(TorchFunctionMode):
    """Answers the conditions from `beginning`, and any further ones truly."""

    def __init__(self, beginning: Route) -> None:
        super().__init__()
        self.route = list(beginning)
        self.agreements: list[Tensor] = []
        """Whether each answer was the true one."""
        self.error_in_torch: Exception | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            if func is Tensor.__bool__:
                return self._answer(args[0].reshape(()).bool())
            # As a tensor, a number is seen here when it becomes a condition.
            return args[0].reshape(()) if func is Tensor.item else func(*args, **(kwargs or {}))
        except Exception as error:
            self.error_in_torch = error
            raise

    def _answer(self, condition: Tensor) -> bool:
        if (index := len(self.agreements)) == _MOST_CONDITIONS:  # A loop may never end after a false answer.
            raise TooManyBranchesError
        if index == len(self.route):
            self.route.append(bool(condition))
        self.agreements.append(condition if self.route[index] else ~condition)
        return self.route[index]
