"""Writes docs/reference/settings.md and the tables of two more pages from the code: python -m docs.make_reference"""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from rlgym_sb3.game.batch_state import BatchState, GameConfigs, Mirrored
from rlgym_sb3.game.bodies import Bodies, Cars
from rlgym_sb3.game.play_statistics import STATISTICS
from rlgym_sb3.tasks import actions, ends, observations, rewards, starts
from rlgym_sb3.tasks.part import Hooked, Part
from rlgym_sb3.tasks.rules import Mutators
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.tools.cli.flags import flag_of, spellings_of
from rlgym_sb3.tools.tuning.options import StudyOptions
from rlgym_sb3.tools.tuning.space import Range
from rlgym_sb3.training.algorithms import ALGORITHMS
from rlgym_sb3.training.config.schedules import Schedule, ScheduleField
from rlgym_sb3.training.config.settings import Normalize, RunSettings, Stage, Until
from rlgym_sb3.training.evaluation.scale import rungs

FILE = Path(__file__).parent / "reference" / "settings.md"
STATISTICS_FILE = FILE.with_name("statistics.md")
RATINGS_FILE = FILE.with_name("ratings.md")
NO_REAL_LIMIT = 1e6
"""A bound of this size only keeps the arithmetic finite, and would clutter every row."""
FAMILIES: tuple[type[Part], ...] = (rewards.Reward, observations.Observation, actions.Action, starts.Start, ends.End)
VIEWS = {
    "`state`": BatchState,
    "`state.mirrored`": Mirrored,
    "`state.ball`, and every other body": Bodies,
    "`state.cars`": Cars,
    "`state.config`": GameConfigs,
}


def page() -> str:
    return "\n\n".join(_blocks()) + "\n"


def statistics_page() -> str:
    rows = ((f"`{key}`", statistic.meaning) for key, statistic in STATISTICS.items())
    return _with_table(STATISTICS_FILE, _table(("Key", "Meaning"), rows))


def ratings_page() -> str:
    ranked = sorted(rungs().items(), key=lambda item: -item[1].rating)
    rows = ((f"`{name}`", f"{rung.rating:.0f}", f"{rung.sigma:.0f}") for name, rung in ranked)
    return _with_table(RATINGS_FILE, _table(("Player", "Rating", "Standard error"), rows))


def _with_table(file: Path, table: str) -> str:
    """The page as it is, with its first table brought up to date."""
    return re.sub(r"(?m)(^\|.*\n)+", lambda _: table + "\n", file.read_text(encoding="utf-8"), count=1)


def _blocks() -> Iterator[str]:
    yield "# Settings"
    yield "<!-- Do not edit: `python -m docs.make_reference` writes this page from the code. -->"
    yield "This page lists the parts of a task, the state that a hook sees, and the training and tuning settings."
    yield "## Task"
    yield "These are the arguments of `Task`. [Tasks and hooks](../guides/tasks.md) shows how to write them."
    yield _settings_table(Task)
    yield "## Mutators"
    yield f"These are the keys of a task's `mutators`. {_prose(Mutators)}"
    yield _settings_table(Mutators)
    for family in FAMILIES:
        yield f"## {family.kind.capitalize()}s"
        module = inspect.getmodule(family)
        yield _prose(module).replace("docs/reference/observations.md", "[Observations](observations.md)")
        yield f"Each is also a class in `{family.__module__}`, where a name like `two_words` is written `TwoWords`."
        members = family.members().items()
        rows = ((f"`{name}`", _prose(member), _parameters(member)) for name, member in members)
        yield _table(("Name", "What it is", "Parameters (defaults)"), rows)
        if family.model_fields:
            yield "Each of them also takes:"
            yield _settings_table(family)
    yield "## Hooks"
    yield "Every kind of [hook](../guides/tasks.md#hooks) also takes:"
    yield _settings_table(Hooked)
    yield "## The batch state"
    for title, view in VIEWS.items():
        yield f"### {title}"
        yield _prose(view)
        fields = ((f"`{name}`", _prose(field)) for name, field in vars(view).items() if not name.startswith("_"))
        yield _table(("Field", "Meaning"), fields)
    yield from _training_blocks()
    yield "## Tuning options"
    yield "These are flags of `rlgym-sb3 tune`, and arguments of `tune`. [Tuning](../guides/tuning.md) shows their use."
    yield _settings_table(StudyOptions)
    yield "## A search space's range"
    yield "[Tuning](../guides/tuning.md#search-spaces) shows how to write one."
    yield _settings_table(Range)


