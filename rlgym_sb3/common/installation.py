"""What is installed: the data that comes with the package, and the versions that stored files record."""

from functools import cache
from importlib.metadata import version
from pathlib import Path


def is_checkout() -> bool:
    return (Path(__file__).parents[2] / "rust_core").is_dir()


def shipped_folder(name: str) -> Path:
    """A checkout's own folder, which people edit, or else the copy in the installed package."""
    package = Path(__file__).parents[1]
    return (package.parent if is_checkout() else package) / name


def package_versions() -> dict[str, str]:
    return {package: _version(package) for package in ("rlgym-sb3", "stable-baselines3", "rlgym", "torch", "numpy")}


_version = cache(version)  # An upgrade during a training does not change what is running.
