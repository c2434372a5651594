"""Times duels against Nexto, and checks the public bots' strength against what their own code has scored."""

import argparse
import subprocess
import sys
import time

from benchmarks.measuring import Target, judge
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.training.evaluation.arenas import Physics
from rlgym_sb3.training.evaluation.intervals import share_interval

FLAGSHIP = "ppo/Soccar1v1-v0"
REFERENCE_DUELS = 150
# The flagship's scores against each bot's own code, in RLGym's engine. Element's network took its kickoffs there.
REFERENCE = {
    "element": {"exact": 0.58, "open": 0.44},
    "necto": {"exact": 0.31, "open": 0.37},
    "nexto": {"exact": 0.05, "open": 0.03},
}


def agreement(bot: str, duels: int, physics: Physics) -> list[Target]:
    """Two intervals overlap where the gap between them is not above 0."""
    targets = []
    for start, part in evaluate(FLAGSHIP, bot, duels=2 * duels, physics=physics)["by_start"].items():
        (low, high), wins = part["interval"], REFERENCE[bot][start] * REFERENCE_DUELS
        their_low, their_high = share_interval(wins, 0, REFERENCE_DUELS - wins)
        print(
            f"Against {bot} from {start} starts: {part['score']:.3f} ({low:.3f} to {high:.3f}). "
            f"Against its own code: {REFERENCE[bot][start]:.2f} ({their_low:.2f} to {their_high:.2f})."
        )
        may_be_stronger = (bot, start) == ("element", "exact")  # Ours has its kickoff script.
        gap = low - their_high if may_be_stronger else max(low - their_high, their_low - high)
        targets.append(Target(f"{bot}, {start}: the gap between the two intervals", gap, "<=", 0))
    return targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duels", type=int, default=200, help="from each start")
    parser.add_argument("--physics", choices=["rust", "rlgym"], default="rlgym")
    arguments = parser.parse_args()

    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "rlgym_sb3.evaluate", FLAGSHIP, "nexto", "--duels", "200"], check=True)
    seconds = time.perf_counter() - started
    rivals = evaluate("nexto", "necto", duels=2 * arguments.duels)
    print("Nexto against Necto: {:.3f} ({:.3f} to {:.3f}).".format(rivals["score"], *rivals["interval"]))
    judge(
        Target("seconds for 200 duels against Nexto, with starting Python", seconds, "<", 30),
        Target("Nexto's score against Necto", rivals["score"], ">=", 0.85),
        *(target for bot in REFERENCE for target in agreement(bot, arguments.duels, arguments.physics)),
    )


if __name__ == "__main__":
    main()
