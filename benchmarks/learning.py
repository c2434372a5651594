"""Runs the README's training command for ten minutes with each seed, stops it as Ctrl-C would, and judges the bots."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measuring import Target, judge
from benchmarks.trainings import rating_of, score_of, train_for, trained_agent
from rlgym_sb3.envs.load_agent import load_agent
from rlgym_sb3.evaluate import evaluate

DUELS = 800
OPPONENTS = ("striker", "sweeper", "element")
AGAINST_ELEMENT, AGAINST_ELEMENT_AFTER_AN_HOUR = 0.2, 0.5


def judge_run(run: Path, seed: int, seconds: float) -> list[Target]:
    agent = trained_agent(run)
    reports = {opponent: evaluate(agent, opponent, duels=DUELS, physics="rlgym") for opponent in OPPONENTS}
    print(f"| {seed} | {agent.steps:,} | {' | '.join(map(score_of, reports.values()))} | {rating_of(agent)} |")
    itself = evaluate(agent, agent, duels=DUELS)
    touches = 60 * (itself["touches_per_duel"] + itself["opponent_touches_per_duel"]) / itself["seconds_per_duel"]
    against_element = AGAINST_ELEMENT_AFTER_AN_HOUR if seconds >= 3600 else AGAINST_ELEMENT
    return [
        Target(f"seed {seed}: score against striker", reports["striker"]["score"], ">=", 0.75),
        Target(f"seed {seed}: score against Element", reports["element"]["score"], ">=", against_element),
        Target(f"seed {seed}: touches a game-minute against itself, of both cars", touches, ">", 20),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--log-folder", type=Path, help="keeps the runs")
    arguments = parser.parse_args()
    load_agent("element")  # If it has not been downloaded, that shows before the trainings.
    with tempfile.TemporaryDirectory() as folder:
        runs = {
            seed: train_for(arguments.seconds, ["--algo", "ppo", "--seed", str(seed)], arguments.log_folder or folder)
            for seed in arguments.seeds
        }
        print("| seed | steps | against striker | against sweeper | against Element | rating |\n" + "| --- " * 6 + "|")
        judge(*(target for seed, run in runs.items() for target in judge_run(run, seed, arguments.seconds)))


if __name__ == "__main__":
    main()
