"""What the public bots' logits mean, and how late their choices act."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from rlgym.rocket_league.action_parsers import LookupTableAction

from rlgym_sb3.game.records import Array

_YAW, _JUMP = 3, 5


class ActionTable(NamedTuple):
    """An action is one choice from each head of the network."""

    heads: tuple[int, ...]
    """How many choices each has."""
    observed: Array
    """(actions, 8): each as the bot sees it in its next observation."""
    controls: Array
    """(actions, 8): each as the car is given it."""
    delay: int
    """The ticks in RLBot from a state until the action that was chosen in it acts."""

    def choose(self, logits: Array, temperature: float, rng: np.random.Generator) -> Array:
        """An action for each row, from softmax(logits / temperature)."""
        if temperature:
            # The largest of these sums is a sample. Scaling the noise, and not the logits, suits any temperature.
            logits = logits + temperature * rng.gumbel(size=logits.shape)
        return np.asarray(np.ravel_multi_index([head.argmax(axis=1) for head in self._split(logits)], self.heads))

    def probabilities(self, logits: Array, temperature: float) -> Array:
        """(rows, actions)."""
        joint = np.ones((len(logits), 1))
        for head in self._split(logits.astype(float)):
            weights = np.exp((head - head.max(axis=1, keepdims=True)) / temperature)
            joint = (joint[:, :, None] * weights[:, None]).reshape(len(logits), -1)
        return np.asarray(joint / joint.sum(axis=1, keepdims=True), np.float32)

    def _split(self, logits: Array) -> list[Array]:
        ends = itertools.accumulate(self.heads)
        return [logits[:, end - size : end] for size, end in zip(self.heads, ends, strict=True)]


@cache
def action_table(bot: str) -> ActionTable:
    return _TABLES[bot]()


def _element() -> ActionTable:
    heads = (3, 3, 3, 3, 3, 2, 2, 2)
    choices = _combinations(heads)
    observed = (choices - [1, 1, 1, 1, 1, 0, 0, 0]).astype(np.float32)
    controls = observed.copy()
    controls[controls[:, _JUMP] == 1, _YAW] = 0
    return ActionTable(heads, observed, controls, delay=7)


def _necto() -> ActionTable:
    """It plays as on a keyboard: one pair of keys for throttle and pitch, and one for steering, yaw and roll."""
    heads = (3, 3, 2, 2, 2)
    choices = _combinations(heads)
    ahead, aside, jump, boost, handbrake = (choices - [1, 1, 0, 0, 0]).T
    columns = [ahead, aside, ahead, aside * (1 - handbrake), aside * handbrake, jump, boost, handbrake]
    controls = np.stack(columns, axis=1).astype(np.float32)
    return ActionTable(heads, controls, controls, delay=8)


def _nexto() -> ActionTable:
    controls = LookupTableAction.make_lookup_table().astype(np.float32)
    return ActionTable((len(controls),), controls, controls, delay=7)


_TABLES: dict[str, Callable[[], ActionTable]] = {"element": _element, "necto": _necto, "nexto": _nexto}


def _combinations(heads: tuple[int, ...]) -> Array:
    return np.indices(heads).reshape(len(heads), -1).T
