"""What a job does with a trial's settings: it builds them, trains within the budget, and measures the objective."""

import math
import shutil
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import KVWriter
from stable_baselines3.common.utils import LinearSchedule

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.name_resolution import find_player
from rlgym_sb3.agents.storage.checkpoints import checkpoints_in
from rlgym_sb3.common.errors import MatchError, TrainingError, UsageError, WorkerError, unknown_name
from rlgym_sb3.common.importing import searching
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.common.unique_names import numbered
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.envs.passive_callback import PassiveCallback
from rlgym_sb3.game.play_statistics import figures_of
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.tools.tuning.jobs import Outcome, Report
from rlgym_sb3.tools.tuning.objective import (
    EARLY_SKILL,
    PLAYED,
    RETURN,
    SCORE,
    SUCCESS,
    Objective,
    TrialEvaluation,
    early_skill,
    nearness,
    squashed,
)
from rlgym_sb3.training.checkpoints.checkpoint import DivergedError, require_finite
from rlgym_sb3.training.config.algorithm_settings import QLearningSettings
from rlgym_sb3.training.config.values import MOST_STEPS
from rlgym_sb3.training.env_kwargs import configured
from rlgym_sb3.training.env_names import EnvSource, import_packages
from rlgym_sb3.training.evaluation.callback import USUAL_EPISODES
from rlgym_sb3.training.evaluation.duel_game import DuelGame, Pairing
from rlgym_sb3.training.evaluation.duels import DuelFormat
from rlgym_sb3.training.evaluation.evaluator import Evaluator
from rlgym_sb3.training.evaluation.results import duel_figures
from rlgym_sb3.training.evaluation.run_callback import evaluation_env, evaluation_opponents
from rlgym_sb3.training.launch import LaunchOptions, start_run
from rlgym_sb3.training.logs.console import TrainingConsole
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.trainer import Trainer

# More than a run's own evaluation plays, where episodes are cheap: here their noise would pick the winner.
_EPISODES_OF_A_TASK = 256
_GYMNASIUM_EPISODES = 10
_LONGEST_CAUSE = 10_000


class TrialScore(NamedTuple):
    objective: float
    tie_break: float
    figures: dict[str, float]


class TrialEvaluator:
    """Has the model play duels or episodes, under the same conditions in every trial.

    :param standard: The current settings' env. A task is judged by its rules, however the trial has changed them.
    """

    def __init__(self, config: RunConfig, standard: EnvSource) -> None:
        self._source, self._settings, self._task = config.source, config.settings, None
        usual = _GYMNASIUM_EPISODES if isinstance(standard, str) else USUAL_EPISODES
        if isinstance(standard, Task):
            keys = ("observation", "action", "tick_skip", "action_delay", "hitbox")
            of_the_agent = {key: getattr(config.source, key) for key in keys}
            task = configured(standard.replace(**of_the_agent), config.eval_changes)
            assert isinstance(task, Task)
            self._task, usual = task, _EPISODES_OF_A_TASK
        self._n_episodes = config.settings.eval_episodes or usual

    def objectives(self, model: BaseAlgorithm) -> list[str]:
        """Those that this env has, with the default first."""
        assert model.env is not None
        agent = agent_of(model)
        evaluation_opponents(model.env, self._settings)
        with self._evaluator(model, 1) as evaluator:
            if evaluator.game:
                return [SCORE, EARLY_SKILL]
            objectives = [SUCCESS, RETURN] if evaluator.episodes(agent, 0).successes else [RETURN]
        return objectives[::-1] if isinstance(self._source, str) else objectives

    def read(self, objective: str, model: BaseAlgorithm, seed: Sequence[int]) -> TrialScore:
        agent = agent_of(model)
        with callers_streams_kept(), self._evaluator(model, self._n_episodes) as evaluator:
            if evaluator.game:
                game = replace(evaluator.game, form=DuelFormat(self._settings.eval_start))
                return self._duels(objective, agent, game, np.random.default_rng(seed))
            figures = evaluator.episodes(agent, seed).figures()
        tie_break = 0.0 if objective == RETURN else squashed(figures[RETURN]) / self._n_episodes / 2
        return TrialScore(figures.pop(objective, 0.0), tie_break, figures)

    @contextmanager
    def _evaluator(self, model: BaseAlgorithm, n_episodes: int) -> Iterator[Evaluator]:
        assert model.env is not None
        eval_env = None if self._task else evaluation_env(self._source, self._settings, n_episodes)
        with closing(eval_env) if eval_env else nullcontext():
            evaluator = Evaluator.of_training(
                model.env, n_episodes, eval_env=eval_env, task=self._task, device=model.device
            )
            with closing(evaluator):
                yield evaluator

    def _duels(self, objective: str, agent: Agent, game: DuelGame, rng: np.random.Generator) -> TrialScore:
        opponents = list(map(find_player, self._settings.eval_opponents))
        n_duels = self._settings.eval_episodes or USUAL_EPISODES
        results = game.play_all([Pairing(agent, opponent, n_duels) for opponent in opponents], rng)
        figures = duel_figures(dict(zip(numbered(opponent.name for opponent in opponents), results, strict=True)))
        distance = figures_of(np.sum([part.totals[0] for part in results], axis=0))["ball_distance"] or 0.0
        figures |= {"ball_distance": distance}
        score = float(np.mean([part.score for part in results]))
        if objective == EARLY_SKILL:
            return TrialScore(early_skill(score, distance), 0.0, figures)
        return TrialScore(score, nearness(distance) / (n_duels * len(opponents)) / 4, figures)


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


