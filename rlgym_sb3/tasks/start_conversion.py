"""Reads a task's `starts` out of the RLGym state mutators that place the cars, for `Task.from_rlgym`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rlgym.rocket_league.state_mutators import KickoffMutator, MutatorSequence

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.team_sizes import read_shapes
from rlgym_sb3.tasks.conversion import Refuse, listed, tool_name
from rlgym_sb3.tasks.reading import read_labelled
from rlgym_sb3.tasks.starts import Hook, Kickoff, Start, States, TrainingPack
from rlgym_sb3.twins.starts import StartMix, StartTwin

Labelled = list[tuple[str | None, Start]]


def settings_of_start(mutator: Any, earlier: Mapping[str, Any], refuse: Refuse) -> dict[str, Any]:
    """:param earlier: The settings that the mutators before it gave."""
    if tool_name(mutator) == "TrainingPackMutator":
        return _settings_of_packs(mutator, earlier, refuse)
    before: Labelled = list(read_labelled(Start, earlier.get("starts", [])).items())
    return {"starts": listed(_StartReader(earlier, refuse).read(mutator, 1.0, before))}


def _settings_of_packs(mutator: Any, earlier: Mapping[str, Any], refuse: Refuse) -> dict[str, Any]:
    """It takes away every car but one, and makes boost endless."""
    try:
        start = TrainingPack(source=mutator.training_packs)
    except UsageError as error:
        refuse("starts", mutator, error.reason)
        return {}
    with suppress(UsageError):  # The file of rlgym-tools is named, so that no run holds a copy.
        start = installed if (installed := TrainingPack()) == start else start
    return {"starts": [start], "team_size": (1, 0), "mutators": {**earlier["mutators"], "boost_consumption": 0}}


class _StartReader:
    def __init__(self, earlier: Mapping[str, Any], refuse: Refuse) -> None:
        self._team_sizes = read_shapes(earlier.get("team_size", 1))
        self._refuse = refuse

    def read(self, mutator: Any, weight: float, before: Labelled) -> Labelled:
        """:param before: The starts that have already placed the cars. Most mutators place everything again."""
        kind = type(mutator)
        if kind is KickoffMutator:
            return [(None, Kickoff(weight=weight))]
        if kind is StartTwin:
            return [(mutator.label, mutator.part.replace(weight=weight))]
        if kind is MutatorSequence and mutator.mutators:
            starts: Labelled = []
            for inner in mutator.mutators:
                starts = self.read(inner, weight, starts)
            return starts
        if kind is StartMix or tool_name(mutator) == "WeightedSampleMutator":
            scale = 1.0 if weight == 1 else weight / sum(mutator.probs)
            shares = zip(mutator.mutators, mutator.probs, strict=True)
            return [start for inner, share in shares for start in self.read(inner, scale * share, [])]
        if tool_name(mutator) == "AugmentMutator" and before:
            return self._mirrored(mutator, before)
        is_mixed_pack = tool_name(mutator) == "TrainingPackMutator"
        self._refuse("starts", mutator, "only in its episodes is there one car, with endless boost" * is_mixed_pack)
        return []

    def _mirrored(self, mutator: Any, starts: Labelled) -> Labelled:
        swaps_teams, swaps_sides = mutator.randomize_front_back, mutator.randomize_left_right
        # The other starts give each car of a team every place equally often.
        keeps_order = any(isinstance(start, States | Hook) for _, start in starts)
        if swaps_teams and not swaps_sides:
            self._refuse("starts", mutator, "it reflects the two halves, and `mirror` turns them")
        elif swaps_teams and any(blue != orange for blue, orange in self._team_sizes):
            self._refuse("starts", mutator, "it swaps uneven teams")
        elif mutator.shuffle_within_teams and keeps_order and max(map(max, self._team_sizes)) > 1:
            self._refuse("starts", mutator, "it shuffles the team-mates of your own states")
        elif swaps_sides:
            return [
                (label, start.replace(mirror="both" if swaps_teams or start.mirror in ("teams", "both") else "sides"))
                for label, start in starts
            ]
        return starts
