"""Keeps what a command would otherwise overwrite or delete."""

import os
import shutil
from itertools import count
from pathlib import Path

from rlgym_sb3.common.atomic_files import replace_patiently, write_whole


class SetAside:
    """The next `set_aside_<n>/` of a folder, which is made when the first thing goes into it.

    Everything has the place there that it had in the folder.
    """

    def __init__(self, folder: os.PathLike[str]) -> None:
        self._folder = folder
        self.name: str | None = None
        """None while nothing has been set aside."""

    def move(self, path: Path) -> Path:
        """A file or a folder. Returns its new place."""
        replace_patiently(path, place := self.place_for(path))
        return place

    def copy(self, file: Path) -> Path:
        """For a file that is about to lose a part."""
        with write_whole(place := self.place_for(file)) as draft:
            shutil.copy2(file, draft)
        return place

    def place_for(self, path: Path) -> Path:
        """A free one, in a folder that exists."""
        folder = Path(self._folder)
        within = path.relative_to(folder)
        if self.name is None or (folder / self.name / within).exists():
            self.name = next(name for n in count(1) if not (folder / (name := f"set_aside_{n}")).exists())
        place = folder / self.name / within
        place.parent.mkdir(parents=True, exist_ok=True)
        return place
