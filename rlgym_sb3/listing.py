"""List the tasks, their components, the algorithms and the agents."""

import argparse
from collections.abc import Callable, Iterator, Sequence

from rich.table import Column, Table

from rlgym_sb3.common.console import plain_console
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.installation import shipped_folder
from rlgym_sb3.tools.cli.running import run_command

Rows = Iterator[tuple[str, ...]]
"""The first has the columns' heads."""


def _tasks() -> Rows:
    from rlgym_sb3.game.team_sizes import name_of
    from rlgym_sb3.tasks.registry import TASKS

    yield "task", "teams", "observation", "rewards"
    for task_id, task in TASKS.items():
        observation = ", ".join(part.label() for part in task.observation)
        yield task_id, ", ".join(map(name_of, task.shapes())), observation, ", ".join(task.rewards)


def _components() -> Rows:
    from rlgym_sb3.tasks import actions, ends, observations, rewards, starts

    yield "component", "kind", "what it is"
    for family in (rewards.Reward, observations.Observation, actions.Action, starts.Start, ends.End):
        for name, member in family.members().items():
            yield name, family.kind, " ".join((member.__doc__ or "").split())


def _algorithms() -> Rows:
    from rlgym_sb3.common.yaml_file import read_yaml
    from rlgym_sb3.training.algorithms import ALGORITHMS
    from rlgym_sb3.training.config.entries import shipped_file

    yield "algorithm", "class", "entries in its hyperparameters"
    for algo, algorithm in ALGORITHMS.items():
        yield algo, algorithm.schema.STOCK.__name__, ", ".join(read_yaml(shipped_file(algo)))


def _agents() -> Rows:
    from rlgym_sb3.agents.players.built_in import BUILT_IN_BOTS
    from rlgym_sb3.agents.public_bots.pack import BOTS, has_weights
    from rlgym_sb3.tools.zoo.card import names_in, read_card

    yield "agent", "steps", "results"
    for name in names_in(zoo := shipped_folder("zoo")):
        card = read_card(zoo / name)
        results = ", ".join(f"{result.measure} {result.value:.2f}" for result in card.evaluation.results)
        yield name, f"{card.training.steps:,}", results
    yield from ((name, "scripted", "") for name in BUILT_IN_BOTS)
    for name, bot in BOTS.items():
        lack = "" if has_weights(name) else ". To get it, run rlgym-sb3 download-bots"
        yield name, "public bot", f"by {bot.authors}, under the licence {bot.licence.name}{lack}"


_LISTS: dict[str, Callable[[], Rows]] = {
    "tasks": _tasks,
    "components": _components,
    "algorithms": _algorithms,
    "agents": _agents,
}


def _print(kinds: Sequence[str]) -> None:
    if unknown := [kind for kind in kinds if kind not in _LISTS]:
        raise UsageError(unknown_name("list", unknown[0], _LISTS))
    for kind in kinds or _LISTS:
        (first, *heads), *rows = _LISTS[kind]()
        table = Table(Column(first, no_wrap=True), *heads, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*row)
        plain_console().print(table, "")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3 list", description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"Any of {', '.join(_LISTS)}. By default it lists all.")
    run_command(parser, _print, argv)
