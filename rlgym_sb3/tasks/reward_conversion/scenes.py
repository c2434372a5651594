"""Short episodes in which the rare moments of a game are arranged on purpose.

Each scene edits a random start, as if its hero attacked positive y, and gives drivers to some cars. The others chase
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
"""Takes the car and the seconds since the scene began."""


def holding(**controls: float) -> Driver:
    return lambda car, seconds: Controls(**controls)


class Stage:
    """The state from which a scene begins, and who drives."""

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


def open_play(stage: Stage) -> None:
    """The start is left as it is."""


def standstill(stage: Stage) -> None:
    stage.drivers = {agent: holding() for agent in stage.state.cars}


def scramble(stage: Stage) -> None:
    """Everything is anywhere, at any speed, with any tank. The ball flies at the hero."""
    for agent in stage.state.cars:
        position = stage.between((-3500, -4200, 150), (3500, 4200, 1880))
        car = stage.put_car(agent, position, stage.velocity(2300), stage.between(-math.pi, [math.pi] * 3), None)
        car.boost_amount = float(np.clip(stage.between(-30, 130), 0, 100))
        car.has_double_jumped = stage.rng.random() < 0.3
        if agent == stage.hero:
            velocity = stage.velocity(6000)
            ball = position - velocity / np.linalg.norm(velocity) * 300
            stage.put_ball(np.clip(ball, (-3800, -4200, 100), (3800, 4200, 1940)), velocity)


def smash(stage: Stage) -> None:
    """The hero meets the ball head on, at any height, from a crawl to the top speeds."""
    x, y = stage.between((-3000, -3000), (3000, 3000))
    z, pace = max(stage.between(-400, 1850), _ON_ITS_WHEELS), stage.between(0.02, 1)
    velocity = (0, stage.between(0.5, 1) * pace * 2300, 0)
    stage.put_car(stage.hero, (x, y, z), velocity, (0, _UP_THE_FIELD, 0), holding(throttle=1))
    stage.put_ball((x, y + 190 + 300 * pace, z + 76), (0, -6000 * pace * stage.between(0, 1) ** 0.5, 0))


def ram(stage: Stage) -> None:
    """The hero hits another car, slowly or at supersonic speed. A team-mate of the victim may bump it first."""
    opponents, teammates = stage.others(False), stage.others(True)
    victims = teammates if teammates and stage.rng.random() < 0.25 else opponents
    x, y = stage.between((-3000, -2500), (3000, 2500))
    speed = 2300 if stage.rng.random() < 0.6 else stage.between(800, 1900)
    stage.drive(stage.hero, x, y - 600, _UP_THE_FIELD, speed, holding(throttle=1, boost=speed == 2300))
    if not victims:
        return
    victim, kind = victims[0], stage.rng.random()
    if kind < 0.25:
        stage.drive(victim, x, y + 300, -_UP_THE_FIELD, speed, holding(throttle=1, boost=1))
    elif kind < 0.5:
        stage.put_car(stage.hero, (x, y - 400, 600), (0, speed, 0), (0, _UP_THE_FIELD, 0), holding(boost=1))
        stage.put_car(victim, (x, y, 600), (0, 0, 0), (0, 0, 0), holding())
    else:
        stage.drive(victim, x, y, stage.between(-math.pi, math.pi), 0, holding())
        if len(victims) > 1:
            stage.drive(victims[1], x - 230, y, 0, 500, holding())


def wavedash(stage: Stage) -> None:
    """The hero flips just before it lands."""

    def flip(car: Car, seconds: float) -> Controls:
        return Controls(throttle=1, pitch=-1, jump=seconds < 0.1, handbrake=1)

    position = stage.between((-3000, -3000, 55), (3000, 3000, 80))
    velocity = stage.between((0, 0, -300), (0, 1700, -200))
    stage.put_car(stage.hero, position, velocity, (stage.between(0.5, 0.8), _UP_THE_FIELD, 0), flip)


def flip_reset(stage: Stage) -> None:
    """The hero, with its flip spent, meets the ball with its wheels, and flips into it again."""

    def flip(car: Car, seconds: float) -> Controls:
        return Controls(pitch=-1, jump=1) if car.can_flip else Controls()

    # The ceiling sends the ball back.
    position = stage.between((-3000, -3000, 1680), (3000, 3000, 1790))
    car = stage.put_car(stage.hero, position, (0, 0, stage.between(400, 900)), (0, _UP_THE_FIELD, math.pi), flip)
    car.has_double_jumped = True
    stage.put_ball(position + stage.between((-10, 0, 125), (10, 40, 145)), (0, 0, -1))


def landing(stage: Stage) -> None:
    """The hero, with its flip spent, comes down on the floor as it touches the ball. That is no flip reset."""
    x, y = stage.between((-3000, -3000), (3000, 3000))
    stage.put_ball((x, y + stage.between(160, 190), BALL_RESTING_HEIGHT))
    car = stage.put_car(stage.hero, (x, y, 25), (0, 600, -300), (0, _UP_THE_FIELD, 0), holding())
    car.has_double_jumped = True


def air_dribble(stage: Stage) -> None:
    """The hero boosts upwards with the ball on its nose."""
    position, pitch = stage.between((-3000, -3000, 260), (3000, 2000, 700)), stage.between(1.1, 1.5)
    velocity = stage.between((0, 0, 100), (0, 800, 400))
    car = stage.put_car(stage.hero, position, velocity, (pitch, _UP_THE_FIELD, 0), holding(boost=1))
    car.boost_amount = 100
    stage.put_ball(position + np.array([0, math.cos(pitch), math.sin(pitch)]) * 175 + (0, -20, 0), velocity)


def attack(stage: Stage) -> None:
    """The hero shoots. A team-mate may nudge the ball first, and an opponent may stand in the way."""
    standstill(stage)
    x, y = stage.between((-600, 2200), (600, 3600))
    stage.put_ball((x, y, BALL_RESTING_HEIGHT))
    stage.drive(stage.hero, x, y - 900, _UP_THE_FIELD, stage.between(1100, 2200), holding(throttle=1))
    for teammate in stage.others(True)[:1]:
        stage.drive(teammate, x - 158, y, 0, 60, holding())
    if stage.rng.random() < 0.5:
        for keeper in stage.others(False)[:1]:
            stage.drive(keeper, x, 5000, 0, 0, lambda car, seconds: Controls(jump=seconds > 0.7))


def blast(stage: Stage) -> None:
    """The ball crosses the goal line, anywhere and at any speed. The hero may be in the goal, or behind the ball."""
    aim, speed = stage.between((-780, 5215, 100), (780, 5215, 540)), stage.between(100, 6000)
    heading = np.array([stage.between(-0.2, 0.2), 1, 0])
    ball = aim - heading * speed * stage.between(0.03, 0.3)
    stage.put_ball(ball, heading / np.linalg.norm(heading) * speed)
    if (kind := stage.rng.random()) < 0.3:
        stage.drive(stage.hero, -np.sign(aim[0]) * 500, 5500, 0, 0, None)
    elif kind < 0.7:
        stage.put_car(stage.hero, ball - (0, 170, 20), (0, 2300, 0), (0, _UP_THE_FIELD, 0), holding(boost=1))


def challenge(stage: Stage) -> None:
    """The hero and another car reach the ball together, in a corner, with any others far away."""
    x, y = stage.between((2000, 3000), (3200, 4000))
    stage.put_ball((x, y, BALL_RESTING_HEIGHT))
    speed, others = stage.between(500, 2300), stage.others(False) + stage.others(True)
    stage.drive(stage.hero, x, y - 400, _UP_THE_FIELD, speed, holding(throttle=1))
    for index, other in enumerate(others):
        if index == 0 and stage.rng.random() < 0.7:
            stage.drive(other, x, y + 400, -_UP_THE_FIELD, speed, holding(throttle=1))
        else:
            stage.drive(other, -2800 + 200 * index, -4700, _UP_THE_FIELD, 0, None)


def pad(stage: Stage) -> None:
    """The hero drives over a big pad, and on up the wall."""
    x, y, _ = _BIG_PADS[stage.rng.integers(len(_BIG_PADS))]
    side = math.copysign(1, x)
    stage.drive(stage.hero, x - 400 * side, y, math.acos(side), stage.between(1000, 2300), holding(throttle=1))


class Scene(NamedTuple):
    arrange: Callable[[Stage], None]
    seconds: float
    repeats: int
    start: str = "random"


SCENES = (
    Scene(open_play, 5, 6, "kickoff"),
    Scene(open_play, 4, 6, "shot"),
    Scene(open_play, 3, 6, "save"),
    Scene(open_play, 30, 1),
    Scene(standstill, 31, 1, "kickoff"),
    Scene(scramble, 1, 40),
    Scene(smash, 0.5, 60),
    Scene(ram, 0.8, 24),
    Scene(ram, 3.8, 12),
    Scene(wavedash, 0.6, 16),
    Scene(flip_reset, 0.8, 24),
    Scene(air_dribble, 1.5, 10),
    Scene(attack, 2.5, 32),
    Scene(blast, 0.6, 60),
    Scene(challenge, 0.8, 12),
    Scene(pad, 1.5, 8),
    Scene(landing, 0.1, 6),
)
