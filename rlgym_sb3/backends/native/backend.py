"""The back end whose matches the Rust core plays."""

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import spaces
from rlgym.rocket_league.api import GameState

from rlgym_sb3 import _core
from rlgym_sb3.backends.base import DrivableBackend, Mix, T, require_memory
from rlgym_sb3.backends.buffers import Array, BufferField, BufferLayout, Buffers, arrays_of
from rlgym_sb3.backends.groups import ALL, Group
from rlgym_sb3.backends.native.hooked_matches import HookedMatches
from rlgym_sb3.backends.native.match import NativeMatch
from rlgym_sb3.common.errors import MatchError
from rlgym_sb3.common.random_state import match_seeds
from rlgym_sb3.game.hooks import Hook
from rlgym_sb3.game.meshes import load_meshes
from rlgym_sb3.game.records import agents_of
from rlgym_sb3.game.refused_starts import RefusedStarts
from rlgym_sb3.game.team_sizes import allot_matches
from rlgym_sb3.tasks.observations import reflects_all
from rlgym_sb3.tasks.task import Task

_MATCH_BYTES = 150_000


def require_memory_for(n_matches: int) -> None:
    require_memory(n_matches * _MATCH_BYTES, f"{n_matches:,} matches")


class NativeBackend(DrivableBackend):
    """Matches of one team shape lie together, so that a hook sees them as one array."""

    def __init__(self, task: Task, n_matches: int, n_workers: int, seed: int | None) -> None:
        require_memory_for(n_matches)
        load_meshes()
        counts = allot_matches(task.shapes(), n_matches)
        shapes = [shape for shape, count in counts.items() for _ in range(count)]
        seeds = match_seeds(seed, n_matches)
        self.task = task
        self.n_workers = n_workers
        self.shapes, self.step_ticks = shapes, task.tick_skip
        self.rows_per_match = [sum(shape) for shape in shapes]
        self.term_names = list(task.rewards)
        self._first_rows = self.first_rows().tolist()
        self._core = _core.Matches(
            _task_json(task, [0] * len(task.observation)),
            [(*shape, seed) for shape, seed in zip(shapes, seeds, strict=True)],
            n_workers,
            [start.tables(task.shapes()) for start in task.starts.values()],
        )
        self._matches = [NativeMatch(self, number, agents_of(*shape)) for number, shape in enumerate(shapes)]
        self.runs = runs = [range(*ends) for ends in pairwise([0, *accumulate(counts.values())])]
        self._by_shape = [HookedMatches(task, self._core, shape, run) for shape, run in zip(counts, runs, strict=True)]
        self._hooked = self._by_shape if self._by_shape[0].has_hooks else []
        self.steps_alone = not self._hooked
        self._jobs: dict[Group, _core.Job] = {}
        self._seed_hooks(seeds)
        self._lay_out([self._first_rows[run.start] for run in runs])

    def reset(self, seeds: Sequence[int] | None, options: Sequence[dict[str, Any]]) -> None:
        if any(options):
            warnings.warn("A task's starts read no reset options, so these have no effect.", stacklevel=3)
        while self._jobs:
            with suppress(MatchError):
                self._jobs.popitem()[1].finish()
        self._core.reset(seeds).finish()
        if seeds is not None:
            self._seed_hooks(seeds)
        for hooked in self._hooked:
            hooked.open_all()

    def watch(self, hook: Hook) -> None:
        """Show `hook` each step as a reward hook sees it, in place of any that was watching. It may raise HookError."""
        for hooked in self._by_shape:
            hooked.watch(hook)
        self._hooked, self.steps_alone = self._by_shape, False

    def start_step(self, actions: Array, group: Group = ALL) -> None:
        start = self._core.play if self._has_step_hooks() else self._core.step
        self._jobs[group] = start(self._take_actions(actions, group))

    def hold_teams(self, matches: Sequence[int]) -> None:
        """They always are."""

    def records(self, matches: Sequence[int]) -> Array:
        return self._core.records(matches).reshape(len(matches), -1)

    def lead_in(self, actions: Array, group: Group = ALL) -> None:
        self._core.lead_in(self._take_actions(actions, group)).finish()

    def finish_step(self, group: Group = ALL) -> None:
        self._jobs[group].finish()
        del self._jobs[group]
        if self._has_step_hooks():
            for hooked in self._hooked:
                hooked.finish_play(group)
            self._core.settle(self.members(group).matches.view(np.uintp)).finish()
        for hooked in self._hooked:
            hooked.open_ended(group)

    def action_masks(self, group: Group = ALL) -> Array:
        return self.buffers.action_masks

    def weights(self, mix: Mix) -> dict[str, float]:
        return {label: part.weight for label, part in getattr(self.task, mix).items()}

    def set_weights(self, mix: Mix, weights: Mapping[str, float]) -> None:
        parts = getattr(self.task, mix)
        changed = {label: parts[label].replace(weight=weight) for label, weight in weights.items()}
        self.set_task(self.task.replace(**{mix: parts | changed}))

    def set_task(self, task: Task) -> None:
        """Go on with a task that differs only in its parts' numbers."""
        self.task = task
        for hooked in self._by_shape:
            hooked.take_arguments(task)
        self._core.set_task(_task_json(self.task, self._observation_sizes))

    def play_totals(self, matches: Sequence[int]) -> Array:
        return self._core.play_totals(matches).reshape(len(matches), 2, -1)

    def refused_starts(self) -> RefusedStarts:
        return RefusedStarts.total(tally.refused for hooked in self._hooked for tally in hooked.tallies.values())

    def call(self, function: Callable[[Any], T], matches: Sequence[int]) -> list[T]:
        return [function(self._matches[number]) for number in matches]

    def state_of(self, number: int) -> GameState:
        return _core.game_state_of(self._core.records([number]).tobytes(), self._matches[number].agents)

    def set_record(self, number: int, record: bytes) -> Array:
        """Move a match to a state, and return its observations."""
        self._core.set_records([number], record)
        for hooked in self._hooked:
            hooked.observe_again(number)
        [observations] = arrays_of(self.buffers.observations)
        return observations[self._first_rows[number] : self._first_rows[number + 1]].copy()

    def close(self) -> None:
        # A job that is under way keeps what it needs, so there is no waiting for it.
        vars(self).clear()  # as the other back ends do, which is how a closed one is told

    def _lay_out(self, first_rows: Sequence[int]) -> None:
        task, sizes = self.task, self._core.observation_sizes()
        for hooked in self._hooked:
            hooked.measure(sizes)
        self._observation_sizes = sizes
        self._core.set_task(_task_json(task, sizes))
        self.observation_space = spaces.Box(-np.inf, np.inf, (sum(sizes),), np.float32)
        self.action_space = task.action.space()
        layout = BufferLayout(
            n_rows=self._first_rows[-1],
            observation=BufferField((sum(sizes),), "float32"),
            action=BufferField(tuple(self.action_space.shape or ()), "float32"),
            n_terms=len(task.rewards) + len(task.success),
            mask_size=self._core.mask_size(),
        )
        require_memory(layout.size, f"The observations of {layout.n_rows:,} rows")
        self.buffers = Buffers.lay_out(layout)
        self._core.take_buffers(self.buffers)
        for hooked, first_row in zip(self._by_shape, first_rows, strict=True):
            hooked.take_rows(self.buffers, first_row, sizes)

    def _has_step_hooks(self) -> bool:
        return self._by_shape[0].has_step_hooks

    def _take_actions(self, actions: Array, group: Group) -> Array:
        """Returns the group's matches, as the core takes them."""
        matches, rows = self.members(group)
        self.buffers.actions[rows] = actions
        return matches.view(np.uintp)

    def _seed_hooks(self, seeds: Sequence[int]) -> None:
        for index, hooked in enumerate(self._hooked):
            hooked.rng = np.random.default_rng([seeds[0], index])


def _task_json(task: Task, observation_sizes: Sequence[int]) -> str:
    """The task as the core reads it. `observation_sizes` has one for each part. The core needs those of the hooks."""
    observations = zip(task.padded_observation(), observation_sizes, strict=True)
    return json.dumps(
        {
            "tick_skip": task.tick_skip,
            "action_delay": task.action_delay,
            "observations": [{**part.for_core(), "size": size} for part, size in observations],
            "reflects_all_parts": reflects_all(task.padded_observation()),
            "action": task.action.for_core(),
            "terms": [part.for_core() for part in (*task.rewards.values(), *task.success.values())],
            "rewarded_terms": len(task.rewards),
            "starts": [part.for_core() for part in task.starts.values()],
            "ends": [part.for_core() for part in task.ends],
            "hitboxes": task.hitbox,
            **dict(task.mutators),
        }
    )
