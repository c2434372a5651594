"""What happens in the matches, counted inside the env, so that every trainer is measured in the same way."""

import time
import uuid
from pathlib import Path

import numpy as np

STEPS_A_LINE = 500


class Tally:
    """One match's file. A line has the time, and the reward and the touches since the line before."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{uuid.uuid4().hex}.csv"
        self._steps, self._reward, self._touches = 0, 0.0, 0

    def add(self, reward: float, has_touched: bool) -> None:
        self._steps += 1
        self._reward += reward
        self._touches += has_touched
        if self._steps == STEPS_A_LINE:
            with self._path.open("a") as file:
                file.write(f"{time.time()},{self._reward},{self._touches}\n")
            self._steps, self._reward, self._touches = 0, 0.0, 0


def stretches_in(folder: Path, steps_a_stretch: int) -> list[dict[str, float]]:
    """The means of each whole stretch of a training's steps, over all of its matches."""
    lines = sorted(
        tuple(map(float, line.split(","))) for path in folder.glob("*.csv") for line in path.read_text().splitlines()
    )
    lines_a_stretch = steps_a_stretch // STEPS_A_LINE
    stretches = []
    for end in range(lines_a_stretch, len(lines) + 1, lines_a_stretch):
        _, reward, touches = np.mean(lines[end - lines_a_stretch : end], axis=0) / STEPS_A_LINE
        stretches.append({"steps": end * STEPS_A_LINE, "reward": reward, "touches": touches})
    return stretches
