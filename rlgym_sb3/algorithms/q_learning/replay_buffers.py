"""SB3's replay buffers, with a priority for each transition."""

from typing import Any, NamedTuple

import torch
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from rlgym_sb3.algorithms.q_learning.priorities import Priorities
from rlgym_sb3.algorithms.q_learning.transitions import Transitions, read_transitions
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError


class PrioritisedBatch(NamedTuple):
    """`weights` is a column, like the rewards. `slots` names the transitions to `Priorities.update`."""

    transitions: Transitions
    weights: torch.Tensor
    slots: Array


class PrioritisedReplayBuffer(ReplayBuffer):
    """Made by `prioritise`. Its `sample` stays uniform, since a caller of that would apply no weights."""

    priorities: Priorities

    def add(self, *args: Any, **kwargs: Any) -> None:
        first_slot = self.pos * self.n_envs
        super().add(*args, **kwargs)
        self.priorities.admit(first_slot, first_slot + self.n_envs)

    def reset(self) -> None:
        super().reset()
        self.priorities.clear()

    def sample_by_priority(self, batch_size: int, beta: float, env: VecNormalize | None = None) -> PrioritisedBatch:
        slots, weights = self.priorities.draw(batch_size, beta)
        return PrioritisedBatch(read_transitions(self, slots, env), self.to_torch(weights[:, None], copy=False), slots)


class PrioritisedDictReplayBuffer(PrioritisedReplayBuffer, DictReplayBuffer):
    pass


class PrioritisedNStepReplayBuffer(PrioritisedReplayBuffer, NStepReplayBuffer):
    pass


_PRIORITISED: dict[type[ReplayBuffer], type[PrioritisedReplayBuffer]] = {
    ReplayBuffer: PrioritisedReplayBuffer,
    DictReplayBuffer: PrioritisedDictReplayBuffer,
    NStepReplayBuffer: PrioritisedNStepReplayBuffer,
}


def check_prioritisable(kind: type[ReplayBuffer] | None, optimize_memory_usage: bool) -> None:
    if kind is not None and kind not in _PRIORITISED:
        raise UsageError(f"prioritized_replay cannot use a {kind.__name__}. Leave replay_buffer_class unset")
    if optimize_memory_usage:
        raise UsageError("prioritized_replay does not work with optimize_memory_usage. Turn one of them off")


def prioritise(buffer: ReplayBuffer, alpha: float) -> PrioritisedReplayBuffer:
    """A buffer that takes over the arrays of `buffer`. Transitions without a priority count as new."""
    if isinstance(buffer, PrioritisedReplayBuffer):
        buffer.priorities.set_alpha(alpha)
        return buffer
    check_prioritisable(type(buffer), buffer.optimize_memory_usage)
    prioritised = object.__new__(_PRIORITISED[type(buffer)])
    vars(prioritised).update(vars(buffer))
    prioritised.priorities = Priorities(buffer.buffer_size * buffer.n_envs, alpha)
    prioritised.priorities.admit(0, buffer.size() * buffer.n_envs)
    return prioritised
