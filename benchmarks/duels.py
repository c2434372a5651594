"""Times 1,000 duels between two agents, and plays the first against striker in both physics."""

import argparse
import subprocess
import sys
import time

from benchmarks.measuring import Target, judge
from rlgym_sb3.evaluate import evaluate

DUELS = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", help="one that was trained on Soccar1v1-v0")
    parser.add_argument("rival", help="another agent")
    arguments = parser.parse_args()

    start = time.perf_counter()
    command = [sys.executable, "-m", "rlgym_sb3.evaluate", arguments.agent, arguments.rival, "--duels", str(DUELS)]
    subprocess.run(command, check=True)
    seconds = time.perf_counter() - start

    scores = []
    for physics in ("rust", "rlgym"):
        result = evaluate(arguments.agent, "striker", duels=DUELS, physics=physics)
        low, high = result["interval"]
        print(f"Against striker, {physics} physics: {result['score']:.3f} ({low:.3f} to {high:.3f})")
        scores.append(result["score"])
    judge(
        Target(f"seconds for {DUELS:,} duels, with starting Python", seconds, "<", 60),
        Target("difference between the two physics' scores", abs(scores[0] - scores[1]), "<=", 0.1),
    )


if __name__ == "__main__":
    main()
