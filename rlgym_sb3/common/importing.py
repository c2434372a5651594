"""Imports what is named as `module:name` or `file.py:name`, and tells the user's own modules from libraries."""

import csv
import importlib
import inspect
import linecache
import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, reduce
from importlib.metadata import distributions
from pathlib import Path
from types import ModuleType
from typing import Any

from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.package_roots import folders_around, root_of
from rlgym_sb3.common.stored_names import present_name
from rlgym_sb3.common.users_process import as_users_process
from rlgym_sb3.common.v1_recognition import v1_advice_on_error

_folders: ContextVar[tuple[Path, ...]] = ContextVar("folders", default=())
_are_refused: ContextVar[bool] = ContextVar("are_refused", default=False)
_imported_from_a_folder: dict[str, Path] = {}


@contextmanager
def searching(*folders: Path) -> Iterator[None]:
    """Look for modules in `folders` before the working folder, and for files in the first of them."""
    token = _folders.set(folders)
    try:
        yield
    finally:
        _folders.reset(token)


@contextmanager
def imports_refused() -> Iterator[None]:
    """For reading a file that must not run code."""
    token = _are_refused.set(True)
    try:
        yield
    finally:
        _are_refused.reset(token)


def locate(file: str | Path) -> Path:
    return (next(iter(_folders.get()), Path.cwd()) / Path(file).expanduser()).resolve()


def is_reference(text: str) -> bool:
    """Whether it has the form `module:name` or `file.py:name`."""
    _, colon, name = text.rpartition(":")
    return bool(colon) and name.replace(".", "").isidentifier()


def import_object(reference: str) -> Any:
    if not is_reference(reference):
        raise UsageError(f"{reference!r:.200} names nothing that can be imported: write module:name or file.py:name")
    location, _, name = reference.rpartition(":")
    location, name = present_name(location, name)
    return member_of(import_location(location), name)


def import_location(location: str) -> ModuleType:
    """Whatever is named is imported by name, from a folder on `sys.path`, so that workers can import it too."""
    if _are_refused.get():
        raise UsageError(f"it would import {location}")
    homes = (*_folders.get(), Path.cwd())
    sources = [home / "src" for home in homes]
    if not location.endswith(".py"):
        return _import(location, (*homes, *sources), homes, sources)
    file = locate(location)
    if not file.is_file():
        raise UsageError(f"there is no file {file}")
    if "." in file.stem:
        raise UsageError(f"Python cannot import {file.name}, as its name has a second dot; rename it")
    root = root_of(file)
    parts = file.relative_to(root).with_suffix("").parts
    if dotted := [part for part in parts if "." in part]:
        raise UsageError(f"{file} is in a package, and Python cannot import {dotted[0]} for its dot; rename that")
    name = ".".join(parts).removesuffix(".__init__")
    return _import(name, (root,), homes, [*folders_around(file, homes), *sources])


def member_of(module: ModuleType, name: str) -> Any:
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        if module.__name__ == "__main__":
            raise UsageError(f"{name} was in another script: move it to a module, and write module:{name}") from None
        kind, is_of_kind = ("class", inspect.isclass) if name[:1].isupper() else ("function", inspect.isfunction)
        members = [key for key, value in vars(module).items() if is_of_kind(value)]
        raise UsageError(f"{module.__name__}: {unknown_name(kind, name, members)}") from None


def reference_of(function: Any) -> str:
    """The `module:name` of a function, or of a callable object that its class's module holds."""
    module = getattr(function, "__module__", None)
    held = (name for name, value in getattr(sys.modules.get(module or ""), "__dict__", {}).items() if value is function)
    return f"{module}:{next(held, getattr(function, '__qualname__', f'<{type(function).__name__}>'))}"


def is_importable(function: Any) -> bool:
    module, _, name = reference_of(function).rpartition(":")
    try:
        return bool(member_of(sys.modules[module], name) == function)
    except (KeyError, UsageError):
        return False


def import_root(function: Any) -> Path | None:
    """The folder that must be searched to import `function`, unless it is installed or has no file."""
    module = sys.modules.get(getattr(function, "__module__", ""))
    if module is None or module.__name__ == "__main__" or not (file := getattr(module, "__file__", None)):
        return None
    root = Path(file).resolve().parents[module.__name__.count(".") + hasattr(module, "__path__")]
    return None if file.startswith(library_folders()) else root


