"""Measures a trial's objective, by the same yardstick in every trial."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import KVWriter

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.name_resolution import find_player
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.common.unique_names import numbered
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.tools.tuning.objective import RETURN, SCORE, SUCCESS, squashed
from rlgym_sb3.training import env_building
from rlgym_sb3.training.env_names import EnvSource
from rlgym_sb3.training.evaluation.callback import USUAL_EPISODES
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.training.evaluation.duels import duel_figures
from rlgym_sb3.training.evaluation.evaluator import Evaluator
from rlgym_sb3.training.evaluation.run_callback import evaluation_env, evaluation_opponents
from rlgym_sb3.training.runs.run_config import RunConfig

# More than a run's own evaluation plays, where episodes are cheap: here their noise would pick the winner.
_EPISODES_OF_A_TASK = 256
_GYMNASIUM_EPISODES = 10
_USUAL_DISTANCE = 2000


class TrialScore(NamedTuple):
    objective: float
    tie_break: float
    figures: dict[str, float]


class TrialEvaluator:
    """Has the model play duels or episodes.

    :param standard: The current settings' env. A task is judged by its rules, however the trial has changed them.
    """

    def __init__(self, plan: RunConfig, standard: EnvSource) -> None:
        self._source, self._settings, self._task = plan.source, plan.settings, None
        usual = _GYMNASIUM_EPISODES if isinstance(standard, str) else USUAL_EPISODES
        if isinstance(standard, Task):
            senses = {key: getattr(plan.source, key) for key in ("observation", "action", "tick_skip", "hitbox")}
            task = env_building.configured(standard.replace(**senses), plan.settings.eval_env_kwargs)
            assert isinstance(task, Task)
            self._task, usual = task, _EPISODES_OF_A_TASK
        self._n_episodes = plan.settings.eval_episodes or usual

    def objectives(self, model: BaseAlgorithm) -> list[str]:
        """Those that this env has, with the default first."""
        assert model.env is not None
        agent = agent_of(model)
        evaluation_opponents(model.env, self._settings)
        with self._evaluator(model, 1) as evaluator:
            if evaluator.game:
                return [SCORE]
            objectives = [SUCCESS, RETURN] if evaluator.episodes(agent, 0).successes else [RETURN]
        return objectives[::-1] if isinstance(self._source, str) else objectives

    def read(self, objective: str, model: BaseAlgorithm, seed: Sequence[int]) -> TrialScore:
        agent = agent_of(model)
        with callers_streams_kept(), self._evaluator(model, self._n_episodes) as evaluator:
            if evaluator.game:
                return self._duels(agent, evaluator.game, np.random.default_rng(seed))
            figures = evaluator.episodes(agent, seed).figures()
        tie_break = 0.0 if objective == RETURN else squashed(figures[RETURN]) / self._n_episodes / 2
        return TrialScore(figures.pop(objective, 0.0), tie_break, figures)

    @contextmanager
    def _evaluator(self, model: BaseAlgorithm, n_episodes: int) -> Iterator[Evaluator]:
        assert model.env is not None
        eval_env = None if self._task else evaluation_env(self._source, self._settings, n_episodes)
        with (
            closing(eval_env) if eval_env else nullcontext(),
            closing(Evaluator.of_training(model.env, n_episodes, eval_env=eval_env, task=self._task)) as evaluator,
        ):
            yield evaluator

    def _duels(self, agent: Agent, game: DuelGame, rng: np.random.Generator) -> TrialScore:
        opponents = list(map(find_player, self._settings.eval_opponents))
        n_duels = self._settings.eval_episodes or USUAL_EPISODES
        results = [game.play(agent, opponent, n_duels, rng) for opponent in opponents]
        figures = duel_figures(dict(zip(numbered(opponent.name for opponent in opponents), results, strict=True)))
        distance = sum(part.distance_by_ticks for part in results) / sum(part.ticks for part in results)
        tie_break = _USUAL_DISTANCE / (_USUAL_DISTANCE + distance) / (n_duels * len(opponents)) / 4
        score = float(np.mean([part.score for part in results]))
        return TrialScore(score, tie_break, figures | {"ball_distance": distance})


class LogReader(KVWriter):
    """One of the run's logs, which keeps the values of one key."""

    def __init__(self, key: str) -> None:
        self.keys_seen: set[str] = set()
        self._key = key
        self._values: list[float] = []
        self._latest: TrialScore | None = None

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        self.keys_seen.update(key_values)
        if isinstance(value := key_values.get(self._key), Real):
            self._values.append(float(value))

    def read(self) -> TrialScore | None:
        """Their mean since the last reading, which stands if there have been none."""
        if self._values:
            self._latest, self._values = TrialScore(float(np.mean(self._values)), 0.0, {}), []
        return self._latest
