"""Finds the weighted mixes among an RLGym env's state mutators, and changes their weights."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rlgym_sb3.common.unique_names import numbered
from rlgym_sb3.twins.starts import StartTwin


class StartWeights:
    """A mix has `mutators` and `probs`, as rlgym-tools' `WeightedSampleMutator` does."""

    def __init__(self, mutator: Any) -> None:
        places = list(_places(mutator))
        self._places = dict(zip(numbered(_label(mix.mutators[index]) for mix, index in places), places, strict=True))

    def weights(self) -> dict[str, float]:
        return {label: _weights_of(mix)[index] for label, (mix, index) in self._places.items()}

    def set_weights(self, weights: Mapping[str, float]) -> None:
        changed = {id(mix): (mix, _weights_of(mix)) for mix, _ in self._places.values()}
        for label in weights.keys() & self._places.keys():
            mix, index = self._places[label]
            changed[id(mix)][1][index] = weights[label]
        if not all(any(shares) for _, shares in changed.values()):
            raise ValueError("each mix of starts needs a weight above 0")
        for mix, shares in changed.values():
            mix.probs = np.array(shares) / sum(shares)
            # Probabilities must add up to 1, and the weights that were left alone must not move with them.
            mix._weights_behind = (mix.probs, shares)


def _weights_of(mix: Any) -> list[float]:
    probs, weights = getattr(mix, "_weights_behind", (None, ()))
    return [float(weight) for weight in (weights if probs is mix.probs else mix.probs)]


def _places(mutator: Any) -> Iterator[tuple[Any, int]]:
    for index, inner in enumerate(getattr(mutator, "mutators", ())):
        if hasattr(mutator, "probs"):
            yield mutator, index
        yield from _places(inner)


def _label(mutator: Any) -> str:
    """A sequence goes by the name of its last mutator, which is usually the one that places the cars."""
    inners = getattr(mutator, "mutators", ())
    if inners and not hasattr(mutator, "probs"):
        return _label(inners[-1])
    return mutator.label if isinstance(mutator, StartTwin) else type(mutator).__name__
