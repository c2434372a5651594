import pytest

from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.train import train
from rlgym_sb3.training.algorithms import ALGORITHMS

# Only the first part of a drill, driving at the ball, which takes seconds to learn.
EASIER = {"starts": "shot", "rewards": "speed_to_ball", "ends": {"timeout": 1}}
ON_POLICY = {"n_timesteps": 24_000, "n_envs": 128, "rollout_steps": 1024, "gamma": 0.8, "learning_rate": 3e-3}
OFF_POLICY = {"n_timesteps": 8000, "learning_starts": 2000, "batch_size": 128, "update_ratio": 0.05, "gamma": 0.8}
A2C = {"n_timesteps": 48_000, "n_envs": 64, "rollout_steps": 512}  # It makes one update for each rollout.
PPO = {"batch_size": 256}  # Its shipped batch is this whole rollout.
Q_LEARNING = {"exploration_steps": 6000, "target_update_interval": 1000, "prioritized_replay": True}


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_each_algorithm_learns_to_drive_at_the_ball(tmp_path, algo):
    keys = ALGORITHMS[algo].schema.model_fields
    settings = (OFF_POLICY if "buffer_size" in keys else ON_POLICY) | (Q_LEARNING if "dqn" in algo else {})
    settings |= {"a2c": A2C, "ppo": PPO}.get(algo, {})
    run = train(algo, "Shoot-v0", env_kwargs=EASIER, hyperparams=settings, seed=0, log_folder=tmp_path)
    before, after = (evaluate(own, duels=200) for own in (run / "rl_model_0_steps.zip", run))
    assert after["return_interval"][0] > before["return_interval"][1] + 1
