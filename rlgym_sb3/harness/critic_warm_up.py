"""Lets the critic catch up with new rewards before the actor is trained on its advantages."""

from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.ppo.descent import OF_THE_CRITIC


class CriticWarmUp(BaseCallback):
    """The actor stays as it is in each update that follows a rollout that began before `end` steps."""

    def __init__(self, end: int) -> None:
        super().__init__()
        self._end = end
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
        actor = _actor_of(self.model)
        self._held = {name: tensor.detach().clone() for name, tensor in actor.items()}

        def drop_gradients(*_: Any) -> None:
            for tensor in actor.values():
                tensor.grad = None

        policy: Any = self.model.policy
        self._hooks = [getattr(policy, "actor", policy).optimizer.register_step_pre_hook(drop_gradients)]

    def _put_back(self) -> None:
        """TRPO moves its actor without an optimiser, and batch normalisation moves its statistics."""
        if self._held:
            with torch.no_grad():
                for name, tensor in _actor_of(self.model).items():
                    tensor.copy_(self._held[name])

    def _release(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._held, self._hooks = {}, []


def _actor_of(model: BaseAlgorithm) -> dict[str, torch.Tensor]:
    """What the actor shares with the critic is the actor's."""
    owner = getattr(model.policy, "actor", model.policy)
    tensors = owner.state_dict(keep_vars=True)
    return {name: tensor for name, tensor in tensors.items() if not name.startswith(OF_THE_CRITIC)}
