"""Collects rollouts in the student's env, in which the teacher makes some of the decisions."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlgym_sb3.agents.policy.module import PolicyModule, PolicyOutput, TensorObservations
from rlgym_sb3.agents.policy.preprocessing import Memory
from rlgym_sb3.algorithms.distillation.teaching import Teaching
from rlgym_sb3.backends.buffers import Observations, map_arrays

# The model's own was chosen for rollouts of another length.
_GAE_LAMBDA = 0.95


class RolloutSteps(NamedTuple):
    inputs: TensorObservations
    masks: Tensor | None
    is_new: Tensor
    advice: Tensor
    """The parameters of the teacher's distribution, over the choices that the student's masks allow."""


class Rollout(NamedTuple):
    """Its tensors have the first row's steps, then the next row's, and so on."""

    steps: RolloutSteps
    returns: Tensor
    parameters: Tensor
    """With `values`, the student's as it played: before it had learned from these steps."""
    values: Tensor
    memory: Memory
    """The student's at the first step."""
    length: int
    """The steps of each row."""

    def batches(
        self, size: int, whole_rows: bool, rng: np.random.Generator
    ) -> Iterator[tuple[RolloutSteps, Tensor, Memory]]:
        """Each step once, with its return. Batches of whole rows come with those rows' memory."""
        length = self.length if whole_rows else 1
        runs = torch.arange(len(self.returns), device=self.returns.device).reshape(-1, length)
        order = torch.as_tensor(rng.permutation(len(runs)), device=runs.device)
        for chosen in order.tensor_split(min(len(runs), max(1, len(self.returns) // size))):
            indices = runs[chosen].flatten()
            steps = RolloutSteps(*(_take_rows(part, indices) for part in self.steps))
            yield steps, self.returns[indices], _take_rows(self.memory, chosen)


def _by_row(by_step: Sequence[Any]) -> Any:
    """Joins the tensors, dicts of tensors or Nones of successive steps in a rollout's order."""
    if isinstance(by_step[0], dict):
        return {key: _by_row([step[key] for step in by_step]) for key in by_step[0]}
    return None if by_step[0] is None else torch.stack(list(by_step), dim=1).flatten(0, 1)


def _take_rows(part: Any, indices: Tensor) -> Any:
    if isinstance(part, dict):
        return {key: tensor[indices] for key, tensor in part.items()}
    return None if part is None else part[indices]


class Collector:
    """Plays the student's env, and notes the teacher's advice for each step."""

    def __init__(self, teaching: Teaching, student: PolicyModule, gamma: float, rng: np.random.Generator) -> None:
        self._teaching = teaching
        self._student = student
        self._gamma = gamma
        self._rng = rng
        self._inputs, self._is_new = student.as_tensors(teaching.observations), teaching.is_new
        self._memory = student.blank_memory(teaching.env.num_envs)

    @torch.no_grad()
    def play(self, length: int, teachers_share: float) -> Rollout:
        """`length` steps of each row, of which the teacher decides this share."""
        self._student.network.set_training_mode(False)
        first_memory = self._memory
        steps, outputs, rewards = zip(*(self._step(teachers_share) for _ in range(length)), strict=True)
        values = [output.value for output in outputs]
        return Rollout(
            RolloutSteps(*map(_by_row, zip(*steps, strict=True))),
            _by_row(self._returns(rewards, values, [step.is_new for step in steps])),
            _by_row([output.parameters for output in outputs]),
            _by_row(values),
            first_memory,
            length,
        )

    def _step(self, teachers_share: float) -> tuple[RolloutSteps, PolicyOutput, Tensor]:
        student, distribution, env = self._student, self._student.distribution, self._teaching.env
        allowed = (
            np.array(env.env_method("action_masks"), bool).reshape(env.num_envs, -1) if student.is_masked else None
        )
        advice, masks = self._teaching.advice(allowed), None if allowed is None else student.as_tensors(allowed)
        steps = RolloutSteps(self._inputs, masks, student.as_tensors(self._is_new), advice)
        output = student(steps.inputs, masks, self._memory, episode_starts=steps.is_new, with_value=True)
        is_teachers = student.as_tensors(self._rng.random((len(advice), 1)) < teachers_share)
        noise = student.as_tensors(distribution.draw_noise(len(advice), self._rng))
        actions = student.sample(torch.where(is_teachers, advice, output.parameters), noise).cpu().numpy()
        _, rewards, self._is_new, infos = self._teaching.step(actions)
        self._inputs, self._memory = student.as_tensors(self._teaching.observations), output.memory
        return steps, output, student.as_tensors(rewards).float() + self._gamma * self._values_cut_off(infos)

    def _values_cut_off(self, infos: list[dict[str, Any]]) -> Tensor:
        """What each row could still have earned if a time limit has just ended its episode."""
        values = torch.zeros(len(infos), device=self._student.device)
        if rows := [row for row in np.flatnonzero(self._is_new).tolist() if infos[row].get("TimeLimit.truncated")]:
            inputs = _by_row([self._student.as_tensors(_as_row(infos[row]["terminal_observation"])) for row in rows])
            values[rows] = self._values(inputs, None, _take_rows(self._memory, torch.tensor(rows)))
        return values

    def _returns(self, rewards: tuple[Tensor, ...], values: list[Tensor], is_new: list[Tensor]) -> list[Tensor]:
        has_ended = [*is_new[1:], self._student.as_tensors(self._is_new)]
        future = self._values(self._inputs, has_ended[-1], self._memory)
        returns = []
        for step in reversed(range(len(rewards))):
            returns.append(rewards[step] + self._gamma * future * ~has_ended[step])
            future = torch.lerp(values[step], returns[-1], _GAE_LAMBDA)
        return returns[::-1]

    def _values(self, inputs: TensorObservations, is_new: Tensor | None, memory: Memory) -> Tensor:
        values: Tensor = self._student(inputs, None, memory, episode_starts=is_new, with_value=True).value
        return values


def _as_row(observation: Any) -> Observations:
    return map_arrays(lambda part: np.asarray(part)[None], observation)
