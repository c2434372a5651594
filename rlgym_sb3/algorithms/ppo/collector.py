"""Plays a rollout's steps, and hands each of them to PPO whole.

With several groups of matches, the policy decides for one while the physics plays another:

    physics:  | A, step 1 | B, step 1 | A, step 2 | B, step 2 |
    policy:   | B, step 1 | A, step 2 | B, step 2 | A, step 3 |
                                      ^ step 1 is whole

So A's next decision is made early, before anyone has seen the whole step. Where a user's callback or wrapper may look
at the env, A's matches wait until then, and the decision is made again if its inputs have changed. Otherwise they go
on at once, and a slow match holds up only its own group.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from rlgym_sb3.agents.policy.transfer import to_device
from rlgym_sb3.algorithms.distillation.teaching import Teaching
from rlgym_sb3.algorithms.ppo.actor import Actor, Decision
from rlgym_sb3.algorithms.ppo.rollout_buffer import DeviceRollout
from rlgym_sb3.backends.buffers import Array, Observations, arrays_of, map_arrays
from rlgym_sb3.backends.groups import Group, Rows
from rlgym_sb3.envs.argument_checks import ActionChecker
from rlgym_sb3.envs.array_wrappers import ArrayWrappers
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.envs.step_infos import LazyInfos


class Transition(NamedTuple):
    """One whole step."""

    masks: Array | None
    actions: Array
    clipped_actions: Array
    log_probs: Array
    values: Array
    results: tuple[Any, Array, Array, list[dict[str, Any]]]
    """What `VecEnv.step` returns."""


class _Choice(NamedTuple):
    """A decision for some rows, with what it was made from."""

    observations: Observations
    masks: Array | None
    decision: Decision
    clipped_actions: Array


class Collector:
    """For any VecEnv, through its `step`.

    :param for_env: Checks a decision, and returns its actions as the env takes them.
    """

    def __init__(
        self, env: VecEnv, actor: Actor, buffer: Any, use_masking: bool, for_env: Callable[[Decision], Array]
    ) -> None:
        self.seconds_acting = 0.0
        self._env, self._actor, self._buffer = env, actor, buffer
        self._use_masking, self._for_env = use_masking, for_env

    def step(self, observations: Observations, index: int, is_last: bool) -> Transition:
        """:param index: The step's place in the rollout."""
        choice = self._choose(observations, self._whole_masks(), index, slice(None))
        return self._transition([choice], [slice(None)], self._env.step(choice.clipped_actions))

    def close(self) -> None:
        """Leave the env ready for anyone's next step, however the rollout has ended."""

    def _whole_masks(self) -> Array | None:
        return np.array(self._env.env_method("action_masks")) if self._use_masking else None

    def _choose(self, observations: Observations, masks: Array | None, index: int, rows: Any) -> _Choice:
        began, buffer = time.perf_counter(), self._buffer
        keep = partial(buffer.store_inputs, index, rows) if isinstance(buffer, DeviceRollout) else lambda *_: None
        decision = self._actor.decide(observations, masks, keep)
        self.seconds_acting += time.perf_counter() - began
        return _Choice(observations, masks, decision, self._for_env(decision))

    def _transition(self, choices: Sequence[_Choice], rows: Sequence[Rows], results: Any) -> Transition:
        began = time.perf_counter()
        values = [choice.decision.wait_for_values() for choice in choices]
        self.seconds_acting += time.perf_counter() - began

        def joined(parts: Sequence[Any]) -> Any:
            if len(parts) == 1 or parts[0] is None:
                return parts[0]
            whole = np.empty((self._env.num_envs, *parts[0].shape[1:]), parts[0].dtype)
            for its_rows, part in zip(rows, parts, strict=True):
                whole[its_rows] = part
            return whole

        _, masks, decisions, clipped_actions = zip(*choices, strict=True)
        actions, log_probs, _ = zip(*decisions, strict=True)
        return Transition(*map(joined, (masks, actions, clipped_actions, log_probs, values)), results)  # type: ignore[call-arg]


class TaughtCollector(Collector):
    """Steps the env through a teacher, which needs the state of every match between two steps.

    :param advice: Is given the teacher's for each step.
    """

    def __init__(self, teaching: Teaching, advice: list[torch.Tensor], *arguments: Any) -> None:
        super().__init__(teaching.env, *arguments)
        self._teaching, self._advice = teaching, advice

    def step(self, observations: Observations, index: int, is_last: bool) -> Transition:
        choice = self._choose(observations, masks := self._whole_masks(), index, slice(None))
        self._advice.append(self._teaching.advice(masks))
        return self._transition([choice], [slice(None)], self._teaching.step(choice.clipped_actions))


class _GroupRows(NamedTuple):
    group: Group
    rows: Rows
    on_device: slice | torch.Tensor
    check_actions: ActionChecker


