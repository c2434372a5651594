"""Counts the times that `train` makes the host wait for a GPU, in a rollout of 32 env steps and 16 minibatches.

It needs no GPU: the tests' pretend one does the counting.
"""

import importlib
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.measuring import Target, judge
from rlgym_sb3.train import train
from rlgym_sb3.training import trainer

# The README's settings, at a sixteenth of their size.
SETTINGS = {"n_envs": 16, "n_workers": 2, "rollout_steps": 1024, "batch_size": 128, "n_epochs": 2, "stages": []}
SETTINGS |= {"precondition": True, "advantage_filter": 0, "eval_freq": 0}
SETTINGS |= {"env_kwargs": {"ends": ["goal", {"timeout": 1.5}]}}


def syncs_in_a_rollout(algo: str, syncs: Counter[Any]) -> tuple[Counter[str], Counter[str]]:
    """Those of the first rollout, which has the checks, and of the third, in which `precondition` finds its axes."""
    rollouts: list[Counter[str]] = []

    def counted(part: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            if part == "collecting":
                rollouts.append(Counter())
            before, result = syncs.total(), function(*arguments)
            rollouts[-1][part] = syncs.total() - before
            return result

        return call

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(trainer, "collect_rollout", counted("collecting", vars(trainer)["collect_rollout"])),
        patch.object(trainer, "update_model", counted("updating", vars(trainer)["update_model"])),
    ):
        train(
            algo, n_timesteps=3 * 1024, seed=0, log_folder=Path(folder), hyperparams=SETTINGS, device="cuda", verbose=0
        )
    return rollouts[0], rollouts[-1]


def main() -> None:
    pretend_gpu = importlib.import_module("tests.pretend_gpu")
    with pretend_gpu.installed():
        first, later = syncs_in_a_rollout("ppo", pretend_gpu.syncs)
    print(f"the first rollout: {dict(first)}\na later one: {dict(later)}")
    judge(
        Target("host syncs in the first rollout", first.total(), "<", 100),
        Target("host syncs in a later rollout", later.total(), "<", 100),
    )


if __name__ == "__main__":
    main()
