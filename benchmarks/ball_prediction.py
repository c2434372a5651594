"""How far the `ball_prediction` observation is from where the physics takes the ball, and what it costs."""

import argparse
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
from rlgym.rocket_league.common_values import BALL_RESTING_HEIGHT, GRAVITY

from benchmarks.measuring import Target, judge, median_ratio
from benchmarks.task_speeds import task_speeds
from rlgym_sb3 import Task, drop_ins, load_agent, load_task
from rlgym_sb3.game.records import Array
from rlgym_sb3.twins.ball_prediction import ticks_of
from rlgym_sb3.twins.trajectory import predict_ball

SECONDS = (0.5, 1, 2, 3)
STEPS_BETWEEN_SAMPLES = 7


def from_play(rng: np.random.Generator, count: int) -> Array:
    """(count, 9) balls in matches between two `sweeper` bots: position, velocity and spin."""
    env = Task(action="continuous", starts=["kickoff", "random"]).to_rlgym(drop_ins.RocketSimEngine())
    bot, balls = load_agent("sweeper"), list[list[float]]()
    np.random.seed(rng.integers(2**32))
    env.reset()
    while len(balls) < count * STEPS_BETWEEN_SAMPLES:
        *_, terminated, truncated = env.step({agent: bot(agent, env.state) for agent in env.agents})
        if any([*terminated.values(), *truncated.values()]):
            env.reset()
        elif (ball := env.state.ball).linear_velocity.any():
            balls.append([*ball.position, *ball.linear_velocity, *ball.angular_velocity])
    return np.array(balls[::STEPS_BETWEEN_SAMPLES])


def shot_at(low: list[float], high: list[float], rng: np.random.Generator, count: int) -> Array:
    """Balls that would reach a point of this box, or of its reflections, after 0.4 to 1.2 seconds."""
    targets, seconds = rng.uniform(low, high, (count, 3)), rng.uniform(0.4, 1.2, (count, 1))
    places = (targets + rng.uniform(-1800, 1800, (count, 3))).clip([-3000, -4000, 150], [3000, 4000, 1500])
    velocities = (targets - places) / seconds + np.array([0, 0, GRAVITY / 2]) * seconds
    quarters = np.tile(np.c_[rng.choice([-1, 1], (count, 2)), np.ones(count)], 2)
    return np.hstack([np.hstack([places, velocities]) * quarters, rng.uniform(-3.4, 3.4, (count, 3))])


def rolled(rng: np.random.Generator, count: int) -> Array:
    places = rng.uniform([-3000, -4000, BALL_RESTING_HEIGHT], [3000, 4000, BALL_RESTING_HEIGHT], (count, 3))
    speeds, angles = rng.uniform(300, 3000, count), rng.uniform(-np.pi, np.pi, count)
    velocities = np.c_[speeds * np.cos(angles), speeds * np.sin(angles), np.zeros(count)]
    return np.hstack([places, velocities, rng.uniform(-3.4, 3.4, (count, 3))])


SCENARIOS: dict[str, Callable[[np.random.Generator, int], Array]] = {
    "real play": from_play,
    "shot at a side wall": partial(shot_at, [4096, 0, 100], [4096, 3500, 1500]),
    "shot at a back wall": partial(shot_at, [1000, 5120, 100], [2600, 5120, 1500]),
    "shot at a corner": partial(shot_at, [3000, 4100, 100], [4000, 5100, 1500]),
    "shot at the ceiling": partial(shot_at, [0, 0, 2048], [4000, 5000, 2048]),
    "shot at a goal or its frame": partial(shot_at, [0, 5120, 100], [1000, 5120, 750]),
    "rolled along the floor": rolled,
}


def real_places(balls: Array, gravity: float = 1) -> Array:
    """(balls, times, 3) where the physics takes each ball when it is alone. It stops once it is a goal."""
    engine, places = drop_ins.RocketSimEngine(), []
    for ball in balls:
        state = engine.create_base_state()
        state.config.gravity = gravity
        state.ball.position, state.ball.linear_velocity, state.ball.angular_velocity = np.split(ball, 3)
        state = engine.set_state(state, {})
        for tick in ticks_of(SECONDS):
            while state.tick_count < tick and not state.goal_scored:
                state = engine.step({}, {})
            places.append(state.ball.position)
    return np.reshape(places, (len(balls), len(SECONDS), 3))


def predicted_places(ball: Array, gravity: float = 1) -> Array:
    """(times, 3) by the twin, which gives what the core does."""
    position, velocity, spin = map(tuple, ball.reshape(3, 3).tolist())
    return np.array(predict_ball(position, velocity, spin, GRAVITY * gravity, ticks_of(SECONDS)))[:, 0]


def errors(balls: Array, gravity: float = 1) -> Array:
    """(balls, times) in units."""
    predicted = [predicted_places(ball, gravity) for ball in balls]
    return np.asarray(np.linalg.norm(predicted - real_places(balls, gravity), axis=-1))


def twins_milliseconds(balls: Array) -> list[float]:
    return [1000 * min(timeit.repeat(partial(predicted_places, ball), number=1, repeat=3)) for ball in balls]


def speed_ratio(matches: int, rounds: int, rng: np.random.Generator) -> float:
    """Random actions seldom touch a kickoff's ball, and one at rest costs nothing, so the starts set it moving."""
    task = load_task("Quickstart1v1-v0").replace(starts="random", ends=["goal", {"timeout": 10}])
    predicting = task.replace(observation=[*task.observation, "ball_prediction"])
    tasks = {"without a prediction": task, "with a prediction": predicting}
    without, with_prediction = task_speeds(tasks, matches, rounds, rng)
    return median_ratio(with_prediction, without)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--balls", type=int, default=300)
    parser.add_argument("--matches", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=41)
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    balls = {name: draw(rng, arguments.balls) for name, draw in SCENARIOS.items()}
    missed = {name: errors(drawn) for name, drawn in balls.items()}
    print(f"{'median / 90th percentile, in units':<36}", *(f"{f'{seconds} s':>12}" for seconds in SECONDS))
    for name, distances in missed.items():
        quantiles = np.quantile(distances, [0.5, 0.9], axis=0).T
        print(f"{name:<36}", *(f"{f'{median:.1f} / {high:.0f}':>12}" for median, high in quantiles))
    usual, slow, slowest = np.quantile(twins_milliseconds(balls["real play"]), [0.5, 0.99, 1])
    print(f"the twin in real play: median {usual:.2f} ms, 99th percentile {slow:.2f} ms, slowest {slowest:.2f} ms")
    judge(
        Target("with a prediction / without", speed_ratio(arguments.matches, arguments.rounds, rng), ">=", 0.75),
        Target("real play: 90th percentile at 3 s, in units", np.quantile(missed["real play"][:, -1], 0.9), "<", 50),
        Target("the twin's 99th percentile, in milliseconds", slow, "<", 1.5),
    )


if __name__ == "__main__":
    main()