class GroupCollector(Collector):
    """For an env that `takes_groups`.

    :param is_watched: Whether a callback may look at the env, or change it, between two steps.
    """

    def __init__(self, env: VecEnv, actor: Actor, *arguments: Any, n_groups: int, is_watched: bool) -> None:
        super().__init__(env, actor, *arguments)
        base, wrappers = _layers_of(env)
        self._base, self._stepper = base, base._open_stepper
        has_own_steps = any(
            _overrides(layer, ("step_wait", "env_method", "action_masks")) for layer in (base, *wrappers)
        )
        is_stock = ArrayWrappers.can_replace(wrappers) and not has_own_steps
        self._wrappers = ArrayWrappers(wrappers, is_watched) if is_stock else None
        self._runs_ahead = is_stock and not is_watched
        # The next rollout writes over the buffer, so not if a user's callback or layer may keep what it is given.
        self._observes_into_buffer = (
            self._runs_ahead and isinstance(self._buffer, DeviceRollout) and actor.forward.slow_path_reason is None
        )
        self._decides_early = env.observation_space == base.observation_space
        self._groups = []
        for group in (Group(number, n_groups) for number in range(n_groups)):
            matches, rows = self._stepper.backend.members(group)
            if len(matches):
                on_device = rows if isinstance(rows, slice) else to_device(torch.tensor(rows), actor.forward.device)
                self._groups.append(_GroupRows(group, rows, on_device, base._check_actions.for_rows(rows)))
        self._early: dict[Group, _Choice] = {}

    def step(self, observations: Observations, index: int, is_last: bool) -> Transition:
        choices = self._start_groups(observations, index)
        is_split = len(self._groups) > 1
        for part in self._groups:
            self._stepper.finish(part.group)
            seen = self._stepper.reader.observations
            if self._wrappers is not None and is_split:
                seen = self._wrappers.observe(seen, part.rows)
            elif is_split:
                seen = map_arrays(itemgetter(part.rows), seen)
            if self._decides_early and not is_last and part is not self._groups[-1]:
                self._decide_early(part, seen, index + 1)
        if self._wrappers is None:
            results: Any = self._env.step_wait()
        else:
            place = None
            if self._observes_into_buffer and self._wrappers.keeps_observations and not is_last:
                place = self._buffer.place_for(index + 2, self._stepper.reader.observations)
            step = self._wrappers.apply(self._stepper.take(place))
            results = step.observations, step.rewards, step.dones, LazyInfos(step)
        return self._transition(choices, [part.rows for part in self._groups], results)

    def close(self) -> None:
        if isinstance(self._buffer, DeviceRollout) and not self._buffer.full:
            self._buffer.leave_to_reader()  # The env's latest observations may be in it.
        if self._base._open_backend is not None:
            self._stepper.abandon()

    def _start_groups(self, observations: Observations, index: int) -> list[_Choice]:
        if not (self._runs_ahead and self._early):
            self._base._open_stepper.require_rest()
        whole_masks = self._whole_masks() if self._wrappers is None else None
        choices = []
        for part in self._groups:
            choice = self._early.pop(part.group, None)
            if choice is None or not self._runs_ahead:
                seen = map_arrays(itemgetter(part.rows), observations)
                masks = self._masks_of(part) if whole_masks is None else whole_masks[part.rows]
                if choice is not None and not (_equal(choice.observations, seen) and _equal(choice.masks, masks)):
                    choice, self._decides_early = None, False  # What has changed them is likely to do so again.
                choice = choice or self._choose(seen, masks, index, part.on_device)
                self._start(part, choice)
            choices.append(choice)
        return choices

    def _decide_early(self, part: _GroupRows, observations: Observations, index: int) -> None:
        if not self._runs_ahead:  # A copy, so that a change in place shows.
            observations = map_arrays(np.array, observations)
        self._early[part.group] = choice = self._choose(observations, self._masks_of(part), index, part.on_device)
        if self._runs_ahead:
            self._start(part, choice)

    def _start(self, part: _GroupRows, choice: _Choice) -> None:
        actions, is_valid = choice.clipped_actions, self._actor.forward.has_valid_actions
        self._stepper.start(part.group, actions if is_valid else part.check_actions(actions))

    def _masks_of(self, part: _GroupRows) -> Array | None:
        if not (self._use_masking and self._base._has_masks()):
            return None
        return np.array(self._stepper.backend.action_masks(part.group)[part.rows])


def takes_groups(env: VecEnv) -> bool:
    """Whether it is an `RLGymVecEnv` whose wrappers, if any, pass actions on without looking at them."""
    base, wrappers = _layers_of(env)
    return (
        isinstance(base, RLGymVecEnv)
        and (env.num_envs, env.action_space) == (base.num_envs, base.action_space)
        and not any(_overrides(layer, ("step", "step_async")) for layer in (base, *wrappers))
    )


def _layers_of(env: VecEnv) -> tuple[Any, list[VecEnvWrapper]]:
    """The env at the bottom, and its wrappers from the innermost outwards."""
    if not isinstance(env, VecEnvWrapper):
        return env, []
    base, inner = _layers_of(env.venv)
    return base, [*inner, env]


def _overrides(layer: VecEnv, methods: Sequence[str]) -> bool:
    """Whether any of these is a user's, in a subclass or on the object itself."""
    if isinstance(layer, RLGymVecEnv):
        stock: type = RLGymVecEnv
    else:
        stock = type(layer) if ArrayWrappers.can_replace([layer]) else VecEnvWrapper  # type: ignore[list-item]
    return any(
        name in vars(layer) or getattr(type(layer), name, None) is not getattr(stock, name, None) for name in methods
    )


def _equal(first: Observations | None, second: Observations | None) -> bool:
    if first is None or second is None:
        return first is second
    return all(map(np.array_equal, arrays_of(first), arrays_of(second)))
