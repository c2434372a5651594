"""Makes flags from the declarations of settings and parameters, and turns what they parse into settings."""

import argparse
import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import Field
from pydantic.fields import FieldInfo

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import locate
from rlgym_sb3.common.yaml_file import parse_value, read_yaml
from rlgym_sb3.tools.cli.running import number, whole_number
from rlgym_sb3.training.config.references import as_data
from rlgym_sb3.training.config.values import Flag, Section, Settings

Location = str | os.PathLike[str]

USUAL_ALGO = "ppo"
USUAL_ENV = "Soccar1v1-v1"
SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}  # or a repeated flag would drop its earlier values
PAIRS: dict[str, Any] = {**SEVERAL, "metavar": "KEY:VALUE"}

# The parameters that `train` and `tune` have in common.
ConfFile = Annotated[Location | None, Flag(Section.SUBJECT, "FILE", "-conf")]
Hyperparams = Annotated[Mapping[str, Any] | None, Flag(Section.SUBJECT, alias="-params")]
TrainedAgent = Annotated[Location | None, Flag(Section.START, "PATH", "-i")]
Trust = Annotated[bool, Flag(Section.START)]
StorageLocation = Annotated[Location | None, Flag(Section.STUDY)]
Verbosity = Annotated[int, Flag(Section.LOGGING)]

_PARSING_BY_TYPE: dict[object, dict[str, Any]] = {
    bool: {"action": "store_true"},
    int: {"type": whole_number, "metavar": "N"},
    float: {"type": number},
    str: {},
    Path: {},
    Any: {},
    list: SEVERAL,
    Sequence: SEVERAL,
    dict: PAIRS,
    Mapping: PAIRS,
}
_WANDB_FLAGS = {"wandb_project_name": "project", "wandb_entity": "entity", "wandb_group": "group", "wandb_tags": "tags"}
# As in rl-zoo, -1 means "not given".
_UNSET_BY_MINUS_ONE = ("n_timesteps", "num_threads", "log_interval")


class WandbFlags(Settings):
    """rl-zoo has a flag for each of these items of the setting `wandb`."""

    wandb_project_name: Annotated[str, Flag(Section.LOGGING, "NAME")] = "sb3"
    """The run's project in Weights & Biases."""
    wandb_entity: Annotated[str | None, Flag(Section.LOGGING, "NAME")] = None
    """The run's entity in Weights & Biases."""
    wandb_group: Annotated[str | None, Flag(Section.LOGGING, "NAME")] = None
    """The run's group in Weights & Biases."""
    wandb_tags: Annotated[list[str] | None, Flag(Section.LOGGING, "TAG", "-tags")] = None
    """The run's tags in Weights & Biases."""


def parameters_of(command: Callable[..., object]) -> dict[str, FieldInfo]:
    """A function's parameters as pydantic's fields, each with the meaning that its docstring gives."""
    meanings = dict(re.findall(r"^:param (\w+): (.*(?:\n +.*)*)", inspect.getdoc(command) or "", re.MULTILINE))
    return {
        name: FieldInfo.from_annotated_attribute(
            parameter.annotation, Field(parameter.default, description=meanings.get(name))
        )
        for name, parameter in inspect.signature(command).parameters.items()
        if parameter.kind is not parameter.VAR_KEYWORD
    }


def flag_of(field: FieldInfo) -> Flag | None:
    return next((mark for mark in field.metadata if isinstance(mark, Flag)), None)


def spellings_of(name: str, flag: Flag) -> list[str]:
    return [*filter(None, [flag.alias]), f"--{name.replace('_', '-')}"]


def add_flags(parser: argparse.ArgumentParser, fields: Mapping[str, FieldInfo]) -> dict[Section, Callable[..., object]]:
    """Adds the flag of each field that declares one. Returns what adds another to each section."""
    sections: dict[Section, Callable[..., object]] = {
        section: parser.add_argument_group(section.value).add_argument for section in Section
    }
    for name, field in fields.items():
        if flag := flag_of(field):
            _add_flag(sections[flag.section], name, field, flag)
    return sections


