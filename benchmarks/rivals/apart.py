"""Calls what needs torch in a fresh process, so that the caller shares none of its pages with those that it weighs."""

import pkgutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any


def call_apart(function: str, *arguments: Any) -> Any:
    """`function` is written `module:name`, within this package."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_call, function, *arguments).result()


def _call(function: str, *arguments: Any) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{function}")(*arguments)
