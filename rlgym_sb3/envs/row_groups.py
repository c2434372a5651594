"""Which of an env's rows belong to which group."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from rlgym.rocket_league.common_values import BLUE_TEAM, ORANGE_TEAM

from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import is_whole
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv

_TEAM_NAMES = {BLUE_TEAM: "blue", ORANGE_TEAM: "orange"}


class Groups:
    """Every row is in exactly one group, and stays there."""

    def __init__(self, rows: dict[str, Array]) -> None:
        for name, members in rows.items():
            if not members.size:
                raise UsageError(f"the group {name!r} has no rows in this env")
        self.rows = rows

    def follow(self, new_episodes: Array) -> None:
        """Catch up with the rows that `new_episodes` flags. `rows` is replaced, never changed in place."""


class FollowingGroups(Groups):
    """A group follows its team or its agents to whichever rows of a match they have in each episode.

    A match resets as a whole, so a view's row changes hands only where its episode ends anyway.
    """

    def __init__(self, env: RLGymVecEnv, names: Iterable[str], read: Callable[[list[int]], list[list[str]]]) -> None:
        """`read` gives the group of each row of some matches."""
        self._env, self._read = env, read
        self._first_rows = np.array([env.rows_of(match).start for match in range(env.n_matches)])
        self._of_match = read(list(range(env.n_matches)))
        super().__init__(self._rows_by_name(names))

    def follow(self, new_episodes: Array) -> None:
        matches = np.flatnonzero(new_episodes[self._first_rows]).tolist()
        if not matches:
            return
        found = zip(matches, self._read(matches), strict=True)
        changes = {match: groups for match, groups in found if groups != self._of_match[match]}
        for match, groups in changes.items():
            before, now = Counter(self._of_match[match]), Counter(groups)
            if now != before:
                raise UsageError(
                    f"match {match} had the rows {dict(before)}, and its new episode has {dict(now)}. A model's number "
                    "of rows cannot change: keep the size of each group fixed, or split with rows=."
                )
        if changes:
            self._of_match = [changes.get(match, groups) for match, groups in enumerate(self._of_match)]
            self.rows = self._rows_by_name(self.rows)

    def _rows_by_name(self, names: Iterable[str]) -> dict[str, Array]:
        of_row = np.array([group for groups in self._of_match for group in groups])
        return {name: np.flatnonzero(of_row == name) for name in names}


def by_rows(n_rows: int, rows: Any) -> Groups:
    listed = _listed("rows", rows)
    for name, members in listed.items():
        for row in members:
            if not is_whole(row) or not 0 <= row < n_rows:
                raise UsageError(f"the rows of {name!r} must be whole numbers from 0 to {n_rows - 1}, not {row!r}")
    group_of = _group_of_each("row", listed)
    if left_out := [row for row in range(n_rows) if row not in group_of]:
        raise UsageError(f"every row needs a group, and these have none: {left_out!s:.200}")
    return Groups({name: np.array(members, int) for name, members in listed.items()})


def by_team(env: RLGymVecEnv) -> Groups:
    def read(matches: list[int]) -> list[list[str]]:
        agents = _agents_of(env, matches)
        states = env.get_attr("state", [env.rows_of(match).start for match in matches])
        return [_teams_of(*each) for each in zip(matches, agents, states, strict=True)]

    return FollowingGroups(env, _TEAM_NAMES.values(), read)


def by_agents(env: RLGymVecEnv, agents: Any) -> Groups:
    listed = _listed("agents", agents)
    group_of = _group_of_each("agent", listed)
    present = {agent: None for of_match in _agents_of(env, range(env.n_matches)) for agent in of_match}
    if unknown := [agent for agent in group_of if agent not in present]:
        raise UsageError(f"no match has the agents {unknown}. There are {list(present)!s:.200}")

    def read(matches: list[int]) -> list[list[str]]:
        found = _agents_of(env, matches)
        if left_out := {agent: None for of_match in found for agent in of_match if agent not in group_of}:
            raise UsageError(f"every agent needs a group, and these have none: {list(left_out)!s:.200}")
        return [[group_of[agent] for agent in of_match] for of_match in found]

    return FollowingGroups(env, listed, read)


def _agents_of(env: RLGymVecEnv, matches: Sequence[int]) -> list[list[Hashable]]:
    """The agent of each row. Right at the start of an episode, the env lists them in that order."""
    agents = env.get_attr("agents", [env.rows_of(match).start for match in matches])
    for match, of_match in zip(matches, agents, strict=True):
        if len(of_match) != len(env.rows_of(match)):
            raise UsageError(
                f"match {match} has {len(of_match)} agents and rows for only {len(env.rows_of(match))}, as it plays "
                "against an opponent, so its rows belong to no one team or agent. Split this env with rows=."
            )
    return agents


def _teams_of(match: int, agents: list[Hashable], state: Any) -> list[str]:
    try:
        return [_TEAM_NAMES[state.cars[agent].team_num] for agent in agents]
    except (AttributeError, LookupError, TypeError):
        raise UsageError(
            f"the teams of match {match} cannot be told: its state, a {type(state).__name__}, has no "
            "cars[agent].team_num of 0 or 1. Split this env with agents= or rows=."
        ) from None


def _listed(argument: str, groups: Any) -> dict[str, list[Any]]:
    if not isinstance(groups, Mapping) or not groups or not all(isinstance(name, str) for name in groups):
        raise UsageError(f"{argument} must be a dict of each group's name and its {argument}, not {groups!r:.200}")
    for name, members in groups.items():
        if isinstance(members, str) or not isinstance(members, Iterable):
            raise UsageError(f"the {argument} of {name!r} must be a list, not {members!r:.200}")
    return {name: list(members) for name, members in groups.items()}


def _group_of_each(kind: str, listed: Mapping[str, list[Any]]) -> dict[Hashable, str]:
    group_of: dict[Hashable, str] = {}
    for name, members in listed.items():
        for member in members:
            if not isinstance(member, Hashable):
                raise UsageError(f"{member!r:.200}, in the group {name!r}, is no {kind}")
            if member in group_of:
                raise UsageError(f"{kind} {member!r} is listed twice: in {group_of[member]!r} and in {name!r}")
            group_of[member] = name
    return group_of
