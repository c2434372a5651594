import numpy as np
import pytest
import torch
from stable_baselines3.common.save_util import load_from_zip_file

from rlgym_sb3 import load_agent
from rlgym_sb3.common.errors import UsageError
from tests.training.runs import start
from tests.training.test_resuming import small

pytestmark = pytest.mark.usefixtures("short_probe")

QUIET = "eval_freq: 0"


def outputs(file, observations):
    output = load_agent(file).policy.module().decide(observations, None, {}, None, with_value=True)
    return output.action, output.value


@pytest.mark.parametrize(
    ("algo", "part"), [("ppo", "Soccar1v1-v1.agent"), ("ppo_mask", ""), ("ppo_lstm", ""), ("sac", "")]
)
def test_a_model_begins_by_ignoring_the_cars_that_larger_teams_add(tmp_path, capsys, monkeypatch, algo, part):
    monkeypatch.setattr("rlgym_sb3.algorithms.ppo.algorithm._LONGEST_AVERAGE", 10)
    averaged = ["ema_steps: 1000"] * (algo == "ppo_mask")
    parent = start(tmp_path, QUIET, *averaged, base=small(algo), algo=algo) / part
    run = start(tmp_path, QUIET, base=small(algo), algo=algo, env="Soccar2v2-v1", trained_agent=parent)
    assert "has 15 more features" in capsys.readouterr().out
    observations = np.random.default_rng(0).normal(size=(50, 159)).astype(np.float32)
    before, first = outputs(parent, observations[:, :144]), outputs(run / "rl_model_128_steps.zip", observations)
    torch.testing.assert_close(first, before)
    if algo == "sac":
        old, new = (load_from_zip_file(each / "rl_model_128_steps.zip")[2]["log_ent_coef"] for each in (parent, run))
        assert new == old != 0
    learnt = load_from_zip_file(run / "Soccar2v2-v1.zip")[1]["policy"].values()
    assert any(weight[:, 144:].any() for weight in learnt if weight.shape[1:] == (159,))


@pytest.mark.parametrize(
    ("shared", "before", "after"),
    [
        ("", "observation: details", "observation: [previous_action, details]"),
        ("", "observation: default", "observation: default, team_size: 2"),
        ("", "observation: compact", "observation: [{compact: {symmetric: true}}, details]"),
        (", frame_stack: 2", "observation: details", "observation: [details, previous_action]"),
    ],
    ids=["at the start", "among the old ones", "with other meanings", "in stacked frames"],
)
def test_features_that_are_not_simply_added_need_distillation(tmp_path, shared, before, after):
    parent = start(tmp_path, f"{QUIET}{shared}, n_timesteps: 64, env_kwargs: {{{before}}}")
    with pytest.raises(UsageError, match=r"does not fit this env.*--distill"):
        start(tmp_path, f"{QUIET}{shared}, env_kwargs: {{{after}}}", trained_agent=parent)


def test_a_model_keeps_its_temperature_unless_the_new_run_has_one(tmp_path):
    parent = start(tmp_path, QUIET, "play_temperature: 0.3")
    for part, own, temperature in (("", [], 0.3), ("Soccar1v1-v1.agent", [], 0.3), ("", ["play_temperature: 1"], 1)):
        run = start(tmp_path, QUIET, *own, trained_agent=parent / part)
        assert load_agent(run).policy.temperature == temperature
