"""An env and a model for it, as a run's settings ask for at some step."""

import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rlgym.rocket_league.common_values import TICKS_PER_SECOND
from stable_baselines3.common.utils import FloatSchedule
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv

from rlgym_sb3.agents.agent import Agent, TrainingSpec
from rlgym_sb3.agents.players.checks import try_out
from rlgym_sb3.agents.storage.writing import write_agent
from rlgym_sb3.backends.workers.published_info import publish
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.agent_capture import agent_of, training_spec_in
from rlgym_sb3.envs.opponents.assignment import OpponentAssignment
from rlgym_sb3.envs.opponents.snapshot_pool import SnapshotPool
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.envs.weights import checked_weights
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training import env_building
from rlgym_sb3.training.algorithms import Algorithm
from rlgym_sb3.training.config.algorithm_settings import MaskablePPOSettings
from rlgym_sb3.training.config.settings import MIXES
from rlgym_sb3.training.curriculum import Curriculum, ScheduledValues
from rlgym_sb3.training.distributed.rank import Rank
from rlgym_sb3.training.env_names import EnvSource

_FIXED_IN_BUFFERS = ("n_steps", "rollout_steps", "batch_size")


class Setup:
    """It lasts until the number of rows or the size of a rollout or a batch must change."""

    def __init__(
        self,
        algorithm: Algorithm,
        source: EnvSource,
        curriculum: Curriculum,
        steps: int,
        seed: int,
        is_first: bool,
        rank: Rank | None = None,
        on_open: Callable[[RLGymVecEnv], Curriculum] | None = None,
    ) -> None:
        """:param on_open: Sees a factory's env before any weight is set, and gives the curriculum to go on with."""
        self._source, self._curriculum = source, curriculum
        self._built_for, self._applied = curriculum.settings, curriculum.values(steps)
        settings, values, remaining = self._built_for, self._applied, curriculum.remaining
        for own in curriculum.by_stage:
            env_building.check_keys_apply(source, own)
        # Or a resumed run would play the same starts again.
        own_seed = int(np.random.SeedSequence([seed, steps]).generate_state(1)[0] // 2) if steps else seed
        if rank is not None:
            remaining = [rank.share_of(own, has_matches=not isinstance(source, str)) for own in remaining]
            settings, own_seed = remaining[0], rank.seed(own_seed)
        self.env: VecEnv
        if isinstance(source, str):
            self.env = env_building.open_gymnasium(source, settings)
        else:
            self.env = env_building.open_matches(
                source, settings, values.opponents, curriculum.shared_info(values, steps), own_seed, rank
            )
        try:
            self._training_spec: TrainingSpec | None = None
            self.why_no_agent: str | None = None
            if on_open is not None and isinstance(self.env, RLGymVecEnv) and not isinstance(source, Task):
                self._curriculum = on_open(self.env)
                self._applied = values = self._curriculum.values(steps)
            self._check_mixes()
            self._set_weights(values, {}, {})
            self._is_masked = isinstance(settings, MaskablePPOSettings)
            with self._doing_without_an_agent():
                self._training_spec = training_spec_in(self.env, self._is_masked)
            wrapped = env_building.wrapped(self.env, settings)
            # At a rebuild, the memory that the last setup still holds would count against this one.
            for own in remaining if is_first else ():
                algorithm.check(wrapped, own)
                if own.half_life is not None:
                    self._seconds_a_step()
            self.model = algorithm.build(wrapped, settings, self._for_sb3(values), own_seed)
            self.model.seed, self.model.num_timesteps = seed, steps
            self.set_hyperparams(values)
            with self._doing_without_an_agent(), tempfile.TemporaryDirectory() as trial:
                if agent := self.agent(is_env_sound=False):
                    write_agent(agent, Path(trial, "agent"))
        except BaseException:
            self.env.close()
            raise

    @property
    def past(self) -> SnapshotPool | None:
        return self.env._past if isinstance(self.env, RLGymVecEnv) else None

    def agent(self, is_env_sound: bool = True) -> Agent | None:
        """:param is_env_sound: If not, the components are those that were last read."""
        if self.why_no_agent is not None:
            return None
        if is_env_sound:
            try:
                self._training_spec = training_spec_in(self.env, self._is_masked)
            except UsageError as error:
                warnings.warn(f"The agent has the components of the last checkpoint. {error}", stacklevel=2)
        return agent_of(self.model, training_spec=self._training_spec)

    def is_outdated_by(self, values: ScheduledValues) -> bool:
        before, now = self._built_for, self._curriculum.settings
        shares = [{name: share for name, share in own.opponents.items() if share} for own in (values, self._applied)]
        return shares[0] != shares[1] or any(getattr(before, k, 0) != getattr(now, k, 0) for k in _FIXED_IN_BUFFERS)

    def set_hyperparams(self, values: ScheduledValues) -> None:
        """As constants, so that stock SB3 can load the model."""
        model: Any = self.model
        for key, value in self._for_sb3(values).items():
            setattr(model, key, FloatSchedule(value) if key.startswith("clip_range") and value is not None else value)
        model.lr_schedule = FloatSchedule(model.learning_rate)
        if n_epochs := getattr(self._curriculum.settings, "n_epochs", None):
            model.n_epochs = n_epochs
        buffer = getattr(model, "rollout_buffer", None) or model.replay_buffer
        for owner in (buffer, model.get_vec_normalize_env()):
            for key in ("gamma", "gae_lambda"):
                if key in getattr(owner, "__dict__", ()):
                    setattr(owner, key, getattr(model, key))

    def update_env(self, values: ScheduledValues) -> None:
        if isinstance(self.env, RLGymVecEnv):
            self._set_weights(values, self._applied.reward_weights, self._applied.start_weights)
            if not isinstance(self._source, Task):
                self.env._call(partial(publish, self._curriculum.shared_info(values, self.model.num_timesteps)), None)
        self._applied = values._replace(opponents=self._applied.opponents)

    def close(self) -> None:
        if isinstance(self.env, SubprocVecEnv) and (
            self.env.waiting or not all(own.is_alive() for own in self.env.processes)
        ):
            # After a fault or a signal, its own close() would wait for answers that never come.
            for process in self.env.processes:
                process.kill()
                process.join()
            self.env.closed = True
        (self.model.env or self.env).close()

    @contextmanager
    def _doing_without_an_agent(self) -> Iterator[None]:
        """The model can still be trained and saved."""
        try:
            yield
        except UsageError as error:
            self.why_no_agent = str(error)

    def _for_sb3(self, values: ScheduledValues) -> dict[str, Any]:
        hyperparams = dict(values.hyperparams)
        if (half_life := hyperparams.pop("half_life")) is not None:
            hyperparams["gamma"] = 0.5 ** (self._seconds_a_step() / half_life)
        return hyperparams

    def _seconds_a_step(self) -> float:
        if isinstance(self._source, Task):
            return float(self._source.tick_skip / TICKS_PER_SECOND)
        if self._training_spec is not None and self._training_spec.game is not None:
            return float(self._training_spec.game.tick_skip / TICKS_PER_SECOND)
        if isinstance(self._source, str) and self.env.has_attr("dt"):
            return float(self.env.get_attr("dt", 0)[0])
        raise UsageError("half_life needs the length of a step, which this env does not tell: give gamma")

    def _set_weights(self, values: ScheduledValues, rewards: Mapping[str, float], starts: Mapping[str, float]) -> None:
        """Unless they are still `rewards` and `starts`. One that a stage has taken out is the env's own again."""
        if isinstance(self.env, RLGymVecEnv):
            if values.reward_weights != rewards:
                own = {name: self._own_weights["reward_weights"][name] for name in rewards}
                self.env.set_reward_weights(own | values.reward_weights)
            if values.start_weights != starts:
                own = {name: self._own_weights["start_weights"][name] for name in starts}
                self.env.set_start_weights(own | values.start_weights)

    def _check_mixes(self) -> None:
        """Those of later stages too, which would otherwise fail days in."""
        if not isinstance(env := self.env, RLGymVecEnv):
            return
        names = {mix: {name: 1 for own in self._curriculum.remaining for name in getattr(own, mix)} for mix in MIXES}
        self._own_weights: dict[str, dict[str, float]] = {}
        if names["reward_weights"]:
            self._own_weights["reward_weights"] = own = env.reward_weights()
            _check_names("reward_weights", "rewards", names["reward_weights"], own)
        if names["start_weights"]:
            self._own_weights["start_weights"] = own = env.start_weights()
            _check_names("start_weights", "starts", names["start_weights"], own)
            self._curriculum.check_starts(own)
        for name in (name for name in names["opponents"] if not self._applied.opponents.get(name)):
            for opponent in OpponentAssignment({name: 1}).matches_of([env._origin.shape]):
                if not isinstance(opponent, str) and env._origin.shape:
                    try_out(opponent, env._origin.shape)


def _check_names(key: str, mix: Any, names: Mapping[str, Any], current: Mapping[str, float]) -> None:
    try:
        checked_weights(mix, dict.fromkeys(names, 1), current, {})
    except UsageError as error:
        raise UsageError(f"{key}: {error}") from None
