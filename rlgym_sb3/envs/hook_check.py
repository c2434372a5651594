"""Checks a NumPy rewrite against the RLGym component that it replaces, on states from real play."""

import copy
import warnings
from collections.abc import Hashable
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from rlgym.api import DoneCondition, ObsBuilder, RewardFunction

from rlgym_sb3 import _core
from rlgym_sb3.backends.buffers import Array, arrays_of
from rlgym_sb3.backends.native.backend import NativeBackend
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.batch_state import BatchState
from rlgym_sb3.tasks.ends import End
from rlgym_sb3.tasks.files import load_task
from rlgym_sb3.tasks.reading import read_parts
from rlgym_sb3.tasks.task import Task

# Enough, and unlike any number of cars or axes, for a sum over the wrong axis to show.
_MATCHES = 13
_LEFT, _STRAIGHT, _RIGHT, _N_ACTIONS = 12, 18, 20, 90
# Its shots and saves bring goals at both ends within a short check.
_EVENTFUL = Task(starts=["kickoff", "random", "shot", "save"], ends=["goal", {"no_touch": 15}, {"timeout": 120}])


class HookCheck(NamedTuple):
    """What `check_hook` compared."""

    states: int
    """The number of states on which the hook and the original agreed."""
    largest_difference: float
    """The largest difference between them that was seen."""


def check_hook(
    hook: Any,
    original: Any,
    task: Task | str | PathLike[str] = _EVENTFUL,
    *,
    steps: int = 600,
    tolerance: float = 1e-4,
    seed: int = 0,
) -> HookCheck:
    """Check that a hook gives the same values as the RLGym component that it replaces.

    It plays matches with cars that chase the ball, and raises `AssertionError` at the first state on which they differ.

    :param hook: A hook, or anything else that a task takes as a reward, an observation or an end.
    :param original: An RLGym reward function, observation builder or done condition. Each match gets a copy.
    :param task: Gives the team sizes, starts, ends and tick skip of the play. The default is 1v1, with mixed starts.
    :param steps: The number of steps to play in each of 13 matches.
    :param tolerance: The difference that is allowed. For a value above 1 it is a share of that value. If all values
        are below 1, it is a share of the largest.
    :param seed: Seeds the matches and the cars' actions.
    """
    if steps < 1:
        raise UsageError(f"steps must be 1 or more, not {steps!r}")
    witness = _Witness(original, seed)
    task = _with_hook(task if isinstance(task, Task) else load_task(task), hook, original)
    backend = NativeBackend(task.replace(action="lookup", success=witness.watch), _MATCHES, n_workers=0, seed=seed)
    buffers, comparison = backend.buffers, _Comparison(tolerance, type(original).__name__)
    [observations], [terminal] = arrays_of(buffers.observations), arrays_of(buffers.terminal_observations)
    rows = np.split(np.arange(len(observations)), backend.first_rows()[1:-1])
    try:
        backend.reset(None, [])
        actions = np.full(len(observations), _STRAIGHT)
        for _ in range(steps):
            before = observations.copy()
            backend.start_step(actions)
            backend.finish_step()
            if isinstance(original, ObsBuilder):
                ours = np.where((buffers.terminated | buffers.truncated)[:, None], terminal, observations)
            else:
                ours = buffers.rewards if isinstance(original, RewardFunction) else buffers.terminated
            if witness.failure is not None:
                raise witness.failure
            for number, sighting in witness.sightings.items():
                if sighting.at_start is not None:
                    comparison.compare(number, 0, before[rows[number]], sighting.at_start)
                comparison.compare(number, sighting.tick, ours[rows[number]], sighting.values)
                actions[rows[number]] = sighting.next_actions
    finally:
        backend.close()
    return comparison.conclude()


def _with_hook(task: Task, hook: Any, original: Any) -> Task:
    # The cars are steered from the state, so their actions must not be reflected.
    task = task.replace(
        observation=[part.replace(symmetric=False) if part.reflects_actions else part for part in task.observation]
    )
    if isinstance(original, RewardFunction):
        return task.replace(rewards=hook)
    if isinstance(original, ObsBuilder):
        return task.replace(observation=hook)
    if isinstance(original, DoneCondition):  # Only the hook terminates, so the flag is its answer.
        ours = [end.replace(truncates=False) for end in read_parts(End, hook)]
        return task.replace(ends=[*ours, *(end.replace(truncates=True) for end in task.ends)])
    raise UsageError(
        f"the original must be an RLGym RewardFunction, ObsBuilder or DoneCondition, not {original!r:.200}"
    )


