"""Applies `env_kwargs` to a task or a factory."""

import dataclasses
import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter

from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.game.factories import Factory, takes_match_number
from rlgym_sb3.tasks.from_factory import task_of_factory
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.env_names import EnvSource, resolve_env


def configured(source: EnvSource, env_kwargs: Mapping[str, Any]) -> EnvSource:
    """A task or a factory with `env_kwargs` applied. A factory that returns a task gives that task."""
    if isinstance(source, str):
        return source
    if isinstance(source, Task):
        with _naming_the_setting():
            return source.replace(**env_kwargs) if env_kwargs else source
    factory = _bound(source, env_kwargs)
    return task_of_factory(factory) or factory


def source_of(env: Any) -> Any:
    """What a command's `env` stands for, with no `env_kwargs`. It may be a name, or what `load_agent` takes."""
    source = resolve_env(os.fspath(env)).source if isinstance(env, str | os.PathLike) else env
    return configured(source, {}) if callable(source) else source


def as_changes_to(
    env: EnvSource, source: EnvSource | None, env_kwargs: Mapping[str, Any], changes: Mapping[str, Any]
) -> Mapping[str, Any]:
    """What `configured` needs to make `changes` to the `env_kwargs` with which `source` gave `env`.

    For the task of a factory, that is the task's settings which they change.
    """
    if not changes or not isinstance(env, Task) or not callable(source):
        return changes
    factory = _bound(source, env_kwargs)
    before, after = task_of_factory(factory), task_of_factory(_bound(factory, changes))
    if before is None or after is None:
        raise UsageError(f"the factory returns no task with {dict(changes)}, as it does without")
    return {name: value for name, value in after if value != getattr(before, name)}


def _bound(factory: Factory, env_kwargs: Mapping[str, Any]) -> Factory:
    with _naming_the_setting():
        arguments = _arguments(factory, env_kwargs)
    return partial(factory, **arguments) if arguments else factory


@contextmanager
def _naming_the_setting() -> Iterator[None]:
    try:
        yield
    except (UsageError, TypeError) as error:
        raise UsageError(f"env_kwargs: {error}") from None


def _arguments(factory: Factory, env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A dataclass takes a dict under its parameter's name, and any of its fields that no parameter is named for."""
    if "match_number" in env_kwargs and takes_match_number(factory):
        raise UsageError("match_number cannot be set, since each match gets its own")
    try:
        signature = inspect.signature(factory)
    except ValueError:  # as for a class that is written in C
        return dict(env_kwargs)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    arguments, hints = dict[str, Any](), _hints(factory)
    for key, value in sorted(env_kwargs.items(), key=lambda item: "." in item[0]):
        path = key.split(".")
        arguments = _with_item(arguments, [key] if takes_any and path[0] not in signature.parameters else path, value)
    for name, parameter in signature.parameters.items():
        if (kind := _dataclass_of(hints.get(name), parameter.default)) is None:
            continue
        loose = [key for key in _fields(kind) if key in arguments and key not in signature.parameters]
        is_due = loose or name in arguments or parameter.default is parameter.empty
        if is_due and isinstance(given := arguments.get(name, {}), Mapping):
            values = {**given, **{key: arguments.pop(key) for key in loose}}
            arguments[name] = _instance(kind, parameter.default, values)
    signature.bind(**({"match_number": 0} if takes_match_number(factory) else {}) | arguments)
    return arguments


def _with_item(values: Any, path: list[str], value: Any) -> Any:
    """For a key such as `config.team_size`."""
    if not path:
        return value
    values = values if isinstance(values, Mapping) else {}
    return {**values, path[0]: _with_item(values.get(path[0]), path[1:], value)}


def _instance(kind: Any, default: Any, values: Mapping[str, Any]) -> Any:
    """Fields that `values` leaves out are those of `default`, if that is an instance."""
    fields, hints, converted = _fields(kind), _hints(kind), {}
    for name, value in values.items():
        if (field := fields.get(name)) is None:
            raise UsageError(unknown_name(f"field of {kind.__name__}", name, fields))
        usual = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        usual = getattr(default, name) if isinstance(default, kind) else usual
        converted[name] = _as_declared(value, hints.get(name), usual)
    try:
        return dataclasses.replace(default, **converted) if isinstance(default, kind) else kind(**converted)
    except Exception as error:  # It may check its own fields.
        raise UsageError(f"{kind.__name__}: {error}") from None


def _as_declared(value: Any, hint: Any, default: Any) -> Any:
    """YAML has no paths, tuples or enums. Python holds nobody to an annotation, so a value that does not fit stays."""
    if isinstance(value, Mapping) and (kind := _dataclass_of(hint, default)):
        return _instance(kind, default, value)
    with suppress(Exception):
        return TypeAdapter(hint).validate_python(value)
    return value


def _dataclass_of(hint: Any, default: Any) -> Any:
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    kinds = [type(default), *(choice for choice in choices if choice is not NoneType)]
    return next((kind for kind in kinds if isinstance(kind, type) and dataclasses.is_dataclass(kind)), None)


def _fields(kind: Any) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(kind) if field.init}


def _hints(annotated: Any) -> dict[str, Any]:
    """Each on its own, as one may name a class that is imported only for a type checker."""
    if isinstance(annotated, partial):
        return _hints(annotated.func)
    try:
        written = {name: each.annotation for name, each in inspect.signature(annotated).parameters.items()}
    except ValueError:
        return {}
    hints, names = dict[str, Any](), vars(inspect.getmodule(annotated) or inspect)
    for name, annotation in written.items():
        with suppress(Exception):
            hints |= get_type_hints(type("One", (), {"__annotations__": {name: annotation}}), names)
    return hints
