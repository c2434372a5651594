import numpy as np
import pytest
from stable_baselines3 import PPO

from rlgym_sb3 import load_agent
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.train import train
from rlgym_sb3.training.algorithms import ALGORITHMS
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint

pytestmark = [
    pytest.mark.usefixtures("gpu", "brief_duels"),
    pytest.mark.filterwarnings("error:CUDA graphs are not used", "error:Pinned memory is not used"),
]


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_a_run_moves_between_the_gpu_and_the_cpu(tmp_path, capsys, algo):
    is_off_policy = "buffer_size" in ALGORITHMS[algo].schema.model_fields
    sizes = {"buffer_size": 2000, "learning_starts": 100} if is_off_policy else {"rollout_steps": 128}
    extras = {"prioritized_replay": True} if "dqn" in algo else {}
    settings = {"n_envs": 8, "opponents": {"past": 0.5}, "snapshot_freq": 200, "save_replay_buffer": True, **sizes}
    run = train(algo, n_timesteps=500, log_folder=tmp_path, hyperparams=settings | extras)
    train(resume=run, n_timesteps=1000, device="cpu")
    train(resume=run, n_timesteps=1500, device="cuda", warm_up_critic=0 if "dqn" in algo else 100)
    output = capsys.readouterr().out
    assert (output.count("workers, cuda"), output.count("workers, cpu")) == (2, 1)
    state = Checkpoint(run / "Soccar1v1-v1.zip").state
    assert state.steps >= 1500
    assert len(state.pool) > 3
    assert evaluate(run, "idle", duels=2)["duels"] == 2


def test_a_student_on_the_gpu_learns_from_a_teacher_there(tmp_path):
    teacher = "ppo/TouchBall-v0"
    settings = {"policy_kwargs": {"net_arch": [256]}, "distill_steps": 120_000, "learning_rate": 0}
    student = train(env="TouchBall-v0", n_timesteps=1, distill=teacher, log_folder=tmp_path, hyperparams=settings)
    rates = [evaluate(run, duels=500)["success_rate"] for run in (teacher, student)]
    assert rates[1] > 0.8 * rates[0] > 0.4
    on_gpu, frozen = PPO.load(student / "TouchBall-v0.zip").policy, load_agent(student).policy.network
    assert (on_gpu.device.type, frozen.device.type) == ("cuda", "cpu")
    np.testing.assert_array_equal(on_gpu.parameters_to_vector(), frozen.parameters_to_vector())
