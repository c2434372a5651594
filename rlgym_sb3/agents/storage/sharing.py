"""Makes an agent fit to leave this machine, as an export, in a zoo or as an upload."""

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.code.excerpts import definitions_in
from rlgym_sb3.agents.code.pickler import keep_for_others
from rlgym_sb3.agents.code.saved_code import SavedCode
from rlgym_sb3.agents.storage.reading import read_agent
from rlgym_sb3.agents.storage.writing import fill
from rlgym_sb3.common.atomic_files import writing
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.trust import trusting


class SharedAgent(NamedTuple):
    agent: Agent
    left_out: list[str]

    sources: list[tuple[str, str]]
    """The name and the text of each excerpt."""

    def notice(self) -> str:
        listed = "; ".join(f"{', '.join(definitions_in(text))} from {file}" for file, text in self.sources)
        carried = f"the source of {listed}, with the values that they use" if listed else "none of your source"
        return f"It carries {carried}." + f" Left out as private: {', '.join(self.left_out)}." * bool(self.left_out)


def shared(agent: Agent, parts: Sequence[str] = ("components", "network")) -> SharedAgent:
    """The same agent, with no credential and no path of this machine in its code. One that needs them is refused.

    :param parts: Those of its code that will leave.
    """
    left_out: set[str] = set()
    sources: list[tuple[str, str]] = []

    def keep(content: Any) -> SavedCode:
        code, names = keep_for_others(content.open() if isinstance(content, SavedCode) else content)
        left_out.update(names)
        sources.extend(sorted(code.sources.items()))
        return code

    with writing("a temporary copy of the agent"), tempfile.TemporaryDirectory() as name:
        fill(agent, folder := Path(name), dict.fromkeys(parts, keep))
        if not left_out:
            return SharedAgent(agent, [], sources)
        try:
            with trusting(True):  # It has just been written from what is running.
                copy = read_agent(folder)
        except UsageError as error:
            cause = error.detail.partition("\n")[0]
            raise UsageError(
                f"it needs what is private to this machine ({', '.join(sorted(left_out))}). Have its components hold "
                f"the data itself, and not a path or a credential. Without them: {cause}"
            ) from error
    training_spec = dataclasses.replace(copy.training_spec, task=agent.training_spec.task)
    return SharedAgent(
        Agent(agent.name, copy.policy, training_spec, agent.algo, agent.steps), sorted(left_out), sources
    )
