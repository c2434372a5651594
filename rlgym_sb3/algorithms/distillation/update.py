"""Fits the student's actor to the teacher's advice, and its critic to the returns."""

import numpy as np
import torch

from rlgym_sb3.algorithms.distillation.rollout import Rollout
from rlgym_sb3.algorithms.distillation.student import Student

_LEARNING_RATE = 2e-3
_BATCH_SIZE = 256
_EPOCHS = 2


class StudentUpdate:
    def __init__(self, student: Student, rng: np.random.Generator) -> None:
        self._student = student
        self._rng = rng
        self._optimizer = torch.optim.Adam(student.policy.parameters())

    def learn(self, lesson: Rollout, share_left: float) -> None:
        """The learning rate falls with the share of the steps that is left."""
        student, optimizer = self._student, self._optimizer
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * share_left
        # Large rewards must not drown the advice in layers that the actor and the critic share.
        scale = lesson.returns.square().mean().clamp(min=1)
        student.policy.set_training_mode(True)
        for _ in range(_EPOCHS):
            for steps, returns, memory in lesson.batches(_BATCH_SIZE, student.is_recurrent, self._rng):
                answer = student.answer(steps.inputs, steps.masks, steps.is_new, memory)
                critics_loss = (answer.values - returns).square().mean() / scale
                torch.autograd.backward(student.choices.loss(steps.advice, answer.choices) + critics_loss)
                optimizer.step()
                optimizer.zero_grad()
        student.policy.set_training_mode(False)
