"""Refuses bad values of the settings that the fast PPO adds to SB3's. Each function takes the model."""

import math
from numbers import Real
from typing import Any, get_args

import torch

from rlgym_sb3.algorithms.ppo.precision import Precision
from rlgym_sb3.backends.groups import MAX_GROUPS
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.temperature import checked_temperature
from rlgym_sb3.common.validation import whole_number


def check_settings(model: Any) -> None:
    if whole_number("n_rollouts", model.n_rollouts, least=1) is None:
        raise UsageError("n_rollouts must be a whole number, 1 or more, not None")
    whole_number("micro_batch_size", model.micro_batch_size, least=1)
    if (whole_number("n_groups", model.n_groups, least=1) or 0) > MAX_GROUPS:
        raise UsageError(f"n_groups can be at most {MAX_GROUPS}, not {model.n_groups}. Two are usually fastest.")
    if model.precision not in get_args(Precision):
        raise UsageError(unknown_name("precision", model.precision, get_args(Precision)))
    if not isinstance(model.precondition, bool):
        raise UsageError(f"precondition must be True or False, not {model.precondition!r}")
    for name in ("critic_learning_rate", "teacher_coef"):
        if not ((value := getattr(model, name)) is None or callable(value) or _is_below(value, math.inf)):
            raise UsageError(f"{name} must be a schedule or a finite number, 0 or more, not {value!r}")
    if not ((limit := model.critic_max_grad_norm) is None or (isinstance(limit, Real) and float(limit) > 0)):
        raise UsageError(f"critic_max_grad_norm must be a number above 0, not {limit!r}")
    if not callable(model.advantage_filter):
        checked_filter(model.advantage_filter)
    if not _is_below(model.ema_steps, math.inf):
        raise UsageError(f"ema_steps must be a finite number, 0 or more, not {model.ema_steps!r}")
    model.play_temperature = checked_temperature(model.play_temperature)  # A zip file keeps a float as plain data.


def checked_filter(share: Any) -> float:
    if not _is_below(share, 1):
        raise UsageError(f"advantage_filter must be a schedule or a number, 0 or more and below 1, not {share!r}")
    return float(share)


def check_optimizer(model: Any) -> None:
    optimizer, extras = model.policy.optimizer, ("weight_decay", "amsgrad", "maximize")
    is_plain_adam = isinstance(optimizer, torch.optim.Adam) and not any(optimizer.defaults[name] for name in extras)
    if model.precondition and not is_plain_adam:
        raise UsageError(
            "precondition needs the Adam optimiser, with no weight_decay, amsgrad or maximize. "
            "For another, set precondition to false, and the learning_rate to about a third."
        )


def refuse_custom_buffer(model: Any) -> None:
    """For a model that has one: it raises if some setting needs to draw the batches."""
    for name, plain in (("n_rollouts", 1), ("advantage_filter", 0), ("teacher", None)):
        if getattr(model, name) != plain:
            raise UsageError(f"{name} must be {plain} with a rollout_buffer_class, which draws its own batches")


def _is_below(value: object, limit: float) -> bool:
    """Whether it is a number from 0 up to the limit."""
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < limit
