import pytest

from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.harness.algorithms import ALGORITHMS
from rlgym_sb3.train import train

# TouchBall with the ball ahead and little time, which takes a few seconds to learn.
EASIER = {"starts": "shot", "ends": ["first_touch", {"timeout": 2}]}
ON_POLICY = {"n_timesteps": 40_000, "n_envs": 128, "rollout_steps": 2048}
OFF_POLICY = {"n_timesteps": 16_000, "learning_starts": 2000, "batch_size": 128, "update_ratio": 0.0625}
Q_LEARNING = {"exploration_steps": 8000, "target_update_interval": 1000, "prioritized_replay": True}


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_the_shipped_settings_learn_an_easier_drill(tmp_path, algo):
    keys = ALGORITHMS[algo].schema.model_fields
    settings = (OFF_POLICY if "buffer_size" in keys else ON_POLICY) | (Q_LEARNING if "dqn" in algo else {})
    run = train(algo, "TouchBall-v0", env_kwargs=EASIER, hyperparams=settings, seed=0, log_folder=tmp_path)
    before, after = (evaluate(own, duels=200) for own in (run / "rl_model_0_steps.zip", run))
    print(algo, before["success_rate"], after["success_rate"])
    assert after["success_interval"][0] > before["success_interval"][1] + 0.1
