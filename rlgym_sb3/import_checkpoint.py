"""Turn a checkpoint of rlgym-ppo or rlgym-learn into an agent."""

import argparse
import shlex
import subprocess
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.yaml_file import format_value
from rlgym_sb3.tools.cli.running import run_command
from rlgym_sb3.tools.cli.training_flags import PAIRS, as_arguments

_ACTIVATIONS = ("ReLU", "LeakyReLU", "Tanh", "ELU", "GELU", "SiLU", "Mish")


def _import(
    checkpoint: str,
    env: str,
    output: str = "imported.agent",
    env_kwargs: Mapping[str, Any] | None = None,
    config: str | None = None,
    activation: str = "ReLU",
) -> None:
    # Imported here so that --help and a mistyped flag need not wait for torch.
    import torch

    from rlgym_sb3.agents.storage.writing import write_agent
    from rlgym_sb3.envs.agent_capture import training_spec_in
    from rlgym_sb3.envs.agent_from_zip import one_match
    from rlgym_sb3.tools.importers.conversion import convert
    from rlgym_sb3.tools.importers.trainers import ForeignCheckpoint, read_json
    from rlgym_sb3.training.env_building import configured
    from rlgym_sb3.training.env_names import resolve_env

    if activation not in _ACTIVATIONS:
        raise UsageError(unknown_name("activation", activation, _ACTIVATIONS))
    found = ForeignCheckpoint.find(Path(checkpoint).expanduser())
    settings = read_json(Path(config).expanduser()) if config else None
    if isinstance(source := configured(resolve_env(env).source, env_kwargs or {}), str):
        raise UsageError(f"--env takes a task or the function that builds an RLGym env, and {env} is Gymnasium's")
    with one_match(source) as opened:
        training_spec = training_spec_in(opened, is_masked=False)
    conversion = convert(found, training_spec, settings, getattr(torch.nn, activation))
    write_agent(conversion.agent, Path(output).expanduser(), conversion.state)
    for gap in conversion.gaps:
        warnings.warn(gap, stacklevel=1)
    translation = conversion.translation
    groups = {
        "Carried over": {key: own for key, own in translation.settings.items() if key not in translation.assumed},
        "Assumed, as the checkpoint does not say": {key: translation.settings[key] for key in translation.assumed},
    }
    print(f"Imported {found.folder} of {found.trainer.name}, at {conversion.agent.steps:,} steps, as {output}")
    for title, own in groups.items():
        if own:
            print(f"{title}: {', '.join(f'{key} {value}' for key, value in own.items())}")
    if translation.without_equivalent:
        print(f"With no equivalent here: {', '.join(translation.without_equivalent)}")
    if translation.assumed:
        print(f"Give the trainer's own with --config, or edit {Path(output, 'training', 'settings.yml')}.")
    changes = ["--env-kwargs", *(f"{key}:{format_value(own)}" for key, own in env_kwargs.items())] if env_kwargs else []
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    print(f"To go on training: rlgym-sb3 train --algo ppo {join(['--env', env, *changes, '-i', output])}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3 import", description=__doc__, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("checkpoint", help="its folder, or that of its run for the latest")
    add("--env", required=True, help="what it was trained on, such as my_bot.py:build_rlgym_v2_env")
    add("--env-kwargs", **PAIRS, help="that function's arguments")
    add("-o", "--output", metavar="FOLDER", help="the agent to write (default: imported.agent)")
    add("--config", metavar="FILE", help="rlgym-learn's config.json, or JSON of the arguments of rlgym-ppo's Learner")
    add("--activation", help=f"if you changed the trainer's: {', '.join(_ACTIVATIONS)} (default: ReLU)")
    run_command(parser, lambda **parsed: _import(**as_arguments(parsed)), argv)
