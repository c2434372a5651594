"""A one-car task as a Gymnasium env."""

from os import PathLike
from typing import Any

import gymnasium
import numpy as np
from rlgym.rocket_league.common_values import TICKS_PER_SECOND

from rlgym_sb3.backends.buffers import Array, arrays_of
from rlgym_sb3.backends.native.backend import NativeBackend
from rlgym_sb3.backends.steps import StepReader
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.random_state import match_seeds
from rlgym_sb3.envs.argument_checks import ActionChecker
from rlgym_sb3.game.rendering.painter import FrameState, paint
from rlgym_sb3.tasks.files import load_task
from rlgym_sb3.tasks.task import Task


class GymnasiumEnv(gymnasium.Env[Array, Any]):
    """A task with one car as a Gymnasium env, which is what `gymnasium.make` builds.

    `RLGymVecEnv` plays the same task many times as fast.

    :param task: A task, its id or its YAML file.
    :param render_mode: With "rgb_array", `render()` returns a picture of the match from above.
    :param settings: Changes to the task, such as `action="continuous"`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, task: Task | str | PathLike[str], render_mode: str | None = None, **settings: Any) -> None:
        if render_mode not in (None, "rgb_array"):
            raise UsageError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")
        self.task = (task if isinstance(task, Task) else load_task(task)).replace(**settings)
        if [sum(shape) for shape in self.task.shapes()] != [1]:
            raise UsageError(f"a Gymnasium env has one car, and not team_size {self.task.team_size}. Use RLGymVecEnv.")
        self._backend = NativeBackend(self.task, n_matches=1, n_workers=0, seed=None)
        self.observation_space, self.action_space = self._backend.observation_space, self._backend.action_space
        self._check_actions = ActionChecker(self.action_space, np.zeros(1, int))
        self._reader = StepReader(self._backend)
        self._is_playing = False
        self.render_mode = render_mode
        self._last_in_play: Any = None
        self.metadata = {**self.metadata, "render_fps": TICKS_PER_SECOND / self.task.tick_skip}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._is_playing = False
        self._backend.reset(None if seed is None else match_seeds(seed, 1), [options or {}])
        self._reader.clear()
        self._is_playing = True
        return arrays_of(self._backend.buffers.observations)[0][0].copy(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not self._is_playing:
            raise gymnasium.error.ResetNeeded("Call reset() before the first step, and after an episode has ended.")
        backend, buffers = self._backend, self._backend.buffers
        if self.render_mode is not None:
            self._last_in_play = backend.state_of(0)
        backend.start_step(self._check_actions([action]))
        self._is_playing = False
        backend.finish_step()
        terminated, truncated = bool(buffers.terminated[0]), bool(buffers.truncated[0])
        self._is_playing = not (terminated or truncated)
        [observations] = arrays_of(buffers.observations if self._is_playing else buffers.terminal_observations)
        [info] = self._reader.read_all().infos()
        for key in ("terminal_observation", "TimeLimit.truncated"):  # These are a VecEnv's.
            info.pop(key, None)
        return observations[0].copy(), float(buffers.rewards[0]), terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        # An episode's end has already opened the next one.
        state = self._backend.state_of(0) if self._is_playing else self._last_in_play or self._backend.state_of(0)
        return np.array(paint(FrameState.of(state, (state.tick_count, 0, 0, 0))))

    def action_masks(self) -> Array:
        """Return which actions may be taken next, for MaskablePPO."""
        mask: Array = self._backend.action_masks()[0].copy()
        return mask
