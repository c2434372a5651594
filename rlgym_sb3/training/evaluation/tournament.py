"""Works out what `evaluate` has been asked to play, plays it, and gives the results as plain data and as tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import combinations
from typing import Any

import gymnasium
import numpy as np
from rich import box
from rich.table import Column, Table
from rlgym.rocket_league.common_values import TICKS_PER_SECOND
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.players.built_in import BUILT_IN_BOTS, BuiltInBot
from rlgym_sb3.common.console import plain_console
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.unique_names import numbered
from rlgym_sb3.common.validation import whole_number
from rlgym_sb3.envs.agent_from_zip import plain_gymnasium
from rlgym_sb3.game.team_sizes import TeamSize
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.evaluation.arenas import MOST_ARENAS
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.training.evaluation.duels import DuelResults
from rlgym_sb3.training.evaluation.episodes import EpisodeResults
from rlgym_sb3.training.evaluation.evaluator import Env, Evaluator
from rlgym_sb3.training.evaluation.intervals import mean_interval, share_interval
from rlgym_sb3.training.evaluation.ratings import rate_players

Results = dict[str, Any]

_MOST_DUELS = 1_000_000
_OF_NAMES = ("player", "opponent")


class Tournament:
    """:param count: The duels of each pair, or the episodes of each player."""

    def __init__(self, players: Sequence[Player], count: int, physics: str, seed: int) -> None:
        checked = whole_number("the number of duels or episodes", count, least=1)
        if checked is None or checked > _MOST_DUELS:
            raise UsageError(f"the number of duels or episodes can be at most {_MOST_DUELS:,}, not {count}")
        if (known := next((name for name in MOST_ARENAS if name == physics), None)) is None:
            raise UsageError(f"the physics is one of {', '.join(MOST_ARENAS)}, not {physics!r}")
        self.players, self.count, self.physics = players, checked, known
        self.seed = whole_number("the seed", seed, least=0) or 0

    def play(
        self,
        env: Env | None = None,
        shapes: Mapping[TeamSize, float] | None = None,
        open_gymnasium: Callable[[str, int], VecEnv] = plain_gymnasium,
    ) -> Results:
        """It plays `env`, or else the game of the first agent, of those with two teams if there are any."""
        if env is None and shapes is None:
            env = self._common_drill()
        if env is None:
            evaluator = Evaluator(self.count, self._rules_of_the_players(), physics=self.physics)
        else:
            evaluator = Evaluator.of_env(env, self.count, self.physics, open_gymnasium)
        if game := evaluator.game:
            return self._duels(replace(game, rules=game.rules.with_shapes(shapes or game.rules.duel_shapes())))
        if shapes is not None:
            raise UsageError("a team size is for duels, and this env has no two teams")
        return self._episodes(evaluator)

    def _trained_rules(self) -> list[tuple[Agent, GameRules]]:
        agents = (player for player in self.players if isinstance(player, Agent))
        return [(agent, agent.training_spec.game.rules) for agent in agents if agent.training_spec.game]

    def _common_drill(self) -> Env | None:
        """The env without opponents on which all the players were trained, if there is one."""
        agents = [player for player in self.players if isinstance(player, Agent)]
        if len(agents) < len(self.players) or any(rules.duel_shapes() for _, rules in self._trained_rules()):
            return None
        name, env = agents[0].name, _trained_on(agents[0])
        if any(_trained_on(agent) != env for agent in agents):
            return None
        if env is None:
            raise UsageError(f"{name} was trained on an env that needs code or data: name it with --env")
        if isinstance(env, str) and env not in gymnasium.registry:
            raise UsageError(f"{name} was trained on {env}, which is not registered: name it as --env module:{env}")
        return env

    def _rules_of_the_players(self) -> GameRules:
        if not (trained := self._trained_rules()):
            return GameRules()
        agent, rules = max(trained, key=lambda pair: bool(pair[1].duel_shapes()))
        if rules.own_engine:
            raise UsageError(
                f"{agent.name} was trained in {rules.own_engine}, which only its env can play. Name that env "
                "with --env, or name a task such as Soccar1v1-v0 to judge it there."
            )
        return rules.with_shapes(rules.duel_shapes() or {(1, 1): 1})

    def _duels(self, game: DuelGame) -> Results:
        players, pairs = list(self.players), list(combinations(range(len(self.players)), 2))
        if not pairs:
            players += map(BuiltInBot, BUILT_IN_BOTS)
            pairs = [(0, other) for other in range(1, len(players))]
        game.try_out(*players)
        names, rng = numbered(player.name for player in players), np.random.default_rng(self.seed)
        by_pair = {(a, b): game.play(players[a], players[b], self.count, rng) for a, b in pairs}
        results = [
            {"player": names[a], "opponent": names[b], **_duel_results(duels)} for (a, b), duels in by_pair.items()
        ]
        report = self._report(names, results) | {"team_size": game.team_sizes, "rules": game.rules.departures()}
        if game.rules.own_engine:
            report["physics"] = "env"
        if len(self.players) > 2:
            skills = zip(names, rate_players(len(players), by_pair), strict=True)
            report["ratings"] = {name: {"mu": skill.mu, "sigma": skill.sigma} for name, skill in skills}
        return report

    def _episodes(self, evaluator: Evaluator) -> Results:
        names, results = numbered(player.name for player in self.players), []
        for name, player in zip(names, self.players, strict=True):
            with closing(evaluator):  # A new env for each, as one may remember its earlier episodes.
                results.append(_episode_results(name, evaluator.episodes(player, self.seed)))
        return self._report(names, results)

    def _report(self, names: list[str], results: list[Results]) -> Results:
        only = results[0] if len(results) == 1 else {}
        return {**only, "players": names, "physics": self.physics, "seed": self.seed, "results": results}


def _trained_on(agent: Agent) -> Task | str | None:
    return agent.training_spec.task or agent.training_spec.gymnasium_id


def _duel_results(duels: DuelResults) -> Results:
    parts = {name: _duel_results(part) for name, part in duels.by_team_size.items()}
    return {
        **{name: getattr(duels, name) for name in ("duels", "wins", "losses", "draws", "score")},
        "interval": list(duels.interval),
        "own_goals": duels.own_goals[0],
        "opponent_own_goals": duels.own_goals[1],
        "touches_per_duel": duels.touches[0] / duels.duels,
        "opponent_touches_per_duel": duels.touches[1] / duels.duels,
        "seconds_per_duel": duels.ticks / TICKS_PER_SECOND / duels.duels,
    } | ({"by_team_size": parts} if parts else {})


def _episode_results(name: str, episodes: EpisodeResults) -> Results:
    successes, spread = sum(episodes.successes), mean_interval(episodes.returns)
    success_spread = list(share_interval(successes, 0, len(episodes.successes) - successes))
    return {
        "player": name,
        "episodes": len(episodes.returns),
        "success_rate": episodes.success_rate,
        "success_interval": success_spread if episodes.successes else None,
        "mean_return": episodes.mean_return,
        "return_interval": spread and list(spread),
        "mean_length": float(np.mean(episodes.lengths)),
    }


def print_tables(report: Results) -> None:
    console, results = plain_console(), report["results"]
    if "team_size" not in report:
        console.print(
            _table(("player", "episodes", "success (95%)", "return (95%)", "steps"), map(_episode_row, results))
        )
        return
    physics = {"rust": "the Rust", "rlgym": "RLGym's", "env": "the env's own"}[report["physics"]]
    rules = f" ({', '.join(report['rules'])})" if report["rules"] else ""
    console.print(f"{report['team_size']} in {physics} physics{rules}, {results[0]['duels']:,} duels a pair:")
    heads = ("player", "opponent", "wins", "losses", "draws", "score (95%)", "own goals", "touches a duel")
    console.print(_table(heads, (_duel_row(row) for result in results for row in _with_team_sizes(result))))
    if "ratings" in report:
        console.print("Each row's score against each column, and its openskill rating:")
        console.print(_cross_table(report))


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    columns = (Column(head, justify="left" if head in _OF_NAMES else "right", overflow="fold") for head in heads)
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    return table


def _with_team_sizes(result: Results) -> list[Results]:
    parts = result["by_team_size"] if len(result["by_team_size"]) > 1 else {}
    return [result, *({**part, "player": "", "opponent": f"in {name}"} for name, part in parts.items())]


def _duel_row(result: Results) -> list[str]:
    return [
        result["player"],
        result["opponent"],
        *(f"{result[name]:,}" for name in ("wins", "losses", "draws")),
        _with_interval(result["score"], result["interval"], ".3f"),
        f"{result['own_goals']:,} : {result['opponent_own_goals']:,}",
        f"{result['touches_per_duel']:.1f} : {result['opponent_touches_per_duel']:.1f}",
    ]


def _episode_row(result: Results) -> list[str]:
    return [
        result["player"],
        f"{result['episodes']:,}",
        _with_interval(result["success_rate"], result["success_interval"], ".3f"),
        _with_interval(result["mean_return"], result["return_interval"], ",.2f"),
        f"{result['mean_length']:,.0f}",
    ]


def _cross_table(report: Results) -> Table:
    ratings = report["ratings"]
    names = sorted(ratings, key=lambda name: -ratings[name]["mu"])
    scores = {}
    for result in report["results"]:
        scores[result["player"], result["opponent"]] = f"{result['score']:.2f}"
        scores[result["opponent"], result["player"]] = f"{1 - result['score']:.2f}"
    rows = []
    for rank, name in enumerate(names, 1):
        against = (scores.get((name, other), "") for other in names)
        rows.append([str(rank), name, *against, *map("{:.1f}".format, ratings[name].values())])
    return _table(("", "player", *map(str, range(1, len(names) + 1)), "mu", "sigma"), rows)


def _with_interval(value: float | None, interval: Any, form: str) -> str:
    if value is None:
        return "not judged"
    return f"{value:{form}}" + (f" ({interval[0]:{form}} to {interval[1]:{form}})" if interval else "")
