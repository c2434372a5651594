"""Download the weights of Element, Necto and Nexto."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlgym_sb3.agents.public_bots import pack
from rlgym_sb3.agents.public_bots.download import GITHUB_URL, download, missing_files, read_url
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.tools.cli.flags import parser_of
from rlgym_sb3.tools.cli.running import run_command


def download_bots(*bots: str, yes: bool = False, url: str | None = None) -> Path:
    """Download the weights of Element, Necto and Nexto.

    It shows their licences and asks first. A file that is there already and has its checksum is not fetched again.

    :param bots: Any of `element`, `necto` and `nexto`. By default it is all three.
    :param yes: Whether you accept the licences without being asked.
    :param url: A mirror of the repository RLBot/RLBotPack, to use in place of GitHub.
    :return: The folder that has the files.
    """
    if unknown := [name for name in bots if name not in pack.BOTS]:
        raise UsageError(unknown_name("public bot", unknown[0], pack.BOTS))
    chosen = [bot for name, bot in pack.BOTS.items() if name in bots or not bots]
    source, folder = read_url(GITHUB_URL if url is None else url), pack.download_folder()
    if not (files := missing_files(chosen)):
        print("There is nothing to download: the files are there, and have their checksums.")
        return folder
    _show_licences(chosen)
    print(f"This downloads {sum(file.size for file in files) / 1e6:.1f} MB\n  from {source}\n  into {folder}")
    if not yes:
        _ask_for_consent()
    for file in files:
        print(f"Downloading {file.path}", flush=True)
        download(file, source)
    return folder


def _show_licences(bots: Sequence[pack.PackBot]) -> None:
    print("These bots are the work of others, and are not a part of rlgym-sb3.\n")
    for licence in dict.fromkeys(bot.licence for bot in bots):
        for bot in (bot for bot in bots if bot.licence == licence):
            print(f"{bot.title}, by {bot.authors}")
        print(f"  Licence: {licence.name}, {licence.address}\n  {licence.summary}\n")


def _ask_for_consent() -> None:
    try:
        # Windows takes NUL for a terminal, so the end of the input means that there is none too.
        answer = input("Accept the licences and download? [y/N] ") if sys.stdin and sys.stdin.isatty() else None
    except EOFError:
        answer = None
    if answer is None:
        raise UsageError("there is no terminal on which to ask whether you accept the licences. If you do, add --yes")
    if answer.strip().lower() not in ("y", "yes"):
        raise UsageError("the licences were not accepted, so nothing was downloaded")


def _run(bots: Sequence[str] = (), **arguments: Any) -> None:
    print(f"The weights and their licences are in {download_bots(*bots, **arguments)}")
    if (named := pack.named_folder()) is not None:
        print(f"{pack.VARIABLE} is set, so the bots are read from {named}. Unset it to use the download.")


def main(argv: Sequence[str] | None = None) -> None:
    run_command(parser_of(download_bots, "download-bots", yes="-y"), _run, argv)


if __name__ == "__main__":
    main()
