"""The time and the peak memory of reading many replays, against few. They are links to the real ones in a folder."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.measuring import Target, judge

READ = """
import sys, time
from rlgym_sb3 import Task
began = time.perf_counter()
Task(team_size=["1v1", "2v2", "3v3"], starts={"kickoff": 1, "replays": {"source": sys.argv[1], "max_states": %d}})
print(time.perf_counter() - began)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def linked(replays: list[Path], folder: Path, count: int) -> Path:
    """Each link has a name of its own, so the cache takes it for another replay."""
    folder.mkdir()
    for number, replay in zip(range(count), cycle(replays)):
        os.link(replay, folder / f"{folder.name}-{number}.replay")
    return folder


def cost_of(title: str, folder: Path, max_states: int) -> Cost:
    """In a new process, with a cache beside the folder."""
    cache = dict.fromkeys(["XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"], str(folder.parent / "cache"))
    command, peak = [sys.executable, "-c", READ % max_states, str(folder)], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | cache) as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, watched.memory_info().rss)
            time.sleep(0.005)
        cost = Cost(float(process.communicate()[0]), peak / 1e6)
    print(f"{title:<32} {cost.seconds:>7.2f} s {cost.megabytes:>7.0f} MB at the peak")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of a few .replay files")
    parser.add_argument("--few", type=int, default=40)
    parser.add_argument("--many", type=int, default=1000)
    parser.add_argument("--max-states", type=int, default=2000, help="low enough that the few reach it too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        # A hard link cannot cross from one disk to another.
        replays = [Path(shutil.copy(file, name)) for file in sorted(options.folder.glob("*.replay"))]
        folders = [linked(replays, Path(name, key), getattr(options, key)) for key in ("few", "many")]
        few = cost_of(f"{options.few} replays", folders[0], options.max_states)
        many = cost_of(f"{options.many} replays", folders[1], options.max_states)
        again = cost_of(f"{options.many} replays again", folders[1], options.max_states)
        print(f"The cache has {sum(file.stat().st_size for file in Path(name, 'cache').rglob('*.zip')) / 1e6:.0f} MB.")
    judge(
        Target("peak memory, many / few", many.megabytes / few.megabytes, "<=", 1.2),
        Target(
            "time for each replay, many / few", many.seconds / options.many / (few.seconds / options.few), "<=", 1.2
        ),
        Target("time, second reading / first", again.seconds / many.seconds, "<=", 0.1),
    )


if __name__ == "__main__":
    main()
