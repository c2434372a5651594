"""Writes a picture over an earlier plot, and sets aside any other file of its name.

A plot holds a digest of the rest of itself, so one that has been edited is told apart without a second file.
"""

import hashlib
import zlib
from pathlib import Path

from rlgym_sb3.common.atomic_files import SetAside, writing
from rlgym_sb3.common.atomic_folders import rewrite

_PNG_END_BYTES = 12


def write_picture(file: Path, picture: bytes) -> None:
    is_png = file.suffix.lower() == ".png"
    with writing(file):
        former = file.read_bytes() if file.is_file() else b""
        is_as_drawn = former == _stamped(_unstamped(former, is_png), is_png)
        rewrite({file: _stamped(picture, is_png)}, SetAside(file.parent), [former] * is_as_drawn)


def _stamp(picture: bytes, is_png: bool) -> bytes:
    digest = hashlib.sha256(picture).hexdigest().encode()
    if not is_png:
        return b"<!-- sha256 %s -->\n" % digest
    chunk = b"tEXtsha256\0" + digest
    return (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")


def _stamped(picture: bytes, is_png: bool) -> bytes:
    at = len(picture) - _PNG_END_BYTES * is_png
    return picture[:at] + _stamp(picture, is_png) + picture[at:]


def _unstamped(content: bytes, is_png: bool) -> bytes:
    at = len(content) - _PNG_END_BYTES * is_png
    return content[: at - len(_stamp(b"", is_png))] + content[at:]
