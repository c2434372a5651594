"""What rank 0 adds to an experiment: it passes each decision on to the other ranks, and gathers what they have seen."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.training.checkpoints.checkpoint import statistics_of
from rlgym_sb3.training.checkpoints.restoring import load_statistics
from rlgym_sb3.training.distributed.connection import Connection
from rlgym_sb3.training.distributed.messages import Begin, Build, Built, Collect, Collected, Update
from rlgym_sb3.training.distributed.normalization import merged
from rlgym_sb3.training.distributed.pool import PoolSender
from rlgym_sb3.training.distributed.statistics import EpisodeEndCallback, JobStatistics
from rlgym_sb3.training.logs.episode_log import EpisodeLog
from rlgym_sb3.training.logs.statistics import StatisticsCallback
from rlgym_sb3.training.stopping import StopOnSignal
from rlgym_sb3.training.trainee import Trainee

# With the scheduled settings, these decide what an update does, and how often the ranks meet in it.
_OF_AN_UPDATE = ("lr_schedule", "n_epochs", "batch_size", "n_rollouts", "normalize_advantage")


def build_others(link: Connection, trainee: Trainee) -> None:
    """Have each make an env and a model like the trainee's."""
    link.is_updating = False
    link.ask(Build(trainee.curriculum, trainee.model.num_timesteps, link.rank.usual_matches))
    own = Built.of(trainee.model)
    for index, other in enumerate(link.answers(), 1):
        if other.rows != own.rows:
            raise UsageError(
                f"every rank needs the same number of rows, and rank 0 has {own.rows} and rank {index} {other.rows}. "
                "An env that draws its team sizes must do so with the global generator of random or np.random."
            )
        if other.device != own.device:
            raise UsageError(f"device: rank 0 has {own.device} and rank {index} {other.device}. Use --device cpu.")
        if other.weights != own.weights:
            raise UsageError(f"rank {index} has built another network than rank 0. Give every machine the same code.")


class Leader(EpisodeEndCallback):
    """It goes after each callback that decides anything.

    :param say: Prints a line.
    """

    def __init__(
        self,
        link: Connection,
        trainee: Trainee,
        run: Path,
        stop: StopOnSignal,
        logs: tuple[EpisodeLog, StatisticsCallback],
        say: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._link, self._trainee, self._run, self._stop, self._say = link, trainee, run, stop, say
        self._pool = PoolSender()
        rows = link.size * trainee.setup.env.num_envs
        window = trainee.curriculum.settings.stats_window_size or max(trainee.model._stats_window_size, rows)
        self._figures = JobStatistics(*logs, window)
        self._common = self._statistics()

    def forget_unshared(self) -> None:
        """Go back to the normalisation that all ranks have, after a rollout that was cut short."""
        load_statistics(self._trainee.model, self._common, "rank 0")

    def _on_training_start(self) -> None:
        model: Any = self.model
        model.process_group, self._link.run = self._link, self._run
        steps_left, optimizer = model._total_timesteps - model.num_timesteps, model.policy.optimizer.state_dict()
        self._link.ask(Begin(self._run, steps_left, optimizer, self._common, self._trainee.critic_warm_up_end))
        self._link.use(model.device)
        self._link.answers()

    def _on_rollout_start(self) -> None:
        super()._on_rollout_start()
        self._link.is_updating = False
        if self._stop.requested:  # The first step will be the last.
            return
        curriculum, past = self._trainee.curriculum, self._trainee.setup.past
        self._link.ask(
            Collect(curriculum.progress, curriculum.values(self.model.num_timesteps), self._pool.members(past))
        )
        # Equal gradients are not enough: processors round an update differently, and buffers have no gradient.
        self._link.copy_from_rank_0(self.model.policy.state_dict().values())

    def _on_rollout_end(self) -> None:
        answers: list[Collected] = self._link.answers()
        self._figures.add(self.model, self.latest, [answer.figures for answer in answers])
        self._common = merged(self._common, [self._statistics(), *(answer.statistics for answer in answers)])
        self.forget_unshared()
        for index, answer in enumerate(answers, 1):
            if answer.is_asked_to_stop and not self._stop.requested:
                self._say(f"Rank {index} has been asked to stop.")
                self._stop.requested = True
        names = (*self._trainee.curriculum.settings.scheduled_keys(), *_OF_AN_UPDATE)
        attributes = {name: getattr(self.model, name) for name in names if hasattr(self.model, name)}
        is_learning = [own.requires_grad for own in self.model.policy.parameters()]
        self._link.is_updating = True
        self._link.tell(Update(self._common, attributes, is_learning))

    def _on_training_end(self) -> None:
        self._link.is_updating = False

    def _statistics(self) -> dict[str, Array]:
        return statistics_of(self._trainee.model.get_vec_normalize_env())
