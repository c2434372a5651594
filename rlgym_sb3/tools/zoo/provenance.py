"""Reads from a run how one of its agents was trained."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.privacy import for_others
from rlgym_sb3.tools.plotting.progress import ProgressLog
from rlgym_sb3.tools.zoo.card import TrainingRecord
from rlgym_sb3.training.runs.folder import RunFolder

# What stands before the flags holds the paths of the trainer's machine.
_TRAIN = re.compile(r"^.*?(?:rlgym-sb3(?:\.exe)?'? |-m rlgym_sb3[. ])train\b")
_FROM_PYTHON = "# rlgym_sb3.train.train(), called from Python"
_CHANGES_TO_AN_ENV = ("env_kwargs", "eval_env_kwargs", "env_wrapper", "vec_env_wrapper", "gym_packages")


def origin_of(source: Path, agent: Agent) -> tuple[str, TrainingRecord]:
    """Its name in a zoo, and its training. An agent from before the run's end is named as a snapshot.

    :param source: A run, or a checkpoint or an agent within one.
    """
    if (run := RunFolder.holding(source)) is None:
        raise UsageError(f"{source} is neither a run nor within one, so its card cannot say how it was trained")
    record, progress = run.read_record(), ProgressLog.read(run.path / "progress.csv", lambda _: False)
    _require_replayable(source, agent, record.settings)
    steps, seconds = agent.steps, progress.seconds(record.first_step)
    commands = run.file("command.txt").read_text("utf-8", "replace").splitlines()
    training = TrainingRecord(
        algo=record.algo,
        env=run.env_id,
        commands=[
            command_for_others(_TRAIN.sub("rlgym-sb3 train", line)) if _TRAIN.match(line) else _FROM_PYTHON
            for line in commands
        ],
        seed=record.seed,
        steps=steps,
        first_step=record.first_step,
        seconds=None if seconds is None else round(float(np.interp(steps, progress.steps, seconds))),
        machines=record.machines,
    )
    is_snapshot = source.resolve() != run.path and steps < progress.steps.max(initial=0)
    return f"{record.algo}/{run.env_id}" + (f"-{_rounded(steps)}" if is_snapshot else ""), training


def command_for_others(command: str) -> str:
    """One that has nothing private stays as it was typed."""
    try:
        words = shlex.split(command)
    except ValueError:  # The first line of an argument that has several.
        return for_others(command)
    return command if (shown := list(map(for_others, words))) == words else shlex.join(shown)


def _require_replayable(source: Path, agent: Agent, settings: Mapping[str, Any]) -> None:
    """A zoo has the agent and not its run, so the agent must know all of what it is judged on."""
    game, task = agent.training_spec.game, agent.training_spec.task
    if game is None and (changes := [key for key in _CHANGES_TO_AN_ENV if settings.get(key)]):
        raise UsageError(f"a zoo plays a Gymnasium env as it is registered, and {source} has {', '.join(changes)}")
    if game is not None and task is None and not min(game.shape):
        raise UsageError(f"{source} was trained on a drill that needs code or data, which a zoo cannot play again")


def _rounded(steps: int) -> str:
    """A checkpoint comes at the end of the rollout that passes a round number."""
    unit, suffix = (10**6, "M") if steps >= 10**6 else (1000, "k") if steps >= 1000 else (1, "")
    return f"{steps // unit}{suffix}"
