"""Writes an agent's code with a signature, and reads it only if it has that or is trusted."""

from pathlib import Path

from rlgym_sb3.agents.code.saved_code import SavedCode
from rlgym_sb3.common.trust import is_signed_here, require_trust, sign

_SIGNATURE_FILE = "signature"


def write_signed(code: SavedCode, folder: Path) -> None:
    code.write(folder)
    (folder / _SIGNATURE_FILE).write_bytes(sign(*_parts_of(code)))


def read_trusted(folder: Path) -> SavedCode:
    code, file = SavedCode.read(folder), folder / _SIGNATURE_FILE
    if not (file.is_file() and is_signed_here(file.read_bytes(), *_parts_of(code))):
        require_trust("it brings code that was not saved by you on this machine, or has been edited since")
    return code


def _parts_of(code: SavedCode) -> list[bytes]:
    return [code.payload, *(text.encode() for pair in sorted(code.sources.items()) for text in pair)]
