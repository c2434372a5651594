"""An exponential moving average of a policy's weights, which plays in their place.

It is kept in the optimiser's state, so it is saved, resumed and moved with that, and stock SB3 passes over it. Its keys
are therefore fixed. Beside each average lie the weights that it last took in. If anything else has changed the weights
since, such as stock SB3 or `set_parameters`, they differ, and the average no longer counts.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

_AVERAGE, _LATEST = AVERAGE_KEYS = ("weight_average", "last_averaged")


@contextmanager
def averaging(optimizer: torch.optim.Optimizer, share: float) -> Iterator[None]:
    """Goes around an update, after which the average moves this share of the way to the weights."""
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    changes = [(weight != state[_LATEST]).any() for weight, state in optimizer.state.items() if _LATEST in state]
    # A stale average begins anew. That is decided on the device, so that the host need not wait for it.
    is_stale = torch.stack(changes).any() if changes else torch.ones((), dtype=torch.bool, device=weights[0].device)
    yield
    for weight in weights:
        # An optimiser takes any state for a sign that it has already stepped this weight.
        if optimizer.state.get(weight) or weight.grad is not None:
            state, latest = optimizer.state[weight], weight.detach().clone()
            state[_LATEST] = latest
            state[_AVERAGE] = latest.where(is_stale, state.get(_AVERAGE, latest).lerp(latest, share))


def playing_weights(weights: dict[str, Tensor], states: Iterable[Mapping[str, Any]]) -> dict[str, Tensor]:
    """A policy's `state_dict`, with the averages from its optimiser's states if those are of these very weights."""
    averages = [(state[_LATEST].cpu(), state[_AVERAGE]) for state in states if _AVERAGE in state]
    if not averages:
        return weights
    on_cpu = {name: weight.cpu() for name, weight in weights.items() if isinstance(weight, Tensor)}
    found: dict[str, Tensor] = {}
    for latest, average in averages:
        # By value, since a saved optimiser has no names, and a shared layer has several.
        if not (names := [name for name, weight in on_cpu.items() if torch.equal(weight, latest)]):
            return weights
        found |= dict.fromkeys(names, average)
    return weights | found
