"""Trains, evaluates and exports GigaLearn's example bot, and compares the bot's controls with training's."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import Target, judge
from rlgym_sb3 import MaskablePPO, RLGymVecEnv
from rlgym_sb3.__main__ import main as command
from tests.tools.exporters.game import serving
from tests.tools.exporters.training_play import training_episode

EXAMPLE = Path(__file__).parents[1] / "examples" / "gigalearn_bot.yml"
MOST_STEPS = 300


def compare(bot: Path, episodes: list[Any], team: int) -> tuple[int, int, int]:
    """The ticks played through RLBot's socket, those with training's controls, and the changes in the controls."""
    answers, expected = [], []
    with serving(subprocess.list2cmdline([sys.executable, "bot.py"]), bot, team, team) as server:
        for played in episodes:
            answers += server.kick_off(played)
            expected += [list(tick.pressed.values())[team] for tick in played.ticks[2:]]
            server.show(played.ticks[-1], "GoalScored")
    is_equal = np.equal(answers, expected).all(axis=1)
    return len(expected), int(is_equal.sum()), int(np.diff(expected, axis=0).any(axis=1).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3_000_000, help="of training")
    parser.add_argument("--episodes", type=int, default=10, help="that the bot plays on each team")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run, bot = Path(folder, "ppo_mask", "gigalearn_bot_1"), Path(folder, "bot")
        subject = ["--algo", "ppo_mask", "--env", str(EXAMPLE), "--seed", "0"]
        command(["train", *subject, "-n", str(arguments.steps), "-f", folder])
        command(["evaluate", str(run), "striker", "--duels", "20"])
        command(["export", str(run), "--deterministic", "-o", str(bot)])
        with RLGymVecEnv(EXAMPLE, 1) as env:
            model = MaskablePPO.load(run / "gigalearn_bot.zip", env)
            episodes = [training_episode(model, MOST_STEPS) for _ in range(arguments.episodes)]
        ticks, equal, changes = np.sum([compare(bot, episodes, team) for team in (0, 1)], axis=0).tolist()
    print(f"The bot had training's controls on {equal:,} of {ticks:,} ticks, in which they changed {changes:,} times.")
    judge(Target("ticks with training's controls / all ticks", equal / ticks, ">=", 1))


if __name__ == "__main__":
    main()
