"""How long `enjoy` takes to record a minute of an agent's play, and whether ten minutes take more memory."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.measuring import Target, judge
from benchmarks.untrained import save_untrained


def record(agent: Path, video: Path, seconds: int) -> tuple[float, float]:
    """The seconds of the whole command, and the most megabytes that it and ffmpeg held together."""
    command = [sys.executable, "-m", "rlgym_sb3.enjoy", agent, "sweeper", "--video", video, "--seconds", seconds]
    began, most = time.perf_counter(), 0
    with subprocess.Popen([*map(str, command), "--seed", "0", "--verbose", "0"]) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                own = psutil.Process(process.pid)
                most = max(most, sum(each.memory_info().rss for each in (own, *own.children())))
            time.sleep(0.1)
    if process.returncode:
        sys.exit(process.returncode)
    took = time.perf_counter() - began
    print(
        f"{seconds} s as {video.suffix}: {took:.1f} s, {most / 1e6:,.0f} MB, file {video.stat().st_size / 1e6:.1f} MB"
    )
    return took, most / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=("mp4", "gif"), default=["mp4", "gif"])
    targets = []
    with tempfile.TemporaryDirectory() as folder:
        formats, agent = parser.parse_args().formats, save_untrained(Path(folder))
        for kind in formats:
            (took, memory), (_, of_ten) = (record(agent, Path(folder, f"out.{kind}"), own) for own in (60, 600))
            targets.append(Target(f"{kind}: seconds to record a minute", took, "<", 20))
            targets.append(Target(f"{kind}: memory of ten minutes against one", round(of_ten / memory, 2), "<=", 1))
    judge(*targets)


if __name__ == "__main__":
    main()
