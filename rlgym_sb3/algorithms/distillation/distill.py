"""Teaches a model to play as a trained agent does, by collecting rollouts and learning from each in turn."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import explained_variance

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.policy.distributions import ActionDistribution
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.agents.policy.module import PolicyModule
from rlgym_sb3.agents.public_bots.player import PublicBot
from rlgym_sb3.algorithms.distillation.checks import check_student
from rlgym_sb3.algorithms.distillation.rollout import Collector, Rollout
from rlgym_sb3.algorithms.distillation.teaching import Teaching
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import whole_number
from rlgym_sb3.envs.opponents.snapshot_pool import Snapshot
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv

_ROLLOUT_STEPS = 2048
_SHORTEST_ROLLOUT, _LONGEST_ROLLOUT = 16, 256
# The student plays the rest alone, so that its critic learns the value of its own play.
_SHARE_WITH_TEACHER = 0.5

_LEARNING_RATE = 2e-3
_BATCH_SIZE = 256
_EPOCHS = 2


class DistillationProgress(NamedTuple):
    """Measured on the latest rollout, before the student learned from it."""

    steps: int
    """So far, over all rows."""
    loss: float
    """The KL divergence from the teacher's choices; the squared error if those are continuous and certain."""
    agreement: float
    """How often the likeliest actions are the same, part by part. Continuous ones may differ by 5% of their range."""
    explained_variance: float
    """Of the returns, by the student's critic."""


def distill(
    teacher: Agent | PublicBot,
    model: BaseAlgorithm,
    n_steps: int,
    report: Callable[[DistillationProgress], bool] | None = None,
) -> None:
    """Teach `model` to choose as `teacher` does in the model's own env, and fit its critic. Call it before `learn()`.

    Go on at a low learning rate, such as 1e-4: one that suits a new model can undo some of what was taught.

    :param teacher: A trained agent or a public bot, as `load_agent` returns it. Its observation, its network and, in
        Rocket League, its actions may be of any kind.
    :param model: The student, which is an on-policy model such as PPO, with an env.
    :param n_steps: How many steps to learn for, counted over all rows and rounded up to a whole step of the env. They
        are not added to `model.num_timesteps`.
    :param report: A function that is given a `DistillationProgress` after each rollout. It returns False to stop.
    """
    if whole_number("the steps of a distillation", n_steps, least=1) is None:
        raise UsageError("a distillation needs a number of steps, not None")
    check_student(model)
    assert isinstance(model, OnPolicyAlgorithm)
    assert model.env is not None
    rng, n_rows = np.random.default_rng(model.seed), model.env.num_envs
    student = PolicyModule(model.policy)
    length = min(max(_ROLLOUT_STEPS // n_rows, _SHORTEST_ROLLOUT), _LONGEST_ROLLOUT)
    total = math.ceil(n_steps / n_rows)
    model._last_obs = None  # Makes learn() reset the env, even if it is told to go on.
    if isinstance(base := model.env.unwrapped, RLGymVecEnv):
        base._move_opponents(model.device)
    collector = Collector(Teaching(teacher, model, rng), student, model.gamma, rng)
    optimizer = torch.optim.Adam(student.network.parameters())
    with _past_played_by(model) as renew_past:
        for start in range(0, total, length):
            end, share_done = min(start + length, total), start / total
            renew_past()
            rollout = collector.play(end - start, teachers_share=max(0, 1 - share_done / _SHARE_WITH_TEACHER))
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - share_done)
            _update(student, optimizer, rollout, rng)
            if report is not None and report(_progress(end * n_rows, rollout, student.distribution)) is False:
                break


def _progress(steps: int, rollout: Rollout, distribution: ActionDistribution) -> DistillationProgress:
    both = rollout.steps.advice, rollout.parameters
    explained = explained_variance(rollout.values.cpu().numpy(), rollout.returns.cpu().numpy())
    return DistillationProgress(steps, float(distribution.loss(*both)), distribution.agreement(*both), explained)


@contextmanager
def _past_played_by(model: BaseAlgorithm) -> Iterator[Callable[[], None]]:
    """The opponent "past" is the student as of the latest call, and has its own pool back afterwards."""
    env = model.env and model.env.unwrapped
    if not isinstance(env, RLGymVecEnv) or (past := env._past) is None:
        yield lambda: None
        return
    pool, past.pool = past.pool, []
    try:
        yield lambda: past.add(Snapshot(FrozenPolicy.of(model), model.num_timesteps), pool_size=1)
    finally:
        past.pool = pool


def _update(student: PolicyModule, optimizer: torch.optim.Adam, rollout: Rollout, rng: np.random.Generator) -> None:
    """Fits the student's actor to the teacher's advice, and its critic to the returns."""
    # Large rewards must not drown the advice in layers that the actor and the critic share.
    scale = rollout.returns.square().mean().clamp(min=1)
    student.network.set_training_mode(True)
    for _ in range(_EPOCHS):
        for steps, returns, memory in rollout.batches(_BATCH_SIZE, student.is_recurrent, rng):
            output = student(steps.inputs, steps.masks, memory, episode_starts=steps.is_new, with_value=True)
            critics_loss = (output.value - returns).square().mean() / scale
            torch.autograd.backward(student.distribution.loss(steps.advice, output.parameters) + critics_loss)
            optimizer.step()
            optimizer.zero_grad()
    student.network.set_training_mode(False)
