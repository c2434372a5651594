import numpy as np
import pytest
import torch
from sb3_contrib import ARS, QRDQN, TQC, CrossQ, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import VecNormalize

from rlgym_sb3 import Task
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.envs.playback import with_values
from tests.agents.models import lively

pytestmark = pytest.mark.usefixtures("short_probe")

ROWS = np.arange(2)


def watched(model, steps=6):
    """The policy's inputs, the actions and the values shown, at each step."""
    values = np.full(2, np.nan)
    in_play = with_values(agent_of(model, deterministic=True), values).policy.in_play(2, np.random.default_rng(0))
    inputs = model.env.reset()
    for _ in range(steps):
        actions = in_play.act(ROWS, model.env.get_original_obs(), None)
        yield torch.as_tensor(inputs), torch.as_tensor(actions), values.copy()
        inputs = model.env.step(actions)[0]


@pytest.mark.parametrize(
    ("algorithm", "expected"),
    [
        (PPO, lambda policy, inputs, _: policy(inputs)[1]),
        (DQN, lambda policy, inputs, _: policy.q_net(inputs).max(dim=1).values),
        (QRDQN, lambda policy, inputs, _: policy.quantile_net(inputs).mean(dim=1).max(dim=1).values),
        *((algorithm, lambda policy, *both: sum(policy.critic(*both)) / 2) for algorithm in (SAC, TD3, CrossQ)),
        (TQC, lambda policy, *both: policy.critic(*both).mean(dim=(1, 2))),
        (ARS, lambda *_: torch.full([2], np.nan)),
    ],
)
def test_the_value_is_the_models_own(make, algorithm, expected):
    action = "lookup" if algorithm in (PPO, DQN, QRDQN) else "continuous"
    model = lively(VecNormalize(make(Task(action=action, starts="random"), 1)), algorithm)
    model.policy.set_training_mode(False)
    for inputs, actions, values in watched(model):
        np.testing.assert_allclose(values, expected(model.policy, inputs, actions).detach().ravel(), atol=1e-4)


@pytest.mark.parametrize("critic", [{}, {"shared_lstm": True, "enable_critic_lstm": False}])
def test_a_recurrent_critic_remembers(make, critic):
    env = VecNormalize(make(Task(starts="random"), 1))
    model = lively(env, RecurrentPPO, "MlpLstmPolicy", policy_kwargs={"lstm_hidden_size": 8, **critic})
    memory = model._last_lstm_states
    for inputs, _, values in watched(model):
        _, expected, _, memory = model.policy(inputs, memory, torch.zeros(2))
        np.testing.assert_allclose(values, expected.detach().ravel(), atol=1e-4)
