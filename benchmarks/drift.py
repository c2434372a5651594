"""How far our physics and RLGym's own drift apart in one second, from the same state and with the same controls.

Each variation begins with a lead-in in RLGym's engine, which settles the suspension and the wheels' contacts. The
state that it ends in is then set in every engine. Three controls compare RLGym's engine with itself: set again, never
set (what setting a state loses), and with the car moved by one unit (how much the scenario magnifies any difference).
"""

import argparse
import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from rlgym.api import TransitionEngine
from rlgym.rocket_league.api import Car, GameState
from rlgym.rocket_league.common_values import BALL_RESTING_HEIGHT, SIDE_WALL_X, TICKS_PER_SECOND
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator

from rlgym_sb3 import drop_ins
from rlgym_sb3.game.records import Array

AGENT = "blue-0"
TICK_SKIP = 8
STEPS = TICKS_PER_SECOND // TICK_SKIP
LEAD_IN_TICKS = 30
RIDE_HEIGHT = 17.0
BALL_OUT_OF_THE_WAY = (0, 5000, BALL_RESTING_HEIGHT)
THROTTLE, STEER, PITCH, YAW, ROLL, JUMP, BOOST, HANDBRAKE = range(8)
COLUMNS = (
    "car position (uu)",
    "car velocity (uu/s)",
    "car orientation (°)",
    "ball position (uu)",
    "ball velocity (uu/s)",
)

History = list[GameState]


class Scenario(NamedTuple):
    name: str
    arrange: Callable[[GameState, np.random.Generator], Array]
    """Places the bodies, and returns the controls for each step."""
    happened: Callable[[list[Car]], bool]
    """Judged on the car after each step."""
    moves_ball: bool = False


def place_car(state: GameState, position: Array, pitch_yaw_roll: tuple[float, ...], speed: float) -> None:
    car = state.cars[AGENT].physics
    car.position, car.euler_angles = position, np.array(pitch_yaw_roll)
    car.linear_velocity, car.angular_velocity = speed * car.forward, np.zeros(3)


def place_on_floor(state: GameState, rng: np.random.Generator, speeds: tuple[float, float]) -> None:
    """So near the centre that no wall is in reach."""
    position = np.array([*rng.uniform(-700, 700, 2), RIDE_HEIGHT])
    place_car(state, position, (0, rng.uniform(-np.pi, np.pi), 0), rng.uniform(*speeds))


