"""Learning per step: ours and rlgym-learn's, on one Python env that keeps the score for both."""

import json
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks.rivals.contenders import CONTENDERS, changed
from benchmarks.rivals.entrant import Entrant
from benchmarks.rivals.jobs import Job, Settings
from benchmarks.rivals.tallies import STEPS_A_LINE, stretches_in

N_STRETCHES = 10
# The same for both, since it sets how many steps in a row an advantage can look ahead.
_MATCHES = 32

Curves = dict[str, dict[str, list[dict[str, float]]]]
"""By contender, and then by seed."""


def learn(name: str, job: Job, steps: int, folder: Path, cores: int, rival_python: str | None) -> None:
    """Its tallies grow in `folder` as it goes, and replace those of an earlier training with the same seed."""
    tallies = folder.resolve() / "tallies" / f"{name}-{job.seed}"
    shutil.rmtree(tallies, ignore_errors=True)
    tallies.mkdir(parents=True)
    settings = changed(name, Settings(_MATCHES, workers=cores, threads=1))
    with closing(Entrant(name, replace(job, tally_folder=str(tallies)), settings, rival_python)) as entrant:
        entrant.play(steps=steps + _MATCHES * STEPS_A_LINE)  # each match holds back its unfinished line


def gather_curves(folder: Path, steps: int) -> Curves:
    """The saved ones, brought up to date from any tallies, even those of a training that is under way."""
    path = folder / "learning.json"
    curves: Curves = json.loads(path.read_text()) if path.exists() else {}
    for name in CONTENDERS:
        for tallies in sorted(folder.glob(f"tallies/{name}-[0-9]*")):
            if stretches := stretches_in(tallies, steps // N_STRETCHES)[:N_STRETCHES]:
                curves.setdefault(name, {})[tallies.name.removeprefix(f"{name}-")] = stretches
    if curves:
        path.write_text(json.dumps(curves, indent=1) + "\n")
    return curves
