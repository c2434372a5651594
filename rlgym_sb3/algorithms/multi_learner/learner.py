"""One model's part in a run: its stock `learn()`, and then play until the others have finished."""

import contextvars
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, NoReturn

import numpy as np
import torch
from greenlet import getcurrent, greenlet
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rlgym_sb3.agents.policy.module import PolicyModule, lstm_states_in, memory_of
from rlgym_sb3.agents.policy.preprocessing import Memory
from rlgym_sb3.backends.buffers import Array, Observations
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.split_env import GroupEnv

_EVALUATION_ADVICE = "An evaluation needs an env of its own."


class _WatchedCallbacks(CallbackList):
    """`learn()` does not tell why it returned."""

    is_training = False
    asked_to_stop = False

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self.is_training = True

    def _on_step(self) -> bool:
        self.asked_to_stop = not super()._on_step()
        return not self.asked_to_stop

    def _on_training_end(self) -> None:
        self.is_training = False
        super()._on_training_end()


class Learner:
    """Drives the model's view. A turn takes it from one step's `result` to the `actions` of the next.

    `learn()` runs in a greenlet, which lets it wait in the middle of a step while the other models take their turns.

    :param budget: The steps to learn for, or None for a frozen model.
    """

    actions: Array
    result: VecEnvStepReturn

    def __init__(
        self,
        name: str,
        model: BaseAlgorithm,
        view: GroupEnv,
        budget: int | None,
        callbacks: list[BaseCallback],
        reset_num_timesteps: bool,
    ) -> None:
        assert model.env is not None
        self.name, self.model, self.view = name, model, view
        self.env: VecEnv = model.env
        self.is_learning = budget is not None
        self._budget, self._reset_num_timesteps = budget, reset_num_timesteps
        self._callbacks = _WatchedCallbacks(callbacks)
        self._first_observations: Observations | None = None
        self._greenlet = greenlet(self._play)
        self._greenlet.gr_context = contextvars.copy_context()

    @property
    def asked_to_stop(self) -> bool:
        return self._callbacks.asked_to_stop

    def restart_from(self, observations: Observations) -> None:
        """Make the model reset its wrappers, and find these behind them."""
        self.model._last_obs = None
        self._first_observations = observations

    def take_turn(self) -> None:
        with self._naming_errors():
            self._greenlet.switch()
            if self.view.shared.was_reset_directly():
                raise UsageError(f"The env was reset while the models were playing. {_EVALUATION_ADVICE}")

    def cancel(self) -> None:
        """Unwind whatever is waiting for its next turn."""
        self._greenlet.throw()

    def end_training(self) -> None:
        """Tell the callbacks that it is over, as `learn()` would have if it had been one of them that said so."""
        if self._callbacks.is_training:
            with self._naming_errors():
                self._callbacks.on_training_end()

    def reset(self) -> Observations:
        self._require_turn()
        observations, self._first_observations = self._first_observations, None
        if observations is None:
            raise UsageError(
                f"The view {self.view.name!r} cannot be reset while the models are playing, as that would end the "
                f"others' episodes too. {_EVALUATION_ADVICE}"
            )
        return observations

    def step(self, actions: Array) -> VecEnvStepReturn:
        self._require_turn()
        self.actions = actions
        assert self._greenlet.parent is not None
        with torch.inference_mode(False):  # The models share a thread, and so would share one's `no_grad`.
            self._greenlet.parent.switch()
        return self.result

    def _play(self) -> None:
        if self._budget is not None:
            self.model.learn(
                self._budget, self._callbacks, tb_log_name=self.name, reset_num_timesteps=self._reset_num_timesteps
            )
            self.is_learning = False
        if not self.asked_to_stop:
            _act_until_cancelled(self.model, self.env)

    def _require_turn(self) -> None:
        if getcurrent() is not self._greenlet:
            raise UsageError(
                f"Only {self.name!r} can step or reset the view {self.view.name!r} while the models are playing. "
                f"{_EVALUATION_ADVICE}"
            )

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        """The exception stays the same, so that its type and its traceback are kept."""
        try:
            yield
        except (Exception, SystemExit) as error:
            note = f"This came from the model {self.name!r} ({type(self.model).__name__}) in learn_together."
            vars(error).setdefault("__notes__", []).append(note)
            if sys.version_info < (3, 11):  # Its tracebacks do not show notes.
                print(note, file=sys.stderr)
            raise


def _act_until_cancelled(model: Any, env: VecEnv) -> NoReturn:
    """Its place in the episodes is kept in the attributes that `learn()` uses, so either can take over."""
    model.policy.set_training_mode(False)
    policy = PolicyModule(model.policy)
    rng = np.random.default_rng(int(torch.randint(2**62, ())))  # It follows the model's seed.
    with _statistics_fixed(env):
        if model._last_obs is None:
            _note_place(model, env.reset(), np.ones(env.num_envs, bool))
        while True:
            actions, memory = _decide(model, policy, env, rng)
            observations, _, dones, _ = env.step(actions)
            # Only now, since the last decision of a run is never played.
            _note_place(model, observations, dones)
            if policy.is_recurrent:
                model._last_lstm_states = lstm_states_in(memory)


@torch.no_grad()
def _decide(model: Any, policy: PolicyModule, env: VecEnv, rng: np.random.Generator) -> tuple[Array, Memory]:
    """The actions, drawn as in training, and the next memory."""
    if not hasattr(getattr(model.policy, "actor", model.policy), "action_dist"):
        return model.predict(model._last_obs)[0], {}  # Any exploration, such as DQN's, is the algorithm's.
    masks, memory, starts = get_action_masks(env) if policy.is_masked else None, {}, None
    if policy.is_recurrent:
        memory = memory_of(*chain(*model._last_lstm_states))
        starts = policy.as_tensors(np.asarray(model._last_episode_starts))
    # The critic's memory is kept up too, as the model may learn again in mid-episode.
    output = policy.decide(model._last_obs, masks, memory, rng, starts, with_value=policy.is_recurrent)
    return output.action.cpu().numpy(), output.memory


def _note_place(model: BaseAlgorithm, observations: Any, episode_starts: Array) -> None:
    model._last_obs, model._last_episode_starts = observations, episode_starts
    if (normaliser := model.get_vec_normalize_env()) is not None:
        model._last_original_obs = normaliser.get_original_obs()


@contextmanager
def _statistics_fixed(env: VecEnv) -> Iterator[None]:
    paused = []
    try:
        while isinstance(env, VecEnvWrapper):
            if isinstance(env, VecNormalize) and env.training:
                paused.append(env)
                env.training = False
            env = env.venv
        yield
    finally:
        for normaliser in paused:
            normaliser.training = True
