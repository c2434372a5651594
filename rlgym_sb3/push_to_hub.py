"""Share an agent on the Hugging Face Hub."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlgym_sb3.common import hub
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.privacy import for_others
from rlgym_sb3.common.trust import trusting
from rlgym_sb3.tools.cli.flags import Location, parser_of
from rlgym_sb3.tools.cli.running import run_command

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
    env: Any = None,
    trust: bool = False,
) -> str:
    """Share an agent on the Hugging Face Hub.

    :param agent: A run, a checkpoint, an agent or an SB3 zip file.
    :param repository: Its name on the Hub, as `user/name`. It is made if it is not there.
    :param private: Whether to make the repository private.
    :param with_code: Whether to share the source of the agent's own components too.
    :param message: The commit's message.
    :param env: The env that the model was trained on. Only a bare SB3 zip file needs it.
    :param trust: Whether an agent from elsewhere may run the code that it brings.
    :return: The name by which `load_agent` and the commands load it.
    """
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.agents.agent import Agent
    from rlgym_sb3.agents.name_resolution import path_of, refuse_public_bot
    from rlgym_sb3.agents.storage.sharing import shared
    from rlgym_sb3.agents.storage.writing import CODE_FOLDER, PAGE_FILE, SETTINGS_FILE, fill
    from rlgym_sb3.envs.load_agent import load_agent
    from rlgym_sb3.training.env_kwargs import source_of

    refuse_public_bot(agent, "pushed")
    repository, revision = hub.read_name(repository)
    if revision is not None:
        raise UsageError(f"an agent is pushed to the main branch: leave out @{revision}")
    with trusting(trust), tempfile.TemporaryDirectory() as parent:
        if not isinstance(loaded := load_agent(agent, env=source_of(env)), Agent):
            raise UsageError(f"{agent} is built in, so everyone has it")
        try:
            to_share = shared(loaded)
        except UsageError as error:
            raise UsageError(f"{agent} cannot be pushed: {error}") from error.__cause__
        fill(to_share.agent, folder := Path(parent))
        if (folder / CODE_FOLDER).exists() and not with_code:
            raise UsageError(f"{agent} brings code. {to_share.notice()} To share that, add --with-code.")
        if (source := path_of(agent)) is not None and (source / SETTINGS_FILE).exists():
            _copy_the_rest(source, folder)
        text = for_others((folder / PAGE_FILE).read_text("utf-8-sig", "replace"))
        (folder / PAGE_FILE).write_text(text if text.startswith("---") else _FRONT_MATTER + text, "utf-8", newline="\n")
        hub.upload(folder, repository, private, message or f"{loaded.algo} after {loaded.steps:,} steps")
    print(to_share.notice())
    return f"{hub.SCHEME}{repository}"


def _copy_the_rest(source: Path, folder: Path) -> None:
    """What an agent's folder has, and the loaded agent does not: its own page, an import's state, a task with hooks."""
    from rlgym_sb3.agents.storage.writing import CODE_FOLDER, PAGE_FILE, TASK_FILE
    from rlgym_sb3.tasks.saving import copy_task_for_others

    has_its_task = (folder / TASK_FILE).exists()
    for file in (path for pattern in hub.AGENTS_FILES for path in source.glob(pattern) if path.is_file()):
        copy = folder / (name := file.relative_to(source))
        if name.parts[0] == CODE_FOLDER or (has_its_task and name.match("task.*")):
            continue
        if file.name == TASK_FILE:
            copy_task_for_others(file, copy)
        elif file.name == PAGE_FILE or not copy.exists():
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(file, copy)


def _run(**arguments: Any) -> None:
    print(f"Pushed. Its name for load_agent and the commands is {push_to_hub(**arguments)}")


def main(argv: Sequence[str] | None = None) -> None:
    run_command(parser_of(push_to_hub, "push_to_hub", message="-m"), _run, argv)


if __name__ == "__main__":
    main()
