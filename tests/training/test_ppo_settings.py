"""The settings of `ppo` that reach beyond its model: masks, a teacher and the average of its weights."""

import shutil

import numpy as np
import pytest
import sb3_contrib

from rlgym_sb3 import load_agent
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.train import train
from tests.training.runs import SPY, column, latest, start

OWN = "tests.algorithms.ppo.test_equal_to_stock"


def playing(model):
    return FrozenPolicy.of(model).network.parameters_to_vector()


def test_use_masking_rules_actions_out_in_training_and_in_play(tmp_path, spy):
    models = spy()
    run = start(tmp_path, "use_masking: true", f"callback: '{SPY}'")
    buffer = models[0][0].rollout_buffer
    masks, actions = buffer.action_masks.reshape(64, -1), buffer.actions.reshape(64, 1).astype(int)
    assert np.take_along_axis(masks, actions, axis=1).all()
    assert not masks.all()
    assert sb3_contrib.MaskablePPO.load(latest(run).file).num_timesteps == 128
    for origin in (run, next(run.glob("*.agent"))):
        assert load_agent(origin).policy.is_masked
        assert load_agent(start(tmp_path, trained_agent=origin)).policy.is_masked


def test_use_masking_can_begin_at_a_resume_and_leaves_continuous_actions_alone(tmp_path):
    run = start(tmp_path)
    assert not load_agent(run).policy.is_masked
    assert load_agent(train(resume=run, n_timesteps=192, hyperparams={"use_masking": True})).policy.is_masked
    with pytest.raises(UsageError, match="use_masking must stay on"):
        train(resume=run, n_timesteps=256, hyperparams={"use_masking": False})
    assert not load_agent(start(tmp_path, "use_masking: true, env_kwargs: {action: continuous}")).policy.is_masked


@pytest.mark.parametrize(
    ("settings", "env", "cause"),
    [
        ("use_masking: true", "CartPole-v1", "use_masking need action masks"),
        (f"use_masking: true, policy: '{OWN}:Cooled'", None, "use_masking to false"),
        ("teacher_coef: {1e6: 0, 2e6: 1}", None, "teacher_coef needs a teacher"),
        (f"advantage_filter: {{0: 0, 1e6: 0.5}}, rollout_buffer_class: '{OWN}:Halved'", None, "advantage_filter:0"),
        ("advantage_filter: {0: 0, 1e6: 1}", None, "advantage_filter"),
    ],
)
def test_what_cannot_work_is_refused_before_the_run_begins(tmp_path, settings, env, cause):
    with pytest.raises(UsageError, match=cause):
        start(tmp_path, settings, env=env)
    assert not (tmp_path / "logs").exists()


def test_a_resume_needs_the_teacher_only_until_it_has_faded(tmp_path, capsys):
    teacher = shutil.copytree(next(start(tmp_path, env="Quickstart1v1-v0").glob("*.agent")), tmp_path / "teacher")
    with pytest.raises(UsageError, match="would teach nothing"):
        start(tmp_path, "distill_steps: 0", distill=teacher)
    run = start(tmp_path, "teacher_coef: {0: 1, 256: 0}, distill_steps: 0", distill=teacher)
    teacher.rename(tmp_path / "moved")
    with pytest.raises(UsageError, match="teacher is needed while teacher_coef is above 0"):
        train(resume=run, n_timesteps=256)
    (tmp_path / "moved").rename(teacher)
    train(resume=run, n_timesteps=256, hyperparams={"distill_steps": 64})
    shutil.rmtree(teacher)
    train(resume=run, n_timesteps=384)
    assert column(run, "curriculum/teacher_coef") == [1, 0.75, 0.5, 0.25, 0, 0]
    assert len(column(run, "train/teacher_loss")) == 4
    assert "Distilling" not in capsys.readouterr().out


def test_a_runs_agent_is_the_average_which_a_resume_goes_on_with(tmp_path, spy):
    models = spy(lambda model: (playing(model), model.policy.parameters_to_vector()))
    run = start(tmp_path, "ema_steps: 1e6, n_timesteps: 640", f"callback: '{SPY}'")
    average, learner = playing(models[0][0]), models[0][0].policy.parameters_to_vector()
    assert (average != learner).any()
    np.testing.assert_array_equal(load_agent(run).policy.network.parameters_to_vector(), average)
    train(resume=run, n_timesteps=704)
    np.testing.assert_array_equal(models[1][1][0], (average, learner))