def _training_blocks() -> Iterator[str]:
    yield "## Training settings"
    yield "These are the keys of a hyperparameter file. [Training](../guides/training.md) shows how to write them."
    yield "A ~ marks the settings that can follow a [schedule](../guides/long_runs.md#schedules)."
    yield _settings_table(RunSettings)
    yield "### A stage, and its `until`"
    yield "Besides the settings that it changes, a [stage](../guides/long_runs.md#stages) has these keys:"
    yield _settings_table(Stage)
    yield "`until` has these:"
    yield _settings_table(Until)
    yield "### Each algorithm's own"
    schemas = {algo: algorithm.schema for algo, algorithm in ALGORITHMS.items()}
    added = {
        algo: {name: field for name, field in schema.model_fields.items() if name not in RunSettings.model_fields}
        for algo, schema in schemas.items()
    }
    yield _table(
        ("Algorithm", "Settings (defaults)"),
        (
            (f"`{algo}`", ", ".join(f"{_name(name, field)} ({_default(field)})" for name, field in fields.items()))
            for algo, fields in added.items()
        ),
    )
    yield "These settings mean what they do in SB3. The following ones are added or changed by this package:"
    ours = {name: field.description for fields in added.values() for name, field in fields.items() if field.description}
    yield _table(("Setting", "Meaning"), ((f"`{name}`", meaning) for name, meaning in ours.items()))


def _name(name: str, field: FieldInfo) -> str:
    return f"`{name}`" + (" ~" if any(isinstance(mark, ScheduleField) for mark in field.metadata) else "")


def _flag(name: str, field: FieldInfo) -> str:
    flag = flag_of(field)
    return f" Its flag is `{'` or `'.join(spellings_of(name, flag))}`." if flag else ""


def _prose(documented: Any) -> str:
    return " ".join(documented.__doc__.split())


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A line break in a cell would end its row."""
    lines = (f"| {' | '.join(row)} |".replace("\n", " ") for row in (header, ["---"] * len(header), *rows))
    return "\n".join(lines)


def _settings_table(model: type[BaseModel]) -> str:
    rows = (
        (_name(name, field), _default(field), _meaning(field) + _flag(name, field))
        for name, field in model.model_fields.items()
    )
    return _table(("Setting", "Default", "Meaning"), rows)


def _parameters(member: type[Part]) -> str:
    declared = [name for name in vars(member).get("__annotations__", ()) if name in member.model_fields]
    fields = {name: member.model_fields[name] for name in declared}
    return "<br>".join(f"`{name}` ({_default(field)}): {_meaning(field)}" for name, field in fields.items())


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if isinstance(field.default, Normalize):
        return "`False`"
    value = field.default.stored() if isinstance(field.default, Schedule) else field.default
    value = str(value) if isinstance(value, Path) else list(value) if isinstance(value, tuple) else value
    return f"`{value:g}`" if isinstance(value, float) else f"`{value!r}`"


def _meaning(field: FieldInfo) -> str:
    limits = {name: getattr(mark, name) for mark in field.metadata for name in ("ge", "le") if hasattr(mark, name)}
    for mark in field.metadata:
        if isinstance(mark, starts.Within):
            return f"{field.description} One number or a (low, high) range, from {mark.least:g} to {mark.most:g}."
    if get_origin(field.annotation) is Literal:
        return f"{field.description} One of {', '.join(get_args(field.annotation))}."
    if len(limits) < 2 or (limits["le"] >= NO_REAL_LIMIT and limits["ge"] < 0):
        return f"{field.description}"
    if limits["le"] >= NO_REAL_LIMIT and limits["ge"] <= 1 / NO_REAL_LIMIT:
        return f"{field.description} {'Above' if limits['ge'] else 'At least'} 0."
    return f"{field.description} From {limits['ge']:.10g} to {limits['le']:,.10g}."


if __name__ == "__main__":
    FILE.write_text(page(), encoding="utf-8")
    STATISTICS_FILE.write_text(statistics_page(), encoding="utf-8")
    RATINGS_FILE.write_text(ratings_page(), encoding="utf-8")