class TrialEvalCallback(PassiveCallback):
    """Holds a trial to its budget, and evaluates it along the way."""

    def __init__(
        self,
        config: RunConfig,
        goal: Objective,
        evaluator: TrialEvaluator,
        report: Report,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        super().__init__()
        self.is_over = False
        """False at the end if something else has stopped the training."""
        self._settings, self._first_step, self._seed = config.settings, config.steps, config.record.seed
        self._goal, self._evaluator, self._report, self._clock = goal, evaluator, report, clock
        self._log = None if goal.objective in PLAYED else LogReader(goal.objective)
        self._began: float | None = None
        """Moved on by each evaluation's time."""
        self._rollout_end: float | None = None
        self._update_seconds = 0.0
        # A target may be met before the first mark, which then needs an earlier point to draw a line from.
        self._next = 0 if goal.target is not None and self._log is None else 1
        self._has_warned = False
        if goal.unit == "seconds":
            config.projected_end = self._projected_end

    def _on_training_start(self) -> None:
        if self._began is None:  # A stage that changes the rows starts again.
            self._began = self._clock()
            self.logger.output_formats.extend([self._log] if self._log else [])

    def _on_rollout_start(self) -> None:
        if self._rollout_end is not None:
            self._update_seconds = self._seconds() - self._rollout_end
        if self._goal.unit == "seconds":
            self._stretch_to(self._projected_end(self.model.num_timesteps))
        spent = self._seconds() if self._goal.unit == "seconds" else self._steps()
        number = math.floor(spent * self._goal.n_evaluations / self._goal.budget)
        if self._next <= number < self._goal.n_evaluations and not self.is_over:
            self._evaluate(number)

    def _on_step(self) -> bool:
        return not (self.is_over or self._is_out_of_time())

    def _on_rollout_end(self) -> None:
        self._rollout_end = self._seconds()

    def _on_training_end(self) -> None:
        has_its_steps = self._goal.unit == "steps" and self._steps() >= self._goal.budget
        if not self.is_over and (self._is_out_of_time() or has_its_steps):
            self._evaluate(self._goal.n_evaluations)
            self.is_over = True

    def _steps(self) -> int:
        return self.model.num_timesteps - self._first_step

    def _seconds(self) -> float:
        return 0.0 if self._began is None else self._clock() - self._began

    def _is_out_of_time(self) -> bool:
        """An update that would end past the budget is not begun, or slow settings would be given more."""
        return self._goal.unit == "seconds" and self._seconds() + self._update_seconds >= self._goal.budget

    def _projected_end(self, steps: int) -> float:
        done, seconds = steps - self._first_step, self._seconds()
        return self._first_step + done * self._goal.budget / seconds if done and seconds else MOST_STEPS

    def _stretch_to(self, end: float) -> None:
        """Exploration and the correction of prioritised replay follow the model's own idea of the end."""
        model: Any = self.model
        model._total_timesteps = total = max(math.ceil(end), 1)
        if isinstance(settings := self._settings, QLearningSettings) and settings.exploration_steps:
            rates = (settings.exploration_initial_eps, settings.exploration_final_eps)
            model.exploration_schedule = LinearSchedule(*rates, settings.exploration_steps / total)

    def _evaluate(self, number: int) -> None:
        seconds, self._next = self._seconds(), number + 1
        require_finite(self.model)
        if score := self._read(number):
            if not math.isfinite(score.objective + score.tie_break):
                raise TrainingError(f"after {self._steps():,} steps, {self._goal.objective} was not a finite number")
            evaluation = TrialEvaluation(number=number, steps=self._steps(), seconds=seconds, **score._asdict())
            self.is_over = not self._report(evaluation)
        self._began = self._clock() - seconds

    def _read(self, number: int) -> TrialScore | None:
        if self._log is None:
            return self._evaluator.read(self._goal.objective, self.model, (self._seed, number))
        self.logger.dump(self.model.num_timesteps)
        if (score := self._log.read()) is None:
            unknown = unknown_name("key", self._goal.objective, self._log.keys_seen)
            if number == self._goal.n_evaluations:
                raise UsageError(f"--objective: in the trial's log, {unknown}")
            if not self._has_warned and number * 3 >= self._goal.n_evaluations:
                self._has_warned = True
                warnings.warn(f"--objective: in the trial's log so far, {unknown}", stacklevel=1)
        return score


@dataclass
class JobRequest:
    """To build a run's env and model, and no more."""

    config: RunConfig

    def __post_init__(self) -> None:
        # The caller's script may have registered it, and a job never runs that.
        self._spec: EnvSpec | None = gymnasium.spec(name) if isinstance(name := self.config.source, str) else None

    def __call__(self, scratch: Path, report: Report) -> Outcome:
        try:
            with searching(Path(self.config.record.working_folder)):
                import_packages(self.config.settings.gym_packages)
                if self._spec is not None:
                    gymnasium.registry[self._spec.id] = self._spec
                return self._carry_out(scratch, report)
        except UsageError as error:
            return Outcome(str(error), is_mistake=True)
        except DivergedError as error:
            return Outcome(f"diverged: {error.reason}")
        except (MatchError, WorkerError, TrainingError) as error:
            return Outcome(str(error)[:_LONGEST_CAUSE])
        except (Exception, SystemExit) as error:
            return Outcome(f"{type(error).__name__}: {error!s:.1000}\n\n{traceback.format_exc()[-_LONGEST_CAUSE:]}")

    def _carry_out(self, scratch: Path, report: Report) -> Outcome:
        Trainer(self.config).close()
        return Outcome()


@dataclass
class ProbeRequest(JobRequest):
    """To find which objectives can be played for."""

    def _carry_out(self, scratch: Path, report: Report) -> Outcome:
        with closing(Trainer(self.config)) as trainer:
            if reason := trainer.why_no_agent:
                raise UsageError(f"a trial is judged as an agent, unless --objective is a key of the log. {reason}")
            return Outcome(objectives=tuple(TrialEvaluator(self.config, self.config.source).objectives(trainer.model)))


@dataclass
class TrialRequest(JobRequest):
    goal: Objective
    standard: EnvSource
    log_folder: Path | None
    """None if the run is not kept."""

    def _carry_out(self, scratch: Path, report: Report) -> Outcome:
        callback = TrialEvalCallback(self.config, self.goal, TrialEvaluator(self.config, self.standard), report)
        try:
            options = LaunchOptions(TrainingConsole(is_quiet=True), {}, callbacks=[callback])
            run = start_run(options, lambda: self.config, self.log_folder or scratch / "runs")
            if callback.is_over:
                self._keep(checkpoints_in(run)[-1][1])
        finally:
            shutil.rmtree(scratch / "runs", ignore_errors=True)
        return Outcome(None if callback.is_over else "a signal or a callback stopped it before its budget was spent")

    def _keep(self, checkpoint: Path) -> None:
        """It is given the last one, before the run's folder is deleted."""
