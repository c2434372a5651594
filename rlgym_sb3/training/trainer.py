"""One training, from a plan to its last checkpoint."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import SubprocVecEnv

from rlgym_sb3.algorithms.distillation.distill import DistillationProgress
from rlgym_sb3.common.atomic_files import writing
from rlgym_sb3.common.errors import CannotWriteError, TrainingError, UsageError
from rlgym_sb3.common.torch_threads import torch_threads
from rlgym_sb3.envs.opponents.callback import OpponentsCallback
from rlgym_sb3.envs.reward_terms_callback import RewardTermsCallback
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.training import env_building
from rlgym_sb3.training.checkpoints.callback import SaveCallback
from rlgym_sb3.training.checkpoints.checkpoint import DivergedError
from rlgym_sb3.training.config.algorithm_settings import A2CSettings, AlgorithmSettings, OffPolicySettings
from rlgym_sb3.training.config.values import MOST_STEPS
from rlgym_sb3.training.critic_warm_up import CriticWarmUpCallback
from rlgym_sb3.training.distributed.config_transfer import send_plan
from rlgym_sb3.training.distributed.connection import Connection
from rlgym_sb3.training.distributed.leader import Leader, build_others
from rlgym_sb3.training.evaluation.history import EvaluationHistory
from rlgym_sb3.training.evaluation.run_callback import RunEvaluation
from rlgym_sb3.training.logs.console import TrainingConsole
from rlgym_sb3.training.logs.episode_log import EpisodeLog
from rlgym_sb3.training.logs.keys import MARK_KEY
from rlgym_sb3.training.logs.metrics import metrics_callbacks
from rlgym_sb3.training.logs.outputs import open_log
from rlgym_sb3.training.logs.statistics import StatisticsCallback
from rlgym_sb3.training.logs.wandb_log import import_wandb
from rlgym_sb3.training.runs.folder import RunFolder
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.schedule_callback import OutdatedSetup, ScheduleCallback
from rlgym_sb3.training.stopping import StopOnSignal
from rlgym_sb3.training.trainee import Trainee


class Trainer:
    def __init__(
        self,
        plan: RunConfig,
        console: TrainingConsole,
        callbacks: Sequence[BaseCallback] = (),
        link: Connection | None = None,
    ) -> None:
        """:param link: To the other ranks, if this is rank 0 of several."""
        self._link = link
        self._plan, self._console, self._callers_callbacks = plan, console, callbacks

    @property
    def _settings(self) -> AlgorithmSettings:
        return self._plan.settings

    def run(self, open_folder: Callable[[], RunFolder], reset_reward_norm: bool, warm_up_critic: int) -> RunFolder:
        """Train until the budget is spent, a signal arrives or something fails, and save in each case.

        :param open_folder: Gives the run's folder, locked. It is called last, so that a mistake changes no folder.
        """
        plan, settings, link = self._plan, self._plan.settings, self._link
        with ExitStack() as stack:
            if settings.track:
                import_wandb(settings.wandb)
            if link is not None:
                stack.enter_context(link.rank.sharing_cores(settings.num_threads))
            elif settings.num_threads:
                stack.enter_context(torch_threads(settings.num_threads))
            self._trainee = trainee = Trainee(plan, link.rank if link else None)
            stack.callback(trainee.close)
            trainee.adjust_to_new_rewards(reset_reward_norm, warm_up_critic)
            self._evaluation = self._prepare_evaluation()
            if self._evaluation is not None:
                stack.callback(self._evaluation.close)
            self._users_callbacks = self._prepare_users_callbacks()
            if link is not None:
                send_plan(link, plan)
                build_others(link, trainee)
            self._stop = stack.enter_context(StopOnSignal(is_a_rank=link is not None))
            self._folder = folder = open_folder()
            trainee.take_folder(folder)
            self._log = open_log(plan, folder, folder.aside, self._console, stack)
            if self._evaluation is not None:
                self._evaluation.take_folder(folder, plan.steps, folder.aside)
            else:
                with writing(folder.path):
                    EvaluationHistory(folder, plan.steps, folder.aside)  # which sets aside the rows that are undone
            self._announce()
            self._train()
        return folder

    def _prepare_evaluation(self) -> RunEvaluation | None:
        setup = self._trainee.setup
        if reason := setup.why_no_agent:
            if self._settings.eval_freq:
                raise UsageError(f"eval_freq: evaluation needs an agent. {reason}")
            self._plan.notes.append(f"This run has no agent, and so no evaluation. {reason}")
        elif self._settings.eval_freq != 0:
            return RunEvaluation(self._plan.source, self._settings, self._trainee)
        if self._settings.eval_clip:
            self._plan.notes.append("eval_clip: this run has no evaluation, and so no clips.")
        for stage in self._settings.stages[self._trainee.curriculum.progress.stage :]:
            if stage.until and (metric := stage.until.metric or "").startswith("eval/"):
                raise UsageError(f"stages: one waits for {metric}, and this run has no evaluation")
        return None

    def _prepare_users_callbacks(self) -> list[BaseCallback]:
        callbacks = [make() for make in env_building.constructors("callback", self._settings.callback)]
        for callback in callbacks:
            if not isinstance(callback, BaseCallback):
                raise UsageError(f"callback: {type(callback).__name__} is not one of SB3's callbacks")
        if callbacks and self._link is not None:
            self._plan.notes.append("callback: each runs in rank 0 alone, and reaches only that rank's matches.")
        self._metrics()  # which checks a task's function
        return callbacks

    def _metrics(self) -> list[BaseCallback]:
        return metrics_callbacks(self._trainee.setup.env, self._plan.source, self._settings.metrics)

    def _announce(self) -> None:
        plan, setup = self._plan, self._trainee.setup
        size = f"{setup.env.num_envs} envs"
        if isinstance(setup.env, RLGymVecEnv):
            size = f"{setup.env.n_matches} matches, {setup.env.num_envs} rows, {setup.env.n_workers} workers"
        if self._link is not None:
            size = f"{self._link.size} ranks, each with {size}"
        for note in plan.notes:
            self._console.say(note)
        self._console.say(
            f"Training {plan.record.algo} on {plan.env_id} with seed {plan.record.seed}: {size}, {setup.model.device}. "
            f"Ctrl-C stops and saves.\nRun folder: {self._folder.path}"
        )
        if aside := self._folder.aside.name:
            self._console.say(f"What this start replaces is kept in {aside}.")
        if plan.changes:
            self._mark(f"Changed: {'; '.join(plan.changes)}")

    def _mark(self, event: str) -> None:
        """On the console and in the logs."""
        steps = self._trainee.model.num_timesteps
        self._console.say(f"{steps:>11,} steps | {event}")
        self._log.record(MARK_KEY, event)
        self._log.dump(steps)

    def _train(self) -> None:
        trainee, started, first = self._trainee, time.perf_counter(), self._plan.steps
        is_env_sound = False
        try:
            with suppress(KeyboardInterrupt):
                trainee.distill(self._report_distillation)
                trainee.save()
                self._console.open_bar(first, self._plan.end)
                while not self._learn():
                    trainee.rebuild()
                    if self._link is not None:
                        build_others(self._link, trainee)
                is_env_sound = True
        except (EOFError, ConnectionError) as error:
            if not isinstance(trainee.setup.env, SubprocVecEnv):
                raise
            if not self._stop.requested:  # A terminal's Ctrl-C ends its processes too.
                raise TrainingError("the process of one of the envs has ended, for the reason above") from error
        finally:
            self._stop.may_interrupt = False
            steps = trainee.model.num_timesteps
            if not is_env_sound:
                self._log.before_each_line = lambda: None
            try:
                trainee.save_last(is_env_sound)
            except DivergedError as error:
                raise DivergedError(f"{error}, so it was not saved. {trainee.advice_after_divergence()}") from None
            except (OSError, CannotWriteError) as error:
                raise TrainingError(
                    f"cannot save {self._folder.path}: {error}. Earlier checkpoints are whole."
                ) from error
            finally:
                self._log.dump(steps)  # SB3 holds the last update's losses back for a rollout that never comes
                self._console.close()
            speed = (steps - first) / (time.perf_counter() - started)
            self._console.say(
                f"Saved {self._folder.model_file} after {steps:,} steps, at {speed:,.0f} steps/s overall."
            )

    def _learn(self) -> bool:
        """Returns False if the setup must be rebuilt before the training can go on."""
        trainee, settings = self._trainee, self._settings
        setup, model = trainee.setup, trainee.model
        if self._stop.requested:
            return True
        episodes = EpisodeLog(self._folder, self._plan.env_id, settings.monitor_kwargs.get("info_keywords", ()))
        statistics = StatisticsCallback(self._log)
        leader = None
        if self._link is not None:
            logs = (episodes, statistics)
            leader = Leader(self._link, trainee, self._folder.path, self._stop, logs, self._console.say)
        # In this order: the actor is as it should be before anything reads it, and a stage sees an evaluation at once.
        callbacks: list[Any] = [
            self._stop,
            trainee.critic_warm_up_end > model.num_timesteps and CriticWarmUpCallback(trainee.critic_warm_up_end),
            self._evaluation,
            ScheduleCallback(setup, trainee.curriculum, self._log, self._mark),
            any(trainee.curriculum.settings.opponents)
            and OpponentsCallback(settings.snapshot_freq, settings.pool_size),
            SaveCallback(settings, self._save, lambda: self._folder.save_request, within_rollouts=leader is None),
            isinstance(setup.env, RLGymVecEnv) and RewardTermsCallback(),
            episodes,
            *self._metrics(),
            *self._users_callbacks,
            *self._callers_callbacks,
            leader,
            statistics,
        ]
        model.set_logger(self._log)
        steps_left = int(min(self._plan.end, MOST_STEPS)) - model.num_timesteps
        try:
            model.learn(steps_left, list(filter(None, callbacks)), self._log_interval(), reset_num_timesteps=False)
        except OutdatedSetup:
            self._log.dump(model.num_timesteps)
            self._log.before_each_line = lambda: None
            return False
        finally:
            episodes.flush()
            if leader is not None:
                leader.forget_unshared()
        return True

    def _log_interval(self) -> Any:
        settings = self._settings
        if settings.log_interval is not None:
            return settings.log_interval or None
        if isinstance(settings, OffPolicySettings):
            return 4 * self._trainee.setup.env.num_envs
        return 100 if isinstance(settings, A2CSettings) else 1

    def _save(self, is_asked: bool) -> None:
        file = self._trainee.save()
        if is_asked:
            self._console.say(f"Saved {file}, as asked.")

    def _report_distillation(self, progress: DistillationProgress) -> bool:
        self._console.report_distillation(progress, self._settings.distill_steps)
        return not self._stop.requested