def changing(rng: np.random.Generator, values: tuple[float, ...]) -> Array:
    """One control for each step, drawn afresh three times in the second."""
    return np.repeat(rng.choice(values, 3), STEPS // 3)


def full_throttle(rng: np.random.Generator) -> Array:
    controls = np.zeros((STEPS, 8))
    controls[:, THROTTLE], controls[:, BOOST] = 1, changing(rng, (0, 1))
    return controls


def driving(state: GameState, rng: np.random.Generator) -> Array:
    place_on_floor(state, rng, (300, 2000))
    controls = full_throttle(rng)
    controls[:, THROTTLE] = changing(rng, (-1, 0, 1, 1, 1))
    controls[:, STEER] = changing(rng, (-1, 0, 1))
    controls[:, HANDBRAKE] = changing(rng, (0, 0, 0, 1))
    return controls


def wall_riding(state: GameState, rng: np.random.Generator) -> Array:
    side, way = rng.choice((-1, 1), 2)
    position = np.array([side * (SIDE_WALL_X - RIDE_HEIGHT), -way * rng.uniform(500, 2000), rng.uniform(700, 1100)])
    angles = (rng.uniform(-0.1, 0.3), way * np.pi / 2, side * way * np.pi / 2)
    place_car(state, position, angles, rng.uniform(700, 1600))
    controls = full_throttle(rng)
    controls[:, STEER] = changing(rng, (-0.3, 0, 0.3))
    return controls


def flipping(state: GameState, rng: np.random.Generator) -> Array:
    place_on_floor(state, rng, (0, 1600))
    controls = full_throttle(rng)
    held, direction = rng.integers(1, 4), rng.uniform(-np.pi, np.pi)
    dodge = held + rng.integers(1, 3)
    controls[:held, JUMP] = 1
    controls[dodge, [JUMP, PITCH, YAW]] = 1, np.cos(direction), np.sin(direction)
    return controls


def flying(state: GameState, rng: np.random.Generator) -> Array:
    position = np.array([*rng.uniform(-1000, 1000, 2), rng.uniform(900, 1100)])
    place_car(state, position, (rng.uniform(0, 0.5), *rng.uniform(-np.pi, np.pi, 2)), rng.uniform(300, 1200))
    controls = full_throttle(rng)
    for axis in (PITCH, YAW, ROLL):
        controls[:, axis] = changing(rng, (-1, 0, 1))
    return controls


def hitting(state: GameState, rng: np.random.Generator) -> Array:
    place_on_floor(state, rng, (800, 2000))
    car = state.cars[AGENT].physics
    spot = car.position + rng.uniform(0.6, 0.8) * car.linear_velocity + rng.uniform(-80, 80) * car.right
    state.ball.position = np.array([*spot[:2], BALL_RESTING_HEIGHT])
    state.ball.linear_velocity = np.array([*rng.uniform(-40, 40, 2), 0])
    return full_throttle(rng)


def is_on_floor(car: Car) -> bool:
    return bool(car.on_ground and car.physics.up[2] > 0.99)


def is_on_wall(car: Car) -> bool:
    return bool(car.on_ground and abs(car.physics.up[2]) < 0.1)


def is_in_open_air(car: Car) -> bool:
    return bool(not any(car.wheels_with_contact) and 150 < car.physics.position[2] < 1900)


SCENARIOS = (
    Scenario("driving", driving, lambda cars: all(map(is_on_floor, cars))),
    Scenario("wall riding", wall_riding, lambda cars: all(map(is_on_wall, cars))),
    Scenario("flipping", flipping, lambda cars: any(car.is_flipping for car in cars)),
    Scenario("flying", flying, lambda cars: all(map(is_in_open_air, cars))),
    Scenario("hitting the ball", hitting, lambda cars: any(car.ball_touches for car in cars), moves_ball=True),
)


def lead_in(engine: TransitionEngine, scenario: Scenario, rng: np.random.Generator) -> tuple[GameState, Array]:
    """Leaves the engine in the state that it returns, with the controls for the second that follows."""
    state = engine.create_base_state()
    FixedTeamSizeMutator(1, 0).apply(state, {})
    state.cars[AGENT].boost_amount = 100
    state.ball.position = np.array(BALL_OUT_OF_THE_WAY)
    state.ball.linear_velocity, state.ball.angular_velocity = np.zeros(3), np.zeros(3)
    controls = scenario.arrange(state, rng)
    engine.set_state(state, {})
    # Controls act a tick late and are no part of a state, so the last must be the zeros of a car that has been set.
    settling = np.zeros((LEAD_IN_TICKS, 8))
    settling[:-1, THROTTLE] = 1
    return engine.step({AGENT: settling}, {}), controls


def play(engine: TransitionEngine, controls: Array, start: GameState | None = None) -> History:
    if start is not None:
        engine.set_state(copy.deepcopy(start), {})
    return [engine.step({AGENT: np.tile(step, (TICK_SKIP, 1))}, {}) for step in controls]


def nudged(start: GameState) -> GameState:
    state = copy.deepcopy(start)
    car = state.cars[AGENT].physics
    car.position += (car.forward + car.right) / np.sqrt(2)
    return state


def differences(first: GameState, second: GameState) -> list[float]:
    """In the order of `COLUMNS`."""
    one, other = first.cars[AGENT].physics, second.cars[AGENT].physics
    # The angle comes from the chord, since an arccosine of the trace loses small ones in rounding.
    chord = np.linalg.norm(one.rotation_mtx - other.rotation_mtx) / np.sqrt(8)
    return [
        float(np.linalg.norm(one.position - other.position)),
        float(np.linalg.norm(one.linear_velocity - other.linear_velocity)),
        float(np.degrees(2 * np.arcsin(min(chord, 1)))),
        float(np.linalg.norm(first.ball.position - second.ball.position)),
        float(np.linalg.norm(first.ball.linear_velocity - second.ball.linear_velocity)),
    ]


def measure(scenario: Scenario, variations: int, rng: np.random.Generator) -> dict[str, list[list[float]]]:
    """Each rival's differences from RLGym's engine. Only RLGym's run decides whether a variation counts."""
    stock, second, ours = RocketSimEngine(), RocketSimEngine(), drop_ins.RocketSimEngine()
    results: dict[str, list[list[float]]] = {}
    kept = in_ours = 0
    for drawn in range(1, 2 * variations + 1):
        start, controls = lead_in(second, scenario, rng)
        reference = play(stock, controls, start)
        if not scenario.happened([state.cars[AGENT] for state in reference]):
            continue
        rivals = {
            "ours": play(ours, controls, start),
            "itself, never set": play(second, controls),
            "itself": play(second, controls, start),
            "itself, 1 uu off": play(second, controls, nudged(start)),
        }
        for name, history in rivals.items():
            results.setdefault(name, []).append(differences(reference[-1], history[-1]))
        kept += 1
        in_ours += scenario.happened([state.cars[AGENT] for state in rivals["ours"]])
        if kept == variations:
            print(f"{scenario.name}: {kept} of {drawn} variations did it in RLGym, and {in_ours} of those in ours")
            return results
    raise SystemExit(f"{scenario.name} happened in only {kept} of {2 * variations} variations")


def table_row(scenario: Scenario, rival: str, results: list[list[float]]) -> list[str]:
    cells = [f"{median:.2f} / {high:.2f}" for median, high in np.percentile(results, (50, 95), axis=0).T]
    if not scenario.moves_ball:
        cells[-2:] = "", ""
    return [scenario.name, rival, *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variations", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.variations < 1:
        parser.error("--variations must be at least 1")
    header = ["scenario", "RLGym's engine against", *COLUMNS]
    rows = [header, ["---"] * len(header)]
    for scenario in SCENARIOS:
        results = measure(scenario, args.variations, np.random.default_rng(args.seed))
        rows += [table_row(scenario, rival, own) for rival, own in results.items()]
    print("\nDifferences after one second, as median / 95th percentile:\n")
    for row in rows:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
