"""What the teacher observes of each row of the student's env, and what it would do there."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rlgym_sb3.agents.agent import Agent, GameSpec
from rlgym_sb3.agents.components.base import Components
from rlgym_sb3.agents.players.base import PlayerError
from rlgym_sb3.agents.policy.distributions import distribution_over
from rlgym_sb3.agents.policy.module import PolicyOutput
from rlgym_sb3.algorithms.distillation.action_matching import ActionMatcher, Translation, situations_in
from rlgym_sb3.backends.buffers import Array, Observations
from rlgym_sb3.common.errors import MatchError
from rlgym_sb3.envs.opponents.backend import OpponentsBackend
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv


class TeacherInput(NamedTuple):
    rows: Array
    observations: Observations
    masks: Array | None
    situations: Array | None = None
    """As `Translation` takes them, if the game is Rocket League."""


class Teacher(ABC):
    """:param components: Those through which it sees the game. Without any, it takes the env's own observations."""

    def __init__(self, name: str, components: Components | None, is_masked: bool) -> None:
        self.name = name
        self.components = components
        self.is_masked = is_masked

    def advise(self, inputs: Sequence[TeacherInput], is_new: Array) -> torch.Tensor:
        """The parameters of its distribution. Call it once for each step, as the teacher remembers what it has seen."""
        advice = torch.cat([self._advice_on(group) for group in inputs])
        return advice[torch.as_tensor(np.concatenate([group.rows for group in inputs]).argsort())]

    def as_its_own(self, actions: Array, seen: TeacherInput) -> Array:
        """The actions that the student has taken, as the teacher's parser takes them."""
        return actions

    @abstractmethod
    def _advice_on(self, group: TeacherInput) -> torch.Tensor: ...


class AgentTeacher(Teacher):
    """One that was trained on samples teaches the distribution that it learnt, and any other its best action."""

    def __init__(self, agent: Agent, n_rows: int, rng: np.random.Generator) -> None:
        policy, game = agent.policy, agent.training_spec.game
        super().__init__(agent.name, game.components if game else None, policy.is_masked)
        self._is_soft = policy.design.is_trained_on_samples
        self._policy = dataclasses.replace(policy, samples=False, temperature=1.0).in_play(n_rows, rng)
        self._distribution = distribution_over(policy.design.action_space)

    def advise(self, inputs: Sequence[TeacherInput], is_new: Array) -> torch.Tensor:
        self._policy.forget(np.flatnonzero(is_new))
        return super().advise(inputs, is_new)

    def _advice_on(self, group: TeacherInput) -> torch.Tensor:
        return self._parameters_of(self._policy.step(group.rows, group.observations, group.masks), group)

    def _parameters_of(self, output: PolicyOutput, group: TeacherInput) -> torch.Tensor:
        if self._is_soft and output.parameters is not None:
            return output.parameters
        return self._distribution.certain(output.action.numpy())


class TranslatedTeacher(AgentTeacher):
    """One whose actions mean other things than the student's. Only a table's actions teach their probabilities."""

    def __init__(self, agent: Agent, n_rows: int, rng: np.random.Generator, student: GameSpec) -> None:
        super().__init__(agent, n_rows, rng)
        assert agent.training_spec.game is not None
        self._actions, self._students = ActionMatcher(agent.training_spec.game, "the teacher"), ActionMatcher(student)
        space, table = self._actions.space, None
        if self._is_soft and isinstance(space, spaces.Discrete):
            table = self._actions.controls_of(np.arange(space.n) + space.start)
        self._has_table = table is not None
        self._to_student = Translation(self._actions.is_symmetric, self._students, table)
        self._to_teacher = Translation(self._students.is_symmetric, self._actions)

    def as_its_own(self, actions: Array, seen: TeacherInput) -> Array:
        assert seen.situations is not None
        return self._to_teacher.actions(self._students.controls_of(actions), seen.situations)

    def _parameters_of(self, output: PolicyOutput, group: TeacherInput) -> torch.Tensor:
        assert group.situations is not None
        if self._has_table and output.parameters is not None:
            return self._to_student.spread(output.parameters.softmax(dim=1).cpu(), group.situations)
        return self._to_student.certain(self._actions.controls_of(output.action.numpy()), group.situations)


