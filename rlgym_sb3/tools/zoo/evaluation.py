"""Plays what a card reports."""

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.players.built_in import BuiltInBot
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.zoo.card import CardEvaluation, CardResult
from rlgym_sb3.training.evaluation.evaluator import Evaluator
from rlgym_sb3.training.evaluation.tournament import Results, Tournament

OPPONENTS = ("idle", "striker", "sweeper")


def judge(agent: Agent, duels: int, episodes: int, physics: str, seed: int) -> CardEvaluation:
    """Duels are in `physics`. A drill is played as it was trained."""
    game = agent.training_spec.game
    if game is None or Evaluator(duels, game.rules).game is None:
        result = _of_episodes(Tournament([agent], episodes, "rust", seed).play())
        return CardEvaluation(
            teams=None, count=episodes, physics=game.engine.physics if game else None, seed=seed, results=[result]
        )
    if game.rules.own_engine:
        raise UsageError(f"{agent.name} can have no card: only its env can play {game.rules.own_engine}")
    reports = [Tournament([agent, BuiltInBot(opponent)], duels, physics, seed).play() for opponent in OPPONENTS]
    results = [
        CardResult(
            measure=report["opponent"],
            value=report["score"],
            interval=report["interval"],
            own_goals=report["own_goals"] / duels,
        )
        for report in reports
    ]
    # The leaderboard puts together only those whose teams read alike.
    teams = reports[0]["team_size"] + "".join(f" ({rule})" for rule in reports[0]["rules"])
    return CardEvaluation(teams=teams, count=duels, physics=physics, seed=seed, results=results)


def _of_episodes(report: Results) -> CardResult:
    if report["success_rate"] is None:
        return CardResult(measure="return", value=report["mean_return"], interval=report["return_interval"])
    return CardResult(measure="success", value=report["success_rate"], interval=report["success_interval"])
