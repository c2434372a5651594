"""The training loop. Read `Trainer` from the top: it builds and restores, opens the run, and then loops."""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import SubprocVecEnv

from rlgym_sb3.agents.agent import Agent, TrainingSpec
from rlgym_sb3.agents.policy.spec import STOCK_CLASSES
from rlgym_sb3.agents.storage.writing import write_agent
from rlgym_sb3.algorithms.distillation.distill import DistillationProgress, distill
from rlgym_sb3.algorithms.ppo.algorithm import PPO, MaskablePPO
from rlgym_sb3.algorithms.ppo.precision import precision_on
from rlgym_sb3.common.atomic_files import writing
from rlgym_sb3.common.devices import note_on_an_idle_gpu
from rlgym_sb3.common.errors import CannotWriteError, TrainingError, UsageError
from rlgym_sb3.envs.agent_capture import agent_of, training_spec_in
from rlgym_sb3.envs.opponents.callback import OpponentsCallback
from rlgym_sb3.envs.passive_callback import PassiveCallback
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint, write_checkpoint
from rlgym_sb3.training.checkpoints.manager import CheckpointManager
from rlgym_sb3.training.checkpoints.replay_buffer import carry_over
from rlgym_sb3.training.checkpoints.restoring import load_checkpoint
from rlgym_sb3.training.config import algorithm_settings as schemas
from rlgym_sb3.training.config.values import MOST_STEPS
from rlgym_sb3.training.distributed.connection import Connection
from rlgym_sb3.training.distributed.leader import LeaderCallback, build_other_ranks
from rlgym_sb3.training.env_building import build_env, close_env, closed_on_error, constructors, past_of
from rlgym_sb3.training.evaluation.history import EvaluationHistory
from rlgym_sb3.training.evaluation.run_callback import RunEvaluationCallback
from rlgym_sb3.training.logs.console import TrainingConsole
from rlgym_sb3.training.logs.csv_logs import EpisodeLog
from rlgym_sb3.training.logs.log_files import MARK_KEY
from rlgym_sb3.training.logs.logger import open_log
from rlgym_sb3.training.logs.statistics import StatisticsCallback, metrics_callbacks
from rlgym_sb3.training.logs.time_split import TimeSplit
from rlgym_sb3.training.model_building import build_model, load_starting_state
from rlgym_sb3.training.runs.env_summary import summary_of_matches
from rlgym_sb3.training.runs.folder import RunFolder
from rlgym_sb3.training.runs.resume import apply_env_summary
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.sb3_loop import (
    collect_rollout,
    log_interval_of,
    log_rollout,
    prepare_to_learn,
    start_callback,
    update_model,
)
from rlgym_sb3.training.stopping import StopOnSignal


