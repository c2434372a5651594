"""Writes an agent as a whole RLBot v5 bot."""

import dataclasses
import importlib.util
import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlgym_sb3.agents.agent import Agent, GameSpec
from rlgym_sb3.agents.code.saved_code import SavedCode
from rlgym_sb3.agents.components.from_env import EnvComponents
from rlgym_sb3.agents.components.from_task import TaskComponents
from rlgym_sb3.agents.runtime.agent import COMPONENTS_FOLDER, DESIGN_FILE, POLICY_FILE
from rlgym_sb3.agents.storage.readme import licence_of
from rlgym_sb3.agents.storage.sharing import shared
from rlgym_sb3.backends.spaces import bounds_of, mask_size
from rlgym_sb3.common.atomic_files import writing
from rlgym_sb3.common.atomic_folders import FolderLayout, recover, write_folder
from rlgym_sb3.common.errors import CannotWriteError, UsageError
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.game.team_sizes import name_of
from rlgym_sb3.tools.exporters.components import components_of
from rlgym_sb3.tools.exporters.onnx import bot_graph, observation_inputs
from rlgym_sb3.tools.exporters.runtime import PACKAGE, copy_runtime, run_self_test

_AGENT = "agent"
_CONFIG = "bot.toml"
_FORMER_WEIGHTS = f"{_AGENT}/weights.npz"
"""Where a bot of release 0.1.0 has its model."""
# `agents/runtime/packets.py` stands in for a part of this very release.
_FRAMEWORK = {"rlgym-rlbot": "0.3.0"}
_PYTHONS = ("3.11", "3.12")
"""Those that both RLBot and RLGym run on."""

_LAYOUT = FolderLayout(
    key_file=f"{_AGENT}/{DESIGN_FILE}",
    model_file=f"{_AGENT}/{POLICY_FILE}",
    replaced=(_FORMER_WEIGHTS, f"{_AGENT}/{COMPONENTS_FOLDER}/*.py", f"{PACKAGE}/**/*.py"),
    editable=(_CONFIG, "bot.py", "requirements.txt", "README.md"),
)

_SCRIPT = f'''"""RLBot starts this."""

import os
from pathlib import Path

# More threads would only contend with the game's.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from {PACKAGE}.agents.runtime.bot import ExportedBot

if __name__ == "__main__":
    ExportedBot(Path(__file__).parent / "{_AGENT}").run(wants_match_communications=False, wants_ball_predictions=False)
'''
_README = """# An RLBot v5 bot

{description} With Python {pythons}, in this folder:

```sh
python -m venv venv
venv\\Scripts\\pip install -r requirements.txt    # on Linux: venv/bin/pip
```

Then add this folder in RLBot's GUI, and cap the game at 120 or 240 frames a second.

`{config}` has the bot's name and commands, and is yours to edit. `{agent}/` has its policy as an ONNX graph, and its
observation and action parser as a pickle beside their source, so run only a bot whose author you trust. `{package}/`
plays them. It is a part of rlgym_sb3, under the MIT licence.
"""


def write_bot(agent: Agent, folder: Path, name: str | None) -> str:
    """Returns what source it carries, in words.

    A bot of another model that is there is set aside. `bot.toml` stays, unless `name` is given.
    """
    leaving = shared(agent, ["components"])
    agent = leaving.agent
    if (game := agent.training_spec.game) is None:
        raise UsageError(
            f"it was trained on {agent.training_spec.gymnasium_id or 'another game'}, and cannot drive a car"
        )
    with writing(f"the bot {folder}"):
        recover(folder := folder.resolve())
        if folder.exists() and not (_LAYOUT.describes(folder) or (folder / PACKAGE).is_dir()) and any(folder.iterdir()):
            raise CannotWriteError(f"{folder} holds something other than an exported bot: choose a new or empty folder")
        layout = _LAYOUT
        if (folder / _FORMER_WEIGHTS).exists():  # Its design always differs, so the whole of it is set aside.
            layout = dataclasses.replace(layout, model_file=layout.key_file)
        with write_folder(folder, layout, keeps_model=True, staying=[_CONFIG] if name is None else []) as draft:
            _fill(agent, game, draft, name or folder.name)
    return leaving.notice()