class TeacherObservation(VecEnvWrapper):
    """Lies under all of the student's wrappers, and changes nothing that passes through it."""

    seen: list[TeacherInput]
    """Covers each row once, as of the last reset or step."""

    def __init__(self, venv: VecEnv, teacher: Teacher) -> None:
        super().__init__(venv)
        self._teacher = teacher

    def reset(self) -> VecEnvObs:
        observations = self.venv.reset()
        self.seen = self._look(observations, np.ones(self.num_envs, bool))
        return observations

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self.seen = self._look(observations, dones)
        return observations, rewards, dones, infos

    @contextmanager
    def under(self, env: VecEnv) -> Iterator[VecEnv]:
        """Gives the env to step. Keep it brief: a policy that is frozen meanwhile would find a wrapper too many."""
        if not isinstance(env, VecEnvWrapper):
            yield self
            return
        innermost = env
        while isinstance(innermost.venv, VecEnvWrapper):
            innermost = innermost.venv
        innermost.venv = self
        try:
            yield env
        finally:
            innermost.venv = self.venv

    def _look(self, observations: Any, is_new: Array) -> list[TeacherInput]:
        """A teacher that has no game takes the env's own observations."""
        masks = np.array(self.venv.env_method("action_masks")) if self._teacher.is_masked else None
        return [TeacherInput(np.arange(self.num_envs), observations, masks)]


def observer_for(teacher: Teacher, env: VecEnv, rng: np.random.Generator) -> TeacherObservation:
    base = env.unwrapped
    if teacher.components is None:
        return TeacherObservation(base, teacher)
    assert isinstance(base, RLGymVecEnv)
    return _FromGameState(base, teacher, teacher.components, rng)


class _FromGameState(TeacherObservation):
    """The game's state through the teacher's components, one team shape at a time."""

    def __init__(self, venv: RLGymVecEnv, teacher: Teacher, components: Components, rng: np.random.Generator) -> None:
        super().__init__(venv, teacher)
        self._backend, self._cars = venv._backend, venv._origin.cars
        shapes = self._cars.shapes
        self._cars.hold_teams(range(len(shapes)))
        first_cars = self._cars.first_rows()
        self._groups = []
        for shape in filter(None, dict.fromkeys(shapes)):
            matches = np.flatnonzero([teams == shape for teams in shapes])
            cars = first_cars[matches, None] + np.arange(sum(shape))
            self._groups.append((matches, cars, components.in_play(shape, len(matches), rng)))

    def step_async(self, actions: Array) -> None:
        # The teacher's parser follows what was played, since its observation may hold what that remembers.
        row_of_car = self._row_of_car()
        for (matches, cars, components), seen in zip(self._groups, self.seen, strict=True):
            played = self._teacher.as_its_own(actions[seen.rows], seen)
            with self._naming_the_match(matches):
                components.parse(np.arange(len(matches)), row_of_car[cars] >= 0, played)
        self.venv.step_async(actions)

    def _look(self, observations: Any, is_new: Array) -> list[TeacherInput]:
        row_of_car, seen = self._row_of_car(), []
        for matches, cars, components in self._groups:
            rows = row_of_car[cars]
            view = np.arange(len(matches)), self._cars.records(matches.tolist()), rows >= 0
            with self._naming_the_match(matches):
                components.begin(np.flatnonzero(is_new[rows.max(axis=1)]))
                observations = components.observe(*view)
                masks = components.masks(*view) if self._teacher.is_masked else None
            seen.append(TeacherInput(rows[rows >= 0], observations, masks, situations_in(*view[1:])))
        return seen

    def _row_of_car(self) -> Array:
        """-1 for the cars of opponents, which change sides between episodes."""
        backend, rows = self._backend, np.arange(self.num_envs)
        row_of_car = np.full(len(self._cars.buffers.rewards), -1)
        row_of_car[backend._car_of_row if isinstance(backend, OpponentsBackend) else rows] = rows
        return row_of_car

    @contextmanager
    def _naming_the_match(self, matches: Array) -> Iterator[None]:
        try:
            yield
        except PlayerError as error:
            cause = f"the teacher {self._teacher.name} {error}"
            raise MatchError(int(matches[error.match]), cause) from error.__cause__
