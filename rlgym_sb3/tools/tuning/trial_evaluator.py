"""Measures a trial's objective, by the same yardstick in every trial."""

from collections.abc import Sequence
from contextlib import closing
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import KVWriter
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.agents.loading import find_player
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.numbering import numbered
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.game.team_sizes import main_shape
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.tools.tuning.objective import RETURN, SCORE, SUCCESS, squashed
from rlgym_sb3.training import env_building
from rlgym_sb3.training.env_names import EnvSource
from rlgym_sb3.training.evaluation.callback import USUAL_EPISODES
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.training.evaluation.episode_envs import env_like
from rlgym_sb3.training.evaluation.episodes import Episodes, observe_episodes
from rlgym_sb3.training.evaluation.run_callback import evaluation_env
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
            self._task = standard.replace(**senses)
            usual = usual if min(main_shape(standard.shapes())) else _EPISODES_OF_A_TASK
        self._count = plan.settings.eval_episodes or usual

    def objectives(self, model: BaseAlgorithm) -> list[str]:
        """Those that this env has, with the default first."""
        agent = agent_of(model)
        if game := self._game(model):
            if self._settings.eval_env_kwargs:
                raise UsageError("eval_env_kwargs is for episodes, and this env is judged by duels")
            try:
                game.try_out(*map(find_player, self._settings.eval_opponents))
            except UsageError as error:
                raise type(error)(f"eval_opponents: {error}") from error.__cause__
            return [SCORE]
        own = [SUCCESS, RETURN] if self._episodes(agent, model, 1, np.random.default_rng(0)).successes else [RETURN]
        return own[::-1] if isinstance(self._source, str) else own

    def read(self, objective: str, model: BaseAlgorithm, seed: Sequence[int]) -> TrialScore:
        agent, rng = agent_of(model), np.random.default_rng(seed)
        with callers_streams_kept():
            if game := self._game(model):
                return self._duels(agent, game, rng)
            episodes = self._episodes(agent, model, self._count, rng)
        figures = {RETURN: episodes.mean_return, "mean_ep_length": float(np.mean(episodes.lengths))}
        if objective == RETURN:
            figures |= {} if episodes.success_rate is None else {SUCCESS: episodes.success_rate}
            return TrialScore(figures.pop(RETURN), 0.0, figures)
        return TrialScore(episodes.success_rate or 0.0, squashed(episodes.mean_return) / self._count / 2, figures)

    def _game(self, model: BaseAlgorithm) -> DuelGame | None:
        if self._task is not None:
            rules = GameRules.of_task(self._task)
            return DuelGame(rules) if rules.duel_shapes() else None
        env = model.env and model.env.unwrapped
        return DuelGame.of(env._origin) if isinstance(env, RLGymVecEnv) else None

    def _duels(self, agent: Agent, game: DuelGame, rng: np.random.Generator) -> TrialScore:
        opponents = [find_player(name) for name in self._settings.eval_opponents]
        tallies = [game.play(agent, opponent, self._count, rng) for opponent in opponents]
        names, duels = numbered(own.name for own in opponents), self._count * len(opponents)
        distance = sum(own.distance_by_ticks for own in tallies) / sum(own.ticks for own in tallies)
        figures = {f"vs_{name}": tally.score for name, tally in zip(names, tallies, strict=True)}
        figures |= {"touches": sum(own.touches[0] for own in tallies) / duels, "ball_distance": distance}
        nearness = _USUAL_DISTANCE / (_USUAL_DISTANCE + distance)
        return TrialScore(float(np.mean([own.score for own in tallies])), nearness / duels / 4, figures)

    def _episodes(self, agent: Agent, model: BaseAlgorithm, count: int, rng: np.random.Generator) -> Episodes:
        assert model.env is not None
        if self._task is not None:
            task = env_building.configured(self._task, self._settings.eval_env_kwargs)
            assert isinstance(task, Task)
            env: VecEnv = env_like(model.env, count, task)
        else:
            env = evaluation_env(self._source, self._settings, count) or env_like(model.env, count)
        with closing(env):
            return observe_episodes(agent.policy, env, count, rng)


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
