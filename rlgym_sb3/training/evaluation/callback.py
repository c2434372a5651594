"""Evaluates a model as it trains, and keeps its best."""

import math
import os
import secrets
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.name_resolution import find_player
from rlgym_sb3.backends.workers.env_spec import EnvSpec
from rlgym_sb3.common.atomic_files import SetAside, write_whole
from rlgym_sb3.common.defaults import USUAL_LADDER, USUAL_START, DuelStart
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.log_keys import record_mean
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.common.trust import trusting
from rlgym_sb3.common.validation import flag, whole_number
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.training.evaluation.best_model import BestModel, BestSelection, Conditions, Measurement, settings_of
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.training.evaluation.duels import DuelFormat
from rlgym_sb3.training.evaluation.episodes import EpisodeResults
from rlgym_sb3.training.evaluation.evaluator import Evaluator
from rlgym_sb3.training.evaluation.ladder import Ladder
from rlgym_sb3.training.evaluation.results import duel_figures

USUAL_EVAL_FREQ = 2_000_000
USUAL_EPISODES = 64
EVALUATION_SECONDS_KEY = "time/evaluation_seconds"


class EvaluationCallback(BaseCallback):
    """Evaluate the model as it trains, log the results under `eval/`, and keep the best model.

    Where the env has two teams, the model plays duels against a ladder of opponents, and gets an Elo rating. In any
    other env, it plays episodes, and is judged by its success rate and its return.

    :param folder: The folder for best_model.zip, best_model.agent and the ladder. A later training in the same folder
        goes on with them, and sets the best model aside when it finds a better one. By default nothing is saved.
    :param eval_freq: The number of steps between two evaluations, counted over all cars or envs.
    :param n_episodes: The number of episodes in one evaluation, or of duels against each opponent.
    :param opponents: The ladder's fixed opponents. Each is a bot, or a name that `load_agent` takes. In standard
        1v1 Soccar, ratings are on the fixed scale. In any other game, the first opponent is rated 0.
    :param start: Where the duels begin: from "exact" kickoffs, "shifted" ones or "open" play. By default they are
        "mixed", which is half exact and half open.
    :param eval_env: The env to play episodes in, in place of duels. It must not be wrapped in VecNormalize,
        VecFrameStack or VecTransposeImage, which the model brings along. A model on an `RLGymVecEnv` needs none.
    :param trust: Whether opponents, champions and a best model from elsewhere may run the code that they bring.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        eval_freq: int = USUAL_EVAL_FREQ,
        n_episodes: int = USUAL_EPISODES,
        *,
        opponents: Sequence[Any] = USUAL_LADDER,
        start: DuelStart = USUAL_START,
        eval_env: VecEnv | None = None,
        trust: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(opponents, list | tuple) or not opponents:
            raise UsageError(f"opponents must be a list of at least one, not {opponents!r:.200}")
        self.latest: dict[str, float] = {}
        """The figures of the last evaluation, by their names in the log."""
        self._folder: os.PathLike[str] | None = Path(folder).expanduser() if isinstance(folder, str | Path) else folder
        self._eval_freq = whole_number("eval_freq", eval_freq, least=1) or USUAL_EVAL_FREQ
        self._n_episodes = whole_number("n_episodes", n_episodes, least=1) or USUAL_EPISODES
        self._form = DuelFormat(start)
        self._trust = bool(flag("trust", trust))
        with trusting(self._trust):
            self._opponents = [find_player(opponent) for opponent in opponents]
        self._eval_env = eval_env
        self._ladder = Ladder(self._opponents, self._n_episodes, None)
        self._selection: BestSelection | None = None
        self._evaluated_at: int | None = None
        self._n_trainings = 0
        self._seconds_of_the_last = 0.0
        self._changed_in: int | None = None
        """The stage of the last evaluation, if that found the conditions changed."""

    def _open_folder(self, folder: os.PathLike[str], training: str, last_step: float, aside: SetAside) -> None:
        ladder, best = Ladder(self._opponents, self._n_episodes, folder), BestModel(folder, training)
        with trusting(self._trust):
            ladder.open(aside)
            best.open(aside, last_step)
        self._folder, self._ladder = folder, ladder
        self._selection = BestSelection(best, self._n_episodes, self._write_model)

    def _on_training_start(self) -> None:
        env = self.training_env.unwrapped
        self._due_at = self._due_after(self.model.num_timesteps)
        self._n_trainings += 1
        if self._eval_env is None and not isinstance(env, RLGymVecEnv):
            raise UsageError(f"EvaluationCallback needs eval_env= to evaluate a model on a {type(env).__name__}")
        agent_of(self.model)  # What cannot be an agent fails now, and not hours in.
        if game := self._evaluator().game:
            game.try_out(*self._opponents)
        if self._folder is not None and self._selection is None:
            self._open_folder(self._folder, secrets.token_hex(8), math.inf, SetAside(self._folder))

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
        started, agent, seed = time.perf_counter(), agent_of(self.model), [self.model.seed or 0, steps]
        with trusting(self._trust), callers_streams_kept(), closing(self._evaluator()) as evaluator:
            size = "duels against each opponent" if evaluator.game else "episodes"
            with self._saying(f"Evaluating: {self._n_episodes:,} {size}"):
                if evaluator.game:
                    game = replace(evaluator.game, form=self._form)
                    self._play_duels(agent, game, np.random.default_rng(seed))
                else:
                    self._play_episodes(agent, evaluator, seed)
        self._seconds_of_the_last = time.perf_counter() - started
        self.logger.record(EVALUATION_SECONDS_KEY, self._seconds_of_the_last)

    def _evaluator(self) -> Evaluator:
        """Made anew each time, since the env's rules and weights may change as it trains."""
        return Evaluator.of_training(
            self.training_env,
            self._n_episodes,
            eval_env=self._eval_env,
            env_spec=self._env_spec(),
            with_trained_weights=True,
            device=self.model.device,
        )

    def _play_duels(self, agent: Agent, game: DuelGame, rng: np.random.Generator) -> None:
        self._follow(Conditions(rules=game.rules))
        for_the_best = self._selection.first_round(agent, game) if self._selection else None
        beside = [for_the_best] if for_the_best else []
        rating, by_opponent = self._ladder.rate(agent, game, rng, beside, self._is_watched)
        own_goals = float(np.mean([results.own_goals[0] / results.duels for results in by_opponent.values()]))
        figures = {"rating": rating.mu, "rating_margin": rating.interval[1] - rating.mu} | duel_figures(by_opponent)
        # Against one opponent, since how a bot plays depends on whom it plays.
        for name, value in list(by_opponent.values())[-1].statistics(0).items():
            if value is not None:
                self.logger.record(f"eval_game/{name}", value)
        self._report(agent, figures | {"own_goals": own_goals, "champions": len(self._ladder.champions)})
        if self._selection is not None:
            self._selection.by_duels(agent, rating.mu, for_the_best, game, rng)

    def _play_episodes(self, agent: Agent, evaluator: Evaluator, seed: list[int]) -> None:
        self._follow(Conditions.of_episodes(self._episode_settings(evaluator.env)))
        episodes = evaluator.episodes(agent, seed)
        self._report(agent, episodes.figures())
        self._keep_episodes(episodes)
        if self._selection is not None:
            self._selection.by_episodes(agent, Measurement.of(episodes, seed), evaluator)

    def _follow(self, conditions: Conditions) -> None:
        """Sets aside the ladder and the best model of other conditions, unless those are sliding.

        They are if the last evaluation of this stage found them changed as well. So a schedule leaves one copy, and
        not one for each evaluation.
        """
        may_slide, rules = self._changed_in == self._stage(), self._ladder.rules
        aside = None if self._folder is None else SetAside(self._folder)
        if changes := conditions.rules.changes_since(rules) if conditions.rules and rules else []:
            if may_slide:
                self._ladder.follow(conditions.rules)
            elif place := self._ladder.set_aside(aside):
                reason = f"a new one begins with the change of {' and '.join(changes)}"
                print(f"The ladder is kept as {place}: {reason}.", file=sys.stderr)
        if self._selection is not None and aside is not None:
            changes += self._selection.follow(conditions, may_slide, aside)
        self._changed_in = self._stage() if changes else None

    def _report(self, agent: Agent, figures: dict[str, float]) -> None:
        self.latest = figures
        for name, value in figures.items():
            record_mean(self.logger, "eval", name, value)
        self.logger.record("time/total_timesteps", agent.steps, exclude="tensorboard")
        self.logger.dump(agent.steps)

    # A run's evaluation knows more than a model does, and extends what follows.

    def _saying(self, status: str) -> AbstractContextManager[None]:
        if self.model.verbose:
            print(status)
        return nullcontext()

    def _is_watched(self, opponent: str) -> bool:
        """Whether anything waits for the score against it."""
        return False

    def _stage(self) -> int:
        """A change from one call of `learn` to the next is the caller's own, and no schedule's."""
        return self._n_trainings

    def _env_spec(self) -> EnvSpec | None:
        """What builds a factory's match as it is now, where that is not how the training's were built."""
        return None

    def _episode_settings(self, env: VecEnv) -> dict[str, Any]:
        return settings_of(env)

    def _keep_episodes(self, episodes: EpisodeResults) -> None:
        """Where a run adds to evaluations.npz."""

    def _write_model(self, model: Path, normalizer: Path) -> None:
        with write_whole(model) as draft:
            self.model.save(draft)
        if vec_normalize := self.model.get_vec_normalize_env():
            with write_whole(normalizer) as draft:
                vec_normalize.save(str(draft))
