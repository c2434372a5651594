"""The command's flags."""

import argparse
import shutil
from pathlib import Path

from benchmarks.rivals.contenders import CONTENDERS, RIVAL, STOCK_ALIKE
from benchmarks.rivals.jobs import JOBS, Settings
from rlgym_sb3 import _core

_USUAL_PARTS = ["speed", "memory", "bound", "collection"]
_DESCRIPTION = f"""Trains with this package, with {RIVAL}, and with SB3 over pipes, in turns.

{RIVAL} needs a virtual environment of its own, whose interpreter is given as --rival-python:

    pip install rlgym-learn==1.0.5 rlgym-learn-algos==0.2.5 "rlgym[rl-sim]" wandb
"""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.rivals", description=_DESCRIPTION, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = [name for name in CONTENDERS if name != STOCK_ALIKE]
    add = parser.add_argument
    add("--rival-python", help=f"without it, {RIVAL} is left out")
    add("--out", type=Path, default=Path("logs/rivals"), help="the folder in which figures gather and charts are drawn")
    add("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    add(
        "--parts",
        nargs="*",
        choices=[*_USUAL_PARTS, "learning"],
        default=_USUAL_PARTS,
        help="by default all but learning. With none, what --out holds is printed and drawn again",
    )
    add("--contenders", nargs="+", choices=names, default=names)
    add("--rounds", type=positive, help="by default 7, and 3 for the heavy job and for tuning")
    add("--seconds", type=float, default=2.5, help="the least that a turn lasts, in whole rollouts")
    add("--tune", nargs="*", choices=Settings._fields, help="first search these settings, or all, for each contender")
    add("--set", nargs="+", type=_setting, default=[], metavar="CONTENDER.SETTING=VALUE", help="replaces a default")
    add("--device", default="cpu", help="for every contender's networks")
    add("--cores", type=positive, default=_core.usable_cores(), help="to which the default settings are scaled")
    add("--learning-steps", type=positive, default=5_000_000, help="a multiple of 5,000")
    add("--seeds", type=int, nargs="+", default=[0], help="for learning")
    for size in ("rollout", "batch", "width"):
        add(f"--{size}", type=positive, help="replaces every job's")
    options = parser.parse_args()
    if options.rival_python and not shutil.which(options.rival_python):
        parser.error(f"--rival-python: {options.rival_python} is not a program")
    if options.learning_steps % 5000:
        parser.error("--learning-steps must be a multiple of 5,000")
    if options.tune == []:
        options.tune = Settings._fields
    return options


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def _setting(text: str) -> tuple[str, str, float]:
    key, _, value = text.partition("=")
    name, _, knob = key.partition(".")
    if name not in CONTENDERS or knob not in Settings._fields:
        raise argparse.ArgumentTypeError(f"write it as task.matches=256, with one of: {', '.join(Settings._fields)}")
    if knob == "spin":
        return name, knob, bool(int(value))
    return name, knob, float(value) if knob == "ready_share" else positive(value)
