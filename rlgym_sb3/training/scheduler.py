"""Puts a curriculum's present values into an env, its model and the log."""

import math
from contextlib import suppress
from functools import partial
from typing import Any, cast

from rlgym.rocket_league.common_values import TICKS_PER_SECOND
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import FloatSchedule, LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.players.checks import try_out
from rlgym_sb3.backends.base import Mix
from rlgym_sb3.backends.workers.published_info import publish
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.log_keys import record_latest
from rlgym_sb3.envs.agent_capture import training_spec_in
from rlgym_sb3.envs.opponents.assignment import OpponentAssignment
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.envs.weights import checked_weights
from rlgym_sb3.tasks.parameters import parameters_of, spelled_out, with_parameters
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.algorithms import resize
from rlgym_sb3.training.config.algorithm_settings import AlgorithmSettings, OffPolicySettings, QLearningSettings
from rlgym_sb3.training.config.schedules import Constant
from rlgym_sb3.training.config.settings import MIXES
from rlgym_sb3.training.config.values import naming_setting
from rlgym_sb3.training.curriculum import Curriculum, ScheduledValues
from rlgym_sb3.training.distributed.rank import Rank
from rlgym_sb3.training.env_names import EnvSource
from rlgym_sb3.training.runs.env_summary import WEIGHTS

# Telling the workers costs about a step, and an off-policy rollout may be no longer.
_STEPS_OF_A_ROW_BETWEEN_UPDATES = 8
_SETTERS = {"reward_weights": RLGymVecEnv.set_reward_weights, "start_weights": RLGymVecEnv.set_start_weights}


