"""Loads the player that an argument, a command or a file names."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.players.bot import Bot
from rlgym_sb3.agents.players.built_in import BuiltInBot
from rlgym_sb3.agents.players.python_bot import PythonBot
from rlgym_sb3.agents.resolver import is_built_in, path_of, resolve, unknown_model
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import import_object, is_reference

if TYPE_CHECKING:
    from rlgym_sb3.agents.agent import Agent

ZipReader = Callable[[Path], "Agent"]
"""Makes an agent of one of SB3's zip files, which takes the env that it was trained on."""


def load_bot(
    name: str | os.PathLike[str],
    deterministic: bool | None = None,
    seed: int | None = None,
    read_zip: ZipReader | None = None,
) -> Bot:
    """A built-in bot or an agent. The public `load_agent` is this with checked arguments and an env."""
    if is_built_in(name):
        return BuiltInBot(str(name), seed)
    if (model := resolve(name)) is None:
        raise unknown_model("agent", name)
    from rlgym_sb3.agents.storage.models import open_agent  # The built-in bots need no torch.

    return open_agent(model.path, os.fspath(name), deterministic, seed, read_zip)


def find_player(
    given: Any, *other_names: str, deterministic: bool | None = None, read_zip: ZipReader | None = None
) -> Player:
    """Whatever `load_bot` takes or returns, or a Python bot, or the `module:name` or `file.py:name` of one.

    :param other_names: Those that the caller has dealt with, as suggestions for a misspelling.
    """
    if is_built_in(given) or path_of(given):
        return load_bot(given, deterministic, read_zip=read_zip)
    if isinstance(given, str) and is_reference(given):
        given = import_object(given)
    elif isinstance(given, str | os.PathLike):
        raise unknown_model("player", given, *other_names)
    if isinstance(given, Player):
        return given
    if hasattr(given, "predict") and hasattr(given, "policy"):
        raise UsageError("An SB3 model does not know its observations. Use the folder that save_agent(model) writes.")
    if not callable(given):
        raise UsageError(f"a player is a name, a path or a function of (agent_id, state), not {given!r:.200}")
    return PythonBot(given)
