import numpy as np
import onnxruntime
import pytest
import torch

from rlgym_sb3 import PPO, MaskablePPO, load_agent, save_agent
from rlgym_sb3.algorithms.distillation.teaching import Teaching
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.export import export

ROWS = 20_000
ALLOWED = np.arange(90) % 3 == 0


def opinionated(algorithm, env, **settings):
    model = algorithm("MlpPolicy", env, seed=0, device="cpu", policy_kwargs={"net_arch": [8]}, **settings)
    torch.nn.init.normal_(model.policy.action_net.bias)
    return model


def test_a_saved_agent_and_its_export_play_by_the_squared_probabilities_at_a_half(make, tmp_path):
    env = make("TouchBall-v0", 1)
    model, seen = opinionated(MaskablePPO, env, play_temperature=0.5), env.reset()
    learnt = model.policy.get_distribution(torch.as_tensor(seen), ALLOWED).distribution.probs[0].detach().numpy()
    expected = learnt**2 / np.sum(learnt**2)
    assert abs(expected - learnt).max() > 0.05
    save_agent(model, tmp_path / "saved")
    model.save(tmp_path / "bare.zip")
    assert "sampled at a temperature of 0.5, masked" in (tmp_path / "saved/README.md").read_text()
    rows = np.arange(ROWS), seen.repeat(ROWS, axis=0), np.tile(ALLOWED, (ROWS, 1))
    for agent in (load_agent(tmp_path / "saved"), load_agent(tmp_path / "bare.zip", env=env)):
        runner = agent.policy.in_play(ROWS, np.random.default_rng(0))
        for actions in (runner.act(*rows), runner.step(*rows).action):
            np.testing.assert_allclose(np.bincount(actions, minlength=90) / ROWS, expected, atol=0.015)
    export(tmp_path / "saved", output=tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    [exported] = session.run(["probabilities"], {"observation": seen, "action_mask": ALLOWED[None]})
    np.testing.assert_allclose(exported[0], expected, atol=1e-5)


def test_a_gaussians_variance_is_multiplied_by_it():
    model = opinionated(PPO, "Pendulum-v1", play_temperature=0.04)
    torch.nn.init.zeros_(model.policy.action_net.bias)
    runner = agent_of(model, deterministic=False).policy.in_play(ROWS, np.random.default_rng(0))
    assert runner.act(np.arange(ROWS), np.zeros((ROWS, 3), "f4"), None).std() == pytest.approx(0.2, abs=0.005)


def test_it_changes_neither_training_nor_what_the_agent_teaches():
    weights, advice = [], []
    for temperature in (1, 0.3):
        model = opinionated(PPO, "CartPole-v1", n_steps=64, n_epochs=1, play_temperature=temperature).learn(64)
        weights.append(model.policy.parameters_to_vector())
        advice.append(Teaching(agent_of(model), model, np.random.default_rng(0)).advice(None))
    np.testing.assert_array_equal(*weights)
    torch.testing.assert_close(*advice)


@pytest.mark.parametrize("temperature", [0, np.nan, 101, "0.5", True])
def test_a_bad_one_is_refused(temperature):
    with pytest.raises(UsageError, match=r"play_temperature must be a number from 0\.01 to 100"):
        PPO("MlpPolicy", "CartPole-v1", play_temperature=temperature)
