"""The program that one contender runs. Its env processes import this too, so torch is loaded only in `main`."""

import json
import sys
from contextlib import suppress

from benchmarks.rivals.jobs import Job, Settings
from benchmarks.rivals.turns import NoMoreTurns, Turns


def main() -> None:
    turns = Turns()
    order = json.loads(sys.argv[1])
    job, settings = Job(**order["job"]), Settings(**order["settings"])

    import torch

    torch.set_num_threads(settings.threads)
    with suppress(NoMoreTurns):
        if order["learner"] == "rlgym-learn":
            from benchmarks.rivals import with_rlgym_learn

            with_rlgym_learn.train(job, settings, turns)
        else:
            from benchmarks.rivals import with_sb3

            with_sb3.train(order["env"], order["learner"], job, settings, turns)


if __name__ == "__main__":
    main()
