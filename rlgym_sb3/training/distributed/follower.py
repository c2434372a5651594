"""The loop of a rank other than 0. It plays its matches and joins each update, and it decides and writes nothing."""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from rlgym_sb3.common.importing import searching
from rlgym_sb3.envs.opponents.callback import OpponentsCallback
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.training.building import build_env, build_model, close_env, closed_on_error
from rlgym_sb3.training.checkpoints.checkpoint import statistics_of
from rlgym_sb3.training.checkpoints.restoring import load_statistics
from rlgym_sb3.training.curriculum import Curriculum
from rlgym_sb3.training.distributed.connection import Connection, End
from rlgym_sb3.training.distributed.messages import (
    Begin,
    Build,
    Built,
    Collect,
    Collected,
    EpisodeEndCallback,
    Mean,
    PoolReceiver,
    RankStatistics,
    Update,
    take_config,
)
from rlgym_sb3.training.logs.logger import RunLogger
from rlgym_sb3.training.logs.statistics import StatisticsCallback, metrics_callbacks
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.sb3_loop import actor_frozen, collect_rollout, prepare_to_learn, start_callback, update_model
from rlgym_sb3.training.scheduler import Scheduler
from rlgym_sb3.training.stopping import StopOnSignal


def follow(connection: Connection) -> Path:
    """Do as rank 0 says until it ends the job. Returns the run's folder, which is on rank 0's machine."""
    with ExitStack() as stack:
        if not isinstance(message := connection.next_message(), End):
            config = take_config(connection, message)
            stack.enter_context(searching(Path(config.record.working_folder)))
            stack.enter_context(connection.rank.sharing_cores(config.settings.num_threads))
            stop = stack.enter_context(StopOnSignal(is_a_rank=True))
            message = connection.next_message()
            while isinstance(message, Build):
                message = _build_and_learn(connection, config, message, stop)
    assert isinstance(message, End)
    return message.folder


def _build_and_learn(connection: Connection, config: RunConfig, build: Build, stop: StopOnSignal) -> Any:
    """For as long as one env lasts. Returns the `Build` or the `End` that comes after it."""
    connection.owe_answer()
    rank = replace(connection.rank, usual_matches=build.usual_matches)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Rank 0 has given the same ones.
        env = build_env(config, build.curriculum, build.steps, rank)
        with closed_on_error(env):
            scheduler = Scheduler(config.source, env, build.curriculum, build.steps, rank)
            model = build_model(config, env, scheduler, build.steps, rank)
    try:
        connection.answer(Built.of(model))
        if isinstance(message := connection.next_message(), Begin):
            return _learn(connection, config, message, build.curriculum, scheduler, model, stop)
        return message
    finally:
        close_env(model.env)


def _learn(
    connection: Connection,
    config: RunConfig,
    begin: Begin,
    curriculum: Curriculum,
    scheduler: Scheduler,
    model: Any,
    stop: StopOnSignal,
) -> Any:
    connection.use(model.device)
    connection.owe_answer()
    model.process_group, connection.run = connection, begin.run
    model.policy.optimizer.load_state_dict(begin.optimizer)
    load_statistics(model, begin.statistics, "rank 0")
    env, log = model.env.unwrapped, RunLogger(Path(), [])
    pool = PoolReceiver(env._past, model) if isinstance(env, RLGymVecEnv) and env._past else None
    episode_ends, statistics = EpisodeEndCallback(), StatisticsCallback(log)
    callbacks: list[BaseCallback] = [_OpponentScoresCallback()] if curriculum.settings.opponents else []
    callbacks += [*metrics_callbacks(env, config.source, config.settings.metrics), statistics, episode_ends]
    model.set_logger(log)
    callback = prepare_to_learn(model, begin.end, callbacks)
    start_callback(callback)
    connection.answer(None)

    while isinstance(message := connection.next_message(), Collect):
        # Take rank 0's weights and scheduled values.
        steps = model.num_timesteps
        connection.copy_from_rank_0(model.policy.state_dict().values())
        connection.owe_answer()
        curriculum.progress = message.progress
        scheduler.apply(model, message.values)
        if pool is not None:
            pool.take(message.pool)

        # Collect, and report.
        collect_rollout(model, callback)
        figures = RankStatistics(episode_ends.latest, take_means(log), statistics.play())
        connection.answer(Collected(statistics_of(model.get_vec_normalize_env()), figures, stop.requested))

        # Update, together with the other ranks.
        if not isinstance(message := connection.next_message(), Update):
            break
        load_statistics(model, message.statistics, "rank 0")
        vars(model).update(message.attributes)
        for parameter, is_learning in zip(model.policy.parameters(), message.is_learning, strict=True):
            parameter.requires_grad_(is_learning)
        with actor_frozen(model, steps < begin.critic_warm_up_end):
            update_model(model, steps, begin.end)
    return message


class _OpponentScoresCallback(OpponentsCallback):
    def _on_rollout_start(self) -> None:
        """Rank 0 takes the snapshots."""


def take_means(log: Logger) -> dict[str, Mean]:
    """What `record_mean` has gathered. It empties the log."""
    means = {key: Mean(log.name_to_value[key], n, log.name_to_excluded[key]) for key, n in log.name_to_count.items()}
    for figures in (log.name_to_value, log.name_to_count, log.name_to_excluded):
        figures.clear()
    return means
