"""The figures that trainers watch, as the console and the plot both show them. It loads no torch."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from rlgym_sb3.game.play_statistics import STATISTICS
from rlgym_sb3.game.records import Array

Values = TypeVar("Values", float, Array)


class LearningFigure(NamedTuple):
    label: str
    keys: tuple[str, ...]
    """What the algorithms log it as."""
    sign: int = 1
    form: str = ".3g"


LEARNING = {
    "entropy": LearningFigure("entropy", ("train/entropy_loss",), sign=-1, form=".3f"),
    "kl": LearningFigure("KL divergence", ("train/approx_kl", "train/kl_divergence_loss")),
    "clip_fraction": LearningFigure("clip fraction", ("train/clip_fraction",)),
    "value_loss": LearningFigure("value loss", ("train/value_loss",)),
    "explained_variance": LearningFigure("explained variance", ("train/explained_variance",), form=".2f"),
    "teacher_loss": LearningFigure("teacher loss", ("train/teacher_loss",)),
    "actor_loss": LearningFigure("actor loss", ("train/actor_loss",)),
    "critic_loss": LearningFigure("critic loss", ("train/critic_loss",)),
    "ent_coef": LearningFigure("entropy coef.", ("train/ent_coef",)),
    "q_loss": LearningFigure("Q loss", ("train/loss",)),
    "exploration_rate": LearningFigure("exploration rate", ("rollout/exploration_rate",)),
    "learning_rate": LearningFigure("learning rate", ("train/learning_rate",)),
}
MAIN_STATISTICS = (
    *("touches_per_minute", "goals_per_minute", "shots_per_minute", "saves_per_minute"),
    *("boost_held", "speed", "time_in_air", "touch_height"),
)
"""Of `STATISTICS`. Possession and kickoffs won are not among them, as self-play always makes those a half."""
_OF_ALL_CARS = {"game/touches_per_minute", "game/goals_per_minute"}
"""The other statistics are those of the learner's team."""

TERM_PREFIX, TERM_SIZE_PREFIX = "reward/", "reward_size/"
_ROUNDING = 1e-6
"""Terms are summed in single precision."""


def learning_figures(logged: Mapping[str, Values]) -> dict[str, Values]:
    """Those of `LEARNING` that a line of the log has, or that its columns have."""
    found = {name: each.sign * logged[key] for name, each in LEARNING.items() for key in each.keys if key in logged}
    if "value_loss" in found:  # PPO logs the sum of all its losses under the key of DQN's.
        found.pop("q_loss", None)
    return found


def statistic_label(group: str, name: str) -> str:
    """For the key `<group>/<name>` of the log."""
    return "all " * (f"{group}/{name}" in _OF_ALL_CARS) + STATISTICS[name].label


def gained_and_lost(mean: Array, size: Array) -> tuple[Array, Array]:
    """The means of a reward term's positive and negative parts, from its mean and that of its absolute value.

    The mean alone hides a zero-sum term in self-play, and the size alone makes a penalty look like a reward.
    """
    size = np.fmax(size, np.abs(mean))
    with np.errstate(invalid="ignore"):  # An infinite term has no other part.
        parts = mean + size, mean - size
    gained, lost = (np.where(np.abs(part) < _ROUNDING * size, 0.0, part / 2) for part in parts)
    return gained, lost
