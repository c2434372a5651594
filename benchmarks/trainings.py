"""What the benchmarks that train a bot share: a training of a fixed time, and the figures of its bot."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from benchmarks.measuring import run_for
from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.envs.load_agent import load_agent
from rlgym_sb3.evaluate import evaluate

TRAIN = [sys.executable, "-m", "rlgym_sb3.train", "--verbose", "0"]


def keep_to_cores(count: int) -> None:
    """The commands that this process starts inherit them. macOS cannot do it."""
    if sys.platform != "darwin":
        psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[:count])


def train_for(seconds: float, flags: Sequence[str], log_folder: Path | str) -> Path:
    """Returns the new run. The clock includes starting Python, and the run is then stopped as by Ctrl-C."""
    earlier = set(Path(log_folder).glob("*/*"))
    run_for([*TRAIN, "-f", str(log_folder), *flags], seconds)
    (run,) = set(Path(log_folder).glob("*/*")) - earlier
    return run


def trained_agent(path: Path) -> Agent:
    agent = load_agent(path)
    assert isinstance(agent, Agent)
    return agent


def score_of(report: Mapping[str, Any]) -> str:
    return "{:.3f} ({:.3f} to {:.3f})".format(report["score"], *report["interval"])


def rating_of(agent: Agent) -> str:
    rating = evaluate(agent, rate=True)["ratings"][agent.name]
    return "{:.0f} ({:.0f} to {:.0f})".format(rating["mu"], *rating["interval"])
