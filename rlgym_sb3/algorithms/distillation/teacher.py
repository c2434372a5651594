"""What the teacher observes of each row of the student's env, and what it would do there."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.components.base import Components
from rlgym_sb3.agents.players.base import PlayerError
from rlgym_sb3.agents.policy.distributions import distribution_over
from rlgym_sb3.backends.buffers import Array, Observations
from rlgym_sb3.common.errors import MatchError
from rlgym_sb3.envs.opponents.backend import OpponentsBackend
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv


class TeacherInput(NamedTuple):
    rows: Array
    observations: Observations
    masks: Array | None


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

    @abstractmethod
    def _advice_on(self, group: TeacherInput) -> torch.Tensor: ...


class AgentTeacher(Teacher):
    """One that was trained on samples teaches its whole distribution, and any other its best action."""

    def __init__(self, agent: Agent, n_rows: int, rng: np.random.Generator) -> None:
        policy, game = agent.policy, agent.training_spec.game
        super().__init__(agent.name, game.components if game else None, policy.is_masked)
        self._is_soft = policy.design.is_trained_on_samples
        self._policy = dataclasses.replace(policy, samples=False).in_play(n_rows, rng)
        self._distribution = distribution_over(policy.design.action_space)

    def advise(self, inputs: Sequence[TeacherInput], is_new: Array) -> torch.Tensor:
        self._policy.forget(np.flatnonzero(is_new))
        return super().advise(inputs, is_new)

    def _advice_on(self, group: TeacherInput) -> torch.Tensor:
        output = self._policy.step(*group)
        if self._is_soft and output.parameters is not None:
            return output.parameters
        return self._distribution.certain(output.action.numpy())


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
        for matches, cars, components in self._groups:
            rows = row_of_car[cars]
            with self._naming_the_match(matches):
                components.parse(np.arange(len(matches)), rows >= 0, actions[rows[rows >= 0]])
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
            seen.append(TeacherInput(rows[rows >= 0], observations, masks))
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
