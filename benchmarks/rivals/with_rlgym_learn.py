"""A job in rlgym-learn 1.0, with no logger, checkpoint or keyboard. It runs in that package's own environment."""

import sys
import tempfile
from functools import partial
from importlib.metadata import version
from typing import Any
from unittest.mock import patch

import numpy as np
import rlgym_learn
import torch
from rlgym_learn import NumpySerdeConfig, PyAnySerdeType
from rlgym_learn_algos import ppo

from benchmarks.plain_loop import N_ACTIONS
from benchmarks.rivals import jobs
from benchmarks.rivals.envs import build_env, sample_observation
from benchmarks.rivals.jobs import Job, Settings
from benchmarks.rivals.turns import Turns


class _NoKeyboard:
    def kbhit(self) -> bool:
        return False


def train(job: Job, settings: Settings, turns: Turns) -> None:
    class Controller(ppo.PPOAgentController):  # type: ignore[misc]
        def _learn(self) -> None:
            steps = self.iteration_timesteps
            torch.set_num_threads(settings.threads)
            super()._learn()
            torch.set_num_threads(settings.acting_threads)
            turns.count_rollout(steps)

    observation, layers = sample_observation(job), (job.width,) * job.depth
    torch.set_num_threads(settings.acting_threads)
    torch.manual_seed(job.seed)
    controller = Controller(
        lambda _observations, _actions, device: ppo.DiscreteFF(len(observation), N_ACTIONS, layers, device),
        lambda _observations, device: ppo.BasicCritic(len(observation), layers, device),
        ppo.NumpyExperienceBuffer(ppo.GAETrajectoryProcessor()),
    )
    with tempfile.TemporaryDirectory() as folder, patch("rlgym_learn.learning_coordinator.KBHit", _NoKeyboard):
        config = rlgym_learn.LearningCoordinatorConfigModel(
            # Its processes take the seeds that follow this one.
            base_config=rlgym_learn.BaseConfigModel(
                serde_types=_serdes(observation), random_seed=1000 * job.seed, flinks_folder=folder
            ),
            process_config=rlgym_learn.ProcessConfigModel(
                n_proc=settings.matches,
                min_process_steps_per_inference=max(1, int(settings.ready_share * settings.matches)),
            ),
            agent_controllers_config={"ppo": _ppo_config(job, settings)},
            agent_controllers_save_folder=folder,
        )
        coordinator = rlgym_learn.LearningCoordinator(partial(build_env, job), {"ppo": controller}, config)
        try:
            turns.begin({name: version(name) for name in ("rlgym-learn", "rlgym-learn-algos", "rlgym", "torch")})
        except BaseException:
            coordinator.cleanup()
            raise
        coordinator.start()


def _serdes(observation: Any) -> Any:
    def array(dtype: Any, shape: tuple[int, ...]) -> Any:
        # With a warning size, the pool of arrays makes it needlessly slow.
        return PyAnySerdeType.NUMPY(dtype, NumpySerdeConfig.STATIC(shape, allocation_pool_warning_size=None))

    space = PyAnySerdeType.TUPLE([PyAnySerdeType.STRING(), PyAnySerdeType.INT()])
    return rlgym_learn.SerdeTypesModel(
        agent_id_serde_type=PyAnySerdeType.STRING(),
        obs_serde_type=array(observation.dtype.type, observation.shape),
        action_serde_type=array(np.int64, (1,)),
        reward_serde_type=PyAnySerdeType.FLOAT(),
        obs_space_serde_type=space,
        action_space_serde_type=space,
    )


def _ppo_config(job: Job, settings: Settings) -> Any:
    return ppo.PPOAgentControllerConfigModel(
        timesteps_per_iteration=job.rollout,
        save_every_ts=sys.maxsize,
        learner_config=ppo.PPOLearnerConfigModel(
            n_epochs=job.epochs,
            batch_size=job.batch,
            n_minibatches=settings.pieces,
            ent_coef=jobs.ENTROPY_WEIGHT,
            clip_range=jobs.CLIP_RANGE,
            actor_lr=job.learning_rate,
            critic_lr=job.learning_rate,
            device=job.device,
        ),
        experience_buffer_config=ppo.ExperienceBufferConfigModel(
            max_size=job.rollout,  # by default it would train on older rollouts too
            device=job.device,
            trajectory_processor_config=ppo.GAETrajectoryProcessorConfigModel(
                gamma=jobs.GAMMA, lmbda=jobs.GAE_LAMBDA, standardize_returns=False
            ),
        ),
    )
