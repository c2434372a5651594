"""Makes rank 0's logs, and every rank's normalisation, cover the matches of all ranks."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.training.logs.episode_log import EpisodeLog
from rlgym_sb3.training.logs.statistics import PlayTotals, StatisticsCallback


class EpisodeEnd(NamedTuple):
    """Of one row's episode, as in its info."""

    steps: int
    episode: dict[str, Any] | None
    is_success: bool | None


class Mean(NamedTuple):
    value: float
    samples: int
    excluded: tuple[str, ...]


class RankStatistics(NamedTuple):
    """One rank's, for one rollout."""

    endings: list[EpisodeEnd]
    means: dict[str, Mean]
    play: PlayTotals


class EpisodeEndCallback(BaseCallback):
    """Those of the present rollout."""

    def _on_rollout_start(self) -> None:
        self.latest: list[EpisodeEnd] = []

    def _on_step(self) -> bool:
        for info in (self.locals["infos"][row] for row in np.flatnonzero(self.locals["dones"])):
            self.latest.append(EpisodeEnd(self.model.num_timesteps, info.get("episode"), info.get("is_success")))
        return True


def take_means(log: Logger) -> dict[str, Mean]:
    """What `record_mean` has gathered. It empties the log."""
    means = {key: Mean(log.name_to_value[key], n, log.name_to_excluded[key]) for key, n in log.name_to_count.items()}
    for figures in (log.name_to_value, log.name_to_count, log.name_to_excluded):
        figures.clear()
    return means


class JobStatistics:
    """:param window: The episodes that `rollout/` figures average."""

    def __init__(self, episode_log: EpisodeLog, statistics: StatisticsCallback, window: int) -> None:
        self._episode_log, self._statistics = episode_log, statistics
        self._episodes: deque[dict[str, Any]] = deque(maxlen=window)
        self._successes: deque[bool] = deque(maxlen=window)

    def add(self, model: BaseAlgorithm, local: Sequence[EpisodeEnd], others: Sequence[RankStatistics]) -> None:
        theirs = [ending for figures in others for ending in figures.endings]
        for ending in theirs:
            if ending.episode:
                self._episode_log.add(ending.episode, ending.steps)
        endings = sorted([*local, *theirs], key=lambda ending: ending.steps)
        self._episodes.extend(ending.episode for ending in endings if ending.episode)
        self._successes.extend(ending.is_success for ending in endings if ending.is_success is not None)
        # Copies, because SB3 adds rank 0's next episodes to them.
        model.ep_info_buffer, model.ep_success_buffer = self._episodes.copy(), self._successes.copy()
        self._statistics.elsewhere = [figures.play for figures in others]
        for figures in others:
            for key, mean in figures.means.items():
                _add_mean(model.logger, key, mean)


def merged_normalization(common: Mapping[str, Array], of_ranks: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """What one normaliser would hold that had gone on from `common` with the samples of them all.

    Each rank's own has gone on from `common`, which must count only once. All are in the form of `statistics_of`.
    """
    result: dict[str, Array] = {}
    for key in (name.removeprefix("count.") for name in common if name.startswith("count.")):
        names = [f"{field}.{key}" for field in ("mean", "var", "count")]
        common_mean, common_var, common_count = (common[name] for name in names)
        # Sums of the deviations from the common mean, which are small.
        total, deviations, squares = common_count, np.zeros_like(common_mean), common_count * common_var
        for mean, var, count in ([statistics[name] for name in names] for statistics in of_ranks):
            total = total + (count - common_count)
            deviations = deviations + count * (mean - common_mean)
            squares = squares + (count * (var + (mean - common_mean) ** 2) - common_count * common_var)
        shift = deviations / total
        moments = (common_mean + shift, np.maximum(squares / total - shift**2, 0), total)
        result |= {name: np.array(moment) for name, moment in zip(names, moments, strict=True)}
    return result


def _add_mean(log: Logger, key: str, mean: Mean) -> None:
    log.name_to_count[key] += mean.samples
    log.name_to_value[key] += (mean.value - log.name_to_value[key]) * mean.samples / log.name_to_count[key]
    log.name_to_excluded[key] = mean.excluded
