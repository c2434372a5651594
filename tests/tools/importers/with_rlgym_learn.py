"""Trains TouchBall-v0 in rlgym-learn 1.0.5 and keeps its checkpoint, with what its own networks make of some states.

This wrote `rlgym_learn/`. Run it from the checkout, with the interpreter that the benchmark's rival has.
"""

import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import rlgym_learn
import torch
from rlgym_learn_algos import ppo

from benchmarks.rivals.with_rlgym_learn import _NoKeyboard, _serdes
from rlgym_sb3 import load_task
from rlgym_sb3.drop_ins import RocketSimEngine

KEPT = Path(__file__).with_name("rlgym_learn")


def build_env():
    return load_task("TouchBall-v0").to_rlgym(RocketSimEngine())


def main():
    torch.set_num_threads(1)
    env = build_env()
    observations = np.array([env.reset()["blue-0"] for _ in range(32)])
    controller = ppo.PPOAgentController(
        lambda _, __, device: ppo.DiscreteFF(observations.shape[1], 90, (48, 32), device),
        lambda _, device: ppo.BasicCritic(observations.shape[1], (40,), device),
        ppo.NumpyExperienceBuffer(ppo.GAETrajectoryProcessor()),
    )
    settings = ppo.PPOAgentControllerConfigModel(
        timesteps_per_iteration=4096,
        save_mid_iteration_data_in_checkpoint=False,
        learner_config=ppo.PPOLearnerConfigModel(
            n_epochs=3, batch_size=1024, n_minibatches=2, ent_coef=0.01, actor_lr=4e-3, critic_lr=3e-3, device="cpu"
        ),
        experience_buffer_config=ppo.ExperienceBufferConfigModel(
            max_size=4096,
            device="cpu",
            save_experience_buffer_in_checkpoint=False,
            trajectory_processor_config=ppo.GAETrajectoryProcessorConfigModel(gamma=0.98, lmbda=0.85),
        ),
    )
    with tempfile.TemporaryDirectory() as folder, patch("rlgym_learn.learning_coordinator.KBHit", _NoKeyboard):
        config = rlgym_learn.LearningCoordinatorConfigModel(
            base_config=rlgym_learn.BaseConfigModel(serde_types=_serdes(observations[0]), timestep_limit=200_000),
            process_config=rlgym_learn.ProcessConfigModel(n_proc=8),
            agent_controllers_config={"PPO1": settings},
        )
        KEPT.mkdir()
        rlgym_learn.generate_config(config, str(KEPT / "config.json"))
        config.base_config.flinks_folder = config.agent_controllers_save_folder = folder
        rlgym_learn.LearningCoordinator(build_env, {"PPO1": controller}, config).start()
        controller.save_checkpoint()
        checkpoint = max(Path(controller.checkpoints_save_folder).iterdir())
        shutil.copytree(checkpoint, KEPT / checkpoint.name)
    with torch.no_grad():
        probabilities = controller.learner.actor.get_output(observations)
        values = controller.learner.critic(None, observations)
    deviation = controller.experience_buffer.trajectory_processor.return_stats.std
    outputs = {"probabilities": probabilities.numpy(), "values": values.numpy(), "return_deviation": deviation}
    np.savez(KEPT / "outputs.npz", observations=observations.astype(np.float32), **outputs)


if __name__ == "__main__":
    main()
