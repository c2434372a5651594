"""Short episodes in which the rare moments of a game are arranged on purpose.

Each scenario edits a random start, as if its hero attacked positive y, and gives drivers to some cars. The others chase
the ball.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from rlgym.rocket_league.api import Car, GameState
from rlgym.rocket_league.common_values import BALL_RESTING_HEIGHT, BOOST_LOCATIONS

from rlgym_sb3.game.bodies import HALF_TURN
from rlgym_sb3.game.rotations import rotation_of

_UP_THE_FIELD = math.pi / 2
_ON_ITS_WHEELS = 17.0
_BIG_PADS = [place for place in BOOST_LOCATIONS if place[2] > 70]


class Controls(NamedTuple):
    throttle: float = 0
    steer: float = 0
    pitch: float = 0
    yaw: float = 0
    roll: float = 0
    jump: float = 0
    boost: float = 0
    handbrake: float = 0


Driver = Callable[[Car, float], Controls]
"""Takes the car and the seconds since the scenario began."""


def holding(**controls: float) -> Driver:
    return lambda car, seconds: Controls(**controls)


class ScenarioSetup:
    """The state from which a scenario begins, and who drives."""

    def __init__(self, state: GameState, hero: Hashable, rng: np.random.Generator) -> None:
        self.state, self.hero, self.rng = state, hero, rng
        self.drivers: dict[Hashable, Driver] = {}
        # Now and then the hero plays towards its own goal.
        self._signs = HALF_TURN if state.cars[hero].is_orange != (rng.random() < 0.2) else np.ones(3, np.float32)

    def others(self, are_teammates: bool) -> list[Hashable]:
        cars, team = self.state.cars, self.state.cars[self.hero].team_num
        found = [agent for agent in cars if agent != self.hero and (cars[agent].team_num == team) == are_teammates]
        return [found[index] for index in self.rng.permutation(len(found))]

    def between(self, low: Any, high: Any) -> Any:
        return self.rng.uniform(low, high)

    def velocity(self, top_speed: float) -> Any:
        heading = self.rng.normal(size=3)
        return heading / np.linalg.norm(heading) * self.between(0, top_speed)

    def put_ball(self, position: Any, velocity: Any = (0, 0, 0)) -> None:
        ball = self.state.ball
        ball.position[:], ball.linear_velocity[:] = self._signs * position, self._signs * velocity

    def put_car(
        self, agent: Hashable, position: Any, velocity: Any, angles: Sequence[float], driver: Driver | None
    ) -> Car:
        car = self.state.cars[agent]
        car.physics.position[:], car.physics.linear_velocity[:] = self._signs * position, self._signs * velocity
        car.physics.rotation_mtx = (self._signs[:, None] * rotation_of(np.array(angles))).astype(np.float32)
        car.on_ground = position[2] <= _ON_ITS_WHEELS
        car.has_jumped = not car.on_ground
        if driver is not None:
            self.drivers[agent] = driver
        return car

    def drive(self, agent: Hashable, x: float, y: float, yaw: float, speed: float, driver: Driver | None) -> None:
        velocity = (speed * math.cos(yaw), speed * math.sin(yaw), 0)
        self.put_car(agent, (x, y, _ON_ITS_WHEELS), velocity, (0, yaw, 0), driver)


def open_play(setup: ScenarioSetup) -> None:
    """The start is left as it is."""


def standstill(setup: ScenarioSetup) -> None:
    setup.drivers = {agent: holding() for agent in setup.state.cars}


def scramble(setup: ScenarioSetup) -> None:
    """Everything is anywhere, at any speed, with any tank. The ball flies at the hero."""
    for agent in setup.state.cars:
        position = setup.between((-3500, -4200, 150), (3500, 4200, 1880))
        car = setup.put_car(agent, position, setup.velocity(2300), setup.between(-math.pi, [math.pi] * 3), None)
        car.boost_amount = float(np.clip(setup.between(-30, 130), 0, 100))
        car.has_double_jumped = setup.rng.random() < 0.3
        if agent == setup.hero:
            velocity = setup.velocity(6000)
            ball = position - velocity / np.linalg.norm(velocity) * 300
            setup.put_ball(np.clip(ball, (-3800, -4200, 100), (3800, 4200, 1940)), velocity)


def smash(setup: ScenarioSetup) -> None:
    """The hero meets the ball head on, at any height, from a crawl to the top speeds."""
    x, y = setup.between((-3000, -3000), (3000, 3000))
    z, pace = max(setup.between(-400, 1850), _ON_ITS_WHEELS), setup.between(0.02, 1)
    velocity = (0, setup.between(0.5, 1) * pace * 2300, 0)
    setup.put_car(setup.hero, (x, y, z), velocity, (0, _UP_THE_FIELD, 0), holding(throttle=1))
    setup.put_ball((x, y + 190 + 300 * pace, z + 76), (0, -6000 * pace * setup.between(0, 1) ** 0.5, 0))


def ram(setup: ScenarioSetup) -> None:
    """The hero hits another car, slowly or at supersonic speed. A team-mate of the victim may bump it first."""
    opponents, teammates = setup.others(False), setup.others(True)
    victims = teammates if teammates and setup.rng.random() < 0.25 else opponents
    x, y = setup.between((-3000, -2500), (3000, 2500))
    speed = 2300 if setup.rng.random() < 0.6 else setup.between(800, 1900)
    setup.drive(setup.hero, x, y - 600, _UP_THE_FIELD, speed, holding(throttle=1, boost=speed == 2300))
    if not victims:
        return
    victim, kind = victims[0], setup.rng.random()
    if kind < 0.25:
        setup.drive(victim, x, y + 300, -_UP_THE_FIELD, speed, holding(throttle=1, boost=1))
    elif kind < 0.5:
        setup.put_car(setup.hero, (x, y - 400, 600), (0, speed, 0), (0, _UP_THE_FIELD, 0), holding(boost=1))
        setup.put_car(victim, (x, y, 600), (0, 0, 0), (0, 0, 0), holding())
    else:
        setup.drive(victim, x, y, setup.between(-math.pi, math.pi), 0, holding())
        if len(victims) > 1:
            setup.drive(victims[1], x - 230, y, 0, 500, holding())


def wavedash(setup: ScenarioSetup) -> None:
    """The hero flips just before it lands."""

    def flip(car: Car, seconds: float) -> Controls:
        return Controls(throttle=1, pitch=-1, jump=seconds < 0.1, handbrake=1)

    position = setup.between((-3000, -3000, 55), (3000, 3000, 80))
    velocity = setup.between((0, 0, -300), (0, 1700, -200))
    setup.put_car(setup.hero, position, velocity, (setup.between(0.5, 0.8), _UP_THE_FIELD, 0), flip)


def flip_reset(setup: ScenarioSetup) -> None:
    """The hero, with its flip spent, meets the ball with its wheels, and flips into it again."""

    def flip(car: Car, seconds: float) -> Controls:
        return Controls(pitch=-1, jump=1) if car.can_flip else Controls()

    # The ceiling sends the ball back.
    position = setup.between((-3000, -3000, 1680), (3000, 3000, 1790))
    car = setup.put_car(setup.hero, position, (0, 0, setup.between(400, 900)), (0, _UP_THE_FIELD, math.pi), flip)
    car.has_double_jumped = True
    setup.put_ball(position + setup.between((-10, 0, 125), (10, 40, 145)), (0, 0, -1))


def landing(setup: ScenarioSetup) -> None:
    """The hero, with its flip spent, comes down on the floor as it touches the ball. That is no flip reset."""
    x, y = setup.between((-3000, -3000), (3000, 3000))
    setup.put_ball((x, y + setup.between(160, 190), BALL_RESTING_HEIGHT))
    car = setup.put_car(setup.hero, (x, y, 25), (0, 600, -300), (0, _UP_THE_FIELD, 0), holding())
    car.has_double_jumped = True


def air_dribble(setup: ScenarioSetup) -> None:
    """The hero boosts upwards with the ball on its nose."""
    position, pitch = setup.between((-3000, -3000, 260), (3000, 2000, 700)), setup.between(1.1, 1.5)
    velocity = setup.between((0, 0, 100), (0, 800, 400))
    car = setup.put_car(setup.hero, position, velocity, (pitch, _UP_THE_FIELD, 0), holding(boost=1))
    car.boost_amount = 100
    setup.put_ball(position + np.array([0, math.cos(pitch), math.sin(pitch)]) * 175 + (0, -20, 0), velocity)


def attack(setup: ScenarioSetup) -> None:
    """The hero shoots. A team-mate may nudge the ball first, and an opponent may stand in the way."""
    standstill(setup)
    x, y = setup.between((-600, 2200), (600, 3600))
    setup.put_ball((x, y, BALL_RESTING_HEIGHT))
    setup.drive(setup.hero, x, y - 900, _UP_THE_FIELD, setup.between(1100, 2200), holding(throttle=1))
    for teammate in setup.others(True)[:1]:
        setup.drive(teammate, x - 158, y, 0, 60, holding())
    if setup.rng.random() < 0.5:
        for keeper in setup.others(False)[:1]:
            setup.drive(keeper, x, 5000, 0, 0, lambda car, seconds: Controls(jump=seconds > 0.7))


def blast(setup: ScenarioSetup) -> None:
    """The ball crosses the goal line, anywhere and at any speed. The hero may be in the goal, or behind the ball."""
    aim, speed = setup.between((-780, 5215, 100), (780, 5215, 540)), setup.between(100, 6000)
    heading = np.array([setup.between(-0.2, 0.2), 1, 0])
    ball = aim - heading * speed * setup.between(0.03, 0.3)
    setup.put_ball(ball, heading / np.linalg.norm(heading) * speed)
    if (kind := setup.rng.random()) < 0.3:
        setup.drive(setup.hero, -np.sign(aim[0]) * 500, 5500, 0, 0, None)
    elif kind < 0.7:
        setup.put_car(setup.hero, ball - (0, 170, 20), (0, 2300, 0), (0, _UP_THE_FIELD, 0), holding(boost=1))


def challenge(setup: ScenarioSetup) -> None:
    """The hero and another car reach the ball together, in a corner, with any others far away."""
    x, y = setup.between((2000, 3000), (3200, 4000))
    setup.put_ball((x, y, BALL_RESTING_HEIGHT))
    speed, others = setup.between(500, 2300), setup.others(False) + setup.others(True)
    setup.drive(setup.hero, x, y - 400, _UP_THE_FIELD, speed, holding(throttle=1))
    for index, other in enumerate(others):
        if index == 0 and setup.rng.random() < 0.7:
            setup.drive(other, x, y + 400, -_UP_THE_FIELD, speed, holding(throttle=1))
        else:
            setup.drive(other, -2800 + 200 * index, -4700, _UP_THE_FIELD, 0, None)


def pad(setup: ScenarioSetup) -> None:
    """The hero drives over a big pad, and on up the wall."""
    x, y, _ = _BIG_PADS[setup.rng.integers(len(_BIG_PADS))]
    side = math.copysign(1, x)
    setup.drive(setup.hero, x - 400 * side, y, math.acos(side), setup.between(1000, 2300), holding(throttle=1))


class Scenario(NamedTuple):
    arrange: Callable[[ScenarioSetup], None]
    seconds: float
    repeats: int
    start: str = "random"


SCENARIOS = (
    Scenario(open_play, 5, 6, "kickoff"),
    Scenario(open_play, 4, 6, "shot"),
    Scenario(open_play, 3, 6, "save"),
    Scenario(open_play, 30, 1),
    Scenario(standstill, 31, 1, "kickoff"),
    Scenario(scramble, 1, 40),
    Scenario(smash, 0.5, 60),
    Scenario(ram, 0.8, 24),
    Scenario(ram, 3.8, 12),
    Scenario(wavedash, 0.6, 16),
    Scenario(flip_reset, 0.8, 24),
    Scenario(air_dribble, 1.5, 10),
    Scenario(attack, 2.5, 32),
    Scenario(blast, 0.6, 60),
    Scenario(challenge, 0.8, 12),
    Scenario(pad, 1.5, 8),
    Scenario(landing, 0.1, 6),
)
