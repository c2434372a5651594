"""What rank 0 adds to the loop: it passes each decision on to the other ranks, and gathers what they have seen."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.opponents.snapshot_pool import SnapshotPool
from rlgym_sb3.training.checkpoints.checkpoint import statistics_of
from rlgym_sb3.training.checkpoints.restoring import load_statistics
from rlgym_sb3.training.curriculum import Curriculum
from rlgym_sb3.training.distributed.connection import Connection
from rlgym_sb3.training.distributed.messages import (
    Begin,
    Build,
    Built,
    Collect,
    Collected,
    EpisodeEnd,
    EpisodeEndCallback,
    Mean,
    PoolSender,
    RankStatistics,
    Update,
)
from rlgym_sb3.training.logs.csv_logs import EpisodeLog
from rlgym_sb3.training.logs.statistics import StatisticsCallback
from rlgym_sb3.training.stopping import StopOnSignal

if TYPE_CHECKING:
    from rlgym_sb3.training.trainer import Trainer

# With the scheduled settings, these decide what an update does, and how often the ranks meet in it.
_OF_AN_UPDATE = ("lr_schedule", "n_epochs", "batch_size", "n_rollouts", "normalize_advantage")


def build_other_ranks(connection: Connection, curriculum: Curriculum, model: BaseAlgorithm) -> None:
    """Have each make an env and a model like rank 0's."""
    connection.is_updating = False
    connection.ask(Build(curriculum, model.num_timesteps, connection.rank.usual_matches))
    first = Built.of(model)
    for index, other in enumerate(connection.answers(), 1):
        if other.rows != first.rows:
            raise UsageError(
                f"every rank needs the same number of rows, and rank 0 has {first.rows} and rank {index} {other.rows}. "
                "An env that draws its team sizes must do so with the global generator of random or np.random."
            )
        if other.device != first.device:
            raise UsageError(f"device: rank 0 has {first.device} and rank {index} {other.device}. Use --device cpu.")
        if other.weights != first.weights:
            raise UsageError(f"rank {index} has built another network than rank 0. Give every machine the same code.")


class LeaderCallback(EpisodeEndCallback):
    """It goes after the user's callbacks, so that the other ranks follow what those have changed.

    :param say: Prints a line.
    """

    def __init__(
        self,
        connection: Connection,
        trainer: "Trainer",
        past: SnapshotPool | None,
        run: Path,
        stop: StopOnSignal,
        episodes: EpisodeLog,
        statistics: StatisticsCallback,
        say: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._connection, self._trainer, self._past, self._run = connection, trainer, past, run
        self._stop, self._say = stop, say
        self._pool = PoolSender()
        rows = connection.size * trainer.env.num_envs
        window = trainer.curriculum.settings.stats_window_size or max(trainer.model._stats_window_size, rows)
        self._figures = JobStatistics(episodes, statistics, window)
        self._common = self._statistics()

    def forget_unshared(self) -> None:
        """Go back to the normalisation that all ranks have, after a rollout that was cut short."""
        load_statistics(self._trainer.model, self._common, "rank 0")

    def _on_training_start(self) -> None:
        model: Any = self.model
        model.process_group, self._connection.run = self._connection, self._run
        end, optimizer = model._total_timesteps, model.policy.optimizer.state_dict()
        self._connection.ask(Begin(self._run, end, optimizer, self._common, self._trainer.critic_warm_up_end))
        self._connection.use(model.device)
        self._connection.answers()

    def _on_rollout_start(self) -> None:
        super()._on_rollout_start()
        self._connection.is_updating = False
        if self._stop.requested:  # The first step will be the last.
            return
        curriculum, pool = self._trainer.curriculum, self._pool.members(self._past)
        self._connection.ask(Collect(curriculum.progress, curriculum.values(self.model.num_timesteps), pool))
        # Equal gradients are not enough: processors round an update differently, and buffers have no gradient.
        self._connection.copy_from_rank_0(self.model.policy.state_dict().values())

    def _on_rollout_end(self) -> None:
        answers: list[Collected] = self._connection.answers()
        self._figures.add(self.model, self.latest, [answer.figures for answer in answers])
        of_ranks = [self._statistics(), *(answer.statistics for answer in answers)]
        self._common = merged_normalization(self._common, of_ranks)
        self.forget_unshared()
        for index, answer in enumerate(answers, 1):
            if answer.is_asked_to_stop and not self._stop.requested:
                self._say(f"Rank {index} has been asked to stop.")
                self._stop.requested = True
        names = (*self._trainer.curriculum.settings.scheduled_keys(), *_OF_AN_UPDATE)
        attributes = {name: getattr(self.model, name) for name in names if hasattr(self.model, name)}
        is_learning = [parameter.requires_grad for parameter in self.model.policy.parameters()]
        self._connection.is_updating = True
        self._connection.tell(Update(self._common, attributes, is_learning))

    def _on_training_end(self) -> None:
        self._connection.is_updating = False

    def _statistics(self) -> dict[str, Array]:
        return statistics_of(self._trainer.model.get_vec_normalize_env())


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
