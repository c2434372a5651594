"""Plays what a card reports."""

from typing import Any

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.tools.zoo.card import CardEvaluation, CardResult

OPPONENTS = ("idle", "striker", "sweeper")


def judge(agent: Agent, duels: int, episodes: int, physics: str, seed: int) -> CardEvaluation:
    """Duels are in `physics`. A drill is played as it was trained."""
    game = agent.training_spec.game
    if game is None or not min(game.shape):
        report = evaluate(agent, duels=episodes, seed=seed)
        own = game.engine.physics if game else None
        return CardEvaluation(teams=None, count=episodes, physics=own, seed=seed, results=[_of_episodes(report)])
    if game.rules.own_engine:
        raise UsageError(f"{agent.name} can have no card: only its env can play {game.rules.own_engine}")
    reports = [evaluate(agent, opponent, duels=duels, physics=physics, seed=seed) for opponent in OPPONENTS]
    results = [
        CardResult(
            measure=own["opponent"], value=own["score"], interval=own["interval"], own_goals=own["own_goals"] / duels
        )
        for own in reports
    ]
    # The leaderboard puts together only those whose teams read alike.
    teams = reports[0]["team_size"] + "".join(f" ({rule})" for rule in reports[0]["rules"])
    return CardEvaluation(teams=teams, count=duels, physics=physics, seed=seed, results=results)


def _of_episodes(report: dict[str, Any]) -> CardResult:
    if report["success_rate"] is None:
        return CardResult(measure="return", value=report["mean_return"], interval=report["return_interval"])
    return CardResult(measure="success", value=report["success_rate"], interval=report["success_interval"])
