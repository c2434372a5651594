"""SB3's rollout buffers, with their large arrays on the device that trains."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable import buffers as maskable
from stable_baselines3.common import buffers
from torch import Tensor

from rlgym_sb3.agents.policy.transfer import arrays_to
from rlgym_sb3.backends.buffers import Array, Observations, arrays_of
from rlgym_sb3.backends.spaces import mask_size

_OF_A_STEP = ("rewards", "returns", "episode_starts", "values", "log_probs", "advantages")
_LARGE = ("observations", "action_masks")


class DeviceRollout(buffers.RolloutBuffer):
    """Goes before one of SB3's buffers among a class's bases.

    The observations and masks are tensors on the device. Whoever reads one of those two attributes gets SB3's array.
    Until the next rollout, that array is then what the update trains on, since its reader may change it.
    """

    _layout: tuple[int, int, torch.device] | None = None

    def reset(self) -> None:
        shape = (self.buffer_size, self.n_envs)
        readers_arrays = [vars(self).pop(name) for name in _LARGE if name in vars(self)]
        # Filling new memory takes four times as long, so the same serves again unless someone may have kept it.
        if readers_arrays or self._layout != (*shape, self.device):
            self._allocate()
        if "action_masks" in self._tensors:
            self._tensors["action_masks"].fill_(True)
        self.actions = np.zeros((*shape, self.action_dim), self.action_space.dtype)
        for name in _OF_A_STEP:
            setattr(self, name, np.zeros(shape, np.float32))
        self.pos, self.full, self.generator_ready = 0, False, False

    def leave_to_reader(self) -> None:
        """The next rollout will not write over this one's tensors."""
        self._layout = None

    def _allocate(self) -> None:
        shape, space = (self.buffer_size, self.n_envs), self.observation_space
        self._tensors: dict[str, Any] = {}  # First, so that the last rollout's memory is free for this one.
        self._layout = (*shape, self.device)

        def empty(row: tuple[int, ...], dtype: Any) -> Tensor:
            if self.device.type == "cpu":  # NumPy asks for huge pages, which take fewer faults to fill.
                return torch.from_numpy(np.zeros((*shape, *row), dtype))
            return torch.zeros(*shape, *row, dtype=torch.from_numpy(np.empty(0, dtype)).dtype, device=self.device)

        if isinstance(rows := self.obs_shape, dict):
            self._tensors["observations"] = {key: empty(row, space[key].dtype) for key, row in rows.items()}
        else:
            self._tensors["observations"] = empty(rows, space.dtype)
        if isinstance(self, maskable.MaskableRolloutBuffer | maskable.MaskableDictRolloutBuffer):
            self.mask_dims = mask_size(self.action_space)
            self._tensors["action_masks"] = empty((self.mask_dims,), bool)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_tensors", ()):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        arrays = _map(lambda tensor: tensor.cpu().numpy(), self._tensors[name])
        setattr(self, name, arrays.astype(np.float32) if name == "action_masks" else arrays)
        return vars(self)[name]

    def get(self, batch_size: int | None = None) -> Iterator[Any]:  # type: ignore[override]
        for name in self._tensors:
            getattr(self, name)  # SB3 looks for them in `__dict__`.
        return super().get(batch_size)

    def place_for(self, step: int, observations: Observations) -> Array | None:
        """Where such observations may be put as the env gives them, which spares `store_inputs` its copy."""
        kept = self._tensors["observations"]
        if isinstance(kept, dict) or isinstance(observations, dict) or not kept.is_cpu or step >= self.buffer_size:
            return None
        place: Array = kept.numpy()[step]
        return place if (place.shape, place.dtype) == (observations.shape, observations.dtype) else None

    def store_inputs(self, step: int, rows: slice | Tensor, observations: Any, masks: Tensor | None) -> None:
        """Keep what the policy has been given for some rows of a step."""
        kept = self._tensors["observations"]
        pairs = [(kept[key], observations[key]) for key in kept] if isinstance(kept, dict) else [(kept, observations)]
        for whole, part in pairs if masks is None else (*pairs, (self._tensors["action_masks"], masks)):
            rows_of_part = part.reshape(len(part), *whole.shape[2:])
            if whole.is_cpu:  # In NumPy, as torch would wake its own threads while the matches have the cores.
                whole.numpy()[step, rows if isinstance(rows, slice) else rows.numpy()] = rows_of_part.numpy()
            else:
                whole[step, rows] = rows_of_part.to(whole.dtype)

    def add_results(self, observations: Any, masks: Array | None, actions: Array, **of_the_step: Array) -> None:
        """Takes the place of `add`, for a step whose inputs have been stored.

        :param of_the_step: By the names of the buffer's arrays.
        """
        for name, given in zip(_LARGE, (observations, masks), strict=True):
            if name in vars(self) and given is not None:
                kept = vars(self)[name]
                parts = [given[key] for key in kept] if isinstance(kept, dict) else [given]
                for whole, part in zip(arrays_of(kept), parts, strict=True):
                    whole[self.pos] = np.reshape(part, whole.shape[1:])
        self.actions[self.pos] = actions.reshape(self.n_envs, self.action_dim)
        for name, values in of_the_step.items():
            getattr(self, name)[self.pos] = values
        self.pos += 1
        self.full = self.pos == self.buffer_size

    def on_device(self, name: str, dtype: torch.dtype | None = None) -> Any:
        """An attribute as it is for the update, or None if there is none. On a CPU it shares the buffer's memory."""
        if name not in vars(self):
            return self._tensors.get(name)
        return arrays_to(self.device, vars(self)[name], dtype)


def _map(function: Callable[[Tensor], Array], tensors: Any) -> Any:
    return {key: function(part) for key, part in tensors.items()} if isinstance(tensors, dict) else function(tensors)


class RolloutBuffer(DeviceRollout):
    pass


class DictRolloutBuffer(DeviceRollout, buffers.DictRolloutBuffer):  # type: ignore[misc]
    pass


class MaskableRolloutBuffer(DeviceRollout, maskable.MaskableRolloutBuffer):  # type: ignore[misc]
    pass


class MaskableDictRolloutBuffer(DeviceRollout, maskable.MaskableDictRolloutBuffer):  # type: ignore[misc]
    pass


ON_DEVICE: dict[type, type[DeviceRollout]] = {
    buffers.RolloutBuffer: RolloutBuffer,
    buffers.DictRolloutBuffer: DictRolloutBuffer,
    maskable.MaskableRolloutBuffer: MaskableRolloutBuffer,
    maskable.MaskableDictRolloutBuffer: MaskableDictRolloutBuffer,
}
"""What takes the place of each of SB3's classes."""
