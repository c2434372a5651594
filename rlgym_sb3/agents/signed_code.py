"""Writes an agent's kept code with a signature, and reads it through the gate."""

from pathlib import Path

from rlgym_sb3.agents.kept_code import KeptCode
from rlgym_sb3.trust import is_signed_here, require_trust, sign

_SIGNATURE_FILE = "signature"


def write_signed(code: KeptCode, folder: Path) -> None:
    code.write(folder)
    (folder / _SIGNATURE_FILE).write_bytes(sign(*_parts_of(code)))


def read_trusted(folder: Path) -> KeptCode:
    code, file = KeptCode.read(folder), folder / _SIGNATURE_FILE
    if not (file.is_file() and is_signed_here(file.read_bytes(), *_parts_of(code))):
        require_trust("it brings code that was not saved by you on this machine, or has been edited since")
    return code


def _parts_of(code: KeptCode) -> list[bytes]:
    return [code.payload, *(text.encode() for pair in sorted(code.sources.items()) for text in pair)]
