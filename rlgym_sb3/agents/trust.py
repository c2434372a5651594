"""Tells the code that this user saved with an agent from code that came from elsewhere."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from rlgym_sb3.agents.kept_code import KeptCode

_SIGNATURE_FILE = "signature"


def write_signed(code: KeptCode, folder: Path) -> None:
    code.write(folder)
    with suppress(OSError):  # With no place for a key, loading asks for trust, as it would elsewhere.
        _make_key()
        (folder / _SIGNATURE_FILE).write_bytes(_signature(code))


def is_signed_here(code: KeptCode, folder: Path) -> bool:
    try:
        return hmac.compare_digest((folder / _SIGNATURE_FILE).read_bytes(), _signature(code))
    except OSError:
        return False


def _signature(code: KeptCode) -> bytes:
    signature = hmac.new(_key_file().read_bytes(), digestmod="sha256")
    for part in (code.payload, *(text.encode() for pair in sorted(code.sources.items()) for text in pair)):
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
