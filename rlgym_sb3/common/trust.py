"""The one gate for code that is stored in a model, a checkpoint, a run or an agent.

What this user stored on this machine is signed, and runs. Anything else runs only within `trusting(True)`, which every
command and function that has `trust` enters, so that it holds for opponents and ladders too.
"""

import hmac
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import platformdirs

from rlgym_sb3.common.errors import UntrustedCodeError
from rlgym_sb3.common.validation import flag

_is_trusted: ContextVar[bool] = ContextVar("is_trusted", default=False)


@contextmanager
def trusting(trust: bool) -> Iterator[None]:
    """False does not take back what a caller has granted."""
    token = _is_trusted.set(flag("trust", trust) or _is_trusted.get())
    try:
        yield
    finally:
        _is_trusted.reset(token)


def is_trusted() -> bool:
    return _is_trusted.get()


def require_trust(reason: str) -> None:
    """:param reason: What would run, and why it does not count as the user's own."""
    if not _is_trusted.get():
        raise UntrustedCodeError(
            f"{reason}. That code can do anything that you can. If you trust its author, add --trust, or trust=True."
        )


def sign(*parts: bytes) -> bytes:
    """Empty where there is no place for a key. Loading then asks for trust, as it would on another machine."""
    try:
        _make_key()
        return _signature(parts)
    except OSError:
        return b""


def is_signed_here(signature: bytes, *parts: bytes) -> bool:
    try:
        return hmac.compare_digest(signature, _signature(parts))
    except OSError:
        return False


def _signature(parts: tuple[bytes, ...]) -> bytes:
    signature = hmac.new(_key_file().read_bytes(), digestmod="sha256")
    for part in parts:
        signature.update(len(part).to_bytes(8, "little") + part)
    return signature.hexdigest().encode()


def _key_file() -> Path:
    return platformdirs.user_data_path("rlgym_sb3", appauthor=False) / "signing.key"


def _make_key() -> None:
    """Readable by this user alone, and whole or absent even if two runs start at once."""
    file = _key_file()
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent) as new, suppress(FileExistsError):
            new.write(secrets.token_bytes(32))
            new.flush()
            os.link(new.name, file)
