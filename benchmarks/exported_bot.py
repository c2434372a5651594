"""How long an exported bot takes from a packet to its answer, through RLBot's socket, on the ticks when it decides."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from rlgym.rocket_league.sim import RocketSimEngine

from benchmarks.measuring import Target, judge
from benchmarks.untrained import save_untrained
from rlgym_sb3 import load_agent
from rlgym_sb3.export import export
from tests.tools.exporters.game import play, serving

DECISIONS = 500
TICK_SKIP = 8
# The bot has no critic, so all five million weights are on the way to the action.
LARGE = {"net_arch": {"shared": [1024] * 3, "pi": [1024] * 3, "vf": [64]}, "layer_norm": True, "ortho_init": False}


def milliseconds(folder: Path, team_size: int, design: dict[str, Any]) -> Any:
    """Of each decision."""
    agent = save_untrained(folder, f"Soccar{team_size}v{team_size}-v0", **design)
    played = play(load_agent(agent), RocketSimEngine(), DECISIONS, 0, team_size)
    with serving(subprocess.list2cmdline([sys.executable, "bot.py"]), export(agent, folder / "bot"), 0, 0) as server:
        server.kick_off(played)
    return 1000 * np.array(server.waits[-(len(played.ticks) - 2) :][TICK_SKIP - 1 :: TICK_SKIP])


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    targets = []
    for network, design, limit in (("256x3", {}, 2), ("5M weights", LARGE, 4)):
        for team_size in (1, 3):
            with tempfile.TemporaryDirectory() as folder:
                median, slow = np.quantile(milliseconds(Path(folder), team_size, design), [0.5, 0.99])
            name = f"{network}, {team_size}v{team_size}"
            print(f"{name}: median {median:.2f} ms, 99th percentile {slow:.2f} ms")
            targets.append(Target(f"{name}: milliseconds to decide", median, "<", limit))
    judge(*targets)


if __name__ == "__main__":
    main()
