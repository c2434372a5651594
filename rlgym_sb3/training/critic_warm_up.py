"""Lets the critic catch up with new rewards before the actor is trained on its advantages."""

from typing import Any

import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.utils import obs_as_tensor

from rlgym_sb3.algorithms.ppo.optimizer_step import parameters_behind


class CriticWarmUpCallback(BaseCallback):
    """The actor stays as it is in each update that follows a rollout that began before `end` steps."""

    def __init__(self, end: int) -> None:
        super().__init__()
        self._end = end
        self._actor: dict[str, torch.Tensor] = {}
        self._held: dict[str, torch.Tensor] = {}
        self._hooks: list[Any] = []

    def _on_rollout_start(self) -> None:
        self._put_back()
        if self.model.num_timesteps >= self._end:
            self._release()
        elif not self._held:
            self._hold()

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self._put_back()
        self._release()

    def _hold(self) -> None:
        self._actor = actor = _actor_of(self.model)
        self._held = {name: tensor.detach().clone() for name, tensor in actor.items()}

        def drop_gradients(*_: Any) -> None:
            for tensor in actor.values():
                tensor.grad = None

        policy: Any = self.model.policy
        self._hooks = [getattr(policy, "actor", policy).optimizer.register_step_pre_hook(drop_gradients)]

    def _put_back(self) -> None:
        """TRPO moves its actor without an optimiser, and batch normalisation moves its statistics."""
        with torch.no_grad():
            for name, held in self._held.items():
                self._actor[name].copy_(held)

    def _release(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._held, self._hooks = {}, []


def _actor_of(model: Any) -> dict[str, torch.Tensor]:
    """Its weights and buffers. What the actor shares with the critic is the actor's."""
    policy = model.policy
    if isinstance(model, OffPolicyAlgorithm):
        return dict(policy.actor.state_dict(keep_vars=True))
    # A user's layers can have any names, so one decision shows which weights only the value depends on.
    observations = obs_as_tensor(model._last_obs, model.device)
    memory: tuple[Any, ...] = ()
    if isinstance(policy, RecurrentActorCriticPolicy):
        memory = (model._last_lstm_states, torch.ones(model.n_envs, device=model.device))
    was_training = policy.training
    policy.set_training_mode(False)
    with torch.enable_grad():
        _, values, log_probs, *_ = policy(observations, *memory, deterministic=True)
    policy.set_training_mode(was_training)
    critic = parameters_behind(values) - parameters_behind(log_probs)
    modules = [own for own in policy.modules() if (weights := set(own.parameters())) and weights <= critic]
    free = critic | {buffer for module in modules for buffer in module.buffers()}
    return {name: tensor for name, tensor in policy.state_dict(keep_vars=True).items() if tensor not in free}
