"""Times 1,000 duels between two of the zoo's agents, and plays the flagship against sweeper in both physics."""

import subprocess
import sys
import time

from benchmarks.measuring import Target, judge
from rlgym_sb3.evaluate import evaluate

FLAGSHIP = "ppo/Soccar1v1-v0"
DUELS = 1000


def main() -> None:
    start = time.perf_counter()
    command = [sys.executable, "-m", "rlgym_sb3.evaluate", FLAGSHIP, f"{FLAGSHIP}-120M", "--duels", str(DUELS)]
    subprocess.run(command, check=True)
    seconds = time.perf_counter() - start

    scores = {}
    for physics in ("rust", "rlgym"):
        result = evaluate(FLAGSHIP, "sweeper", duels=DUELS, physics=physics, start="shifted")
        low, high = result["interval"]
        print(f"Against sweeper in {physics} physics: {result['score']:.3f} ({low:.3f} to {high:.3f})")
        scores[physics] = result["score"]
    judge(
        Target(f"seconds for {DUELS:,} duels, with starting Python", seconds, "<", 60),
        Target("the score in RLGym's physics", scores["rlgym"], ">=", 0.8),
        Target("difference between the two physics' scores", abs(scores["rust"] - scores["rlgym"]), "<=", 0.1),
    )


if __name__ == "__main__":
    main()
