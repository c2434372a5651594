"""What rank 0 adds to the loop: it passes each decision on to the other ranks, and gathers what they have seen."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.opponents.snapshot_pool import Snapshot
from rlgym_sb3.envs.passive_callback import PassiveCallback
from rlgym_sb3.training.checkpoints.checkpoint import PoolEntry, statistics_of, tensors_of
from rlgym_sb3.training.checkpoints.restoring import load_statistics
from rlgym_sb3.training.curriculum import Curriculum
from rlgym_sb3.training.distributed.connection import Connection
from rlgym_sb3.training.distributed.messages import Begin, Build, Built, Collect, Collected, PackedConfig, Update
from rlgym_sb3.training.env_building import past_of
from rlgym_sb3.training.logs.csv_logs import EpisodeLog
from rlgym_sb3.training.logs.logger import RunLogger
from rlgym_sb3.training.logs.statistics import StatisticsCallback
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.stopping import StopOnSignal

# With the scheduled settings, these decide what an update does, and how often the ranks meet in it.
_OF_AN_UPDATE = ("lr_schedule", "n_epochs", "batch_size", "n_rollouts", "normalize_advantage")


def build_other_ranks(connection: Connection, config: RunConfig, curriculum: Curriculum, model: BaseAlgorithm) -> None:
    """Have each make an env and a model like rank 0's."""
    build = Build(PackedConfig.of(config), curriculum, model.num_timesteps, connection.rank.usual_matches)
    connection.tell(build, is_answer_due=True)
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


class LeaderCallback(PassiveCallback):
    """It goes after the user's callbacks, so that the other ranks follow what those have changed.

    :param say: Prints a line.
    """

    def __init__(
        self,
        connection: Connection,
        model: Any,
        critic_warm_up_end: int,
        curriculum: Curriculum,
        stop: StopOnSignal,
        episode_log: EpisodeLog,
        statistics: StatisticsCallback,
        say: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._connection, self.model, self._curriculum = connection, model, curriculum
        self._stop, self._episode_log, self._statistics, self._say = stop, episode_log, statistics, say
        self._critic_warm_up_end = critic_warm_up_end
        self._common = statistics_of(model.get_vec_normalize_env())
        self._sent: set[Snapshot] = set()
        window = curriculum.settings.stats_window_size or max(model._stats_window_size, connection.size * model.n_envs)
        self._episodes: deque[dict[str, Any]] = deque(maxlen=window)
        self._successes: deque[bool] = deque(maxlen=window)

    def forget_unshared(self) -> None:
        """Go back to the normalisation that all ranks have, after a rollout that was cut short."""
        load_statistics(self.model, self._common, "rank 0")

    def _on_training_start(self) -> None:
        model: Any = self.model
        model.process_group, self._connection.run = self._connection, (run := Path(model.logger.dir))
        optimizer = model.policy.optimizer.state_dict()
        begin = Begin(run, model._total_timesteps, optimizer, self._common, self._critic_warm_up_end)
        self._connection.tell(begin, is_answer_due=True)
        self._connection.use(self.model.device)
        self._connection.answers()

    def _on_rollout_start(self) -> None:
        if self._stop.requested:  # The first step will be the last.
            return
        snapshots = past.pool if (past := past_of(self.training_env)) else []
        pool = [(PoolEntry.of(each), None if each in self._sent else tensors_of(each)) for each in snapshots]
        self._sent = set(snapshots)
        values = self._curriculum.values(self.model.num_timesteps)
        self._connection.tell(Collect(self._curriculum.progress, values, pool), is_answer_due=True)
        # Equal gradients are not enough: processors round an update differently, and buffers have no gradient.
        self._connection.copy_from_rank_0(self.model.policy.state_dict().values())

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        answers: list[Collected] = self._connection.answers()
        self._add_to_log(answers)
        of_ranks = [statistics_of(self.model.get_vec_normalize_env()), *(answer.statistics for answer in answers)]
        self._common = merged_normalization(self._common, of_ranks)
        self.forget_unshared()
        for index, answer in enumerate(answers, 1):
            if answer.is_asked_to_stop and not self._stop.requested:
                self._say(f"Rank {index} has been asked to stop.")
                self._stop.requested = True
        names = (*self._curriculum.settings.scheduled_keys(), *_OF_AN_UPDATE)
        attributes = {name: getattr(self.model, name) for name in names if hasattr(self.model, name)}
        is_learning = [parameter.requires_grad for parameter in self.model.policy.parameters()]
        self._connection.is_updating = True
        self._connection.tell(Update(self._common, attributes, is_learning))

    def _add_to_log(self, answers: Sequence[Collected]) -> None:
        """So that rank 0's logs cover the matches of all ranks."""
        theirs = [ending for answer in answers for ending in answer.play.episode_ends]
        for steps, episode, _ in theirs:
            self._episode_log.add([episode], steps)
        endings = sorted([*self._statistics.play().episode_ends, *theirs], key=lambda ending: ending[0])
        self._episodes.extend(episode for _, episode, _ in endings if episode)
        self._successes.extend(is_success for *_, is_success in endings if is_success is not None)
        # Copies, because SB3 adds rank 0's next episodes to them.
        self.model.ep_info_buffer, self.model.ep_success_buffer = self._episodes.copy(), self._successes.copy()
        self._statistics.elsewhere = [answer.play for answer in answers]
        for answer in answers:
            cast(RunLogger, self.logger).add_means(answer.means)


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
