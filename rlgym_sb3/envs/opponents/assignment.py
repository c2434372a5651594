"""Reads `opponents=`, and gives each opponent its matches."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from rlgym_sb3.agents.name_resolution import find_player
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import is_number
from rlgym_sb3.game.team_sizes import TeamSize, apportion, name_of

PAST: Literal["past"] = "past"

Opponent = Player | Literal["past"]
Opponents = Mapping[Any, float] | Sequence[Any]


class OpponentAssignment:
    """Made before the matches, so that a mistake shows without the wait for them."""

    def __init__(self, opponents: Opponents) -> None:
        self._shares: dict[Opponent, float] = {}
        self._by_match: list[Opponent | None] = []
        if isinstance(opponents, Mapping):
            _check_shares(opponents)
            self._shares = {_find(key): float(share) for key, share in opponents.items()}
        elif isinstance(opponents, list | tuple):
            found: dict[Any, Opponent] = {}
            for given in opponents:
                key = given if isinstance(given, str) else id(given)
                if given is not None and key not in found:
                    found[key] = _find(given)
                self._by_match.append(found.get(key))
        else:
            raise UsageError(
                "opponents must be a dict of shares, such as {'striker': 0.2}, or a list with an opponent or None for "
                f"each match, not {opponents!r:.200}"
            )

    @property
    def n_matches(self) -> int | None:
        return len(self._by_match) or None

    def matches_of(self, shapes: Sequence[TeamSize | None]) -> dict[Opponent, list[int]]:
        """Each opponent's matches, in rising order, among matches of these shapes."""
        matches: dict[Opponent, list[int]] = {}
        by_match = self._listed(shapes) if self._by_match else self._shared_out(shapes)
        for match, opponent in sorted(by_match.items()):
            if opponent is not None:
                matches.setdefault(opponent, []).append(match)
        return matches

    def _listed(self, shapes: Sequence[TeamSize | None]) -> dict[int, Opponent | None]:
        if len(self._by_match) != len(shapes):
            raise UsageError(f"opponents lists {len(self._by_match)} matches, and there are {len(shapes)}")
        for match, (opponent, shape) in enumerate(zip(self._by_match, shapes, strict=True)):
            if opponent is not None and not _has_two_teams(shape):
                raise UsageError(f"opponents: {label_of(opponent)} needs two teams, and match {match} {_lack(shape)}")
        return dict(enumerate(self._by_match))

    def _shared_out(self, shapes: Sequence[TeamSize | None]) -> dict[int, Opponent | None]:
        if not any(self._shares.values()):
            return {}
        contested = sorted((shape, match) for match, shape in enumerate(shapes) if shape and _has_two_teams(shape))
        if not contested:
            raise UsageError(f"opponents need a match with two teams, and this env {_lack(shapes[0])}")
        self_play: dict[Opponent | None, float] = {None: max(0, 1 - sum(self._shares.values()))}
        counts = apportion(self._shares | self_play, len(contested))
        for opponent, share in self._shares.items():
            if share and not counts[opponent]:
                warnings.warn(
                    f"A share of {share:g} is too small to earn {label_of(opponent)} one of {len(contested)} matches, "
                    "so it will not be played. Use more matches.",
                    stacklevel=4,
                )
        # Evenly spaced, so that each opponent meets each team size, and each worker has the same load.
        places = [((index + 0.5) / count, opponent) for opponent, count in counts.items() for index in range(count)]
        places.sort(key=lambda place: place[0])
        return {match: opponent for (_, match), (_, opponent) in zip(contested, places, strict=True)}


def label_of(opponent: Opponent) -> str:
    return opponent if isinstance(opponent, str) else opponent.name


def _find(given: Any) -> Opponent:
    try:
        return PAST if isinstance(given, str) and given == PAST else find_player(given, PAST)
    except UsageError as error:
        raise type(error)(f"opponents: {error}") from error.__cause__


def _check_shares(shares: Mapping[Any, Any]) -> None:
    names = {key: getattr(key, "name", None) or getattr(key, "__name__", None) or str(key) for key in shares}
    for key, share in shares.items():
        if not is_number(share) or not 0 <= float(share) <= 1:
            raise UsageError(f"opponents: the share of {names[key]} must be from 0 to 1, not {share!r:.100}")
    if (total := math.fsum(shares.values())) > 1 + 1e-6:
        listed = ", ".join(f"{names[key]} {share:g}" for key, share in shares.items())
        raise UsageError(f"opponents: the shares add up to {total:g}, which is above 1: {listed}")


def _has_two_teams(shape: TeamSize | None) -> bool:
    return shape is not None and min(shape) > 0


def _lack(shape: TeamSize | None) -> str:
    return f"is {name_of(shape)}" if shape else "has no Rocket League GameState with a car for each agent"
