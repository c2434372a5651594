"""The back end whose matches the Rust core plays."""

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import spaces
from rlgym.rocket_league.api import GameState

from rlgym_sb3 import _core
from rlgym_sb3.backends.base import DrivableBackend, EpisodeTotals, Mix, T, require_memory
from rlgym_sb3.backends.buffers import Array, BufferField, BufferLayout, Buffers, arrays_of
from rlgym_sb3.backends.native.hooked_matches import HookedMatches
from rlgym_sb3.backends.native.match import NativeMatch
from rlgym_sb3.common.random_state import match_seeds
from rlgym_sb3.game.hooks import Hook
from rlgym_sb3.game.meshes import load_meshes
from rlgym_sb3.game.records import agents_of
from rlgym_sb3.game.team_sizes import allot_matches
from rlgym_sb3.tasks.observations import reflects_all
from rlgym_sb3.tasks.task import Task

_MATCH_BYTES = 150_000


class NativeBackend(DrivableBackend):
    """Matches of one team shape lie together, so that a hook sees them as one array."""

    def __init__(self, task: Task, n_matches: int, n_workers: int, seed: int | None) -> None:
        require_memory(n_matches * _MATCH_BYTES, f"{n_matches:,} matches")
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
        runs = [range(*ends) for ends in pairwise([0, *accumulate(counts.values())])]
        self._groups = [HookedMatches(task, self._core, shape, run) for shape, run in zip(counts, runs, strict=True)]
        self._hooked = self._groups if self._groups[0].has_hooks else []
        self.steps_alone = not self._hooked
        self._seed_hooks(seeds)
        self._lay_out([self._first_rows[run.start] for run in runs])

    def reset(self, seeds: Sequence[int] | None, options: Sequence[dict[str, Any]]) -> None:
        if any(options):
            warnings.warn("A task's starts read no reset options, so these have no effect.", stacklevel=3)
        self._core.reset(seeds, self.buffers)
        self._totals.clear()
        if seeds is not None:
            self._seed_hooks(seeds)
        for group in self._hooked:
            group.open_all()

    def watch(self, hook: Hook) -> None:
        """Show `hook` each step as a reward hook sees it, in place of any that was watching. It may raise HookError."""
        for group in self._groups:
            group.watch(hook)
        self._hooked, self.steps_alone = self._groups, False

    def start_step(self, actions: Array) -> None:
        self.buffers.actions[:] = actions

    def hold_teams(self, matches: Sequence[int]) -> None:
        """They always are."""

    def records(self, matches: Sequence[int]) -> Array:
        return self._core.records(matches).reshape(len(matches), -1)

    def lead_in(self, actions: Array) -> None:
        self.buffers.actions[:] = actions
        self._core.lead_in(self.buffers)

    def finish_step(self) -> None:
        if self._hooked and self._hooked[0].has_step_hooks:
            self._play_with_hooks()
        else:
            self._core.step(self.buffers)
        for group in self._hooked:
            group.open_ended()

    def infos(self) -> list[dict[str, Any]]:
        infos: list[dict[str, Any]] = [{} for _ in range(len(self.buffers.rewards))]
        self._totals.add_step(infos)
        return infos

    def action_masks(self) -> Array:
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
        for group in self._groups:
            group.take_arguments(task)
        self._core.set_task(_task_json(self.task, self._observation_sizes))

    def play_totals(self, matches: Sequence[int]) -> Array:
        return self._core.play_totals(matches).reshape(len(matches), 2, -1)

    def call(self, function: Callable[[Any], T], matches: Sequence[int]) -> list[T]:
        return [function(self._matches[number]) for number in matches]

    def state_of(self, number: int) -> GameState:
        return _core.game_state_of(self._core.records([number]).tobytes(), self._matches[number].agents)

    def set_record(self, number: int, record: bytes) -> Array:
        """Move a match to a state, and return its observations."""
        self._core.set_records([number], record, self.buffers)
        for group in self._hooked:
            group.observe_again(number)
        [observations] = arrays_of(self.buffers.observations)
        return observations[self._first_rows[number] : self._first_rows[number + 1]].copy()

    def close(self) -> None:
        vars(self).clear()  # as the other back ends do, which is how a closed one is told

    def _lay_out(self, first_rows: Sequence[int]) -> None:
        task, sizes = self.task, self._core.observation_sizes()
        for group in self._hooked:
            group.measure(sizes)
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
        self._totals = EpisodeTotals(self.buffers, self.term_names)
        for group, first_row in zip(self._groups, first_rows, strict=True):
            group.take_rows(self.buffers, first_row, sizes)

    def _play_with_hooks(self) -> None:
        # New memory for each step, so that a hook may keep what it is given.
        records = np.empty(sum(group.record_bytes for group in self._hooked), np.uint8)
        self._core.play(self.buffers, records)
        for group in self._hooked:
            of_group, records = records[: group.record_bytes], records[group.record_bytes :]
            group.finish_play(of_group)
        self._core.settle(self.buffers)

    def _seed_hooks(self, seeds: Sequence[int]) -> None:
        for index, group in enumerate(self._hooked):
            group.rng = np.random.default_rng([seeds[0], index])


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
