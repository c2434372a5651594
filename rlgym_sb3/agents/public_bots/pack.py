"""The public bots' files in RLBot's bot pack, and where a copy of them is on this machine."""

import os
from pathlib import Path
from typing import NamedTuple

import platformdirs

from rlgym_sb3.common.errors import UsageError, unknown_name

VARIABLE = "RLGYM_SB3_BOTPACK"
REPOSITORY = "RLBot/RLBotPack"
COMMIT = "0033a98d4e060670f334f60f7f8dc5ee21ba93bb"


class PackFile(NamedTuple):
    """A file of the pack's repository, as it is at `COMMIT`."""

    path: str
    size: int
    sha256: str


class Licence(NamedTuple):
    name: str
    address: str
    summary: str
    file: PackFile


class PackBot(NamedTuple):
    title: str
    authors: str
    licence: Licence
    weights: PackFile

    def students_terms(self) -> str:
        """The words after "It learned from", for a model that did."""
        return (
            f"{self.title}, by {self.authors}, so treat it as being under {self.title}'s licence, "
            f"{self.licence.name}. {self.licence.summary} See {self.licence.address}"
        )


_MIT = Licence(
    "MIT",
    f"https://github.com/{REPOSITORY}/blob/{COMMIT}/LICENSE",
    "You may use it for any purpose, if its copyright notice and licence stay with it.",
    PackFile("LICENSE", 1_062, "61060cc7bad2d227f8fade6d3c09dc36cd325ee063b5efc07ce677e54ca48a0d"),
)
_CREATIVE_COMMONS = Licence(
    "CC BY-NC-SA 4.0",
    "https://creativecommons.org/licenses/by-nc-sa/4.0/",
    "You may not use it commercially. If you share it, or something made from it, credit the authors and use the "
    "same licence.",
    PackFile("RLBotPack/Necto/LICENSE", 20_849, "1349a4b6148492b44f629e64eed676612e234fe9a839e4f3b277c1482c8849f1"),
)
BOTS = {
    "element": PackBot(
        "Element",
        "Rangler",
        _MIT,
        PackFile(
            "RLBotPack/Element/model.p", 1_189_553, "b3b4a68fce47f3096b4088ce31cd359161539131a3afde8f206cb067254431f2"
        ),
    ),
    "necto": PackBot(
        "Necto",
        "Rolv, Soren and contributors",
        _CREATIVE_COMMONS,
        PackFile(
            "RLBotPack/Necto/Necto/necto-model.pt",
            734_598,
            "137f94924afb0402af7ae9f12b7f2d7e47adff962afad4dbed7bf864c34c542b",
        ),
    ),
    "nexto": PackBot(
        "Nexto",
        "Rolv, Soren and contributors",
        _CREATIVE_COMMONS,
        PackFile(
            "RLBotPack/Necto/Nexto/nexto-model.pt",
            1_852_625,
            "bf5343b5eeacac6bf7cdb75dac4a5c14ba0f94d820eae75f00a211b6119d69fa",
        ),
    ),
}

# From each folder that a user may take for the pack, to the one that has a folder for each bot. GitHub's zip has a top
# folder that is named after the branch or the commit, and Windows unpacks it into another of the same name.
_WAYS_DOWN = (
    "",
    "RLBotPack/",
    "RLBotPack*/RLBotPack/",
    "RLBotPack*/RLBotPack*/RLBotPack/",
)


def weights_file(name: str) -> Path:
    """The weights of `element`, `necto` or `nexto`. Without them, the error says how to get them."""
    if (file := _find_weights(name)) is not None:
        return file
    bot = BOTS[name]
    if (folder := named_folder()) is not None:
        raise UsageError(
            f"{VARIABLE} names {folder}, which lacks {bot.title}'s weights ({bot.weights.path}). Name a whole copy "
            "of the pack, or unset the variable and run `rlgym-sb3 download-bots`"
        )
    raise UsageError(
        f"{bot.title}'s weights are not on this machine. Run `rlgym-sb3 download-bots`, which shows their licence and "
        f"downloads them, or set {VARIABLE} to the folder of a copy of https://github.com/{REPOSITORY}"
    )


def has_weights(name: str) -> bool:
    """Whether `weights_file` finds them. A variable that names no pack is an error here too, lest it go unnoticed."""
    return _find_weights(name) is not None


def download_folder() -> Path:
    """Our own copy, which is laid out as the repository is. It is no cache, since nothing fetches it again unasked."""
    return platformdirs.user_data_path("rlgym_sb3", appauthor=False) / "public_bots"


def named_folder() -> Path | None:
    """The folder that the variable names. In Windows' cmd, `set NAME="value"` makes the quotes a part of the value."""
    text = os.environ.get(VARIABLE, "").strip().strip("\"'")
    # Path.expanduser would raise for a user that does not exist.
    return Path(os.path.expanduser(text)).absolute() if text else None  # noqa: PTH111


def _find_weights(name: str) -> Path | None:
    if name not in BOTS:
        raise UsageError(unknown_name("public bot", name, BOTS))
    weights = BOTS[name].weights
    if (folder := named_folder()) is None:
        folders = [*_rlbot_folders(), download_folder()]
    elif any(_copies_in(folder, bot.weights) for bot in BOTS.values()):
        folders = [folder]
    else:
        fault = "has none of the public bots" if os.path.isdir(folder) else "is not a folder"  # noqa: PTH112
        raise UsageError(
            f"{VARIABLE} names {folder}, which {fault}. Name the folder that has {weights.path}, or unset the variable"
        )
    copies = [copy for folder in folders for copy in _copies_in(folder, weights)]
    # A damaged or outdated file in RLBot's pack must not hide a sound download.
    return min(copies, key=lambda copy: copy.stat().st_size != weights.size, default=None)


def _copies_in(folder: Path, file: PackFile) -> list[Path]:
    within = file.path.removeprefix("RLBotPack/")
    try:
        return [copy for way in _WAYS_DOWN for copy in sorted(folder.glob(way + within)) if copy.is_file()]
    except OSError:  # such as a folder that may not be read, or a name that no folder can have
        return []


def _rlbot_folders() -> list[Path]:
    """Where the GUI of RLBot v4 puts its pack. That of v5 has the bots as programs, with the weights packed inside."""
    if local := os.environ.get("LOCALAPPDATA"):
        homes = [Path(local, "RLBotGUIX"), Path(local, "RLBotGUI")]
    else:
        homes = [Path.home() / ".RLBotGUI", Path.home() / "Library/Application Support/rlbotgui"]
    return [home / "RLBotPackDeletable" for home in homes]