class Trainer:
    """One training of a run. Making it builds the env and the model and restores their state, and writes nothing.

    :param connection: The connection to the other ranks, if this is rank 0 of several.
    """

    def __init__(self, config: RunConfig, connection: Connection | None = None) -> None:
        self.config, self._connection = config, connection
        self._rank = connection.rank if connection else None
        self.curriculum = config.curriculum()
        self._is_env_sound = True

        self.env = build_env(config, self.curriculum, config.steps, self._rank)
        if isinstance(self.env, RLGymVecEnv) and not isinstance(config.source, Task):
            # A factory's weights are known only now, and an edit to them wins over older settings.
            with closed_on_error(self.env):
                apply_env_summary(config, summary_of_matches(self.env))
                self.curriculum = config.curriculum()
        self._state = config.checkpoint_state()
        self.model, self._scheduler = build_model(
            config, self.env, self.curriculum, config.steps, self._rank, check_stages=True
        )
        with closed_on_error(self.model.env):
            self.why_no_agent = self._try_to_make_an_agent()
            self._pool = load_starting_state(config, self.model, self._agent())

    def run(
        self, open_folder: Callable[[], RunFolder], console: TrainingConsole, callbacks: Sequence[BaseCallback] = ()
    ) -> RunFolder:
        """Train until the budget is spent, a signal arrives or something fails, and save in each case.

        :param open_folder: Gives the run's folder, locked. It is called last, so that a mistake changes no folder.
        :param callbacks: They are called after those that the settings name.
        """
        config, self._console, self._time_split = self.config, console, TimeSplit(console.say)
        with ExitStack() as stack:
            self._evaluation = self._make_evaluation()
            if self._evaluation is not None:
                stack.enter_context(closing(self._evaluation))
            self._users_callbacks = [*self._make_users_callbacks(), *callbacks]
            if self._connection is not None:
                build_other_ranks(self._connection, config, self.curriculum, self.model)
            self._stop = stack.enter_context(StopOnSignal(is_a_rank=self._connection is not None))

            self._folder = folder = open_folder()
            self._checkpoints = CheckpointManager(config, folder, self._write, console.say)
            self._log = open_log(config, folder, console, stack)
            if self._evaluation is not None:
                self._evaluation.take_folder(folder, config.steps, folder.aside)
            else:
                with writing(folder.path):
                    EvaluationHistory(folder, config.steps, folder.aside)  # which sets aside the rows that are undone
            self._announce()

            with self._saving_at_the_end():
                if config.teacher is not None and config.checkpoint is None and config.settings.distill_steps:
                    distill(config.teacher, self.model, config.settings.distill_steps, self._report_distillation)
                self._checkpoints.save(self.model.num_timesteps)
                console.open_bar(config.steps, config.end)
                while not (self._stop.requested or self._learn()):
                    self._rebuild()
        return folder

    def _learn(self) -> bool:
        """The loop. It returns True when the training is over, and False when it needs an env of another size."""
        model, curriculum, scheduler, evaluation = self.model, self.curriculum, self._scheduler, self._evaluation
        end, log_interval = int(min(self.config.end, MOST_STEPS)), log_interval_of(self.config.settings, model.n_envs)
        iteration = 0
        with self._callbacks() as callbacks:
            model.set_logger(self._log)
            callback = prepare_to_learn(model, end, callbacks)
            scheduler.set_exploration(model)
            if evaluation is not None:
                evaluation.init_callback(model)
                start_callback(evaluation)
            start_callback(callback, log_interval)

            while (steps := model.num_timesteps) < min(end, self.config.stops_at):
                # Evaluate, if that is due. It comes first, so that a stage which waits for a rating ends at once.
                if evaluation is not None:
                    evaluation.on_rollout_start()

                # Set the scheduled values.
                if scheduler.is_due(steps):
                    if curriculum.until and curriculum.until.metric:
                        self._log.warn_if_never_logged(curriculum.until.metric)
                    if curriculum.advance(steps, self._log.take_latest()):
                        self._log_event(f"Now in {curriculum.stage_title}")
                    values = curriculum.values(steps)
                    if scheduler.needs_new_env(values):
                        return False
                    scheduler.apply(model, values)
                    scheduler.record(self._log, values)
                scheduler.set_gradient_steps(model)

                # Save, if that is due.
                self._checkpoints.stop_if_diverged(model)
                self._checkpoints.save_if_due(steps)

                # Collect, log and update. As in SB3, an update's losses are in the next rollout's line.
                # A stop comes first, since it may have ended workers that an evaluation shared with the opponents.
                if self._stop.requested or not collect_rollout(model, callback, log_interval):
                    break
                iteration += 1
                log_rollout(model, iteration, log_interval)
                with self._time_split.updating():
                    update_model(model, steps, end, self._state.critic_warm_up_end)
                if self._connection is not None:
                    self._connection.is_updating = False

            if evaluation is not None:
                evaluation.on_training_end()
            callback.on_training_end()
        return True

    @contextmanager
    def _callbacks(self) -> Iterator[list[BaseCallback]]:
        """What must see each step of a rollout, for as long as the present env lasts."""
        config, settings = self.config, self.config.settings
        # The pool is the trainer's, so that it lasts through a time in which `past` has no matches.
        if past := past_of(self.env):
            past.pool = self._pool
        episodes = EpisodeLog(self._folder, config.env_id, settings.monitor_kwargs.get("info_keywords", ()))
        statistics = StatisticsCallback(self._log, self._time_split)
        callbacks: list[BaseCallback] = [_AfterStep(self._after_step)]
        if self.curriculum.settings.opponents:
            callbacks.append(OpponentsCallback(settings.snapshot_freq, settings.pool_size))
        callbacks += [episodes, *metrics_callbacks(self.env, config), *self._users_callbacks]
        with ExitStack() as stack:
            stack.callback(episodes.flush)
            if self._connection is not None:
                logs = (episodes, statistics, self._console.say)
                leader = LeaderCallback(
                    self._connection, self.model, self._state.critic_warm_up_end, self.curriculum, self._stop, *logs
                )
                stack.callback(leader.forget_unshared)
                callbacks.append(leader)
            yield [*callbacks, statistics]

    def _after_step(self) -> bool:
        """A long rollout must not hold up a checkpoint or a stop. Several ranks can save only between rollouts."""
        buffer = getattr(self.model, "rollout_buffer", None)
        # After a rollout's last step, a checkpoint waits for the update that those steps are about to buy.
        if self._connection is None and (buffer is None or buffer.pos < buffer.buffer_size - 1):
            self._checkpoints.save_if_due(self.model.num_timesteps)
        return not self._stop.requested

    def _rebuild(self) -> None:
        """Through a checkpoint, as a resume would, so that there is one way to carry the state over."""
        config, steps = self.config, self.model.num_timesteps
        self._log.dump(steps)
        self._log.before_each_line = lambda: None
        checkpoint = Checkpoint(self._checkpoints.save(steps))
        self.close()
        env = build_env(config, self.curriculum, steps, self._rank)
        model, scheduler = build_model(config, env, self.curriculum, steps, self._rank)
        with closed_on_error(env):
            load_checkpoint(model, checkpoint)
            if (replay_buffer := getattr(self.model, "replay_buffer", None)) is not None:
                carry_over(replay_buffer, model)
        # Only now, since it is the trained model that must be saved if any of that fails.
        self.env, self._scheduler, self.model = env, scheduler, model
        if self._connection is not None:
            build_other_ranks(self._connection, config, self.curriculum, model)

    @contextmanager
    def _saving_at_the_end(self) -> Iterator[None]:
        started, has_ended_well = time.perf_counter(), False
        try:
            with suppress(KeyboardInterrupt):
                yield
                has_ended_well = True
        except (EOFError, ConnectionError) as error:
            if not isinstance(self.env, SubprocVecEnv):
                raise
            if not self._stop.requested:  # A terminal's Ctrl-C ends its processes too.
                raise TrainingError("the process of one of the envs has ended, for the reason above") from error
        finally:
            self._stop.may_interrupt, self._is_env_sound = False, has_ended_well
            steps = self.model.num_timesteps
            if not has_ended_well:
                self._log.before_each_line = lambda: None
            try:
                self._checkpoints.save_last(self.model, self._agent)
            finally:
                self._log.dump(steps)  # The last update's losses wait for a rollout that never comes.
                self._console.close()
            speed = (steps - self.config.steps) / (time.perf_counter() - started)
            self._console.say(
                f"Saved {self._folder.model_file} after {steps:,} steps, at {speed:,.0f} steps/s overall."
            )

    def _write(self, file: Path, with_buffer: bool = False) -> None:
        """Write the present state of the training as one checkpoint."""
        if self._is_env_sound and not self.why_no_agent:
            try:
                self._training_spec = self._read_training_spec()
            except UsageError as error:
                warnings.warn(f"The agent has the components of the last checkpoint. {error}", stacklevel=2)
        now = {"steps": self.model.num_timesteps, "progress": self.curriculum.progress, "run": self._folder.record}
        state = self._state.model_copy(update=now | {"branch": self.config.branch})
        buffer = getattr(self.model, "replay_buffer", None) if with_buffer else None
        write_checkpoint(file, self.model, state, self._agent(), self._pool, buffer)

    def _agent(self) -> Agent | None:
        """The model as an agent, with the env's components as last read. None for the reason in `why_no_agent`."""
        return None if self.why_no_agent else agent_of(self.model, training_spec=self._training_spec)

    def reset_reward_norm(self) -> None:
        """Forget the scale of the returns, as `--reset-reward-norm` asks."""
        normalizer = self.model.get_vec_normalize_env()
        if normalizer is None or not normalizer.norm_reward:
            raise UsageError("--reset-reward-norm: this run does not normalise its rewards")
        normalizer.ret_rms = RunningMeanStd(shape=())
        self.config.changes.append("the return normaliser is reset")

    def warm_up_critic(self, steps: int) -> None:
        """Let only the critic learn for the next `steps`, as `--warm-up-critic` asks."""
        if isinstance(self.config.settings, schemas.QLearningSettings):
            raise UsageError(f"--warm-up-critic: {self.config.record.algo} has no actor to hold still")
        self._state.critic_warm_up_end = self.model.num_timesteps + steps
        self.config.changes.append(f"only the critic learns until step {self._state.critic_warm_up_end:,}")

    def close(self) -> None:
        close_env(self.model.env)

    def _try_to_make_an_agent(self) -> str | None:
        """Returns why there can be none. Such a model can still be trained and saved."""
        try:
            self._training_spec = self._read_training_spec()
            # A write that is refused now says nothing about the agent, nor about later writes.
            with suppress(CannotWriteError), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                write_agent(agent_of(self.model, training_spec=self._training_spec), Path(folder, "agent"))
        except UsageError as error:
            return str(error)
        return None

    def _read_training_spec(self) -> TrainingSpec:
        spec = training_spec_in(self.env, isinstance(self.model, MaskablePPO))
        return replace(spec, public_teacher=self.config.record.public_teacher)

    def _make_evaluation(self) -> RunEvaluationCallback | None:
        config, settings = self.config, self.config.settings
        if self.why_no_agent:
            if settings.eval_freq:
                raise UsageError(f"eval_freq: evaluation needs an agent. {self.why_no_agent}")
            config.notes.append(f"This run has no agent, and so no evaluation. {self.why_no_agent}")
        elif settings.eval_freq != 0:
            hooks = (self._write, self._note_evaluation)
            return RunEvaluationCallback(config, self.model, self.curriculum, *hooks, self._console)
        if settings.eval_clip:
            config.notes.append("eval_clip: this run has no evaluation, and so no clips.")
        for stage in settings.stages[self.curriculum.progress.stage :]:
            if stage.until and (metric := stage.until.metric or "").startswith(("eval/", "eval_game/")):
                raise UsageError(f"stages: one waits for {metric}, and this run has no evaluation")
        return None

    def _note_evaluation(self, steps: int | None) -> None:
        self._state.evaluated_at = steps

    def _make_users_callbacks(self) -> list[BaseCallback]:
        config = self.config
        callbacks = [make() for make in constructors("callback", config.settings.callback)]
        for callback in callbacks:
            if not isinstance(callback, BaseCallback):
                raise UsageError(f"callback: {type(callback).__name__} is not one of SB3's callbacks")
        if callbacks and self._connection is not None:
            config.notes.append("callback: each runs in rank 0 alone, and reaches only that rank's matches.")
        metrics_callbacks(self.env, config)  # which checks a task's function
        return callbacks

    def _announce(self) -> None:
        config, env = self.config, self.env
        size = f"{env.num_envs} envs"
        if isinstance(env, RLGymVecEnv):
            size = f"{env.n_matches} matches, {env.num_envs} rows, {env.n_workers} workers"
        if self._connection is not None:
            size = f"{self._connection.size} ranks, each with {size}"
        learner = f"{(model := self.model).device}"
        if model.device.type == "cpu":
            learner += f" with {torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)}"
        if isinstance(model, PPO | MaskablePPO) and model.env is not None:
            learner += f", {precision_on(model.device, model.precision)}"
            learner += f", {n_groups} groups" if (n_groups := model.groups_in(model.env)) > 1 else ""
        for note in filter(None, [*config.notes, note_on_an_idle_gpu(config.settings.device)]):
            self._console.say(note)
        self._console.say(
            f"Training {config.record.algo} on {config.env_id} with seed {config.record.seed}: {size}, "
            f"{learner}. Ctrl-C stops and saves.\nRun folder: {self._folder.path}"
        )
        parts = self.model.policy, self.model.policy.features_extractor
        is_stock = all(type(part) in STOCK_CLASSES.values() for part in parts)
        if not is_stock and (reason := getattr(self.model, "slow_path_reason", None)):
            self._console.say(f"This network misses some of PPO's optimisations: {reason}.")
        if aside := self._folder.aside.name:
            self._console.say(f"What this start replaces is kept in {aside}.")
        if config.changes:
            self._log_event(f"Changed: {'; '.join(config.changes)}")

    def _log_event(self, event: str) -> None:
        """On the console and in the logs."""
        steps = self.model.num_timesteps
        self._console.say(f"{steps:>11,} steps | {event}")
        self._log.record(MARK_KEY, event)
        self._log.dump(steps)

    def _report_distillation(self, progress: DistillationProgress) -> bool:
        self._console.report_distillation(progress, self.config.settings.distill_steps)
        return not self._stop.requested


class _AfterStep(PassiveCallback):
    """:param function: Returns whether to go on."""

    def __init__(self, function: Callable[[], bool]) -> None:
        super().__init__()
        self._function = function

    def _on_step(self) -> bool:
        return self._function()
