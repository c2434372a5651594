"""Writes each episode to a file that SB3's and rl-zoo's plotting tools read."""

import csv
import json
import os
import time
from collections.abc import Mapping, Sequence
from itertools import count, islice
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.log_keys import record_mean
from rlgym_sb3.whole_files import write_whole

_SECONDS_BETWEEN_WRITES = 5.0


class EpisodeLog(BaseCallback):
    """Each start or rebuild takes the next `<n>.monitor.csv`. Those tools join the files by their times.

    :param keywords: Monitor's `info_keywords`.
    """

    def __init__(self, folder: os.PathLike[str], env_id: str, keywords: Sequence[str]) -> None:
        super().__init__()
        self._file = next(file for n in count() if not (file := Path(folder, f"{n}.monitor.csv")).exists())
        self._keywords = keywords
        self._start = self._written_at = time.time()
        self._header = f"#{json.dumps({'t_start': self._start, 'env_id': env_id})}\n"
        self._lines: list[list[object]] = [["r", "l", "t", *keywords, "steps"]]

    def _on_step(self) -> bool:
        for row in np.flatnonzero(self.locals["dones"]):
            if episode := self.locals["infos"][row].get("episode"):
                self.add(episode, self.model.num_timesteps)
        if time.time() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self.flush()
        return True

    def add(self, episode: Mapping[str, Any], steps: int) -> None:
        extras = [episode.get(key) for key in self._keywords]
        totals = [round(float(episode["r"]), 6), episode["l"], round(time.time() - self._start, 3)]
        self._lines.append([*totals, *extras, steps])
        for key, value in zip(self._keywords, extras, strict=True):
            if isinstance(value, Real | np.bool_):
                record_mean(self.logger, "metrics", key, float(value))

    def flush(self) -> None:
        self._written_at = time.time()
        try:
            with self._file.open("a", encoding="utf-8", newline="") as stream:
                stream.write(self._header)
                csv.writer(stream, lineterminator="\n").writerows(self._lines)
        except OSError:  # The lines wait for the next try.
            return
        self._header, self._lines = "", []


def drop_episodes_after(steps: int, folder: Path) -> None:
    """Those that a crash or a rollback has undone, and any line that was cut short."""
    for number in reversed(range(next(n for n in count() if not (folder / f"{n}.monitor.csv").exists()))):
        file, has_earlier = folder / f"{number}.monitor.csv", False
        with write_whole(file) as draft, draft.open("wb") as kept, file.open("rb") as lines:
            kept.writelines(islice(lines, 2))
            for line in lines:
                if line.endswith(b"\n") and (last := line.rpartition(b",")[2].strip()).isdigit() and int(last) <= steps:
                    kept.write(line)
                    has_earlier = True
        if has_earlier:
            return
