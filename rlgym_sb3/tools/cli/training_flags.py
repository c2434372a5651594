"""The flags that the commands share, and how they become settings."""

import argparse
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import locate
from rlgym_sb3.common.yaml_file import parse_value, read_yaml
from rlgym_sb3.tools.cli.running import whole_number

Location = str | os.PathLike[str]

USUAL_ALGO = "ppo"
USUAL_ENV = "Soccar1v1-v0"
SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}  # or a repeated flag would drop its earlier values
PAIRS: dict[str, Any] = {**SEVERAL, "metavar": "KEY:VALUE"}

_WANDB_FLAGS = {"wandb_project_name": "project", "wandb_entity": "entity", "wandb_group": "group", "wandb_tags": "tags"}
# As in rl-zoo, -1 means "not given".
_UNSET_BY_MINUS_ONE = ("n_timesteps", "num_threads", "log_interval")


def add_subject_flags(parser: argparse.ArgumentParser, budget: str) -> Callable[..., object]:
    """Returns what adds a flag to their group."""
    add = parser.add_argument_group("what to train").add_argument
    add("--algo", help=f"the algorithm (default: {USUAL_ALGO})")
    add("--env", help=f"a task or Gymnasium id, task.yml, module:name or file.py:name (default: {USUAL_ENV})")
    add("-n", "--n-timesteps", type=_budget, metavar="STEPS", help=budget)
    add("--seed", type=whole_number, help="the random seed (default: a new one)")
    add("-conf", "--conf-file", help="YAML, or Python with a dict hyperparams (default: hyperparams/<algo>.yml)")
    add("-params", "--hyperparams", **PAIRS, help="settings that win over the file's")
    add("--env-kwargs", **PAIRS, help="changes to a task, or a factory's or Gymnasium env's arguments")
    add_gym_packages_flag(add)
    return add


def add_gym_packages_flag(add: Callable[..., object]) -> None:
    add("--gym-packages", **SEVERAL, metavar="MODULE", help="modules that register Gymnasium envs")


def add_machine_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the machine").add_argument
    add("--device", help="auto, cpu, cuda or cuda:N (default: auto)")
    add("--num-threads", type=whole_number, help="torch's threads")
    add("--vec-env", choices=("dummy", "subproc"), help="where Gymnasium envs step")


def as_arguments(parsed: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the command's function."""
    check_yaml_files(*(parsed.get(key) for key in ("conf_file", "env", "search_space")))
    paired = ("hyperparams", "env_kwargs", "eval_env_kwargs")
    # Accepted for rl-zoo's sake: a terminal always gets the bar, and an episode that was cut is always truncated.
    idle = ("progress", "truncate_last_trajectory")
    return {key: _read_pairs(own) if key in paired else own for key, own in parsed.items() if key not in idle}


def check_yaml_files(*sources: object) -> None:
    """Refuse a file that cannot be read before torch is imported, which takes seconds and gigabytes of addresses."""
    for source in sources:
        is_yaml = isinstance(source, str | Path) and Path(source).suffix.lower() in (".yml", ".yaml")
        if is_yaml and (file := locate(str(source))).is_file():
            read_yaml(file)


def changes_asked(env: object, hyperparams: object, settings: Mapping[str, Any]) -> dict[str, Any]:
    """What wins over the file, by dotted keys."""
    from rlgym_sb3.training.config.references import as_data

    if not isinstance(hyperparams, Mapping | None) or not isinstance(env, str | os.PathLike | None):
        raise UsageError("env is an id, a file or module:name, and hyperparams is a dict")
    return dict(as_data(_as_flags(settings) | dict(hyperparams or {})))


def _as_flags(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dicts of arguments are laid over those of the file, item by item."""
    flags: dict[str, Any] = {}
    for key, value in settings.items():
        if key in ("env_kwargs", "eval_env_kwargs", "wandb") and isinstance(value, Mapping):
            flags |= {f"{key}.{name}": own for name, own in value.items()}
        elif value is not None and not (key in _UNSET_BY_MINUS_ONE and value == -1):
            flags[f"wandb.{_WANDB_FLAGS[key]}" if key in _WANDB_FLAGS else key] = value
    return flags


def _read_pairs(pairs: Sequence[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, colon, text in (pair.partition(":") for pair in pairs):
        if not (key and colon and text.strip()) or key in values:
            reason = "is repeated" if key in values else "should be key:value, with no space after the colon"
            raise UsageError(f"in the flags: {key + colon + text!r:.100} {reason}")
        try:
            values[key] = parse_value(text)
        except ValueError as error:
            raise UsageError(f"in the flags: {key}: {error}") from None
    return values


def _budget(text: str) -> float:
    return math.inf if text in ("endless", "inf") else whole_number(text)
