"""Copies the modules that a bot needs out of this package, and tries them in a process without it."""

import json
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlgym_sb3 import _core
from rlgym_sb3.agents.components.fingerprint import Fingerprint
from rlgym_sb3.agents.components.fixed_episode import fixed_episode
from rlgym_sb3.agents.components.from_env import EnvComponents, fitted
from rlgym_sb3.agents.runtime.core_stand_in import LAYOUT_FILE
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import further_libraries, library_folders
from rlgym_sb3.common.privacy import SYSTEM_FOLDERS
from rlgym_sb3.game.records import agents_of
from rlgym_sb3.game.team_sizes import TeamSize

PACKAGE = "bot_runtime"

# What the bot runs, and what kept components may name.
_ROOTS = (
    *("agents.runtime.bot", "agents.runtime.self_test", "_core", "drop_ins", "backends.workers.published_info"),
    *("twins.actions", "twins.compact", "twins.observations", "twins.joined_observations"),
    *("twins.advanced", "twins.ball_prediction", "twins.entities", "twins.info_observations"),
    *("twins.default_v1", "twins.details", "rlgym_v1.components"),
)
_STAND_INS = {
    "_core": "agents.runtime.core_stand_in",
    "drop_ins": "agents.runtime.drop_ins_stand_in",
    "common.credentials": "agents.runtime.credentials_stand_in",
}
_IMPORT = re.compile(r"^(\s*from )rlgym_sb3\b\.?([\w.]*)(?= import)", re.MULTILINE)
_NOT_IN_A_BOT = ("rlgym_sb3", "stable_baselines3", "sb3_contrib", "torch")
_SELF_TEST_SECONDS = 300
# Python's own start-up may import installed packages too, and those are not the bot's.
_SELF_TEST = f"""
import pathlib, sys
folder, file = map(pathlib.Path, sys.argv[1:3])
file.with_suffix(".txt").write_text(" ".join(sys.modules), "utf-8")
sys.modules.update(dict.fromkeys({_NOT_IN_A_BOT}))
sys.path[:0] = [str(folder), *sys.argv[3:]]
from {PACKAGE}.agents.runtime.self_test import play_steps
play_steps(folder / "agent", file)
"""


class Needs(NamedTuple):
    packages: dict[str, str]
    """The requirement of each that the bot uses, by its name."""
    modules: set[str]
    """Those that its components import, beyond the runtime's own."""


def copy_runtime(bot: Path) -> None:
    source, waiting, done = Path(__file__).parents[2], list(_ROOTS), set[str]()
    while waiting:
        if (module := waiting.pop()) in done:
            continue
        done.add(module)
        text = (source / f"{_STAND_INS.get(module, module).replace('.', '/')}.py").read_text("utf-8")
        waiting += [found[2] for found in _IMPORT.finditer(text) if found[2]]
        file = bot / PACKAGE / f"{module.replace('.', '/')}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(_IMPORT.sub(lambda found: f"{found[1]}{PACKAGE}.{found[2]}".rstrip("."), text), "utf-8")
        for package in file.relative_to(bot).parents[:-1]:
            (bot / package / "__init__.py").touch()
    (bot / PACKAGE / LAYOUT_FILE).write_text(json.dumps(_core.record_layout()), "utf-8")


def run_self_test(bot: Path, components: EnvComponents, shape: TeamSize, is_masked: bool) -> Needs:
    """Makes sure that the bot observes and acts as `components` do."""
    agents, episode = agents_of(*shape), fixed_episode(shape, components.spaces.action)
    steps = [(_core.game_state_of(records.tobytes(), agents), actions) for records, actions in episode]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "steps.pkl")).write_bytes(pickle.dumps(steps))
        # Isolated, and in an empty folder, so that it finds none of the user's own modules or data.
        command = [sys.executable, "-E", "-B", "-c", _SELF_TEST, str(bot), str(file), *further_libraries()]
        try:
            ended = subprocess.run(command, cwd=folder, capture_output=True, timeout=_SELF_TEST_SECONDS)
        except subprocess.TimeoutExpired:
            raise UsageError(f"its components did not play eight steps in {_SELF_TEST_SECONDS} seconds") from None
        if ended.returncode:
            last_lines = "\n".join(ended.stderr.decode(errors="replace").splitlines()[-6:])
            raise UsageError(
                f"its components do not run in a bot, which has none of {', '.join(_NOT_IN_A_BOT)}, nor your data "
                f"files or modules that are imported inside a function:\n{last_lines}"
            )
        results, files, modules, opened = pickle.loads(file.read_bytes())
        at_start = set(file.with_suffix(".txt").read_text("utf-8").split())
        everywhere = (*library_folders(), *SYSTEM_FOLDERS, str(bot.resolve()), str(Path(folder).resolve()))
        opened = [re.sub(r"__pycache__[\\/](\w+)\.[^\\/]+\.pyc$", r"\1.py", path) for path in opened]
        if missing := sorted({path for path in opened if Path(path).is_file() and not path.startswith(everywhere)}):
            raise UsageError(f"its components do not run in a bot, which will not have {', '.join(missing):.500}")
    expected = Fingerprint.of(components, shape, is_masked)
    rows, masks, plans = zip(*results, strict=True)
    found = Fingerprint(
        np.array(rows), np.array(masks, "f4"), np.array([fitted(plan, len(plans[0])) for plan in plans])
    )
    if change := expected.change_in(found):
        raise UsageError(f"it would not play as it was trained to: {change}")
    return Needs(_packages_of({name: path for name, path in files.items() if name not in at_start}), modules)


def _packages_of(files: Mapping[str, str]) -> dict[str, str]:
    """By their files, as several packages share the name `rlgym`."""
    used = {Path(path).as_posix() for path in files.values()}
    packages = {}
    for package in distributions():
        folder = f"{Path(str(package.locate_file(''))).as_posix()}/"
        listed = (line.rsplit(",", 2)[0] for line in (package.read_text("RECORD") or "").splitlines())
        if any(folder + path in used for path in listed):
            packages[package.name] = requirement_of(package)
    return packages


def requirement_of(package: Distribution) -> str:
    """One that was installed from a URL may be on no index, as rlgym_sim is. Nor is a local version, as in 2.1+cpu."""
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if (url := origin.get("url", "file:")).startswith("file:"):
        return f"{package.name}=={package.version.partition('+')[0]}"
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    return f"{package.name} @ {url}" + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")
