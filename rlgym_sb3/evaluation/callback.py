"""Evaluates a model as it trains, and keeps its best."""

import json
import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.capture import agent_of
from rlgym_sb3.agents.finding import agent_beside
from rlgym_sb3.agents.folder import write_agent
from rlgym_sb3.batch.workers.metrics import MetricsFunction
from rlgym_sb3.batch.workers.random_streams import callers_streams_kept
from rlgym_sb3.errors import UsageError
from rlgym_sb3.evaluation.episodes import MOST_MATCHES_OF_A_TASK, Episodes, observe_episodes
from rlgym_sb3.evaluation.ladder import Ladder
from rlgym_sb3.log_keys import record_mean
from rlgym_sb3.players.names import find_player
from rlgym_sb3.players.try_out import try_out
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.twins.rewards import success_metrics
from rlgym_sb3.validation import whole_number
from rlgym_sb3.vec_env.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.whole_files import write_whole

USUAL_LADDER = ("idle", "striker", "sweeper")
USUAL_EVAL_FREQ = 2_000_000
USUAL_EPISODES = 64

_MOST_MATCHES_OF_A_FACTORY = 8


class EvaluationCallback(BaseCallback):
    """Where there are two teams, it rates the model on a ladder. Elsewhere it measures success and return.

    :param folder: Gets best_model.zip, best_model.agent and the ladder. A later training there goes on with them.
    :param eval_freq: The steps between two evaluations, counted over all rows.
    :param n_episodes: Those of one evaluation, or the duels against each rung.
    :param opponents: The ladder's fixed rungs: bots, or whatever `load_agent` takes. The first is rated 0.
    :param eval_env: To play episodes in, with none of VecNormalize, VecFrameStack and VecTransposeImage. An
        `RLGymVecEnv` needs none.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        eval_freq: int = USUAL_EVAL_FREQ,
        n_episodes: int = USUAL_EPISODES,
        *,
        opponents: Sequence[Any] = USUAL_LADDER,
        eval_env: VecEnv | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(opponents, list | tuple) or not opponents:
            raise UsageError(f"opponents must be a list of at least one, not {opponents!r:.200}")
        self.latest: dict[str, float] = {}
        """The figures of the last evaluation, by their names in the log."""
        self._folder = None if folder is None else Path(folder).expanduser()
        self._eval_freq = whole_number("eval_freq", eval_freq, least=1) or USUAL_EVAL_FREQ
        self._n_episodes = whole_number("n_episodes", n_episodes, least=1) or USUAL_EPISODES
        self._opponents = [find_player(opponent) for opponent in opponents]
        self._eval_env = eval_env
        self._ladder: Ladder | None = None
        self._best: list[float] = [-math.inf]
        self._evaluated_at: int | None = None

    def _on_training_start(self) -> None:
        env = self.training_env.unwrapped
        self._due_at = self._due_after(self.model.num_timesteps)
        if self._eval_env is None and not isinstance(env, RLGymVecEnv):
            raise UsageError(f"EvaluationCallback needs eval_env= to evaluate a model on a {type(env).__name__}")
        game = agent_of(self.model).schooling.game  # What cannot be an agent fails now, and not hours in.
        if self._ladder is None and self._eval_env is None and game is not None and min(game.shape):
            for opponent in self._opponents:
                try_out(opponent, game.shape)
            self._ladder = Ladder(
                self._opponents, game.shape, self._n_episodes, self._folder and self._folder / "ladder"
            )
        is_on_a_new_scale = self._ladder is not None and not self._ladder.champions
        if self._folder is not None and not is_on_a_new_scale and (file := self._folder / "best_model.json").exists():
            try:
                self._best = [float(value) for value in json.loads(file.read_bytes())["merit"]]
            except (ValueError, LookupError, TypeError):
                raise UsageError(f"{file} is damaged. Delete it, and the next evaluation is the best so far.") from None

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps >= self._due_at:
            self._evaluate()

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        """The last weights are often the best, so they get their turn, unless the training was cut short."""
        steps = self.model.num_timesteps
        is_wanted = steps >= self._due_at or self._evaluated_at not in (None, steps)
        if is_wanted and steps >= self.model._total_timesteps:
            self._evaluate()

    def _due_after(self, steps: int) -> int:
        return (steps // self._eval_freq + 1) * self._eval_freq

    def _evaluate(self) -> None:
        steps = self._evaluated_at = self.model.num_timesteps
        self._due_at = self._due_after(steps)
        agent, rng = agent_of(self.model), np.random.default_rng([self.model.seed or 0, steps])
        with callers_streams_kept():
            self.latest = self._rate(agent, self._ladder, rng) if self._ladder else self._measure(agent, rng)
            self._illustrate(agent)
        for name, value in self.latest.items():
            record_mean(self.logger, "eval", name, value)
        self.logger.record("time/total_timesteps", steps, exclude="tensorboard")
        self.logger.dump(steps)
        merit = [self.latest[name] for name in ("rating", "success_rate", "mean_reward") if name in self.latest]
        if merit > self._best:
            self._best = merit
            if self._folder is not None:
                self._save_best(agent, self._folder)
                with write_whole(self._folder / "best_model.json") as draft:
                    draft.write_text(json.dumps({"format_version": 1, "steps": steps, "merit": merit}), "utf-8")

    def _illustrate(self, agent: Agent) -> None:
        """Where a run records its clip."""

    def _rate(self, agent: Agent, ladder: Ladder, rng: np.random.Generator) -> dict[str, float]:
        rating, tallies = ladder.rate(agent, rng)
        duels = sum(tally.duels for tally in tallies.values())
        return {
            "rating": rating,
            **{f"vs_{name}": tally.score for name, tally in tallies.items()},
            "own_goals": sum(tally.own_goals[0] for tally in tallies.values()) / duels,
            "touches": sum(tally.touches[0] for tally in tallies.values()) / duels,
            "champions": len(ladder.champions),
        }

    def _measure(self, agent: Agent, rng: np.random.Generator) -> dict[str, float]:
        episodes = self._play_episodes(agent, rng)
        figures = {"mean_reward": episodes.mean_return, "mean_ep_length": float(np.mean(episodes.lengths))}
        return figures if episodes.success_rate is None else {"success_rate": episodes.success_rate, **figures}

    def _play_episodes(self, agent: Agent, rng: np.random.Generator) -> Episodes:
        if self._eval_env is not None:
            return observe_episodes(agent.policy, self._eval_env, self._n_episodes, rng)
        with env_like(self.training_env, self._n_episodes) as env:
            return observe_episodes(agent.policy, env, self._n_episodes, rng)

    def _save_best(self, agent: Agent, folder: Path) -> None:
        write_agent(agent, agent_beside(folder / "best_model.zip"))
        with write_whole(folder / "best_model.zip") as draft:
            self.model.save(draft)
        if normalizer := self.model.get_vec_normalize_env():
            with write_whole(folder / "best_model_vecnormalize.pkl") as draft:
                normalizer.save(str(draft))


def env_like(training_env: VecEnv, n_episodes: int, task: Task | None = None) -> RLGymVecEnv:
    """New matches of an `RLGymVecEnv`'s kind, or of `task`, to play that many episodes in."""
    training = training_env.unwrapped
    assert isinstance(training, RLGymVecEnv)
    task, recipe = task or training._origin.task, training._origin.recipe
    if task is not None:
        return RLGymVecEnv(task, min(n_episodes, MOST_MATCHES_OF_A_TASK))
    assert recipe is not None
    return RLGymVecEnv(
        recipe.factory,
        min(n_episodes, _MOST_MATCHES_OF_A_FACTORY),
        n_workers=0,
        observation_space=training.observation_space,
        action_space=training.action_space,
        reward_reducer=recipe.reward_reducer,
        metrics=partial(_with_success, recipe.metrics) if recipe.metrics else success_metrics,
        action_masks=recipe.action_masks,
    )


def _with_success(metrics: MetricsFunction, state: Any, shared_info: dict[str, Any]) -> dict[str, Any]:
    return {**success_metrics(state, shared_info), **(metrics(state, shared_info) or {})}
