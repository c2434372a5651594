"""Downloads the public bots' files, and keeps only those that have their known checksums."""

import hashlib
import http.client
import urllib.request
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit

from rlgym_sb3.agents.public_bots.pack import COMMIT, REPOSITORY, VARIABLE, PackBot, PackFile, download_folder
from rlgym_sb3.common.atomic_files import SetAside, writing
from rlgym_sb3.common.atomic_folders import rewrite
from rlgym_sb3.common.errors import UsageError

GITHUB_URL = f"https://raw.githubusercontent.com/{REPOSITORY}/{COMMIT}"

_SECONDS_OF_SILENCE = 30


class _Redirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, req: urllib.request.Request, fp: IO[bytes], *rest: Any, **named: Any) -> Any:
        fp.close()  # or urllib would read all of the body, however long
        return super().redirect_request(req, fp, *rest, **named)


def read_url(url: str) -> str:
    """The address to which a file's path in the repository is added."""
    with suppress(ValueError):
        parts = urlsplit(url)
        # The messages below repeat the address, so it must have no room for a credential.
        is_plain = url.isascii() and url.isprintable() and not set(url) & set(" ?#") and "@" not in parts.netloc
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.rstrip("/")
    raise UsageError(
        "--url is the address of the repository's top folder, such as https://example.com/RLBotPack, with no space, "
        f"password or query. For a folder on this machine, set {VARIABLE} instead"
    )


def missing_files(bots: Iterable[PackBot]) -> list[PackFile]:
    """Those that are absent or damaged. A licence comes before the weights, so they are never there without it."""
    files = dict.fromkeys(file for bot in bots for file in (bot.licence.file, bot.weights))
    return [file for file in files if not _is_sound(file)]


def download(file: PackFile, url: str) -> None:
    content = _fetch(address := f"{url}/{file.path}", file.size)
    if not _matches(content, file):
        if len(content) == file.size:
            fault = "has the wrong checksum"
        elif len(content) > file.size:
            fault = f"is longer than the {file.size:,} bytes that it should have"
        else:
            fault = f"ended after {len(content):,} of its {file.size:,} bytes"
        raise UsageError(
            f"{address} {fault}, so it was not kept. Try again. If this goes on, the server has another file than "
            f"{REPOSITORY} had at commit {COMMIT[:7]}, or a proxy is answering in its place"
        )
    with writing(place := download_folder() / file.path):
        rewrite({place: content}, SetAside(download_folder()))


def _fetch(address: str, size: int) -> bytes:
    """It stops one byte after `size`, whatever the server says or sends."""
    try:
        with urllib.request.build_opener(_Redirects).open(address, timeout=_SECONDS_OF_SILENCE) as response:
            return bytes(response.read(size + 1))
    except HTTPError as error:
        error.close()
        fault = f"the server answered HTTP {error.code} {http.client.responses.get(error.code, '')}".rstrip()
        remedy = "Try again later" if error.code == 429 or error.code >= 500 else "Check the address"
    except http.client.IncompleteRead:
        fault, remedy = "the connection ended early", "Try again"
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, URLError) else error
        # What is no OSError may quote the server, whose words must not steer the terminal.
        fault, remedy = f"{cause}" if isinstance(cause, OSError) else f"{cause!r:.200}", "Check your connection"
    raise UsageError(
        f"cannot download {address}: {fault}. {remedy}, name a mirror with --url, or set {VARIABLE} to the folder of "
        "a copy of the pack"
    )


def _is_sound(file: PackFile) -> bool:
    try:
        with (download_folder() / file.path).open("rb") as stream:
            return _matches(stream.read(file.size + 1), file)
    except OSError:
        return False


def _matches(content: bytes, file: PackFile) -> bool:
    return hashlib.sha256(content).hexdigest() == file.sha256