def parser_of(command: Callable[..., object], name: str, **aliases: str) -> argparse.ArgumentParser:
    """A flag for each parameter of a function that is keyword-only or has an alias. The others are positional.

    A parameter that is annotated with a `Flag` goes in its section of the help.

    :param aliases: The other spellings of some flags, with spaces between them.
    """
    purpose = (inspect.getdoc(command) or "").partition("\n")[0]
    parser = argparse.ArgumentParser(f"rlgym-sb3 {name}", description=purpose, argument_default=argparse.SUPPRESS)
    sections = {section: parser.add_argument_group(section.value) for section in Section}
    for key, field in parameters_of(command).items():
        parameter, flag = inspect.signature(command).parameters[key], flag_of(field)
        is_required = parameter.default is parameter.empty
        if key == "deterministic":
            sampling = (sections[flag.section] if flag else parser).add_mutually_exclusive_group()
            sampling.add_argument("--deterministic", action="store_true", help="An agent takes its best action.")
            sampling.add_argument(
                "--stochastic", action="store_false", dest=key, help="It samples one. By default it does as saved."
            )
        elif flag:
            _add_flag(sections[flag.section].add_argument, key, field, flag)
        elif parameter.kind is parameter.KEYWORD_ONLY or key in aliases:
            spellings = [f"--{key.replace('_', '-')}", *aliases.get(key, "").split()]
            parser.add_argument(*spellings, **_parsing_of(field.annotation), required=is_required, help=_help(field))
        elif parameter.kind is parameter.VAR_POSITIONAL:
            parser.add_argument(key, nargs="*", help=_help(field))
        else:
            parser.add_argument(key, nargs=None if is_required else "?", help=_help(field))
    return parser


def _add_flag(add: Callable[..., object], name: str, field: FieldInfo, flag: Flag) -> None:
    parsing = {"type": partial(_word_or_whole_number, flag.words)} if flag.words else _parsing_of(field.annotation)
    add(*spellings_of(name, flag), **parsing | ({"metavar": flag.metavar} if flag.metavar else {}), help=_help(field))


def _help(field: FieldInfo) -> str:
    meaning = " ".join((field.description or "").replace("`", "").split())
    has_default = field.default and isinstance(field.default, str | int | float | Path)
    text = f"{meaning} (default: {field.default})" if has_default else meaning
    return text.replace("%", "%%")  # argparse takes it for a format.


def _parsing_of(annotation: Any) -> dict[str, Any]:
    """argparse's arguments for a type. Its limits are checked later, with the rest of the settings."""
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = get_args(annotation)[0]
    if get_origin(annotation) is Literal:
        return {"choices": get_args(annotation)}
    if get_origin(annotation) is tuple:
        return _parsing_of(get_args(annotation)[0]) | {"nargs": len(get_args(annotation))}
    return _PARSING_BY_TYPE[get_origin(annotation) or annotation]


def _word_or_whole_number(words: Sequence[str], text: str) -> str | int:
    return text if text in words else whole_number(text)


def as_arguments(parsed: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the command's function."""
    check_yaml_files(*(parsed.get(key) for key in ("conf_file", "env", "search_space")))
    paired = ("hyperparams", "env_kwargs", "eval_env_kwargs", "task_kwargs")
    # Accepted for rl-zoo's sake: a terminal always gets the bar, and an episode that was cut is always truncated.
    idle = ("progress", "truncate_last_trajectory")
    return {key: _read_pairs(value) if key in paired else value for key, value in parsed.items() if key not in idle}


def check_yaml_files(*sources: object) -> None:
    """Refuse a file that cannot be read before torch is imported, which takes seconds and gigabytes of addresses."""
    for source in sources:
        if isinstance(source, list):
            check_yaml_files(*source)
        is_yaml = isinstance(source, str | Path) and Path(source).suffix.lower() in (".yml", ".yaml")
        if is_yaml and (file := locate(str(source))).is_file():
            read_yaml(file)


def changes_asked(envs: Sequence[object], hyperparams: object, settings: Mapping[str, Any]) -> dict[str, Any]:
    """What wins over the file, by dotted keys."""
    if not isinstance(hyperparams, Mapping | None) or not all(
        isinstance(env, str | os.PathLike | None) for env in envs
    ):
        raise UsageError("env is an id, a file or module:name, and hyperparams is a dict")
    return dict(as_data(_as_flags(settings) | dict(hyperparams or {})))


def _as_flags(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dicts of arguments are laid over those of the file, item by item."""
    flags: dict[str, Any] = {}
    for key, value in settings.items():
        if key in ("env_kwargs", "eval_env_kwargs", "wandb") and isinstance(value, Mapping):
            flags |= {f"{key}.{name}": item for name, item in value.items()}
        elif value is not None and not (key in _UNSET_BY_MINUS_ONE and value == -1):
            flags[f"wandb.{_WANDB_FLAGS[key]}" if key in _WANDB_FLAGS else key] = value
    return flags


def _read_pairs(pairs: Sequence[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, colon, text in (pair.partition(":") for pair in pairs):
        if not (key and colon and text.strip()) or key in values:
            reason = "is repeated" if key in values else "should be key:value, with no space after the colon"
            raise UsageError(f"in the flags: {key + colon + text!r:.100} {reason}")
        try:
            values[key] = parse_value(text)
        except ValueError as error:
            raise UsageError(f"in the flags: {key}: {error}") from None
    return values
