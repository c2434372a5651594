"""The share of a training that evaluation takes, and how well its duels choose the best model."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import Target, judge
from benchmarks.trainings import train_for
from rlgym_sb3.common.defaults import DuelStart
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.tools.plotting.progress_log import ProgressLog
from rlgym_sb3.training.evaluation.callback import EVALUATION_SECONDS_KEY, USUAL_EPISODES, USUAL_EVAL_FREQ
from rlgym_sb3.training.evaluation.intervals import share_interval

CLOSE_PAIR = ("ppo/Soccar1v1-v0-120M", "ppo/Soccar1v1-v0-50M")


def share_of_training(seconds: float, folder: Path) -> float:
    flags = ["--algo", "ppo", "--env", "Soccar1v1-v0", "--seed", "0"]
    run = train_for(seconds, flags, folder)
    log = ProgressLog.read(run, lambda key: key == EVALUATION_SECONDS_KEY)
    column, elapsed = log.columns[EVALUATION_SECONDS_KEY], log.seconds(0)
    assert elapsed is not None
    each, steps = column[~np.isnan(column)], log.steps[-1]
    print(f"{steps:,.0f} steps in {elapsed[-1]:.0f} s. The evaluations' seconds: {each.round(1)}.")
    # `train` skips an evaluation that would take too large a share, which must not hide how long one takes.
    between = (elapsed[-1] - each.sum()) / steps * USUAL_EVAL_FREQ
    share_of_all = each.mean() / (each.mean() + between)
    print(
        f"{steps // USUAL_EVAL_FREQ - len(each):.0f} were skipped. With none skipped, the share is {share_of_all:.3f}."
    )
    return float(each.sum() / elapsed[-1])


def width_of_a_round(start: DuelStart) -> float:
    """The interval on the share of the decided duels that a challenger wins, which is what the choice goes by.

    It is taken at an even split, where the choice is hardest, and so depends on how many duels are decided.
    """
    report = evaluate(*CLOSE_PAIR, duels=1000, start=start)
    decided = USUAL_EPISODES * (1 - report["draws"] / report["duels"])
    low, high = share_interval(decided / 2, 0, decided / 2)
    print(
        f"From {start} starts, {decided:.1f} of a round's {USUAL_EPISODES} duels are decided: ±{(high - low) / 2:.4f}."
    )
    return high - low


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--log-folder", type=Path, help="keeps the run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        share = share_of_training(arguments.seconds, arguments.log_folder or Path(folder))
    ratio = width_of_a_round("mixed") / width_of_a_round("shifted")
    judge(
        Target("evaluation's share of the training's time", share, "<", 0.05),
        Target("the best model's interval, over that from shifted starts", ratio, "<=", 1),
    )


if __name__ == "__main__":
    main()
