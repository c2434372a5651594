"""Fits the student's actor to the teacher's advice, and its critic to the returns."""

import numpy as np
import torch

from rlgym_sb3.agents.policy.module import PolicyModule
from rlgym_sb3.algorithms.distillation.rollout import Rollout

_LEARNING_RATE = 2e-3
_BATCH_SIZE = 256
_EPOCHS = 2


class StudentUpdate:
    def __init__(self, student: PolicyModule, rng: np.random.Generator) -> None:
        self._student = student
        self._rng = rng
        self._optimizer = torch.optim.Adam(student.network.parameters())

    def learn(self, rollout: Rollout, share_left: float) -> None:
        """The learning rate falls with the share of the steps that is left."""
        student, optimizer = self._student, self._optimizer
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * share_left
        # Large rewards must not drown the advice in layers that the actor and the critic share.
        scale = rollout.returns.square().mean().clamp(min=1)
        student.network.set_training_mode(True)
        for _ in range(_EPOCHS):
            for steps, returns, memory in rollout.batches(_BATCH_SIZE, student.is_recurrent, self._rng):
                output = student(steps.inputs, steps.masks, memory, episode_starts=steps.is_new, with_value=True)
                critics_loss = (output.value - returns).square().mean() / scale
                torch.autograd.backward(student.distribution.loss(steps.advice, output.parameters) + critics_loss)
                optimizer.step()
                optimizer.zero_grad()
        student.network.set_training_mode(False)
