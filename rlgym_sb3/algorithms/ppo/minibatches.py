"""Rollouts as flat tensors on the device that trains, and the batches that are drawn from them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor

from rlgym_sb3.agents.policy.transfer import to_device
from rlgym_sb3.algorithms.ppo.rollout_buffer import DeviceRollout

# One advantage has no deviation.
LEAST_BATCH = 2


class Samples(NamedTuple):
    """The names are those of SB3's samples."""

    observations: PyTorchObs
    actions: Tensor
    old_values: Tensor
    old_log_prob: Tensor
    advantages: Tensor
    returns: Tensor
    action_masks: Tensor | None
    advice: Tensor | None = None
    """The parameters of a teacher's distribution."""

    def at(self, rows: Tensor) -> "Samples":
        return _map_fields(lambda field: field.index_select(0, rows), self)


class Minibatch(NamedTuple):
    """The samples of one update. They are gathered a chunk at a time, so that a large batch is never copied whole."""

    samples: Samples
    rows: Tensor


def samples_in(buffer: DeviceRollout, advice: Sequence[Tensor] = ()) -> Samples:
    """They share the buffer's memory.

    :param advice: A teacher's, for each step.
    """
    masks = buffer.on_device("action_masks", torch.bool)
    samples = Samples(
        buffer.on_device("observations"),
        buffer.on_device("actions", torch.float32 if masks is None else None),  # The types that `buffer.get` gives.
        *(buffer.on_device(name).flatten() for name in ("values", "log_probs", "advantages", "returns")),
        masks,
    )  # type: ignore[call-arg]
    if buffer.generator_ready:
        return samples._replace(advice=torch.stack(list(advice), dim=1).flatten(0, 1) if advice else None)
    samples = _map_fields(lambda field: field.flatten(0, 1) if field.dim() > 1 else field, samples)
    return samples._replace(advice=torch.cat(list(advice)) if advice else None)


def concatenated(rollouts: Sequence[Samples]) -> Samples:
    return rollouts[0] if len(rollouts) == 1 else _map_fields(lambda *fields: torch.cat(fields), *rollouts)


def shuffled(samples: Samples, buffer: RolloutBuffer, batch_size: int | None) -> Iterator[Minibatch]:
    """One epoch. For one rollout these are the batches that `buffer.get` would draw, which orders steps row by row."""
    count = len(samples.returns)
    order = np.random.permutation(count)
    if not buffer.generator_ready:
        row, step = np.divmod(order, count // buffer.n_envs)
        order = step * buffer.n_envs + row
    rows = to_device(torch.from_numpy(order), buffer.device)
    return map(partial(Minibatch, samples), torch.split(rows, batch_size or count))


def filtered(samples: Samples, share_left_out: float, batch_size: int | None) -> Callable[[], Iterator[Minibatch]]:
    """Draws epochs of the samples whose advantages are furthest from the mean, in batches of about `batch_size`."""
    advantages = samples.advantages
    count = max(round((1 - share_left_out) * len(advantages)), min(LEAST_BATCH, len(advantages)))
    size = batch_size or count
    n_batches = max(1, min(round(count / size), count // LEAST_BATCH))
    if n_batches > size:  # The remainder is then smaller by the size than by the number.
        n_batches = count // size
        count = n_batches * size
    count -= count % n_batches  # A CUDA graph replays only batches of one size.
    largest = (advantages - advantages.mean()).abs().topk(count, sorted=False).indices

    def epoch() -> Iterator[Minibatch]:
        rows = largest[to_device(torch.from_numpy(np.random.permutation(count)), largest.device)]
        return map(partial(Minibatch, samples), rows.tensor_split(n_batches))

    return epoch


def from_custom_buffer(buffer: RolloutBuffer, batch_size: int | None) -> Iterator[Minibatch]:
    """One epoch of a user's own buffer."""
    for drawn in buffer.get(batch_size):
        samples = Samples(*(getattr(drawn, name, None) for name in Samples._fields))  # type: ignore[arg-type]
        yield Minibatch(samples, torch.arange(len(drawn.returns), device=drawn.returns.device))


def _map_fields(function: Callable[..., Tensor], *samples: Samples) -> Samples:
    def apply(*fields: Any) -> Any:
        if isinstance(fields[0], dict):
            return {key: function(*(field[key] for field in fields)) for key in fields[0]}
        return None if any(field is None for field in fields) else function(*fields)

    return Samples(*map(apply, *samples))