def _import(name: str, places: Sequence[Path], first: Sequence[Path], last: Sequence[Path]) -> ModuleType:
    """:param places: Where the module itself may be.
    :param first: Where what it imports may be, before Python's own folders, as the working folder is for `python -m`.
    :param last: Where else that may be.
    """
    if not name or name.startswith("."):
        raise UsageError(f"{name!r} is no module name: write module:name or file.py:name")
    top = name.partition(".")[0]
    for folder in places:
        files = [file for file in (folder / top / "__init__.py", folder / f"{top}.py") if file.is_file()]
        if files or (folder / top).is_dir():
            if files or "." in name:
                _make_way(top, (files[0] if files else folder / top).resolve())
            ahead = list(map(str, (folder, *first)))
            # A file of its name, anywhere on the path, would hide a package that has no __init__.py.
            behind = [str(other) for other in last if other.is_dir() and not (other / f"{top}.py").exists()]
            sys.path[:] = dict.fromkeys([*ahead, *sys.path, *behind])
            break
    importlib.invalidate_caches()
    try:
        with as_users_process(is_importing=True):
            return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"there is no module {name!r}") from None
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f" at {frames[0].filename}, line {frames[0].lineno}" if frames else ""
        advice = f". {found}" if (found := v1_advice_on_error(error)) else ""
        raise UsageError(f"importing {name} failed{place}: {type(error).__name__}: {error}{advice}") from error


def _make_way(name: str, place: Path) -> None:
    """Two tasks may each have their own hooks.py, and the second must not get the first's.

    :param place: The module's file, or the folder of a package without `__init__.py`.
    """
    if (loaded := sys.modules.get(name)) is not None:
        file = getattr(loaded, "__file__", None)
        if place == (Path(file).resolve() if file else _imported_from_a_folder.get(name)):
            return
        if name not in _imported_from_a_folder:
            if place.is_dir():  # A mere folder hides no module.
                return
            raise UsageError(f"{place} has the name of another module, {loaded!r}; rename it")
        for key in [key for key in sys.modules if f"{key}.".startswith(f"{name}.")]:
            del sys.modules[key]
    _imported_from_a_folder[name] = place


def is_users_own(module: object, libraries: tuple[str, ...] | None = None) -> bool:
    """Whether it is Python source, or a folder of such, that is part of neither Python nor an installed package."""
    names = vars(module) if isinstance(module, ModuleType) else {}  # getattr would wake a lazy module
    file = names.get("__file__")
    if file is None and names.get("__spec__") is not None:
        file = next((f"{folder}{os.sep}__init__.py" for folder in names.get("__path__", ())), None)
    return isinstance(file, str) and file.endswith(".py") and not file.startswith(libraries or library_folders())


def users_modules() -> dict[str, ModuleType]:
    """Those that have been imported, among thousands of others."""
    libraries = library_folders()
    return {name: module for name, module in list(sys.modules.items()) if is_users_own(module, libraries)}


def remember_sources() -> None:
    """Read the user's modules while their files still say what is running: trainers edit them during a run."""
    for module in users_modules().values():
        linecache.getlines(vars(module).get("__file__") or "")


def library_folders() -> tuple[str, ...]:
    """What the path of each installed file begins with."""
    return _library_folders(tuple(sys.path))


def further_libraries() -> list[str]:
    """The folders on `sys.path` that have installed packages, beyond Python's own for those."""
    folders = (Path(entry).absolute() for entry in sys.path if entry not in _usual_libraries())
    return [str(folder) for folder in folders if _installed_in(folder)]


@lru_cache(maxsize=1)
def _library_folders(search_path: tuple[str, ...]) -> tuple[str, ...]:
    places = [*map(Path, _usual_libraries()), Path(__file__).parents[1]]
    places += [place for folder in further_libraries() for place in _installed_in(Path(folder))]
    return tuple(f"{form}{os.sep * (not place.is_file())}" for place in places for form in (place, place.resolve()))


@cache
def _usual_libraries() -> list[str]:
    return [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]


@cache
def _installed_in(folder: Path) -> list[Path]:
    """The packages that `pip install --target` has put there, perhaps beside the user's own files."""
    records = (found.read_text("RECORD") or "" for found in distributions(path=[str(folder)]))
    names = {row[0].partition("/")[0] for record in records for row in csv.reader(record.splitlines()) if row}
    return [folder / name for name in names - {"__pycache__"} if name.removesuffix(".py").isidentifier()]