class Scheduler:
    """It lasts as long as its env. Making one checks the later stages, which would otherwise fail days in.

    :param env: The env without its wrappers, as it was built for the step count `steps`.
    """

    def __init__(self, source: EnvSource, env: VecEnv, curriculum: Curriculum, steps: int, rank: Rank | None) -> None:
        self._source, self._env, self.curriculum, self._rank = source, env, curriculum, rank
        self.values = curriculum.values(steps)
        """Those that the env has."""
        self._stage, self._envs_asked = curriculum.progress.stage, curriculum.settings.envs_asked
        self._env_updated_at = -math.inf
        self._rollout_start, self._updates_owed = steps, 0.0
        self._default_weights: dict[str, dict[str, float]] = {}
        if isinstance(curriculum.settings, QLearningSettings):
            curriculum.exploration_span()
        if isinstance(env, RLGymVecEnv):
            self._check_weights(env)
            self._check_opponents(env)
            if isinstance(source, Task):
                self._check_parameters(source)
            self._update_env(env, self.values, ScheduledValues({}, **{mix: {} for mix in MIXES}))
        if any(settings.half_life is not None for settings in curriculum.remaining):
            self._seconds_a_step = _seconds_a_step(source, env)

    @property
    def stages(self) -> list[AlgorithmSettings]:
        """This rank's settings, in the present stage and in those to come."""
        stages = self.curriculum.remaining
        return [self._rank.share_of(settings) for settings in stages] if self._rank else stages

    def is_due(self, steps: int) -> bool:
        """Whether to apply new values before the rollout that begins now."""
        return not isinstance(self.curriculum.settings, OffPolicySettings) or self._is_env_due(steps)

    def needs_new_env(self, values: ScheduledValues) -> bool:
        """Whether its size must change. An opponent's cars have no rows, so other shares do that too."""
        if self.curriculum.settings.envs_asked != self._envs_asked:
            return True
        names = {*values.opponents, *self.values.opponents}
        return any(values.opponents.get(name, 0) != self.values.opponents.get(name, 0) for name in names)

    def apply(self, model: Any, values: ScheduledValues) -> None:
        """Give the model and the env these values, and the sizes of the present stage."""
        steps, env = model.num_timesteps, self._env
        if is_new_stage := self._stage != self.curriculum.progress.stage:
            self._stage = self.curriculum.progress.stage
            resize(model, self.stages[0])
        self.set_hyperparams(model, values)
        if is_new_stage or self._is_env_due(steps):
            if isinstance(env, RLGymVecEnv):
                self._update_env(env, values, self.values)
                if not isinstance(self._source, Task):
                    env._call(partial(publish, self.curriculum.shared_info(values, steps)), None)
            self.values, self._env_updated_at = values, steps

    def record(self, log: Logger, values: ScheduledValues) -> None:
        """A hyperparameter is left out of the log if it is the same number for the whole run."""
        if has_stages := len(self.curriculum.by_stage) > 1:
            log.record("curriculum/stage", self._stage)
        for key, value in values.hyperparams.items():
            if has_stages or not isinstance(getattr(self.curriculum.settings, key), Constant):
                record_latest(log, "curriculum", key, value)
        for mix in MIXES:
            for name, value in getattr(values, mix).items():
                record_latest(log, mix if mix != "opponents" else "opponent_shares", name, value)

    def hyperparams(self, values: ScheduledValues) -> dict[str, Any]:
        """By the names of SB3's arguments."""
        hyperparams = dict(values.hyperparams)
        if (half_life := hyperparams.pop("half_life")) is not None:
            hyperparams["gamma"] = 0.5 ** (self._seconds_a_step / half_life)
        return hyperparams

    def set_hyperparams(self, model: Any, values: ScheduledValues) -> None:
        """As constants, so that stock SB3 can load the model."""
        for key, value in self.hyperparams(values).items():
            setattr(model, key, FloatSchedule(value) if key.startswith("clip_range") and value is not None else value)
        model.lr_schedule = FloatSchedule(model.learning_rate)
        if n_epochs := getattr(self.curriculum.settings, "n_epochs", None):
            model.n_epochs = n_epochs
        buffer = getattr(model, "rollout_buffer", None) or model.replay_buffer
        for owner in (buffer, model.get_vec_normalize_env()):
            for key in ("gamma", "gae_lambda"):
                if key in getattr(owner, "__dict__", ()):
                    setattr(owner, key, getattr(model, key))

    def set_exploration(self, model: Any) -> None:
        """For a Q-learner, once it knows the step count at which the training ends."""
        if isinstance(settings := self.curriculum.settings, QLearningSettings):
            (start, end), floor = self.curriculum.exploration_span(), settings.exploration_final_eps
            # SB3's line begins at step 0, so it is drawn back to there.
            top = floor + (settings.exploration_initial_eps - floor) * (end / (end - start) if end > start else 1)
            model.exploration_fraction = end / model._total_timesteps
            model.exploration_schedule = LinearSchedule(top, floor, model.exploration_fraction)
            model.exploration_rate = model.exploration_schedule(model._current_progress_remaining)

    def set_gradient_steps(self, model: Any) -> None:
        """For an off-policy algorithm, before every rollout."""
        if not isinstance(settings := self.curriculum.settings, OffPolicySettings):
            return
        rows, (period, unit) = model.n_envs, model.train_freq
        if settings.update_ratio is None:
            # SB3's one update for a step of all rows together would leave hundreds of rows almost untrained.
            usual = rows if isinstance(self._env, RLGymVecEnv) and unit.value == "step" else 1
            model.gradient_steps = usual if settings.gradient_steps is None else settings.gradient_steps
        else:
            # How long a rollout of whole episodes will be is not known, so the last one stands in for it.
            steps = period * rows if unit.value == "step" else model.num_timesteps - self._rollout_start
            self._updates_owed += settings.update_ratio * steps
            model.gradient_steps, self._updates_owed = int(self._updates_owed), self._updates_owed % 1
        self._rollout_start = model.num_timesteps
        # After a resume, a buffer that was not saved fills again, and with the policy's actions, not random ones.
        buffer = model.replay_buffer
        is_refilling = not buffer.full and (buffer.pos + period) * rows < settings.learning_starts
        if is_refilling and model.num_timesteps >= settings.learning_starts:
            model.gradient_steps = 0

    def _is_env_due(self, steps: int) -> bool:
        return steps - self._env_updated_at >= _STEPS_OF_A_ROW_BETWEEN_UPDATES * self._env.num_envs

    def _update_env(self, env: RLGymVecEnv, values: ScheduledValues, before: ScheduledValues) -> None:
        """A value that a stage has taken out returns to the env's default."""
        for mix, set_weights in _SETTERS.items():
            if (weights := getattr(values, mix)) != getattr(before, mix):
                set_weights(env, {name: self._default_weights[mix][name] for name in getattr(before, mix)} | weights)
        if isinstance(task := self._source, Task) and values.task_parameters != before.task_parameters:
            in_task = parameters_of(task)
            defaults = {name: in_task[name] for name in spelled_out(task, before.task_parameters)}
            env.set_task_parameters(defaults | spelled_out(task, values.task_parameters))

    def _check_parameters(self, task: Task) -> None:
        for settings in self.curriculum.remaining:
            for values in self.curriculum.corners("task_parameters", settings.task_parameters).values():
                with naming_setting("task_parameters"):
                    with_parameters(task, values)

    def _check_weights(self, env: RLGymVecEnv) -> None:
        for key, mix in WEIGHTS.items():
            if names := self._names_in(key):
                self._default_weights[key] = defaults = getattr(env, key)()
                with naming_setting(key):
                    checked_weights(cast(Mix, mix), dict.fromkeys(names, 1), defaults, {})
        if "start_weights" in self._default_weights:
            self.curriculum.check_starts(self._default_weights["start_weights"])

    def _check_opponents(self, env: RLGymVecEnv) -> None:
        """The env has tried those that play now."""
        for name in self._names_in("opponents"):
            if not self.values.opponents.get(name):
                for opponent in OpponentAssignment({name: 1}).matches_of([env._origin.shape]):
                    if not isinstance(opponent, str) and env._origin.shape:
                        try_out(opponent, env._origin.shape)

    def _names_in(self, mix: str) -> list[str]:
        return list(dict.fromkeys(name for settings in self.curriculum.remaining for name in getattr(settings, mix)))


def _seconds_a_step(source: EnvSource, env: VecEnv) -> float:
    if isinstance(source, Task):
        return float(source.tick_skip / TICKS_PER_SECOND)
    if isinstance(source, str) and env.has_attr("dt"):
        return float(env.get_attr("dt", 0)[0])
    with suppress(UsageError):  # An env whose components cannot be read tells no length either.
        if game := training_spec_in(env, is_masked=False).game:
            return float(game.tick_skip / TICKS_PER_SECOND)
    raise UsageError("half_life needs the length of a step, which this env does not tell: give gamma")
