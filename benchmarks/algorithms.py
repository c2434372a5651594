"""Trains each algorithm with its shipped settings, on a drill or for equal time on 1v1 Soccar, and judges its bot."""

import argparse
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.measuring import Target, judge
from benchmarks.trainings import keep_to_cores, rating_of, score_of, train_for, trained_agent
from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.training.algorithms import ALGORITHMS

EPISODES = 1000
DUELS = 400
MUST_SUCCEED = ("ppo", "a2c", "dqn", "ddpg", "td3", "sac")
DRILLS = ("TouchBall-v0", "Shoot-v0", "Save-v0", "Aerial-v0")
GAMES = ("Soccar1v1-v1", "Soccar1v1-v0")


@cache
def chance_in(env: str) -> dict[str, Any]:
    return evaluate("random", env=env, duels=EPISODES)


def judge_drill(algo: str, agent: Agent, env: str) -> tuple[str, Target]:
    result, chance = evaluate(agent, duels=EPISODES), chance_in(env)
    rate, (low, high) = result["success_rate"], result["success_interval"]
    figures = f"{rate:.3f} ({low:.3f} to {high:.3f}) | {chance['success_rate']:.3f}"
    if algo in MUST_SUCCEED:
        return figures, Target(f"{algo}: success", rate, ">=", 0.8)
    return figures, Target(f"{algo}: least success, over random's most", low / chance["success_interval"][1], ">", 2)


def judge_game(algo: str, agent: Agent) -> tuple[str, Target]:
    """A bot that only chases the ball scores as many own goals as goals, so it does not beat `idle`."""
    report = evaluate(agent, "idle", duels=DUELS)
    figures = f"{report['statistics']['touches_per_minute']:.0f} | {score_of(report)} | {rating_of(agent)}"
    return figures, Target(f"{algo}: least score against idle", report["interval"][0], ">", 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", default=list(ALGORITHMS), choices=list(ALGORITHMS))
    parser.add_argument("--env", default=DRILLS[0], choices=(*DRILLS, *GAMES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=595)
    parser.add_argument("--log-folder", type=Path, help="keeps the runs")
    arguments = parser.parse_args()
    keep_to_cores(2)  # The targets are for two.
    is_game, targets = arguments.env in GAMES, []
    columns = ["touches a minute", "against idle", "rating"] if is_game else ["success", "random's"]
    print(f"| algorithm | steps | seconds | {' | '.join(columns)} |\n" + "| --- " * (3 + len(columns)) + "|")
    with tempfile.TemporaryDirectory() as temporary:
        for algo in arguments.algos:
            flags = ["--algo", algo, "--env", arguments.env, "--seed", str(arguments.seed), "--device", "cpu"]
            flags += ["--eval-freq", "0"] * is_game  # Or the faster algorithms would spend more time on evaluations.
            start = time.perf_counter()
            run = train_for(arguments.seconds, flags, arguments.log_folder or temporary)
            seconds, agent = time.perf_counter() - start, trained_agent(run)
            figures, target = judge_game(algo, agent) if is_game else judge_drill(algo, agent, arguments.env)
            print(f"| {algo} | {agent.steps:,} | {seconds:.0f} | {figures} |", flush=True)
            targets.append(target)
    judge(*targets)


if __name__ == "__main__":
    main()
