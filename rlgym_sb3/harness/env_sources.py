"""Reads `--env`: a task id, `module:factory` or `file.py:factory`."""

import importlib
import inspect
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from rlgym_sb3.batch.workers.recipe import Factory
from rlgym_sb3.errors import UsageError, unknown_name
from rlgym_sb3.tasks.registry import find_task
from rlgym_sb3.tasks.task import Task


class NamedEnv(NamedTuple):
    argument: str
    env_id: str
    """The key of its hyperparameters and the name of its runs: a task's id, or `<module>-<factory>`."""
    source: Task | Factory


def resolve_env(text: str) -> NamedEnv:
    location, colon, name = text.rpartition(":")
    if text.endswith(".py"):
        raise UsageError(f"name the function that builds the env too, as in {text}:build_env")
    if not colon:
        return NamedEnv(text, text, find_task(text))
    module = _import_file(Path(location)) if location.endswith(".py") else _import(location, Path.cwd())
    if not hasattr(module, name):
        functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise UsageError(f"{location}: {unknown_name('function', name, functions)}")
    if not callable(getattr(module, name)) and not isinstance(getattr(module, name), Task):
        raise UsageError(f"{text} is not a function that builds an env")
    return NamedEnv(text, re.sub(r"[^\w.-]", "_", f"{module.__name__}-{name}"), getattr(module, name))


def _import_file(file: Path) -> ModuleType:
    """Import it by name from its own folder, so that workers can too, and so that it finds the files beside it."""
    file = file.expanduser().resolve()
    if not file.is_file():
        raise UsageError(f"there is no file {file}")
    if "." in file.stem:
        raise UsageError(f"Python cannot import {file.name}, as its name has a second dot; rename it")
    module = _import(file.stem, file.parent)
    if Path(getattr(module, "__file__", "")).resolve() != file:
        raise UsageError(f"{file.name} has the name of another module, {module!r}; rename it")
    return module


def _import(name: str, folder: Path) -> ModuleType:
    if not name or name.startswith("."):
        raise UsageError(f"{name!r} is no module name: --env takes a task id, module:factory or file.py:factory")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"there is no module {name!r}") from None
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f" at {frames[0].filename}, line {frames[0].lineno}" if frames else ""
        raise UsageError(f"importing {name} failed{place}: {type(error).__name__}: {error}") from error
