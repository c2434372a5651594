"""Adam along the principal axes of a weight matrix's gradients: SOAP, from Vyas et al. (2024).

What it adds to a matrix's state in Adam is saved and shared with the rest, and plain Adam passes over it. Its keys are
therefore fixed: `products` are Shampoo's statistics, `axes` their eigenbases, and `turned` means rotated into those.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rlgym_sb3.agents.policy.transfer import download, upload
from rlgym_sb3.algorithms.ppo.thread_pool import thread_pool, thread_pool_size

_DECAY = 0.99
_EPSILON = 1e-8
# Finding the eigenbases costs as much as six steps. It is also done at the steps of _EARLY_UPDATES.
_PRECONDITION_FREQUENCY = 40
_EARLY_UPDATES = (2, 4, 8, 16)
# That cost grows with the cube of a matrix's dimension.
_MAX_DIMENSION = 1024
# Smaller components of an eigenvector, and the decaying means of a dead unit, lead to slow subnormal numbers.
_LEAST_COMPONENT = 1e-9
_LEAST_MEAN = 1e-25


def is_preconditioned(parameter: Tensor) -> bool:
    return parameter.dim() == 2 and max(parameter.shape) <= _MAX_DIMENSION


class Matrix(NamedTuple):
    weight: Tensor
    learning_rate: float
    momentum: float
    """Adam's first beta."""


class Soap:
    """Moves matrices whose gradients Adam has just added to its moments.

    It lasts for one update, and counts the steps on the host, so that a step need not wait for the GPU.
    """

    def __init__(self, matrices: Sequence[Matrix], states: dict[Tensor, dict[str, Tensor]]) -> None:
        self._matrices, self._states = matrices, states
        self._moved: list[Tensor] = []
        """Those that had a gradient in the last step."""
        begun = [matrix.weight for matrix in matrices if "last_turned_step" in states.get(matrix.weight, ())]
        names = ("step", "last_turned_step", "turned_steps")
        counts = [states[weight][name].to(weight.device) for weight in begun for name in names]
        rows = torch.stack(counts).view(-1, len(names)).tolist() if begun else []
        # Momentum from plain steps would be divided by a std that has not seen them, so those matrices begin again.
        self._steps = {
            weight: int(steps) for weight, (adams, last, steps) in zip(begun, rows, strict=True) if adams == last
        }

    @property
    def is_next_routine(self) -> bool:
        """Whether the next step does just what any other does, if the same matrices have gradients."""
        weights = self._moved or [matrix.weight for matrix in self._matrices if matrix.weight.requires_grad]
        return all(weight in self._steps and not _finds_axes(self._steps[weight] + 1) for weight in weights)

    @torch.no_grad()
    def step(self) -> None:
        """Follow it with `count_step`, which a replay of this needs too."""
        moving = [(matrix, self._states[matrix.weight]) for matrix in self._matrices if matrix.weight.grad is not None]
        self._moved = [matrix.weight for matrix, _ in moving]
        for matrix, state in moving:
            _add_products(matrix, state, is_first=matrix.weight not in self._steps)
        if due := [state for matrix, state in moving if _finds_axes(self._steps.get(matrix.weight, 0) + 1)]:
            _update_eigenbases(due)
        for matrix, state in moving:
            _move(matrix, state)

    def count_step(self) -> None:
        for weight in self._moved:
            self._steps[weight] = self._steps.get(weight, 0) + 1


def _finds_axes(step: int) -> bool:
    return step in _EARLY_UPDATES or step % _PRECONDITION_FREQUENCY == 0


def _add_products(matrix: Matrix, state: dict[str, Tensor], is_first: bool) -> None:
    gradient = matrix.weight.grad
    assert gradient is not None
    if is_first:
        state["exp_avg"].copy_(gradient).mul_(1 - matrix.momentum)
        state |= _fresh_state(matrix.weight)
    state["last_turned_step"].copy_(state["step"])
    state["turned_steps"].add_(1)
    state["row_products"].addmm_(gradient, gradient.T, beta=_DECAY, alpha=1 - _DECAY)
    state["column_products"].addmm_(gradient.T, gradient, beta=_DECAY, alpha=1 - _DECAY)


def _move(matrix: Matrix, state: dict[str, Tensor]) -> None:
    weight, rows, columns = matrix.weight, state["row_axes"], state["column_axes"]
    assert weight.grad is not None
    squares = state["turned_squares"].lerp_((rows.T @ weight.grad @ columns).square_(), 1 - _DECAY)
    std = (squares / _weight_so_far(_DECAY, state["turned_steps"])).sqrt_().add_(_EPSILON)
    direction = (rows.T @ state["exp_avg"] @ columns).div_(std.mul_(_weight_so_far(matrix.momentum, state["step"])))
    weight.addmm_(rows @ direction, columns.T, alpha=-matrix.learning_rate)


def _weight_so_far(decay: float, steps: Tensor) -> Tensor:
    """1 - decay ** steps, which corrects a moving mean that began at 0."""
    return (steps * math.log(max(decay, _EPSILON))).expm1_().neg_()


def _fresh_state(weight: Tensor) -> dict[str, Tensor]:
    state = {name: weight.new_zeros(()) for name in ("turned_steps", "last_turned_step")}
    state["turned_squares"] = torch.zeros_like(weight)
    for side, size in zip(("row", "column"), weight.shape, strict=True):
        state[f"{side}_products"] = weight.new_zeros(size, size)
        state[f"{side}_axes"] = torch.eye(size, dtype=weight.dtype, device=weight.device)
    return state


def _update_eigenbases(states: Sequence[dict[str, Tensor]]) -> None:
    """In place, as a graph reads them. The mean squares follow, as the variances of independent components would."""
    for state in states:
        for name in ("exp_avg", "row_products", "column_products", "turned_squares"):
            state[name].masked_fill_(state[name].abs() < _LEAST_MEAN, 0)
    # On the CPU, since not every GPU has doubles.
    products = [state[name] for state in states for name in ("row_products", "column_products")]
    apply = thread_pool().map if thread_pool_size() > 1 else map
    axes = upload([each.numpy() for each in apply(_eigenvectors, download(products))], products[0].device)
    for state, rows, columns in zip(states, axes[::2], axes[1::2], strict=True):
        row_change, column_change = (rows.T @ state["row_axes"]).square_(), (state["column_axes"].T @ columns).square_()
        state["turned_squares"].copy_(row_change @ state["turned_squares"] @ column_change)
        state["row_axes"].copy_(rows)
        state["column_axes"].copy_(columns)


def _eigenvectors(products: Tensor) -> Tensor:
    # A NaN is left to reach the weights, where the update reports it.
    axes: Tensor = torch.linalg.eigh(products.double().nan_to_num(0, 0, 0)).eigenvectors
    return axes.where(axes.abs() > _LEAST_COMPONENT, 0).to(products.dtype)
