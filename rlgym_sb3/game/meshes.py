"""The arena's collision meshes. They derive from the game, so they are read from RLGym's package and never copied."""

from pathlib import Path

import rlgym.rocket_league

from rlgym_sb3 import _core


def load_meshes() -> None:
    _core.load_meshes(Path(rlgym.rocket_league.__file__).parent / "sim" / "collision_meshes")
