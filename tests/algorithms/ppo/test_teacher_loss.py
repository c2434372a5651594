import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from rlgym_sb3 import PPO, MaskablePPO
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.agent_capture import agent_of
from tests.algorithms.distillation.pupils import SHORT, opinionated
from tests.algorithms.ppo.models import CHOICE, ROWS, STEPS, build, collect, noise, update, weights
from tests.algorithms.ppo.test_equal_to_stock import Cooled, Halved

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")

ROLLOUT = ROWS * STEPS
ONE_STEP = {"batch_size": 1000, "n_epochs": 1}
ACTIONS = {"one": CHOICE, "several": spaces.MultiDiscrete([3, 4]), "continuous": spaces.Box(-1, 1, (2,))}


def divergence(teacher, student):
    """By torch's own formulas, over the student's rollout."""
    buffer = student.rollout_buffer
    observations = torch.as_tensor(buffer.observations).flatten(0, 1)
    masks = {"action_masks": buffer.action_masks.reshape(ROLLOUT, -1)} if isinstance(student, MaskablePPO) else {}
    with torch.no_grad():
        both = [model.policy.get_distribution(observations, **masks).distribution for model in (teacher, student)]
    pairs = zip(*(each if isinstance(each, list) else [each] for each in both), strict=True)
    return sum(torch.distributions.kl_divergence(*pair).sum().item() for pair in pairs) / ROLLOUT


@pytest.mark.parametrize(
    ("model_class", "actions", "policy"),
    [*((PPO, name, "MlpPolicy") for name in ACTIONS), (MaskablePPO, "one", "MlpPolicy"), (PPO, "one", Cooled)],
)
def test_the_loss_is_the_divergence_from_the_teacher(model_class, actions, policy):
    teacher = opinionated(build(model_class, noise(actions=ACTIONS[actions]), seed=1))
    settings = {"teacher": agent_of(teacher), "teacher_coef": 2, "micro_batch_size": 40, **ONE_STEP}
    student = collect(build(model_class, noise(actions=ACTIONS[actions]), policy, **settings))
    expected, logged = divergence(teacher, student), update(student)
    assert logged["train/teacher_loss"] == pytest.approx(expected, rel=1e-3)
    assert expected > 0.1
    others = logged["train/policy_gradient_loss"] + 0.05 * logged["train/entropy_loss"] + logged["train/value_loss"] / 2
    assert logged["train/loss"] == pytest.approx(others + 2 * expected, rel=1e-3)


class ReadsTheBuffer(BaseCallback):
    def _on_step(self):
        return True

    def _on_rollout_end(self):
        next(self.model.rollout_buffer.get())  # which puts its samples in another order


@pytest.mark.parametrize("callback", [None, ReadsTheBuffer()], ids=["plain", "reordered"])
def test_a_copy_of_the_teacher_has_no_loss_from_one_call_of_learn_to_the_next(make, callback):
    env = make(SHORT.replace(observation=["relative", "previous_action"]), 4, n_workers=1, opponents={"chaser": 0.5})
    env = VecFrameStack(VecNormalize(env, training=False), 2)
    model = opinionated(build(MaskablePPO, env, learning_rate=0, n_rollouts=2, advantage_filter=0.5, teacher_coef=1))
    model.teacher = agent_of(model)
    for is_new in (True, False, True):
        model.learn(2 * STEPS * env.num_envs, callback, reset_num_timesteps=is_new)
        assert model.logger.name_to_value["train/teacher_loss"] < 1e-5
    model.teacher = agent_of(opinionated(build(MaskablePPO, env, seed=1)))
    assert model.learn(1).logger.name_to_value["train/teacher_loss"] > 0.1


def test_the_student_comes_nearer_until_the_teacher_has_faded():
    teacher, losses = agent_of(opinionated(build(PPO, seed=1))), []

    class Reader(ReadsTheBuffer):
        def _on_rollout_end(self):
            losses.append(self.logger.name_to_value.pop("train/teacher_loss", None))

    model = build(PPO, teacher=teacher, n_rollouts=2, n_epochs=8, learning_rate=0.01).learn(24 * ROLLOUT, Reader())
    taught = [loss for loss in losses if loss is not None]
    assert len(taught) == 6
    assert taught[-1] < 0.7 * taught[0]
    assert model._teaching is None


def test_a_teacher_without_weight_changes_nothing_and_is_not_saved(tmp_path):
    teacher = agent_of(build(PPO, seed=1))
    taught, plain = (build(PPO, **own).learn(2 * ROLLOUT) for own in ({"teacher": teacher, "teacher_coef": 0}, {}))
    np.testing.assert_array_equal(weights(taught), weights(plain))
    build(PPO, teacher=teacher).learn(1).save(tmp_path / "model")
    assert PPO.load(tmp_path / "model").teacher is None
    assert PPO.load(tmp_path / "model", noise(), teacher=teacher).learn(1)._teaching.teacher is teacher


def test_a_teacher_that_cannot_serve_is_refused_at_once():
    teacher = agent_of(build(PPO))
    mistakes = {
        "must be a trained agent": {"teacher": "ppo/TouchBall-v0"},
        "action space must be": {"teacher": teacher, "env": noise(actions=spaces.Discrete(3))},
        "teacher must be None with a rollout_buffer_class": {"teacher": teacher, "rollout_buffer_class": Halved},
    }
    for cause, settings in mistakes.items():
        with pytest.raises(UsageError, match=cause):
            build(PPO, **settings)


def test_a_weight_without_a_teacher_gives_a_warning():
    with pytest.warns(UserWarning, match="teacher_coef does nothing without a teacher"):
        collect(build(PPO, teacher_coef=1.0))