class _Sighting(NamedTuple):
    tick: int
    values: dict[Hashable, Any]
    at_start: dict[Hashable, Any] | None
    """The first observations of an episode whose first step this is."""
    next_actions: Array


class _Witness:
    """A hook that shows each state to the original, as RLGym would, and chooses the next actions."""

    def __init__(self, original: Any, seed: int) -> None:
        self._originals = [copy.deepcopy(original) for _ in range(_MATCHES)]
        self._shared_infos: list[dict[str, Any]] = [{} for _ in range(_MATCHES)]
        self._rng = np.random.default_rng(seed)
        self.sightings: dict[int, _Sighting] = {}
        self.failure: Exception | None = None

    def watch(self, state: BatchState) -> Array:
        try:
            self._show(state)
        except Exception as error:  # The original's error, which must not be blamed on a hook.
            self.failure = error
        return np.zeros(state.cars.team_num.shape)

    def _show(self, state: BatchState) -> None:
        has_begun, actions = state.memory("has_begun", False, per_car=False), self._chase(state)
        for index, number in enumerate(state.matches.tolist()):
            original, info, agents = self._originals[number], self._shared_infos[number], list(state.agents)
            at_start = None
            if not has_begun[index]:
                initial = _core.game_state_of(state.previous._records[index].tobytes(), agents)
                original.reset(agents, initial, info)
                at_start = original.build_obs(agents, initial, info) if isinstance(original, ObsBuilder) else None
            now = _core.game_state_of(state._records[index].tobytes(), agents)
            if isinstance(original, RewardFunction):
                flags = (state.is_terminated[index].tolist(), state.is_truncated[index].tolist())
                values = original.get_rewards(agents, now, *(dict(zip(agents, f, strict=True)) for f in flags), info)
            else:
                values = (original.build_obs if isinstance(original, ObsBuilder) else original.is_done)(
                    agents, now, info
                )
            in_order = {agent: values[agent] for agent in agents}
            self.sightings[number] = _Sighting(now.tick_count, in_order, at_start, actions[index])
        has_begun[:] = True

    def _chase(self, state: BatchState) -> Array:
        """With random actions mixed in, for jumps and flips."""
        offset = state.ball.position[:, None] - state.cars.position
        angle = np.arctan2(np.sum(offset * state.cars.right, axis=-1), np.sum(offset * state.cars.forward, axis=-1))
        actions = np.select([angle > 0.15, angle < -0.15], [_RIGHT, _LEFT], _STRAIGHT)
        return np.where(self._rng.random(angle.shape) < 0.15, self._rng.integers(_N_ACTIONS, size=angle.shape), actions)


class _Comparison:
    def __init__(self, tolerance: float, name: str) -> None:
        self._tolerance = tolerance
        self._name = name
        self._states = 0
        self._largest = 0.0
        self._worst_case = ""
        self._scale = 0.0

    def compare(self, match: int, tick: int, rows: Array, expected: dict[Hashable, Any]) -> None:
        self._states += 1
        for ours, (agent, value) in zip(rows.astype(float), expected.items(), strict=True):
            theirs, place = np.asarray(value, float), f"agent {agent!r} in match {match} at tick {tick}"
            if theirs.size != ours.size:
                raise AssertionError(f"For {place}, the hook gives {ours.size} values and {self._name} {theirs.size}.")
            ours, theirs = np.ravel(ours), np.ravel(theirs)
            differences = np.abs(ours - theirs) / np.maximum(1, np.abs(theirs))
            worst = int(differences.argmax())
            if not differences[worst] <= self._largest:
                feature = f", at feature {worst}" if ours.size > 1 else ""
                values = f"the hook gives {ours[worst]:.7g} and {self._name} {theirs[worst]:.7g}"
                self._largest, self._worst_case = float(differences[worst]), f"For {place}{feature}, {values}."
                self._require_within(self._tolerance)
            self._scale = max(self._scale, float(np.abs(theirs).max()))

    def _require_within(self, tolerance: float) -> None:
        if not self._largest <= tolerance:
            raise AssertionError(self._worst_case)

    def conclude(self) -> HookCheck:
        # A reward with a small weight would be within any fixed tolerance of zero.
        self._require_within(self._tolerance * min(1, self._scale))
        if not self._scale:
            warnings.warn(
                f"{self._name} gave 0 on all {self._states:,} states, so their agreement shows little. "
                "Pass a task in which it applies, or more steps.",
                stacklevel=3,
            )
        return HookCheck(self._states, self._largest)