def _fill(agent: Agent, game: GameSpec, folder: Path, name: str) -> None:
    code = components_of(game, agent.policy.is_masked)
    agent_id = f"rlgym_sb3/{re.sub(r'[^a-z0-9]+', '_', name.lower()).strip('_') or 'bot'}"
    code.write(folder / _AGENT / COMPONENTS_FOLDER)
    design = {"agent_id": agent_id, **_interface_of(agent, game)}
    (folder / _AGENT / DESIGN_FILE).write_text(json.dumps(design, indent=1), "utf-8")
    (folder / _AGENT / POLICY_FILE).write_bytes(bot_graph(agent))
    copy_runtime(folder)
    with callers_streams_kept():
        components = EnvComponents(
            agent.training_spec.spaces, SavedCode.read(folder / _AGENT / COMPONENTS_FOLDER).open()
        )
    packages = run_self_test(folder, components, game.shape, agent.policy.is_masked)
    description = f"{agent.algo}, trained on {name_of(game.shape)} for {agent.steps:,} steps."
    if licence := licence_of(agent):
        description = f"{licence}\n\n{description}"
    texts = {
        "bot.py": _SCRIPT,
        _CONFIG: _config(name, agent_id),
        "requirements.txt": _requirements(packages),
        "README.md": _README.format(
            description=description, pythons=_pythons_for(code.payload), config=_CONFIG, agent=_AGENT, package=PACKAGE
        ),
    }
    for file, text in texts.items():
        (folder / file).write_text(text, "utf-8")


def _interface_of(agent: Agent, game: GameSpec) -> dict[str, Any]:
    (observations, actions), policy = agent.training_spec.spaces, agent.policy
    module = policy.module()
    if policy.really_samples and not module.has_distribution:
        raise UsageError("it samples from a distribution class of your own, which a bot cannot. Add --deterministic.")
    noise = {"method": module.distribution.noise_method, "size": module.distribution.n_parts}
    return {
        "team_size": name_of(game.shape),
        "physics": game.engine.physics,
        "observes_alone": isinstance(game.components, TaskComponents),
        "rlbot_delay": game.engine.rlbot_delay,
        "samples": policy.really_samples,
        "noise": noise if module.has_distribution else None,
        "observations": {
            name: [key, list(part.shape), part.dtype.name]
            for name, (key, part) in observation_inputs(observations).items()
        },
        "mask_size": mask_size(actions) if policy.is_masked else 0,
        "idle_action": np.broadcast_to(np.clip(0, *bounds_of(actions)), actions.shape or ()).tolist(),
        "action_type": np.dtype(actions.dtype).name,
    }


def _config(name: str, agent_id: str) -> str:
    tables = {
        "settings": {
            "name": name,
            "agent_id": agent_id,
            "run_command": "venv\\Scripts\\python bot.py",
            "run_command_linux": "venv/bin/python bot.py",
        },
        "details": {"language": "Python"},
    }
    # For printable text, JSON's strings are TOML's too.
    lines = (
        [f"[{table}]", *(f"{key} = {json.dumps(text, ensure_ascii=False)}" for key, text in entries.items()), ""]
        for table, entries in tables.items()
    )
    return "\n".join(line for table in lines for line in table)


def _requirements(packages: Mapping[str, str]) -> str:
    """A local version, as in 2.1+cpu, is on no index."""
    return "".join(
        f"{name}=={version.partition('+')[0]}\n" for name, version in sorted({**packages, **_FRAMEWORK}.items())
    )


def _pythons_for(payload: bytes) -> str:
    """Kept code that has no source file is bytecode."""
    if b"bytecode" not in payload or importlib.util.MAGIC_NUMBER not in payload:
        return " or ".join(_PYTHONS)
    if (version := "{}.{}".format(*sys.version_info)) not in _PYTHONS:
        raise UsageError(
            f"a function of its components, such as a dataclass's, has no source file and so needs Python {version}, "
            f"and RLBot needs {' or '.join(_PYTHONS)}. Resume the run for a moment under one of those."
        )
    return version
