"""Tells the user's own modules from libraries."""

import linecache
import os
import site
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import ModuleType


def is_users_own(module: object) -> bool:
    """Whether it is Python source, or a folder of such, that is part of neither Python nor an installed package."""
    names = vars(module) if isinstance(module, ModuleType) else {}  # getattr would wake a lazy module
    file = names.get("__file__")
    if file is None and names.get("__spec__") is not None:
        file = next((f"{folder}{os.sep}__init__.py" for folder in names.get("__path__", ())), None)
    return isinstance(file, str) and file.endswith(".py") and not file.startswith(library_folders())


def remember_sources() -> None:
    """Read the user's modules while their files still say what is running: trainers edit them during a run."""
    for module in filter(is_users_own, list(sys.modules.values())):
        linecache.getlines(vars(module).get("__file__") or "")


@cache
def library_folders() -> tuple[str, ...]:
    installed = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    folders = [*map(Path, installed), Path(__file__).parents[1]]
    return tuple(f"{form}{os.sep}" for folder in folders for form in (folder, folder.resolve()))
