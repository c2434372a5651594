"""Runs the README's training command for five minutes, stops it as Ctrl-C would, and has the bot play from kickoffs."""

import argparse
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from stable_baselines3 import PPO

from benchmarks.measuring import Target, judge
from rlgym_sb3 import RLGymVecEnv, Task
from rlgym_sb3.tasks.registry import find_task

STEPS_A_GAME_MINUTE = 900


def train_for(seconds: float, seed: int, log_folder: Path) -> PPO:
    """The clock includes starting Python."""
    command = [sys.executable, "-m", "rlgym_sb3.train", "--algo", "ppo", "--seed", str(seed), "-f", str(log_folder)]
    with subprocess.Popen(command) as training:
        try:
            training.wait(seconds)
        except subprocess.TimeoutExpired:
            training.send_signal(signal.SIGINT)
    if training.returncode != 0:
        sys.exit(f"The training failed with status {training.returncode}.")
    return PPO.load(log_folder / "ppo" / "Soccar1v1-v0_1" / "Soccar1v1-v0.zip", device="cpu")


def touches_a_minute(model: PPO, seed: int) -> float:
    """Over two game-minutes of 128 matches. Episodes end as in the quick start: at a goal, or 30 s without a touch."""
    task = Task(observation=find_task("Soccar1v1-v0").observation, starts={"kickoff": 1})
    with RLGymVecEnv(task, 128, seed=seed) as env:
        observations = env.reset()
        for _ in range(2 * STEPS_A_GAME_MINUTE):
            observations, *_ = env.step(model.predict(np.asarray(observations))[0])
        minutes, touches, goals = env.game_totals()
    print(f"From kickoffs, in {minutes:.0f} game-minutes: {touches} touches and {goals} goals")
    return touches / minutes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = train_for(arguments.seconds, arguments.seed, Path(folder))
    name = f"touches a game-minute after {arguments.seconds:g} s and {model.num_timesteps:,} steps"
    judge(Target(name, touches_a_minute(model, arguments.seed), ">", 20))


if __name__ == "__main__":
    main()
