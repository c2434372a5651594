"""Works out what `evaluate` has been asked to play, and plays it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import combinations

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.players.built_in import BUILT_IN_BOTS, BuiltInBot
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.unique_names import numbered
from rlgym_sb3.common.validation import whole_number
from rlgym_sb3.envs.agent_from_zip import plain_gymnasium
from rlgym_sb3.game.team_sizes import TeamSize
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.evaluation import scale
from rlgym_sb3.training.evaluation.arenas import MOST_ARENAS, Physics
from rlgym_sb3.training.evaluation.duel_game import DuelGame, Pairing
from rlgym_sb3.training.evaluation.duels import DuelFormat
from rlgym_sb3.training.evaluation.evaluator import Env, Evaluator
from rlgym_sb3.training.evaluation.intervals import is_lead_clear
from rlgym_sb3.training.evaluation.ratings import Rating, fit_ratings, nearest, place_on_scale, search_rating
from rlgym_sb3.training.evaluation.report import Report, duel_entry, episode_entry, rating_entry
from rlgym_sb3.training.evaluation.results import DuelResults

_MOST_DUELS = 1_000_000
# The fewest in which a lead can be clear.
_FIRST_ROUND = 8
_LONGEST_ROUND = 256
_RUNGS_THAT_RATE = 3


@dataclass
class Tournament:
    players: Sequence[Player]
    count: int
    """The duels or games of each pair, or the episodes of each player."""
    physics: Physics = "rust"
    seed: int = 0
    form: DuelFormat = field(default_factory=DuelFormat)
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    stops_early: bool = False
    """Whether a pair stops once the better of the two is clear."""
    rates: bool = False
    """Whether each player meets the fixed scale's players, in place of the others."""
    duel_options: Sequence[str] = ()
    """Those that the user has given, which episodes cannot follow."""

    def __post_init__(self) -> None:
        count = whole_number("the number of duels, games or episodes", self.count, least=1)
        if count is None or count > _MOST_DUELS:
            raise UsageError(f"the number of duels, games or episodes can be at most {_MOST_DUELS:,}, not {count}")
        if self.physics not in tuple(MOST_ARENAS):
            raise UsageError(f"the physics is one of {', '.join(MOST_ARENAS)}, not {self.physics!r}")
        self.count, self.seed = count, whole_number("the seed", self.seed, least=0) or 0

    def play(
        self,
        env: Env | None = None,
        shapes: Mapping[TeamSize, float] | None = None,
        open_gymnasium: Callable[[str, int], VecEnv] = plain_gymnasium,
    ) -> Report:
        """It plays `env`, or else the game of the first agent, of those with two teams if there are any."""
        if env is None and shapes is None and not self.duel_options:
            env = self._common_drill()
        if env is not None:
            evaluator = Evaluator.of_env(env, self.count, self.physics, open_gymnasium)
        else:
            rules = GameRules() if self.rates else self._rules_of_the_players()
            evaluator = Evaluator(self.count, rules, physics=self.physics)
        evaluator.device = self.device
        if game := evaluator.game:
            if game.rules.own_engine and "--start" in self.duel_options:
                raise UsageError(f"--start: in {game.rules.own_engine}, only the env can deal the starts")
            rules = game.rules.with_shapes(shapes or game.rules.duel_shapes())
            with closing(evaluator):  # Its workers serve all the rounds.
                return self._duels(replace(game, rules=rules, form=self.form, device=self.device))
        if misplaced := [*["a team size"] * (shapes is not None), *self.duel_options]:
            raise UsageError(f"{misplaced[0]} is for duels, and this env has no two teams")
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

    def _duels(self, game: DuelGame) -> Report:
        players, rng = list(self.players), np.random.default_rng(self.seed)
        if self.rates and not scale.applies_to(game):
            raise UsageError("--rate: the fixed scale is that of duels from mixed starts in standard 1v1 Soccar")
        game.try_out(*players)
        known: dict[int, Rating] = {}
        if self.rates:
            by_pair, ratings = self._against_the_scale(players, game, rng)
        else:
            pairs = list(combinations(range(len(players)), 2))
            if not pairs:
                players += map(BuiltInBot, BUILT_IN_BOTS)
                pairs = [(0, other) for other in range(1, len(players))]
            by_pair = dict(zip(pairs, self._play([(players[a], players[b]) for a, b in pairs], game, rng), strict=True))
            if scale.applies_to(game):
                known = {index: rated for index, each in enumerate(players) if (rated := scale.published_rating(each))}
            fit = place_on_scale if known else fit_ratings
            ratings = fit(by_pair, known) if len(self.players) > 2 else {}

        names = numbered(player.name for player in players)
        results = [
            {"player": names[a], "opponent": names[b], **duel_entry(duels, self.form)}
            | {"stopped_early": duels.duels < self.count}
            for (a, b), duels in by_pair.items()
        ]
        report = self._report(names, results) | {"team_size": game.team_sizes, "rules": game.rules.departures()}
        report["start"] = "kickoff" if self.form.is_whole_game and not game.rules.own_engine else game.start
        if game.rules.own_engine:
            report["physics"] = "env"
        if ratings:
            report["ratings"] = {names[index]: rating_entry(rating) for index, rating in ratings.items()}
            report["rating_scale"] = "fixed" if self.rates or known else "relative"
        return report

    def _play(
        self, pairs: Sequence[tuple[Player, Player]], game: DuelGame, rng: np.random.Generator
    ) -> list[DuelResults]:
        """To stop early, it plays in rounds. Each is played out, or quick goals would count for more than slow ones."""
        results, played = [DuelResults() for _ in pairs], 0
        unsettled = list(zip(pairs, results, strict=True))
        while unsettled and played < self.count:
            count = self.count - played
            if self.stops_early:
                count = min(count, max(played, _FIRST_ROUND), _LONGEST_ROUND)
            game.play_all([Pairing(*pair, count, so_far) for pair, so_far in unsettled], rng)
            unsettled = [(pair, so_far) for pair, so_far in unsettled if not is_lead_clear(so_far.wins, so_far.losses)]
            played += count
        return results

    def _against_the_scale(
        self, players: list[Player], game: DuelGame, rng: np.random.Generator
    ) -> tuple[dict[tuple[int, int], DuelResults], dict[int, Rating]]:
        """The scale's players that take part are added to `players`."""
        rungs, places, ratings = scale.available_rungs(), {}, {}
        by_pair: dict[tuple[int, int], DuelResults] = {}

        def place_of(name: str) -> int:
            if name not in places:
                places[name] = len(players)
                players.append(scale.load_rung(name))
            return places[name]

        def rate(player: Player, results: dict[str, DuelResults]) -> Rating:
            def choose(level: float) -> list[str]:
                suited = nearest(rungs, level, _RUNGS_THAT_RATE)
                return [] if sum(name in results for name in suited) > len(suited) / 2 else suited

            def play(names: Sequence[str]) -> list[DuelResults]:
                return self._play([(player, players[place_of(name)]) for name in names], game, rng)

            return search_rating(results, rungs, choose, play, float(np.median(list(rungs.values()))))

        for index, player in enumerate(self.players):
            results: dict[str, DuelResults] = {}
            ratings[index] = rate(player, results)
            by_pair |= {(index, places[name]): results[name] for name in sorted(results, key=rungs.__getitem__)}
        published = {index: scale.rungs()[name] for name, index in places.items()}
        return by_pair, ratings | {index: Rating(rung.rating, rung.sigma) for index, rung in published.items()}

    def _episodes(self, evaluator: Evaluator) -> Report:
        names, results = numbered(player.name for player in self.players), []
        for name, player in zip(names, self.players, strict=True):
            with closing(evaluator):  # A new env for each, as one may remember its earlier episodes.
                results.append(episode_entry(name, evaluator.episodes(player, self.seed)))
        return self._report(names, results)

    def _report(self, names: list[str], results: list[Report]) -> Report:
        only = results[0] if len(results) == 1 else {}
        return {**only, "players": names, "physics": self.physics, "seed": self.seed, "results": results}


def _trained_on(agent: Agent) -> Task | str | None:
    return agent.training_spec.task or agent.training_spec.gymnasium_id
