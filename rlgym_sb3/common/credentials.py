"""Keeps passwords, tokens and keys out of messages and files.

A credential is the value of a key with such a name, or the password in a URL. A message has `***` in its place. A file
that must be read again has a placeholder, and the value stays in the user's data folder, from which nothing is shared.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import platformdirs

from rlgym_sb3.common.atomic_files import write_whole, writing
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.trust import sign

T = TypeVar("T")

_PASSWORD = r"pass(?:word|wd|phrase)"
_KEY = r"(?:api|access|secret|private|auth|wandb)[_-]?key"
_NAME = rf"(?:{_PASSWORD}|{_KEY}|secret|token|credentials?|authorization|webhook(?:_?url)?)"
_CREDENTIAL_NAME = re.compile(rf"{_NAME}$", re.IGNORECASE)
_PASSWORD_NAME = re.compile(rf"{_PASSWORD}$", re.IGNORECASE)
# The bounds keep a long line from taking long.
_IN_TEXT = (
    re.compile(rf"""(?P<before>{_NAME}["']?\s?[:=]\s?(?P<quote>["']))(?P<value>.{{1,2000}}?)(?=(?P=quote))""", re.I),
    re.compile(rf"""(?P<before>{_NAME}(?:=|:(?! )))(?P<value>[^&\n"'][^&\n]*)""", re.I),
    # To the last @, as a password may hold anything.
    re.compile(r"(?P<before>:/+[^:/\s]{0,200}:)(?P<value>.{0,2000})(?=@)"),
)
_MASK = "***"
_PLACEHOLDER = re.compile(r"\*\*\*([0-9a-f]{16})")


def is_credential(name: object, value: object) -> bool:
    """Only a password can be a number: `pad_token: 0` is none."""
    if isinstance(value, int) and not isinstance(value, bool):
        return bool(_PASSWORD_NAME.search(str(name)))
    return isinstance(value, str) and bool(value) and bool(_CREDENTIAL_NAME.search(str(name)))


def masked(content: T) -> T:
    """Text or plain data, for people to read."""
    return cast(T, _replaced(content, lambda _: _MASK))


def with_placeholders(content: Any) -> Any:
    """Plain data, for a file. `with_credentials` undoes this on the same machine."""
    return _replaced(content, placeholder_for)


def without_credentials_of(content: Any, text: str) -> str:
    """Masks them wherever they occur in `text`, such as the YAML that `content` was read from, or an error."""
    found: list[str] = []

    def note(value: Any) -> str:
        found.append(str(value))
        return _MASK

    _replaced(content, note)
    for value in found:
        text = text.replace(value, _MASK)
    return text


def with_credentials(content: Any) -> Any:
    """A placeholder from another machine stays, as a flag or an edit may yet replace it."""
    if isinstance(content, Mapping):
        return {key: with_credentials(value) for key, value in content.items()}
    if isinstance(content, list):
        return [with_credentials(value) for value in content]
    if not isinstance(content, str):
        return content
    if whole := _PLACEHOLDER.fullmatch(content):
        return _value_of(whole)
    return _PLACEHOLDER.sub(lambda found: str(_value_of(found)), content)


def require_credentials(content: Any, remedy: str) -> None:
    """Refuses data that still has a placeholder."""
    for path in _placeholders_in(content, ()):
        raise UsageError(f"{'.'.join(path)} holds a credential that stayed on the machine where it was given. {remedy}")


def _replaced(content: Any, replacement: Callable[[Any], str]) -> Any:
    def once(value: Any) -> str:
        return value if isinstance(value, str) and _PLACEHOLDER.fullmatch(value) else replacement(value)

    if isinstance(content, Mapping):
        return {
            key: once(value) if is_credential(key, value) else _replaced(value, replacement)
            for key, value in content.items()
        }
    if isinstance(content, list | tuple):
        return [_replaced(value, replacement) for value in content]
    for pattern in _IN_TEXT if isinstance(content, str) else ():
        content = pattern.sub(lambda found: found["before"] + once(found["value"]), content)
    return content


def placeholder_for(value: Any) -> str:
    """Text that stands for the value on this machine alone. Keyed, so that guesses cannot be checked against it."""
    text = json.dumps(with_credentials(value))
    if not (name := sign(b"credential", text.encode())[:16].decode()):
        raise UsageError(f"the settings hold a credential, and {_folder().parent} cannot be written to keep it")
    if not (file := _folder() / name).exists():
        with writing(file):
            _folder().mkdir(mode=0o700, exist_ok=True)
            with write_whole(file) as draft:
                draft.write_text(text, "utf-8")
    return f"{_MASK}{name}"


def _value_of(placeholder: re.Match[str]) -> Any:
    with suppress(FileNotFoundError):
        return json.loads((_folder() / placeholder[1]).read_bytes())
    return placeholder[0]


def _placeholders_in(content: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(content, Mapping | list):
        for key, value in content.items() if isinstance(content, Mapping) else enumerate(content):
            yield from _placeholders_in(value, (*path, str(key)))
    elif isinstance(content, str) and _PLACEHOLDER.search(content):
        yield path


def _folder() -> Path:
    return platformdirs.user_data_path("rlgym_sb3", appauthor=False) / "credentials"
