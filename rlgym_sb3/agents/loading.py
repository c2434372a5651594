"""Finds the player that an argument, a command or a file names."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.players.bot import Bot
from rlgym_sb3.agents.players.built_in import BUILT_IN_BOTS, BuiltInBot
from rlgym_sb3.agents.players.python_bot import PythonBot
from rlgym_sb3.common import hub
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.importing import import_object, is_reference, locate
from rlgym_sb3.common.installation import shipped_folder
from rlgym_sb3.common.trust import trusting
from rlgym_sb3.common.validation import flag, whole_number

if TYPE_CHECKING:
    from rlgym_sb3.envs.finding import EnvOfZip


def load_agent(
    name: str | os.PathLike[str],
    *,
    deterministic: bool | None = None,
    seed: int | None = None,
    trust: bool = False,
    env: "EnvOfZip | None" = None,
) -> Bot:
    """A bot that plays in any RLGym env: `bot(agent_id, game_state)` gives 8 controls.

    :param name: A built-in bot, a zoo name, `hf://user/name`, or the path of a run, an agent or an SB3 zip file.
    :param deterministic: Whether it takes its best action or samples one. By default, as the agent was saved.
    :param seed: Seeds its own random stream.
    :param trust: Lets an agent from elsewhere, or any SB3 zip file, run the code that it brings.
    :param env: For a zip file with no agent beside it: the VecEnv, task or factory that it was trained on.
    """
    seed = whole_number("seed", seed, least=0)
    deterministic, trust = flag("deterministic", deterministic), bool(flag("trust", trust))
    if isinstance(name, str) and name in BUILT_IN_BOTS:
        return BuiltInBot(name, seed)
    if not isinstance(name, str | os.PathLike):
        raise UsageError(f"load_agent takes a name or a path, not {name!r:.200}")
    if (path := path_of(name)) is None:
        raise _unknown("agent", name)
    from rlgym_sb3.envs.finding import open_agent  # The built-in bots need no torch.

    with trusting(trust):
        return open_agent(path, os.fspath(name), deterministic, seed, env)


def find_player(given: Any, *other_names: str, **loading: Any) -> Player:
    """Whatever `load_agent` takes or returns, or a Python bot, or the `module:name` or `file.py:name` of one.

    :param other_names: Those that the caller has dealt with, as suggestions for a misspelling.
    """
    if isinstance(given, str | os.PathLike):
        if given in BUILT_IN_BOTS or os.fspath(given).startswith(hub.SCHEME) or path_of(given):
            return load_agent(given, **loading)
        if not isinstance(given, str) or not is_reference(given):
            raise _unknown("player", given, *other_names)
        given = import_object(given)
    if isinstance(given, Player):
        return given
    if hasattr(given, "predict") and hasattr(given, "policy"):
        raise UsageError("An SB3 model does not know its observations. Use the folder that save_agent(model) writes.")
    if not callable(given):
        raise UsageError(f"a player is a name, a path or a function of (agent_id, state), not {given!r:.200}")
    return PythonBot(given)


def path_of(name: str | os.PathLike[str]) -> Path | None:
    """As in SB3, a zip file's suffix may be left out. An agent on the Hub is downloaded."""
    if (text := os.fspath(name)).startswith(hub.SCHEME):
        return hub.download(text)
    try:
        places = [locate(text), locate(f"{text}.zip"), Path(text).expanduser().absolute(), shipped_folder("zoo") / text]
        return next((path for path in places if text and path.exists()), None)
    except (OSError, ValueError, RuntimeError):  # no possible path
        return None


def _unknown(kind: str, name: str | os.PathLike[str], *other_names: str) -> UsageError:
    zoo = [f"{folder.parent.name}/{folder.name}" for folder in shipped_folder("zoo").glob("*/*/")]
    known = unknown_name(kind, os.fspath(name), [*BUILT_IN_BOTS, *zoo, *other_names])
    return UsageError(f"{known}; or give the path of a run, an agent or a zip file.")
