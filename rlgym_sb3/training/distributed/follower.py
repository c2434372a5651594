"""The loop of a rank other than 0. It plays its matches and joins each update, and it decides and writes nothing."""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.common.importing import searching
from rlgym_sb3.envs.opponents.callback import OpponentsCallback
from rlgym_sb3.envs.opponents.snapshot_pool import SnapshotPool
from rlgym_sb3.training.checkpoints.checkpoint import statistics_of
from rlgym_sb3.training.checkpoints.restoring import load_statistics
from rlgym_sb3.training.distributed.connection import Connection, JobEnd
from rlgym_sb3.training.distributed.messages import Begin, Build, Built, Collect, Collected, Update
from rlgym_sb3.training.env_building import build_env, close_env, past_of
from rlgym_sb3.training.logs.logger import RunLogger
from rlgym_sb3.training.logs.statistics import StatisticsCallback, metrics_callbacks
from rlgym_sb3.training.model_building import build_model
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.sb3_loop import collect_rollout, prepare_to_learn, start_callback, update_model
from rlgym_sb3.training.scheduler import Scheduler
from rlgym_sb3.training.stopping import StopOnSignal


def follow(connection: Connection) -> Path:
    """Do as rank 0 says until it ends the job. Returns the run's folder, which is on rank 0's machine."""
    with ExitStack() as stack:
        if isinstance(message := connection.next_message(), Build):
            config = message.config.open()
            stack.enter_context(searching(Path(config.record.working_folder)))
            stack.enter_context(connection.rank.sharing_cores(config.settings.num_threads))
            stop = stack.enter_context(StopOnSignal(is_a_rank=True))
        while isinstance(message, Build):
            message = _build_and_learn(connection, config, message, stop)
    assert isinstance(message, JobEnd)
    return message.folder


def _build_and_learn(connection: Connection, config: RunConfig, build: Build, stop: StopOnSignal) -> Any:
    """For as long as one env lasts. Returns the `Build` or the `JobEnd` that comes after it."""
    rank = replace(connection.rank, usual_matches=build.usual_matches)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Rank 0 has given the same ones.
        env = build_env(config, build.curriculum, build.steps, rank)
        model, scheduler = build_model(config, env, build.curriculum, build.steps, rank)
    try:
        connection.answer(Built.of(model))
        if isinstance(message := connection.next_message(), Begin):
            return _learn(connection, config, message, scheduler, model, stop)
        return message
    finally:
        close_env(model.env)


def _learn(
    connection: Connection, config: RunConfig, begin: Begin, scheduler: Scheduler, model: Any, stop: StopOnSignal
) -> Any:
    connection.use(model.device)
    model.process_group, connection.run = connection, begin.run
    model.policy.optimizer.load_state_dict(begin.optimizer)
    load_statistics(model, begin.statistics, "rank 0")
    model.set_logger(log := RunLogger(Path(), []))
    callbacks: list[BaseCallback] = [_OpponentScoresCallback()] if scheduler.curriculum.settings.opponents else []
    callbacks += [*metrics_callbacks(model.env.unwrapped, config), statistics := StatisticsCallback(log)]
    start_callback(callback := prepare_to_learn(model, begin.end, callbacks))
    connection.answer(None)

    while isinstance(message := connection.next_message(), Collect):
        # Take rank 0's weights and scheduled values.
        steps = model.num_timesteps
        connection.copy_from_rank_0(model.policy.state_dict().values())
        scheduler.curriculum.progress = message.progress
        scheduler.apply(model, message.values)
        if past := past_of(model.env):
            _take_pool(past, message, model)

        # Collect, and report.
        collect_rollout(model, callback)
        normalization = statistics_of(model.get_vec_normalize_env())
        connection.answer(Collected(normalization, statistics.play(), log.take_means(), stop.requested))

        # Update, together with the other ranks.
        if not isinstance(message := connection.next_message(), Update):
            break
        load_statistics(model, message.statistics, "rank 0")
        vars(model).update(message.attributes)
        for parameter, is_learning in zip(model.policy.parameters(), message.is_learning, strict=True):
            parameter.requires_grad_(is_learning)
        update_model(model, steps, begin.end, begin.critic_warm_up_end)
    return message


def _take_pool(past: SnapshotPool, message: Collect, model: BaseAlgorithm) -> None:
    """No two snapshots of a run have the same step count."""
    held = {snapshot.steps: snapshot for snapshot in past.pool}
    past.pool[:] = [held[entry.steps] for entry, tensors in message.pool if tensors is None]
    for entry, tensors in message.pool:
        if tensors is None:
            held[entry.steps].score, held[entry.steps].episodes = entry.score, entry.episodes
        else:
            past.add(entry.as_snapshot(model, tensors), len(message.pool))


class _OpponentScoresCallback(OpponentsCallback):
    def _on_rollout_start(self) -> None:
        """Rank 0 takes the snapshots."""
