from operator import itemgetter

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation
from rlgym.rocket_league.action_parsers import LookupTableAction
from sb3_contrib import TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

from rlgym_sb3 import load_agent, save_agent
from rlgym_sb3.algorithms.distillation.distill import distill
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.tasks.registry import find_task
from rlgym_sb3.training.evaluation.episodes import drive_episodes
from tests.algorithms.distillation.pupils import SHORT, new_model, opinionated, reports_of

DRILL = find_task("TouchBall-v0")
BALL_TO_THE_RIGHT = 79


class Noise(gymnasium.Env):
    """Pays 1 at each of 4 steps, whatever is done, and notes the actions."""

    observation_space = spaces.Dict({"noise": spaces.Box(-1, 1, (2,)), "step": spaces.Discrete(5)})

    def __init__(self, actions=None, is_cut_off=False):
        self.action_space, self.is_cut_off, self.taken = actions or spaces.Discrete(3), is_cut_off, []

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        self.taken.append(action)
        is_over = self.steps == 4
        return self.observe(), 1.0, is_over and not self.is_cut_off, is_over and self.is_cut_off, {}

    def observe(self):
        return {"noise": self.np_random.uniform(-1, 1, 2).astype("f4"), "step": self.steps % 4}

    def action_masks(self):
        return np.array([False, True, True])


def model_in_noise(algo=PPO, env_kwargs=None, **settings):
    env = DummyVecEnv([lambda: Noise(**env_kwargs or {})] * 64)
    return new_model(env, algo, policy="MultiInputPolicy", **settings)


def ball_chaser(env):
    """A linear policy, set by hand, that drives ahead and steers at the ball."""
    model, table = new_model(env, layers=[]), torch.as_tensor(LookupTableAction.make_lookup_table())
    steer, layer = table[:, 1], model.policy.action_net
    is_plain_drive = (table[:, 0] == 1) & (table[:, 3] == steer) & ~table[:, [2, 4, 5, 6, 7]].any(dim=1)
    layer.weight.data.zero_()[:, BALL_TO_THE_RIGHT] = 10 * steer
    layer.bias.data[:] = 30 * is_plain_drive - steer.abs()
    return model


def test_a_student_of_another_design_plays_the_drill_as_the_teacher_does_and_goes_on_learning(make, tmp_path):
    def success_of(agent):
        return drive_episodes(agent, arena._origin.cars, 64, np.random.default_rng(0)).success_rate

    arena = make(DRILL, 64, n_workers=1, seed=0)
    save_agent(ball_chaser(arena), tmp_path / "teacher")
    teacher = load_agent(tmp_path / "teacher")
    env = make(DRILL.replace(observation=["default", {"relative": {"padding": 1}}]), 64, n_workers=1, seed=1)
    model = new_model(VecFrameStack(VecNormalize(VecMonitor(env)), 2), layers=[48, 48], n_steps=32, n_epochs=2)
    untaught = success_of(agent_of(model))

    reports = reports_of(teacher, model, 40_000)

    least = success_of(teacher) - 0.2
    assert reports[0].agreement < 0.2 < 0.7 < reports[-1].agreement
    assert reports[-1].explained_variance > 0.5
    assert untaught < 0.2 < 0.5 < least < success_of(agent_of(model))
    assert success_of(agent_of(model.learn(4096))) > least


@pytest.mark.parametrize(
    ("teaching", "learning", "actions"),
    [
        (PPO, A2C, spaces.MultiBinary(2)),
        (PPO, TRPO, spaces.MultiDiscrete([2, 3])),
        (PPO, PPO, spaces.Box(-1, 1, (2,))),
        (MaskablePPO, PPO, spaces.Discrete(3)),
        (DQN, PPO, spaces.Discrete(3)),
        (TD3, PPO, spaces.Box(0, 2, (2,))),
    ],
)
def test_each_kind_of_choice_is_learned(teaching, learning, actions, device):
    is_soft = teaching not in (DQN, TD3)
    teacher = model_in_noise(teaching, {"actions": actions}, **({} if is_soft else {"buffer_size": 1}))
    model = model_in_noise(learning, {"actions": actions}, seed=1, layers=[64, 64], device=device)
    first, *_, last = reports_of(agent_of(opinionated(teacher) if is_soft else teacher), model, 10_240)
    assert last.loss < first.loss / 2
    assert last.agreement > 0.8


