"""Builds a run's env and its model from the settings, and only then loads saved state. That is why edits win."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.components.fingerprint import Fingerprint
from rlgym_sb3.algorithms.distillation.checks import check_student, check_teacher
from rlgym_sb3.envs.opponents.snapshot_pool import Snapshot
from rlgym_sb3.training import env_building
from rlgym_sb3.training.algorithms import ALGORITHMS
from rlgym_sb3.training.checkpoints import restoring
from rlgym_sb3.training.checkpoints.replay_buffer import load_replay_buffer
from rlgym_sb3.training.curriculum import Curriculum
from rlgym_sb3.training.distributed.rank import Rank
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.scheduler import Scheduler


def build_env(config: RunConfig, curriculum: Curriculum, steps: int, rank: Rank | None) -> VecEnv:
    """The env that the run has at the step count `steps`, without wrappers."""
    source, settings, values = config.source, curriculum.settings, curriculum.values(steps)
    for stage in curriculum.by_stage:
        env_building.check_keys_apply(source, stage)
    if rank is not None:
        settings = rank.share_of(settings, has_matches=not isinstance(source, str))
    if isinstance(source, str):
        return env_building.open_gymnasium(source, settings)
    shared_info = curriculum.shared_info(values, steps)
    return env_building.open_matches(source, settings, values.opponents, shared_info, _seed(config, steps, rank), rank)


def build_model(
    config: RunConfig, env: VecEnv, scheduler: Scheduler, steps: int, rank: Rank | None, check_stages: bool = False
) -> BaseAlgorithm:
    """An untrained model at the step count `steps`, on `env` in its wrappers.

    :param check_stages: Whether to check that every stage is feasible. At a rebuild, the memory that the last model
        still holds would count against this one.
    """
    algorithm, stages = ALGORITHMS[config.record.algo], scheduler.stages
    wrapped = env_building.wrapped(env, stages[0])
    for settings in stages if check_stages else ():
        algorithm.check(wrapped, settings)
    model = algorithm.build(wrapped, stages, scheduler.hyperparams(scheduler.values), _seed(config, steps, rank))
    model.seed, model.num_timesteps = config.record.seed, steps
    scheduler.set_hyperparams(model, scheduler.values)
    return model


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
    return list(restoring.load_pool(model, checkpoint))[-config.settings.pool_size :] if checkpoint else []


def close_env(env: VecEnv | None) -> None:
    """Close an env and its wrappers, even if one of its processes has ended."""
    assert env is not None
    inner = env.unwrapped
    if isinstance(inner, SubprocVecEnv) and (inner.waiting or not all(child.is_alive() for child in inner.processes)):
        # After a fault or a signal, its close() would wait for answers that never come.
        for process in inner.processes:
            process.kill()
            process.join()
        inner.closed = True
    env.close()


@contextmanager
def closed_on_error(env: VecEnv | None) -> Iterator[None]:
    try:
        yield
    except BaseException:
        close_env(env)
        raise


def _seed(config: RunConfig, steps: int, rank: Rank | None) -> int:
    """It depends on the step count, or a resumed run would play the same starts again."""
    seed = config.record.seed
    if steps:
        seed = int(np.random.SeedSequence([seed, steps]).generate_state(1)[0] // 2)
    return rank.seed(seed) if rank else seed


def _change_since(before: Fingerprint | None, agent: Agent | None) -> str | None:
    now = agent.training_spec.game.fingerprint if agent and agent.training_spec.game else None
    # Other teams give other fixed states, and another algorithm may have no masks.
    if before is None or now is None or len(before.observations) != len(now.observations):
        return None
    return before._replace(masks=now.masks).change_in(now)
