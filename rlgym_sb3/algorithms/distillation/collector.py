"""Plays the student's env, with the teacher and the student sharing the wheel."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from rlgym_sb3.algorithms.distillation.rollout import Rollout, RolloutSteps, by_row
from rlgym_sb3.algorithms.distillation.student import Student, StudentOutput
from rlgym_sb3.algorithms.distillation.teacher import Teacher
from rlgym_sb3.algorithms.distillation.teacher_observation import TeacherObservation
from rlgym_sb3.backends.buffers import Array, map_arrays

# The model's own was chosen for rollouts of another length.
_GAE_LAMBDA = 0.95


class Collector:
    def __init__(
        self,
        env: VecEnv,
        sight: TeacherObservation,
        teacher: Teacher,
        student: Student,
        gamma: float,
        rng: np.random.Generator,
    ) -> None:
        self._env = env
        self._sight = sight
        self._teacher = teacher
        self._student = student
        self._gamma = gamma
        self._rng = rng
        with sight.under(env) as watched:
            self._inputs = self._on_device(watched.reset())
        self._is_new = np.ones(env.num_envs, bool)
        self._memory = student.blank_memory(env.num_envs)

    @torch.no_grad()
    def play(self, length: int, teachers_share: float) -> Rollout:
        """`length` steps of each row, of which the teacher decides this share."""
        self._student.policy.set_training_mode(False)
        first_memory = self._memory
        steps, answers, rewards = zip(*(self._step(teachers_share) for _ in range(length)), strict=True)
        values = [answer.values for answer in answers]
        return Rollout(
            RolloutSteps(*map(by_row, zip(*steps, strict=True))),
            by_row(self._returns(rewards, values, [own.is_new for own in steps])),
            by_row([answer.choices for answer in answers]),
            by_row(values),
            first_memory,
        )

    def _step(self, teachers_share: float) -> tuple[RolloutSteps, StudentOutput, Tensor]:
        student, choices = self._student, self._student.choices
        advice, masks = self._teacher.advise(self._sight.seen, self._is_new).to(student.device), None
        if student.is_masked:
            masks = self._on_device(np.array(self._env.env_method("action_masks"), bool).reshape(advice.shape))
            advice = choices.masked(advice, masks)
        steps = RolloutSteps(self._inputs, masks, self._on_device(self._is_new), advice)
        answer = student.answer(steps.inputs, masks, steps.is_new, self._memory)
        is_teachers = self._on_device(self._rng.random((len(advice), 1)) < teachers_share)
        actions = choices.sample(torch.where(is_teachers, advice, answer.choices).cpu(), self._rng)
        with self._sight.under(self._env) as watched:
            observations, rewards, self._is_new, infos = watched.step(actions)
        self._inputs, self._memory = self._on_device(observations), answer.memory
        return steps, answer, self._on_device(rewards).float() + self._gamma * self._values_cut_off(infos)

    def _values_cut_off(self, infos: list[dict[str, Any]]) -> Tensor:
        """What each row could still have earned if a time limit has just ended its episode."""
        values = torch.zeros(len(infos), device=self._student.device)
        if rows := [row for row in np.flatnonzero(self._is_new).tolist() if infos[row].get("TimeLimit.truncated")]:
            inputs = by_row([self._on_device(_as_row(infos[row]["terminal_observation"])) for row in rows])
            is_new = self._on_device(np.zeros(len(rows), bool))
            values[rows] = self._student.answer(inputs, None, is_new, self._memory[rows]).values
        return values

    def _returns(self, rewards: tuple[Tensor, ...], values: list[Tensor], is_new: list[Tensor]) -> list[Tensor]:
        has_ended = [*is_new[1:], self._on_device(self._is_new)]
        future = self._student.answer(self._inputs, None, has_ended[-1], self._memory).values
        returns = []
        for step in reversed(range(len(rewards))):
            returns.append(rewards[step] + self._gamma * future * ~has_ended[step])
            future = torch.lerp(values[step], returns[-1], _GAE_LAMBDA)
        return returns[::-1]

    def _on_device(self, arrays: Any) -> Any:
        """A copy, as a wrapper may write over what it has returned."""
        if isinstance(arrays, dict):
            return {key: self._on_device(own) for key, own in arrays.items()}
        return torch.as_tensor(np.array(arrays), device=self._student.device)


def _as_row(observation: Any) -> Array | dict[str, Array]:
    return map_arrays(lambda part: np.asarray(part)[None], observation)
