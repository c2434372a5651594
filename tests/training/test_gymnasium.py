import numpy as np
import pytest
from gymnasium import wrappers
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import load_results
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise

from rlgym_sb3.__main__ import main
from rlgym_sb3.common.errors import TrainingError
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.train import train
from tests.training.runs import OFF_POLICY, SPY, column, saved_steps, start, write

WATCHED = f"callback: '{SPY}'"


def test_ppo_learns_cartpole(tmp_path):
    run = train(env="CartPole-v1", n_timesteps=20_000, seed=0, log_folder=tmp_path)
    assert evaluate(run, duels=10)["mean_return"] > 150


def test_sac_learns_pendulum(tmp_path):
    quickly = {"learning_rate": 5e-3, "batch_size": 128, "train_freq": 2, "gamma": 0.97, "tau": 0.05, "eval_freq": 0}
    run = train("sac", "Pendulum-v1", n_timesteps=3400, seed=0, log_folder=tmp_path, **quickly)
    assert evaluate(run, duels=10)["mean_return"] > -600  # A random policy gets about -1,200.


def test_a_mujoco_env_trains_with_noise_and_a_half_life(tmp_path, spy):
    models = spy()
    settings = (
        "noise_type: ornstein-uhlenbeck, noise_std: 0.3, half_life: 2, monitor_kwargs: {info_keywords: [x_position]}"
    )
    run = start(tmp_path, WATCHED, settings, "n_timesteps: 200", base=OFF_POLICY, algo="td3", env="Hopper-v5")
    [(model, _)] = models
    assert model.gamma ** (2 / 0.008) == pytest.approx(0.5)
    assert isinstance(model.action_noise.base_noise, OrnsteinUhlenbeckActionNoise)
    assert column(run, "metrics/x_position")
    assert list(load_results(run))[1:] == ["r", "l", "t", "x_position", "steps"]


def test_an_atari_env_takes_the_atari_entry_and_is_evaluated_by_whole_games(tmp_path, spy):
    models = spy()
    flags = ["-n", "64", "-params", "n_envs:2", "n_steps:32", "batch_size:32", "n_epochs:1", f"callback:{SPY}"]
    main(["train", "--env", "BreakoutNoFrameskip-v4", "-f", str(tmp_path), "--seed", "0", *flags])
    [(model, _)] = models
    assert (model.observation_space.shape, type(model.policy).__name__) == ((4, 84, 84), "ActorCriticCnnPolicy")
    result = evaluate(tmp_path / "ppo/BreakoutNoFrameskip-v4_1", duels=1)
    assert result["mean_length"] > 400  # frames of five lives, where one life takes about 100


def test_wrappers_and_arguments_go_where_rl_zoo_puts_them(tmp_path, spy):
    models = spy()
    settings = (
        "env_wrapper: [gymnasium.wrappers.TimeAwareObservation, {gymnasium.wrappers.ClipReward: {max_reward: 0.5}}], "
        "vec_env_wrapper: stable_baselines3.common.vec_env.VecCheckNan, frame_stack: 2, gamma: 0.9, batch_size: 32, "
        "normalize: \"{'norm_obs': False, 'norm_reward': True}\", env_kwargs: {max_episode_steps: 5}"
    )
    run = start(
        tmp_path, WATCHED, settings, env="CartPole-v1", eval_freq=64, eval_env_kwargs={"sutton_barto_reward": True}
    )
    env, layers = models[0][0].env, []
    while isinstance(env, vec_env.VecEnvWrapper):
        layers, env = [*layers, type(env)], env.venv
    assert layers == [vec_env.VecFrameStack, vec_env.VecNormalize, vec_env.VecCheckNan]
    assert isinstance(env.envs[0], wrappers.ClipReward)
    assert set(load_results(run)["r"]) == {5}
    assert (column(run, "eval/mean_ep_length"), column(run, "eval/mean_reward")) == ([5, 5], [0, 0])
    assert evaluate(run, duels=3)["mean_length"] == 5


PACKAGE = """
import gymnasium
gymnasium.register("Mine/Pole-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=7)
"""


def test_a_package_registers_its_envs_in_each_process(tmp_path, monkeypatch):
    (tmp_path / "my_poles.py").write_text(PACKAGE)
    monkeypatch.syspath_prepend(tmp_path)
    run = start(tmp_path, "batch_size: 32", env="Mine/Pole-v0", gym_packages=["my_poles"], vec_env="subproc", uuid=True)
    assert (run.name[:-36], saved_steps(run)) == ("Mine-Pole-v0_1_", [0, 128])
    assert np.unique(load_results(run)["l"]).tolist() == [7]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--env", "CartPole-v9"], "Did you mean 'CartPole-v1'?"),
        (["--gym-packages", "absent_package"], "gym_packages: there is no module 'absent_package'"),
        (["--env-kwargs", "gravity:1"], "CartPole-v1 cannot be made"),
        (["-params", "env_wrapper:gymnasium.wrappers.Absent"], "env_wrapper: "),
        (["-params", "env_wrapper:{'gymnasium.wrappers.TimeLimit': {'steps': 1}}"], "TimeLimit: "),
        (["-params", "callback:collections.Counter"], "is not one of SB3's callbacks"),
        (["-params", "opponents.idle:1"], "opponents is for a task or a factory's env"),
        (["-params", "half_life:1"], "half_life needs the length of a step"),
        (["--device", "cuda:99"], "torch finds no cuda:99"),
        (["--env", "Soccar1v1-v0", "-params", "env_wrapper:a.B"], "env_wrapper is for a Gymnasium env"),
    ],
)
def test_a_mistake_leaves_no_run(tmp_path, refusal, arguments, message):
    assert message in refusal("--env", "CartPole-v1", "-conf", write(tmp_path), "-f", tmp_path / "logs", *arguments)
    assert not (tmp_path / "logs").exists()


FAULTY = """
import gymnasium

class Faulty(gymnasium.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        assert self.steps < 10 or self.np_random_seed == 0
        return super().step(action)
"""


def test_a_fault_in_one_of_sb3s_processes_saves_and_ends(tmp_path):
    (tmp_path / "faulty_wrapper.py").write_text(FAULTY)
    with pytest.raises(TrainingError, match="process of one of the envs has ended"):
        start(
            tmp_path,
            "batch_size: 32",
            env="CartPole-v1",
            vec_env="subproc",
            env_wrapper=f"{tmp_path}/faulty_wrapper.py:Faulty",
        )
    assert saved_steps(tmp_path / "logs/ppo/CartPole-v1_1") == [0, 18]
