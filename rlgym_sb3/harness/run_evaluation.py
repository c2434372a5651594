"""A run's periodic evaluation, whose best model is a whole checkpoint."""

import copy
import os
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.finding import agent_beside
from rlgym_sb3.agents.folder import write_agent
from rlgym_sb3.batch.workers.random_streams import callers_streams_kept
from rlgym_sb3.errors import CannotWriteError, MatchError, UsageError
from rlgym_sb3.evaluation.callback import USUAL_EPISODES, USUAL_EVAL_FREQ, EvaluationCallback
from rlgym_sb3.evaluation.episodes import MOST_MATCHES_OF_A_TASK, Episodes
from rlgym_sb3.harness import envs
from rlgym_sb3.harness.checkpoints.checkpoint import require_finite
from rlgym_sb3.harness.checkpoints.shelf import BEST_FILE
from rlgym_sb3.harness.clips import record_clip
from rlgym_sb3.harness.config.settings import RunSettings
from rlgym_sb3.harness.env_sources import EnvSource
from rlgym_sb3.harness.tracking.logger import Clip
from rlgym_sb3.harness.trainee import Trainee
from rlgym_sb3.players.try_out import try_out
from rlgym_sb3.set_aside import SetAside
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.vec_env.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.whole_files import write_whole

# rl-zoo's.
_GYMNASIUM_FREQ = 25_000
_GYMNASIUM_EPISODES = 5


class RunEvaluation(EvaluationCallback):
    """Made before the run's folder, so that a mistake in its settings leaves none behind."""

    def __init__(self, source: EnvSource, settings: RunSettings, trainee: Trainee) -> None:
        setup = trainee.setup
        is_gymnasium = isinstance(source, str)
        freq = settings.eval_freq or (_GYMNASIUM_FREQ if is_gymnasium else USUAL_EVAL_FREQ)
        episodes = settings.eval_episodes or (_GYMNASIUM_EPISODES if is_gymnasium else USUAL_EPISODES)
        shape = setup.env._origin.shape if isinstance(setup.env, RLGymVecEnv) else None
        try:
            super().__init__(None, freq, episodes, opponents=settings.eval_opponents)
            for opponent in self._opponents if shape and min(shape) else ():
                try_out(opponent, shape or (1, 1))
        except UsageError as error:
            raise UsageError(f"eval_opponents: {error}") from error.__cause__
        if settings.eval_env_kwargs and shape and min(shape):
            raise UsageError("eval_env_kwargs is for episodes, and this run is evaluated by duels")
        self._eval_env = evaluation_env(source, settings, episodes)
        self._source, self._settings, self._trainee = source, settings, trainee
        self._history: list[tuple[int, Episodes]] = []
        if settings.eval_clip and (agent := setup.agent(is_env_sound=False)):
            with tempfile.TemporaryDirectory() as trial, callers_streams_kept():
                try:
                    self._clip(agent, settings.model_copy(update={"eval_clip": 0.1}), Path(trial))
                except UsageError as error:
                    self.close()
                    raise UsageError(f"eval_clip: {error}") from error.__cause__

    def take_folder(self, run: os.PathLike[str], steps: int, aside: SetAside) -> None:
        """Goes on with evaluations.npz up to `steps`."""
        self._folder = folder = Path(run)
        try:
            with np.load(folder / "evaluations.npz") as saved:
                columns = [saved[name].tolist() for name in ("results", "ep_lengths", "successes") if name in saved]
                rows = zip(saved["timesteps"].tolist(), *columns, strict=True)
                self._history = [(own, Episodes(*lists)) for own, *lists in rows if own <= steps]
        except FileNotFoundError:
            pass
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            warnings.warn(f"evaluations.npz is damaged, and starts again: {error}", stacklevel=2)
        self._evaluated_at = self._trainee.evaluated_at

    def close(self) -> None:
        if self._eval_env is not None:
            self._eval_env.close()

    def _on_training_start(self) -> None:
        super()._on_training_start()
        # One that was due as the run stopped is still owed.
        last = self._trainee.first_step if self._evaluated_at is None else self._evaluated_at
        self._due_at = self._due_after(last)

    def _evaluate(self) -> None:
        require_finite(self.model)
        self._trainee.evaluated_at, best = self.model.num_timesteps, self._best
        try:
            super()._evaluate()
        except (OSError, CannotWriteError) as error:  # A full disk may be cleared before the next one.
            self._best: list[float] = best
            warnings.warn(f"The evaluation at {self.model.num_timesteps:,} steps was not saved: {error}", stacklevel=1)

    def _illustrate(self, agent: Agent) -> None:
        if self._settings.eval_clip and self._folder is not None:
            try:
                clip = self._clip(copy.copy(agent), self._settings, self._folder / "clips")
                self.logger.record("eval/clip", clip)
            except (OSError, UsageError, MatchError) as error:
                warnings.warn(f"The clip at {agent.steps:,} steps was not recorded: {error}", stacklevel=1)

    def _clip(self, agent: Agent, settings: RunSettings, folder: Path) -> Clip:
        env = self._trainee.setup.env
        stage = env._origin if isinstance(env, RLGymVecEnv) else self._source
        return record_clip(agent, self._opponents[-1], stage, settings, folder / f"{agent.steps}_steps.gif")

    def _play_episodes(self, agent: Agent, rng: np.random.Generator) -> Episodes:
        episodes = super()._play_episodes(agent, rng)
        self._history.append((self.model.num_timesteps, episodes))
        columns: dict[str, Any] = {"timesteps": [steps for steps, _ in self._history]}
        for name, field in (("results", "returns"), ("ep_lengths", "lengths"), ("successes", "successes")):
            if all(rows := [getattr(own, field) for _, own in self._history]):
                columns[name] = _table(rows)
        assert self._folder is not None
        with write_whole(self._folder / "evaluations.npz") as draft:
            np.savez(draft, **columns)
        return episodes

    def _save_best(self, agent: Agent, folder: Path) -> None:
        self._trainee.write(folder / BEST_FILE)
        write_agent(agent, agent_beside(folder / BEST_FILE))


def evaluation_env(source: EnvSource, settings: RunSettings, episodes: int) -> VecEnv | None:
    """None where the training's own kind of env serves."""
    if isinstance(source, str):
        return envs.with_users_wrappers(envs.open_gymnasium(source, settings, for_evaluation=True), settings)
    if not settings.eval_env_kwargs:
        return None
    changed = envs.configured(source, settings.eval_env_kwargs)
    assert not isinstance(changed, str)
    n_envs = min(episodes, MOST_MATCHES_OF_A_TASK) if isinstance(changed, Task) else settings.n_eval_envs
    return envs.open_matches(changed, settings.model_copy(update={"n_envs": n_envs}), {}, {}, 0)


def _table(rows: list[list[Any]]) -> Any:
    """`eval_episodes` may have been edited. Shorter rows are filled with their mean, which keeps it."""
    width = max(map(len, rows))
    return np.array([[*row, *[np.mean(row)] * (width - len(row))] for row in rows])
