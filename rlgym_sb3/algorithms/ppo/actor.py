"""Decides for a group's rows: from the env's arrays, through the policy on its device, to arrays again."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor

from rlgym_sb3.agents.policy.transfer import arrays_to
from rlgym_sb3.algorithms.ppo.cuda_graphs import GraphedCall, GraphPool
from rlgym_sb3.algorithms.ppo.forward import PolicyForward
from rlgym_sb3.algorithms.ppo.precision import matrix_products_in
from rlgym_sb3.algorithms.ppo.staging import Staging
from rlgym_sb3.backends.buffers import Array, Observations, arrays_of, map_arrays

Keep = Callable[[Any, Tensor | None], None]
"""Is given the observations and the masks on the device, and must copy whatever is to last."""


class Decision(NamedTuple):
    actions: Array
    log_probs: Array
    wait_for_values: Callable[[], Array]


class Actor:
    """For a policy on the CPU."""

    forward: PolicyForward
    """Set for each rollout."""

    def use(self, forward: PolicyForward) -> None:
        self.forward = forward

    @torch.no_grad()
    def decide(self, observations: Observations, masks: Array | None, keep: Keep) -> Decision:
        inputs = obs_as_tensor(observations, self.forward.device)
        actions, log_probs, wait_for_values = self.forward.act(inputs, masks)
        keep(inputs, None if masks is None else torch.as_tensor(masks))
        return Decision(actions.numpy(), log_probs.numpy().ravel(), lambda: wait_for_values().numpy().ravel())


class DeviceActor(Actor):
    """For a policy on a GPU. A decision is one download, and lasts from one rollout to the next with its graphs.

    :param is_overlapped: Whether the physics runs while it waits.
    """

    def __init__(self, device: torch.device, is_overlapped: bool) -> None:
        self.device, self.is_overlapped = device, is_overlapped
        self._staging = Staging(device, sleeps=is_overlapped)
        self._pool: GraphPool | None = None
        self._passes: dict[Any, _Pass] = {}
        self._fingerprint: Any = None

    def use(self, forward: PolicyForward) -> None:
        self.forward = forward
        if (fingerprint := forward.graph_fingerprint()) != self._fingerprint or fingerprint is None:
            self._fingerprint, self._passes = fingerprint, {}
        if fingerprint is not None and self._pool is None:
            self._pool = GraphPool(self.device, "acting")

    @torch.no_grad()
    def decide(self, observations: Observations, masks: Array | None, keep: Keep) -> Decision:
        arrays = [*arrays_of(observations), *([] if masks is None else [masks])]
        if (key := tuple((array.shape, array.dtype) for array in arrays)) not in self._passes:
            self._passes[key] = _Pass(self.forward, observations, masks, self._pool if self._fingerprint else None)
        through = self._passes[key]
        self._staging.upload(arrays, through.inputs)
        packed = self._staging.download(through(masks), partial(keep, through.observations, through.masks))
        actions = packed[:, 2:].astype(through.action_type).reshape(through.action_shape)
        return Decision(actions, packed[:, 0], lambda: packed[:, 1])


class _Pass:
    """The policy's pass for inputs of one shape, which it reads from the same tensors each time."""

    def __init__(
        self, forward: PolicyForward, observations: Observations, masks: Array | None, pool: GraphPool | None
    ) -> None:
        self._forward = forward
        self.observations = arrays_to(forward.device, map_arrays(np.ascontiguousarray, observations))
        self.masks = None if masks is None else arrays_to(forward.device, masks)
        self.inputs: list[Any] = [*arrays_of(self.observations), *([] if masks is None else [self.masks])]
        self._noise = forward.empty_noise(len(self.inputs[0]))
        self._graphed = pool and GraphedCall(pool)

    def __call__(self, masks: Array | None) -> Tensor:
        """(rows, 2 + actions): each log-probability, value and action."""
        if self._noise is not None:  # Outside the graph, so that a replay can be checked.
            self._noise.exponential_()
        with matrix_products_in(self._forward.precision):
            if self._graphed:
                return self._graphed(partial(self._compute, self.masks))
            return self._compute(masks if type(self._forward) is PolicyForward else self.masks)

    def _compute(self, masks: Any) -> Tensor:
        actions, log_probs, wait_for_values = self._forward.act(self.observations, masks, self._noise)
        self.action_shape, self.action_type = actions.shape, torch.empty(0, dtype=actions.dtype).numpy().dtype
        columns = (part.reshape(len(actions), -1).float() for part in (log_probs, wait_for_values(), actions))
        return torch.cat(list(columns), dim=1)
