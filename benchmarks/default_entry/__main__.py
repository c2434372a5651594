"""Compares the tuned `default` entries with those that were set by judgement, in envs that their studies did not see.

The tuned entry's bot is judged after half of the time too.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.measuring import Target, judge, run_for
from benchmarks.trainings import TRAIN, train_for, trained_agent
from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.tools.tuning.objective import early_skill
from rlgym_sb3.training.config.entries import shipped_file
from rlgym_sb3.training.runs.folder import as_yaml

PYTHON_ENV = "examples.speed2_drop_ins:build_env"
UNSEEN_ENVS = [PYTHON_ENV, "Soccar1v1-v0"]
DUELS = 400
BOTS = ("by judgement", "tuned, half the time", "tuned")


class Result(NamedTuple):
    steps: float
    early_skill: float
    against_idle: float
    against_baseline: float


def result_of(agent: Agent, baseline: Agent) -> Result:
    report = evaluate(agent, "idle", duels=DUELS)
    skill = early_skill(report["score"], report["statistics"]["ball_distance"])
    direct = 0.5 if agent is baseline else evaluate(agent, baseline, duels=DUELS)["score"]
    return Result(agent.steps, skill, report["score"], direct)


def train_bots(algo: str, env: str, seed: int, seconds: float, folder: Path) -> Iterator[Agent]:
    """In the order of `BOTS`."""
    flags = ["--algo", algo, "--env", env, "--seed", str(seed), "--eval-freq", "0"]
    if (algo, env) == ("ppo_mask", PYTHON_ENV):
        flags += ["-params", "action_masks:rlgym_sb3.twins.actions:lookup_masks"]
    by_judgement = Path(__file__).with_name(f"{algo}_by_judgement.yml")
    yield trained_agent(train_for(seconds, [*flags, "-conf", str(by_judgement)], folder))
    tuned = folder / "tuned.yml"  # The shipped file has entries of their own for some envs.
    tuned.write_text(as_yaml({"default": read_yaml(shipped_file(algo))["default"]}), "utf-8")
    yield trained_agent(run := train_for(seconds / 2, [*flags, "-conf", str(tuned)], folder))
    run_for([*TRAIN, "--resume", str(run)], seconds / 2)
    yield trained_agent(run)


def compare(algo: str, env: str, seeds: list[int], seconds: float) -> list[Target]:
    by_seed = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            bots = list(train_bots(algo, env, seed, seconds, Path(folder)))
            by_seed.append([result_of(bot, bots[0]) for bot in bots])
        for name, (steps, *figures) in zip(BOTS, by_seed[-1], strict=True):
            cells = " | ".join(f"{figure:.3f}" for figure in figures)
            print(f"| {algo} | {env} | {seed} | {name} | {steps:,} | {cells} |", flush=True)
    baseline, *tuned = (fmean(result.early_skill for result in results) for results in zip(*by_seed, strict=True))
    return [
        Target(f"{algo}, {env}: {name}: lead in early skill", skill - baseline, ">=", 0)
        for name, skill in zip(BOTS[1:], tuned, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", default=["ppo", "ppo_mask"], choices=["ppo", "ppo_mask"])
    parser.add_argument("--envs", nargs="+", default=UNSEEN_ENVS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--seconds", type=float, default=300)
    arguments = parser.parse_args()
    print("| algorithm | env | seed | entry | steps | early skill | against idle | against the baseline |")
    print("| --- " * 8 + "|")
    pairs = [(algo, env) for algo in arguments.algos for env in arguments.envs]
    judge(*(target for algo, env in pairs for target in compare(algo, env, arguments.seeds, arguments.seconds)))


if __name__ == "__main__":
    main()
