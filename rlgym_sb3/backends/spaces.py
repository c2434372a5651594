"""Works out Gymnasium spaces from what an env declares and what it really returns."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import spaces

from rlgym_sb3.backends.buffers import BufferField
from rlgym_sb3.backends.workers.env_probe import AgentSample
from rlgym_sb3.backends.workers.values import Ranges
from rlgym_sb3.common.errors import UsageError

Space = spaces.Space[Any]
Samples = Iterable[tuple[int, AgentSample]]

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def common_observation_space(samples: Samples, override: Space | None) -> Space:
    """The one observation space of all of `samples`, which are (match, agent)."""
    if override is None:
        return _common(
            samples,
            lambda sample: (sample.observation, sample.declared_observation),
            _observation_space,
            "observation",
            "Pad the observations to one size, as DefaultObs(zero_padding=3) does.",
        )
    expected = _shapes(observation_fields(override))
    for match, sample in samples:
        if _shapes(sample.observation) != expected:
            raise UsageError(
                f"observation_space= has shape {expected}, but in match {match} agent {sample.name} "
                f"has observations of shape {_shapes(sample.observation)}"
            )
    return override


def common_action_space(samples: Samples, override: Space | None) -> Space:
    if override is not None:
        return override
    return _common(
        samples, lambda sample: (sample.declared_action,), _action_space, "action", "Use one action parser for all."
    )


def observation_fields(space: Space) -> BufferField | dict[str, BufferField]:
    if isinstance(space, spaces.Dict):
        return {key: field_of(part) for key, part in space.items()}
    return field_of(space)


def field_of(space: Space) -> BufferField:
    if not isinstance(space, _ARRAY_SPACES):
        raise UsageError(f"SB3 needs Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary here, not {space!r}")
    return BufferField(tuple(space.shape or ()), np.dtype(space.dtype).name)


def discrete_ranges(space: Space) -> Ranges:
    parts = space.spaces if isinstance(space, spaces.Dict) else {"": space}
    return {key: bounds_of(part) for key, part in parts.items() if not isinstance(part, spaces.Box)}


def mask_size(space: Space) -> int:
    """The length of a mask for MaskablePPO."""
    if isinstance(space, spaces.Box):
        raise UsageError(f"Action masks need discrete actions, not {space}")
    if isinstance(space, spaces.MultiDiscrete):
        return int(space.nvec.sum())
    return int(space.n) if isinstance(space, spaces.Discrete) else 2 * int(np.prod(space.shape or ()))


def _common(
    samples: Samples,
    evidence: Callable[[AgentSample], tuple[Any, ...]],
    infer: Callable[..., Space],
    kind: str,
    fix: str,
) -> Space:
    # Thousands of agents mostly say the same. Descriptors may hold arrays, so they are compared as bytes.
    distinct: dict[bytes, tuple[int, AgentSample]] = {}
    for match, sample in samples:
        distinct.setdefault(cloudpickle.dumps(evidence(sample)), (match, sample))
    (first, first_owner), *others = [
        (infer(*evidence(sample)), f"agent {sample.name} of match {match}") for match, sample in distinct.values()
    ]
    for space, owner in others:
        if space != first:
            raise UsageError(
                f"All rows share one {kind} space, but {first_owner} has {first} and {owner} has {space}. {fix}"
            )
    return first


def _observation_space(measured: BufferField | dict[str, BufferField], declared: Any) -> Space:
    if isinstance(measured, dict):
        parts = declared if isinstance(declared, Mapping) else {}
        return spaces.Dict({key: _observation_space(field, parts.get(key)) for key, field in measured.items()})
    shape = measured.shape or (1,)
    kind, size = _descriptor(declared)
    if isinstance(declared, _ARRAY_SPACES):
        if (declared.shape or (1,)) == shape:
            return _single_precision(declared)
        _warn_of_wrong_size(declared, shape)
    elif kind == "discrete" and shape == (1,) and measured.dtype.startswith(("int", "uint")) and size.ndim == 0:
        return spaces.Discrete(int(size))
    elif kind == "real" and (size > 0).all() and size.prod() != np.prod(shape):
        _warn_of_wrong_size(declared, shape)
    if measured.dtype == "uint8" and len(shape) == 3:
        return spaces.Box(0, 255, shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


def _action_space(declared: Any) -> Space:
    if isinstance(declared, _ARRAY_SPACES):
        return _single_precision(declared)
    kind, size = _descriptor(declared)
    if (size > 0).all():
        if kind == "discrete" and size.ndim == 0:
            return spaces.Discrete(int(size))
        if kind in ("discrete", "multidiscrete") and size.ndim == 1:
            return spaces.MultiDiscrete(size)
        if kind in ("real", "continuous", "box"):
            return spaces.Box(-1, 1, tuple(size.reshape(-1).tolist()), np.float32)
        if kind == "multibinary" and size.ndim == 0:
            return spaces.MultiBinary(int(size))
    raise UsageError(
        f"The action parser's get_action_space gave {declared!r}. Return ('discrete', n), "
        "('multi_discrete', [n, ...]), ('real', n) or a Gymnasium space, or pass action_space=."
    )


def _descriptor(declared: Any) -> tuple[str, Any]:
    """RLGym's `(kind, size)` with the kind's spelling evened out, or no kind for anything else."""
    match declared:
        case (str(kind), int() | np.integer() | list() | tuple() | np.ndarray() as size):
            size = np.asarray(size, dtype=object)
            if size.size and all(isinstance(count, int | np.integer) for count in size.flat):
                return re.sub(r"[-_ ]", "", kind.lower()), size.astype(np.int64)
    return "", np.array(0)


def _single_precision(space: Space) -> Space:
    """SB3's buffers take the space's type, and its networks are float32."""
    if isinstance(space, spaces.Box) and space.dtype == np.float64:
        return spaces.Box(space.low.astype(np.float32), space.high.astype(np.float32), dtype=np.float32)
    return space


def _shapes(fields: BufferField | dict[str, BufferField]) -> Any:
    if isinstance(fields, dict):
        return {key: _shapes(field) for key, field in fields.items()}
    return fields.shape or (1,)


def _warn_of_wrong_size(declared: Any, shape: tuple[int, ...]) -> None:
    warnings.warn(
        f"The env declares observations of {declared} but returns shape {shape}, which is used instead.", stacklevel=2
    )


def bounds_of(space: spaces.Space[Any]) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    return 0, 1
