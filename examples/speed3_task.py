"""The third speed: the same game as a task. Each custom reward is one NumPy function over all matches.

python -m examples.speed3_task                                  checks each hook against the class that it replaces
python -m rlgym_sb3.train --env examples.speed3_task:task
python -m rlgym_sb3.train --env examples/speed3_task.yml        the same task, written as a file
"""

from typing import Any

import numpy as np

from examples.custom_rewards import BehindBall, LiftingTouch, NearBall
from rlgym_sb3 import BatchState, Task, check_hook


def near_ball(state: BatchState) -> Any:
    offset = state.ball.position[:, None] - state.cars.position  # (matches, 1, 3) - (matches, cars, 3)
    return np.exp(-np.linalg.norm(offset, axis=-1) / 1000)  # (matches, cars)


def behind_ball(state: BatchState) -> Any:
    ball, cars = state.mirrored.ball, state.mirrored.cars  # as each car's team sees them
    to_ball, to_goal = ball.position - cars.position, np.array([0, 6000, 0]) - ball.position
    return np.sum(to_ball * to_goal, axis=-1) / (np.linalg.norm(to_ball, axis=-1) * np.linalg.norm(to_goal, axis=-1))


def lifting_touch(state: BatchState) -> Any:
    lift = state.ball.linear_velocity[:, 2] - state.previous.ball.linear_velocity[:, 2]
    return (state.cars.ball_touches > 0) * np.maximum(lift, 0)[:, None] / 1000


task = Task(
    rewards={"goal": 10, near_ball: 0.1, behind_ball: 0.02, lifting_touch: 1},
    ends=["goal", {"no_touch": 30}],
)

if __name__ == "__main__":
    for hook, original in ((near_ball, NearBall()), (behind_ball, BehindBall()), (lifting_touch, LiftingTouch())):
        print(hook.__name__, check_hook(hook, original, task))
