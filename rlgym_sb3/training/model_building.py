"""Builds a run's model from the settings, and only then loads saved state. That is why edits win."""

import math
import warnings

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.components.fingerprint import Fingerprint
from rlgym_sb3.agents.name_resolution import reading_zips
from rlgym_sb3.agents.public_bots.player import PublicBot
from rlgym_sb3.algorithms.distillation.checks import check_student, check_teacher
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.load_agent import zip_reader
from rlgym_sb3.envs.opponents.snapshot_pool import Snapshot
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.algorithms import ALGORITHMS
from rlgym_sb3.training.checkpoints import restoring
from rlgym_sb3.training.checkpoints.added_features import count_added
from rlgym_sb3.training.checkpoints.replay_buffer import load_replay_buffer
from rlgym_sb3.training.checkpoints.warm_start import WarmStart
from rlgym_sb3.training.curriculum import Curriculum
from rlgym_sb3.training.distributed.rank import Rank
from rlgym_sb3.training.env_building import closed_on_error, env_counts, with_wrappers
from rlgym_sb3.training.runs.new_run import find_teacher
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.scheduler import Scheduler


def build_model(
    config: RunConfig, env: VecEnv, curriculum: Curriculum, steps: int, rank: Rank | None, check_stages: bool = False
) -> tuple[BaseAlgorithm, Scheduler]:
    """An untrained model at the step count `steps`, on `env` in its wrappers. If that fails, the env is closed.

    :param check_stages: Whether to check that every stage is feasible. At a rebuild, the memory that the last model
        still holds would count against this one.
    """
    with closed_on_error(env), reading_zips(zip_reader(config.source)):
        algorithm, scheduler = ALGORITHMS[config.record.algo], Scheduler(config.source, env, curriculum, steps, rank)
        wrapped = with_wrappers(env, (stages := scheduler.stages)[0], config.normalized_shapes)
        if check_stages:
            counts = env_counts(config.source, curriculum, rank)
            for settings, count in zip(stages, counts, strict=True):
                algorithm.check(wrapped, settings, rows=math.ceil(env.num_envs * count / counts[0]))
        hyperparams = scheduler.hyperparams(scheduler.values)
        if curriculum.needs_teacher(steps):
            hyperparams["teacher"] = config.teacher = config.teacher or _teacher_of(config)
        model = algorithm.build(wrapped, stages, hyperparams, config.seed_at(steps, rank))
        model.seed, model.num_timesteps = config.record.seed, steps
        scheduler.set_hyperparams(model, scheduler.values)
    return model, scheduler


def _teacher_of(config: RunConfig) -> Agent | PublicBot:
    """A resume, and a rank other than 0, have only its name."""
    if config.record.teacher is None:
        raise UsageError("teacher_coef needs a teacher: start the run with --distill AGENT, or set teacher_coef to 0")
    try:
        return find_teacher(config.record.teacher, config.source)
    except UsageError as error:
        raise UsageError(f"The run's teacher is needed while teacher_coef is above 0: {error}") from error


def load_starting_state(config: RunConfig, model: BaseAlgorithm, agent: Agent | None) -> list[Snapshot]:
    """Load the checkpoint of a resume or the model of `-i`, or check the teacher. Returns the pool for `past`.

    :param agent: The model as an agent, whose fingerprint shows whether it observes and acts as the saved one did.
    """
    checkpoint, warm_start = config.checkpoint, config.warm_start
    if checkpoint is not None:
        restoring.load_checkpoint(model, checkpoint)
        if change := _change_since(checkpoint.fingerprint(), agent):
            config.changes.append(
                f"the observation or the action parser ({change}), so past has a new pool and any replay buffer "
                "starts empty"
            )
            return []
        load_replay_buffer(model, checkpoint.file)
    elif config.teacher is not None:
        assert model.env is not None
        check_student(model)
        check_teacher(config.teacher, model.env)
    elif warm_start is not None:
        config.notes += _timing_changes(warm_start, config.source)
        if n_added := count_added(warm_start.fingerprint, agent):
            warm_start.give_widened_to(model, n_added)
            config.notes.append(
                f"The observation has {n_added} more features, whose weights begin at 0. The optimiser starts afresh."
            )
            return []
        warm_start.give_to(model)
        if change := _change_since(warm_start.fingerprint, agent):
            warnings.warn(
                f"This env does not observe or act as that of {warm_start.path} did: {change}. "
                f"{restoring.OTHER_DESIGN}",
                stacklevel=2,
            )
            return []
        warm_start.give_transitions_to(model)
        checkpoint = warm_start.checkpoint
    return checkpoint.pool(model)[-config.settings.pool_size :] if checkpoint else []


def _timing_changes(warm_start: WarmStart, source: object) -> list[str]:
    if not isinstance(source, Task):
        return []
    return [
        f"{name} was {before} in {warm_start.path}, and is {getattr(source, name)} here."
        for name, before in warm_start.timing.items()
        if before != getattr(source, name)
    ]


def _change_since(before: Fingerprint | None, agent: Agent | None) -> str | None:
    game = agent.training_spec.game if agent else None
    # Other teams give other fixed states.
    if before is None or game is None or len(before.observations) != len(game.fingerprint.observations):
        return None
    return before.change_in_meaning(game.fingerprint, game.components)
