"""Adam along the principal axes of a weight matrix's gradients: SOAP, from Vyas et al. (2024).

What it adds to a matrix's state in Adam is saved and shared with the rest, and plain Adam passes over it. Its keys are
therefore fixed: `products` are Shampoo's statistics, `axes` their eigenbases, and `turned` means rotated into those.
"""

import torch
from torch import Tensor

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


@torch.no_grad()
def soap_step(weight: Tensor, state: dict[str, Tensor], learning_rate: float, momentum: float) -> None:
    """Move a matrix whose gradient Adam has just added to its moments.

    :param momentum: Adam's first beta.
    """
    gradient = weight.grad
    assert gradient is not None
    adams_steps = float(state["step"])
    if "last_turned_step" not in state or adams_steps - float(state["last_turned_step"]) > 1:
        # Momentum from plain steps would be divided by a std that has not seen them.
        state["exp_avg"].copy_(gradient).mul_(1 - momentum)
        state |= _fresh_state(weight)
    state["last_turned_step"] = state["step"].clone()
    steps = int(state["turned_steps"].add_(1))
    state["row_products"].addmm_(gradient, gradient.T, beta=_DECAY, alpha=1 - _DECAY)
    state["column_products"].addmm_(gradient.T, gradient, beta=_DECAY, alpha=1 - _DECAY)
    if steps in _EARLY_UPDATES or steps % _PRECONDITION_FREQUENCY == 0:
        _update_eigenbases(state)
    rows, columns = state["row_axes"], state["column_axes"]
    squares = state["turned_squares"].lerp_((rows.T @ gradient @ columns).square_(), 1 - _DECAY)
    std = (squares / (1 - _DECAY**steps)).sqrt_().add_(_EPSILON)
    direction = (rows.T @ state["exp_avg"] @ columns).div_(std)
    weight.addmm_(rows @ direction, columns.T, alpha=-learning_rate / (1 - momentum**adams_steps))


def _fresh_state(weight: Tensor) -> dict[str, Tensor]:
    state = {"turned_steps": weight.new_zeros(()), "turned_squares": torch.zeros_like(weight)}
    for side, size in zip(("row", "column"), weight.shape, strict=True):
        state[f"{side}_products"] = weight.new_zeros(size, size)
        state[f"{side}_axes"] = torch.eye(size).to(weight)
    return state


def _update_eigenbases(state: dict[str, Tensor]) -> None:
    """The mean squares follow, as the variances of independent components would."""
    for name in ("exp_avg", "row_products", "column_products", "turned_squares"):
        state[name].masked_fill_(state[name].abs() < _LEAST_MEAN, 0)
    rows, columns = _eigenvectors(state["row_products"]), _eigenvectors(state["column_products"])
    row_change, column_change = (rows.T @ state["row_axes"]).square_(), (state["column_axes"].T @ columns).square_()
    squares = row_change @ state["turned_squares"] @ column_change
    state.update(row_axes=rows, column_axes=columns, turned_squares=squares)


def _eigenvectors(products: Tensor) -> Tensor:
    # Not every GPU has doubles. A NaN is left to reach the weights, where the update reports it.
    exact = products.cpu().double().nan_to_num(0, 0, 0)
    axes: Tensor = torch.linalg.eigh(exact).eigenvectors
    return axes.where(axes.abs() > _LEAST_COMPONENT, 0).to(products)