def test_a_recurrent_student_learns_what_only_its_memory_holds(device):
    def noise():
        return DummyVecEnv(
            [lambda: TransformObservation(Noise(), itemgetter("noise"), Noise.observation_space["noise"])] * 128
        )

    teacher = new_model(VecFrameStack(noise(), 2), layers=[])
    with torch.no_grad():
        teacher.policy.action_net.weight.zero_()[:2, 0] = torch.tensor([4.0, -4.0])  # reads the older frame
    losses = {
        algo: reports_of(agent_of(teacher), new_model(noise(), algo, device=device), 30_000)[-1].loss
        for algo in (PPO, RecurrentPPO)
    }
    assert losses[RecurrentPPO] < 0.7 * losses[PPO]


def test_a_gaussian_teachers_spread_is_learned():
    teacher, model = (model_in_noise(env_kwargs={"actions": spaces.Box(-1, 1, (2,))}) for _ in range(2))
    teacher.policy.log_std.data += torch.tensor([-0.04, 0.04])
    distill(agent_of(teacher), model, 12_288)
    assert model.policy.log_std.tolist() == pytest.approx([-0.04, 0.04], abs=0.01)


@pytest.mark.parametrize(("is_cut_off", "values"), [(False, [1.875, 1.75, 1.5, 1]), (True, [2, 2, 2, 2])])
def test_the_critic_learns_the_returns_of_the_students_gamma(is_cut_off, values):
    model = model_in_noise(env_kwargs={"is_cut_off": is_cut_off}, gamma=0.5, layers=[64, 64])
    distill(agent_of(model_in_noise()), model, 16_384)
    inputs = {"noise": torch.rand(400, 2) * 2 - 1, "step": torch.arange(400) % 4}
    assert model.policy.predict_values(inputs).reshape(-1, 4).mean(dim=0).tolist() == pytest.approx(values, abs=0.06)


def test_the_teacher_drives_first_and_the_student_last():
    teacher, model = model_in_noise(), model_in_noise()
    teacher.policy.action_net.bias.data[0], model.policy.action_net.bias.data[1] = 100, 100
    distill(agent_of(teacher), model, 8192)
    teachers_shares = (np.reshape(model.env.get_attr("taken"), (64, 4, -1)) == 0).mean(axis=(0, 2))
    assert teachers_shares.tolist() == [1, pytest.approx(0.5, abs=0.1), 0, 0]


def test_the_students_masks_bind_the_teacher_too():
    teacher, model = model_in_noise(DQN, buffer_size=1), model_in_noise(MaskablePPO)
    teacher.q_net.q_net[-1].bias.data[0] = 100
    [report] = reports_of(agent_of(teacher), model, 256)
    assert set(np.ravel(model.env.get_attr("taken"))) == {1, 2}
    assert report.loss < 0.01


def test_only_the_weights_and_the_statistics_change(make):
    base = make(SHORT, 2, n_workers=1, seed=0)
    model = new_model(env := VecNormalize(base), n_steps=16).learn(1)
    optimizer_steps = [float(own["step"]) for own in model.policy.optimizer.state.values()]
    distill(agent_of(model), model, 399)
    assert model.num_timesteps == 64
    assert [float(own["step"]) for own in model.policy.optimizer.state.values()] == optimizer_steps
    assert env.venv is base
    assert env.ret_rms.count == pytest.approx(464, abs=0.01)
    model.learn(1, reset_num_timesteps=False)
    assert env.obs_rms.count - env.ret_rms.count == pytest.approx(3 * 4), "each of the three began with a reset"


def test_a_report_can_stop_it():
    model, steps = model_in_noise(), []
    distill(agent_of(model), model, 100_000, lambda progress: steps.append(progress.steps) or len(steps) < 2)
    assert steps == [2048, 4096]
    assert len(model.env.get_attr("taken")[0]) == 64


def test_a_seed_repeats_it(make):
    teacher = agent_of(opinionated(new_model(make(SHORT, 1, n_workers=1))))
    first, again, other = (
        reports_of(teacher, new_model(make(SHORT, 2, n_workers=1), seed=seed), 1100) for seed in (1, 1, 2)
    )
    assert first == again != other
