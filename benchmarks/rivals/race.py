"""Contenders that take turns, so that a machine whose speed drifts treats them alike."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

from benchmarks.measuring import take_turns
from benchmarks.rivals.entrant import Entrant
from benchmarks.rivals.jobs import Job, Settings


class Race(NamedTuple):
    job: Job
    rounds: int
    seconds: float
    """The least that a turn lasts. A fast contender then also meets its timeouts, and an equal spell of the machine."""
    rival_python: str | None = None

    def run(self, entries: Mapping[str, tuple[str, Settings]]) -> dict[str, dict[str, Any]]:
        """Each entry is a contender's name and its settings. Its first turn is one rollout, which is not counted."""
        with ExitStack() as stack:
            entrants = {
                key: stack.enter_context(closing(Entrant(name, self.job, settings, self.rival_python)))
                for key, (name, settings) in entries.items()
            }
            versions = {key: entrant.versions() for key, entrant in entrants.items()}
            turns = {
                key: partial(next, map(entrant.play, [0] + [self.seconds] * self.rounds))
                for key, entrant in entrants.items()
            }
            return {
                key: {
                    "speeds": speeds,
                    "settings": entries[key][1]._asdict(),
                    "versions": versions[key],
                    "cores_while_paused": entrants[key].cores_while_paused(),
                }
                for key, speeds in take_turns(turns, self.rounds).items()
            }
