"""Writes a picture or a page with a digest of the rest of itself in it.

One that a user has edited is then told apart from one that we wrote, without a second file.
"""

import hashlib
import zlib
from pathlib import Path

from rlgym_sb3.common.atomic_files import SetAside, writing
from rlgym_sb3.common.atomic_folders import rewrite

_PNG_END_BYTES = 12


def write_stamped(file: Path, content: bytes) -> None:
    """Replaces an earlier file that is as this wrote it, and sets aside any other file of its name.

    :param content: A PNG if the file is named so, and otherwise SVG or HTML.
    """
    is_png = file.suffix.lower() == ".png"
    with writing(file):
        former = file.read_bytes() if file.is_file() else b""
        is_as_written = former == _stamped(_unstamped(former, is_png), is_png)
        rewrite({file: _stamped(content, is_png)}, SetAside(file.parent), [former] * is_as_written)


def _stamp(content: bytes, is_png: bool) -> bytes:
    digest = hashlib.sha256(content).hexdigest().encode()
    if not is_png:
        return b"<!-- sha256 %s -->\n" % digest
    chunk = b"tEXtsha256\0" + digest
    return (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")


def _stamped(content: bytes, is_png: bool) -> bytes:
    at = len(content) - _PNG_END_BYTES * is_png
    return content[:at] + _stamp(content, is_png) + content[at:]


def _unstamped(content: bytes, is_png: bool) -> bytes:
    at = len(content) - _PNG_END_BYTES * is_png
    return content[: at - len(_stamp(b"", is_png))] + content[at:]
