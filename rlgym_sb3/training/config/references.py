"""Classes and functions in settings are names. They are imported only when a run starts."""

import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.importing import import_object, is_importable, reference_of
from rlgym_sb3.training.config.values import naming_setting

CLASS_KEYS = ("_class", "activation_fn")
"""How the keys end whose values are names of classes."""

_SHORT_NAMES = {"nn": "torch.nn", "th": "torch"}
_HOMES_OF_BARE_NAMES = (
    "torch.nn",
    "torch.optim",
    "stable_baselines3",
    "stable_baselines3.common.buffers",
    "stable_baselines3.common.torch_layers",
    "stable_baselines3.common.sb2_compat.rmsprop_tf_like",
)


def resolve(name: str, key: str | None = None) -> Any:
    """`module:name`, `file.py:name`, a dotted path, or one of the short forms that rl-zoo knows, such as nn.ReLU.

    :param key: The setting that has it, for an error.
    """
    with naming_setting(key):
        return import_object(":".join(split_name(name)))


def split_name(name: str) -> tuple[str, str]:
    """The module or file, and the name in it."""
    if ":" in name:
        location, _, member = name.rpartition(":")
        return location, member
    if "." in name:
        first, dot, rest = name.partition(".")
        module, _, member = f"{_SHORT_NAMES.get(first, first)}{dot}{rest}".rpartition(".")
        return module, member
    modules = {home: vars(import_module(home)) for home in _HOMES_OF_BARE_NAMES}
    homes = {key: home for home, members in modules.items() for key in members if isinstance(members[key], type)}
    if name not in homes:
        raise UsageError(f"{unknown_name('class', name, homes, lists_choices=False)} Or write module:name.")
    return homes[name], name


def with_classes(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments in which each `..._class` and `activation_fn` has been imported."""
    resolved = dict(arguments)
    for key, value in arguments.items():
        if isinstance(value, str) and key.endswith(CLASS_KEYS):
            resolved[key] = resolve(value, key)
        elif isinstance(value, Mapping) and key.endswith("_kwargs"):
            resolved[key] = with_classes(value)
    return resolved


def as_data(value: Any) -> Any:
    """Settings from Python in the form that a file holds, since a run must store them."""
    if isinstance(value, Mapping):
        return {as_data(key): as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if callable(value) and is_importable(value):
        return reference_of(value)
    raise UsageError(
        f"a run stores its settings, so they must be data, or a module's class or function: {value!r:.100}"
    )
