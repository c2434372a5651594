"""Measures the fixed rating scale: each player meets its neighbours, and one fit rates them all.

By default it plays the published players again, and compares. `--add` rates new players against them, and leaves the
published ratings as they are.
"""

import argparse
from collections.abc import Mapping, Sequence

import numpy as np
import yaml

from benchmarks.measuring import Target, judge
from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.name_resolution import load_bot
from rlgym_sb3.agents.players.bot import Bot
from rlgym_sb3.training.evaluation import scale
from rlgym_sb3.training.evaluation.duel_game import DuelGame, Pairing
from rlgym_sb3.training.evaluation.ratings import Rating, fit_ratings, nearest
from rlgym_sb3.training.evaluation.results import DuelResults

NEIGHBOURS = 6
ORIGIN = {"idle": Rating(0)}

ByPair = dict[tuple[str, str], DuelResults]


def play(players: Mapping[str, Bot], pairs: Sequence[tuple[str, str]], duels: int, seed: int) -> ByPair:
    pairings = [Pairing(players[first], players[second], duels) for first, second in pairs]
    return dict(zip(pairs, DuelGame().play_all(pairings, np.random.default_rng(seed)), strict=True))


def neighbours(names: Sequence[str], levels: Mapping[str, float]) -> list[tuple[str, str]]:
    near = {name: nearest(levels, levels[name], NEIGHBOURS + 1) for name in names}
    return sorted({(min(name, other), max(name, other)) for name in names for other in near[name] if other != name})


def rough_levels(
    players: Mapping[str, Bot], new: Sequence[str], known: Mapping[str, Rating], seed: int
) -> dict[str, float]:
    """From a few duels against everyone, which only choose the neighbours."""
    pairs = sorted({(min(name, other), max(name, other)) for name in new for other in players if other != name})
    ratings = {**known, **fit_ratings(play(players, pairs, 8, seed), known)}
    return {name: rating.mu for name, rating in ratings.items()}


def report(by_pair: ByPair, ratings: Mapping[str, Rating]) -> None:
    """Elo's model is only roughly true, so each score is shown beside the one that the ratings predict."""
    misses = []
    for (first, second), results in by_pair.items():
        predicted = 1 / (1 + 10 ** ((ratings[second].mu - ratings[first].mu) / 400))
        misses.append(abs(results.score - predicted))
        print(f"{first} against {second}: {results.score:.3f}, predicted {predicted:.3f}")
    print(f"The ratings miss a score by {np.mean(misses):.3f} on average, and {max(misses):.3f} at most.")
    for name, rating in sorted(ratings.items(), key=lambda item: item[1]):
        print(f"{name}: {rating.mu:.0f} ± {rating.sigma:.0f}")


def publish(players: Mapping[str, Bot], ratings: Mapping[str, Rating]) -> None:
    rungs = {}
    for name, (mu, sigma) in sorted(ratings.items(), key=lambda item: item[1]):
        steps = player.steps if isinstance(player := players[name], Agent) else None
        rungs[name] = scale.Rung(rating=round(mu), sigma=round(sigma), steps=steps)
    content = scale.Scale(players=rungs).model_dump(exclude_none=True)
    text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None)
    scale.SCALE_FILE.write_text(f"# Written by `python -m benchmarks.rating_scale --add`.\n{text}", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--add", nargs="+", default=[], metavar="NAME", help="bots, or agents of the zoo")
    parser.add_argument("--duels", type=int, default=400, help="for each pair")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    published = {name: Rating(rung.rating, rung.sigma) for name, rung in scale.rungs().items()}
    if repeated := published.keys() & arguments.add:
        parser.error(f"a published rating never changes: {', '.join(repeated)}")
    players = {name: scale.load_rung(name) for name in published} | {name: load_bot(name) for name in arguments.add}

    if arguments.add:
        levels = rough_levels(players, arguments.add, published, arguments.seed)
        by_pair = play(players, neighbours(arguments.add, levels), arguments.duels, arguments.seed + 1)
        report(by_pair, ratings := published | fit_ratings(by_pair, published))
        publish(players, ratings)
        return
    pairs = neighbours(list(published), {name: rating.mu for name, rating in published.items()})
    by_pair = play(players, pairs, arguments.duels, arguments.seed + 2)
    report(by_pair, ratings := fit_ratings(by_pair, ORIGIN))
    errors = [
        abs(ratings[name].mu - mu) / np.hypot(ratings[name].sigma, sigma)
        for name, (mu, sigma) in published.items()
        if sigma
    ]
    judge(Target("the largest departure from a published rating, in standard errors", max(errors), "<", 3))


if __name__ == "__main__":
    main()
