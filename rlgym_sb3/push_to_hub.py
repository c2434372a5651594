"""Share an agent on the Hugging Face Hub."""

import argparse
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlgym_sb3 import hub
from rlgym_sb3.command_line import run_command
from rlgym_sb3.errors import UsageError
from rlgym_sb3.training_flags import Location

_FRONT_MATTER = """---
library_name: rlgym-sb3
pipeline_tag: reinforcement-learning
tags: [rlgym, stable-baselines3]
---

"""


def push_to_hub(
    agent: Location,
    repository: str,
    *,
    private: bool = False,
    with_code: bool = False,
    message: str | None = None,
    trust: bool = False,
) -> str:
    """Upload as the command does, and return the name that loads it. The arguments are the command's flags."""
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.agents.agent import Agent
    from rlgym_sb3.agents.folder import CODE_FOLDER, SETTINGS_FILE, write_agent
    from rlgym_sb3.players.names import load_agent, path_of

    repository, revision = hub.read_name(repository)
    if revision is not None:
        raise UsageError(f"an agent is pushed to the main branch: leave out @{revision}")
    if not isinstance(loaded := load_agent(agent, trust=trust), Agent):
        raise UsageError(f"{agent} is built in, so everyone has it")
    with tempfile.TemporaryDirectory() as parent:
        folder, source = Path(parent, "agent"), path_of(agent)
        if source is not None and (source / SETTINGS_FILE).exists():
            _copy_agent(source, folder)
        else:
            write_agent(loaded, folder)
        if (folder / CODE_FOLDER).exists() and not with_code:
            sources = ", ".join(sorted(file.name for file in (folder / CODE_FOLDER).rglob("*.py")))
            raise UsageError(
                f"{agent} brings code, with the data that it refers to and these whole files: {sources or 'none'}. "
                "If they hold no secret, add --with-code."
            )
        card = folder / "README.md"
        if card.exists() and not (text := card.read_text("utf-8-sig", "replace")).startswith("---"):
            card.write_text(_FRONT_MATTER + text, "utf-8")
        hub.upload(folder, repository, private, message or f"{loaded.algo} after {loaded.steps:,} steps")
    return f"{hub.SCHEME}{repository}"


def _copy_agent(source: Path, folder: Path) -> None:
    for file in (own for pattern in hub.AGENTS_FILES for own in source.glob(pattern) if own.is_file()):
        (copy := folder / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _run(**arguments: Any) -> None:
    print(f"Pushed. Its name for load_agent and the commands is {push_to_hub(**arguments)}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3 push_to_hub", description=__doc__, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("agent", help="a run, checkpoint or agent")
    add("repository", help="user/name; it is made if it is not there")
    add("--private", action="store_true", help="make it private")
    add("--with-code", action="store_true", help="share the source files of the agent's own components too")
    add("-m", "--message", help="of the commit")
    add("--trust", action="store_true", help="let an agent from elsewhere run the code that it brings")
    run_command(parser, _run, argv)


if __name__ == "__main__":
    main()
