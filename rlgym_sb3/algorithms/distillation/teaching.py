"""A teacher that watches a student's env, for a distillation and for PPO's teacher loss alike."""

import warnings
from contextlib import suppress
from functools import cached_property
from typing import cast

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import Tensor

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.policy.distributions import Categorical, distribution_over
from rlgym_sb3.agents.policy.transfer import arrays_to
from rlgym_sb3.agents.public_bots.pack import BOTS
from rlgym_sb3.agents.public_bots.player import PublicBot
from rlgym_sb3.algorithms.distillation.action_matching import ActionMatcher
from rlgym_sb3.algorithms.distillation.checks import acts_alike, check_student, check_teacher, game_of
from rlgym_sb3.algorithms.distillation.public_teacher import PublicTeacher
from rlgym_sb3.algorithms.distillation.teacher import AgentTeacher, Teacher, TranslatedTeacher, observer_for
from rlgym_sb3.backends.buffers import Array, Observations
from rlgym_sb3.common.errors import UsageError


class Teaching:
    """Making it resets the env, so that the teacher sees each episode from its start. Then step the env through it."""

    def __init__(self, teacher: Agent | PublicBot, student: OnPolicyAlgorithm, rng: np.random.Generator) -> None:
        check_student(student)
        assert student.env is not None
        check_teacher(teacher, env := student.env)
        self.teacher, self.env, self._device = teacher, env, student.device
        self._distribution = distribution_over(env.action_space)
        if isinstance(teacher, PublicBot):
            warnings.warn(f"The student learns from {BOTS[teacher.bot].students_terms()}", stacklevel=3)
            self._adviser: Teacher = PublicTeacher(teacher.to(student.device), game_of(env))
        elif acts_alike(teacher, env):
            self._adviser = AgentTeacher(teacher.to(student.device), env.num_envs, rng)
        else:
            self._adviser = TranslatedTeacher(teacher.to(student.device), env.num_envs, rng, game_of(env))
        self._observer = observer_for(self._adviser, env, rng)
        with self._observer.under(env) as watched:
            self.observations = cast(Observations, watched.reset())
            """The student's latest."""
        self.is_new: Array = np.ones(env.num_envs, bool)

    def advice(self, masks: Array | None) -> Tensor:
        """The parameters of the teacher's distribution over the choices that the student has. Call it once a step."""
        advice = self._adviser.advise(self._observer.seen, self.is_new).to(self._device)
        if masks is None:
            return advice
        masks = np.asarray(masks, bool).reshape(advice.shape)
        if self._matcher is not None:  # Boosting on an empty tank is advice to drive on.
            situations = np.zeros(len(masks), int)
            for group in self._observer.seen:
                situations[group.rows] = group.situations
            nearest = arrays_to(self._device, self._matcher.nearest_allowed(masks, situations), torch.int64)
            moved = torch.zeros_like(advice).scatter_add_(1, nearest, advice.softmax(dim=1))
            advice = Categorical.with_probabilities(moved)
        return self._distribution.masked(advice, arrays_to(self._device, masks), strength=2)

    def step(self, actions: Array) -> VecEnvStepReturn:
        with self._observer.under(self.env) as watched:
            results = watched.step(actions)
        self.observations, self.is_new = cast(Observations, results[0]), results[2]
        return results

    @cached_property
    def _matcher(self) -> ActionMatcher | None:
        """Without one, a ruled-out action's probability is shared between all the others."""
        if self._adviser.components is not None and isinstance(self.env.action_space, spaces.Discrete):
            with suppress(UsageError):
                return ActionMatcher(game_of(self.env))
        return None
