"""Converts between RLGym's `GameState` and the JSON form of the Rust core's."""

import json
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from rlgym.rocket_league.api import Car, GameConfig, GameState, PhysicsObject
from rlgym.rocket_league.common_values import BLUE_TEAM, GOAL_THRESHOLD, OCTANE, ORANGE_TEAM

_CONFIG = {"gravity": 1, "boost_consumption": 1, "dodge_deadzone": 0.5}
_TEAMS = {BLUE_TEAM: "blue", ORANGE_TEAM: "orange"}
_VECTORS = ("position", "linear_velocity", "angular_velocity")
_FLAGS = ("is_jumping", "has_jumped", "is_holding_jump", "has_flipped", "has_double_jumped", "is_autoflipping")
_NUMBERS = (
    "demo_respawn_timer",
    "supersonic_time",
    "boost_amount",
    "boost_active_time",
    "handbrake",
    "jump_time",
    "air_time_since_jump",
    "flip_time",
    "autoflip_timer",
    "autoflip_direction",
)


def from_json(text: str, agents: Sequence[Hashable]) -> GameState:
    fields = json.loads(text)
    state = GameState()
    state.tick_count = fields["tick_count"]
    state.config = GameConfig()
    for name, value in _CONFIG.items():
        setattr(state.config, name, value)
    state.ball = _read_body(fields["ball"])
    state.goal_scored = bool(abs(state.ball.position[1]) > GOAL_THRESHOLD)
    state.cars = {agent: _read_car(car, agents) for agent, car in zip(agents, fields["cars"], strict=True)}
    state.boost_pad_timers = np.array(fields["boost_pad_timers"], np.float32)
    return state


def to_json(state: GameState) -> str:
    """Raises ValueError for a state that a task cannot hold."""
    if not isinstance(state, GameState):
        raise ValueError(f"expected RLGym's GameState, not {type(state).__name__}")
    for name, value in _CONFIG.items():
        if getattr(state.config, name, value) != value:
            raise ValueError(f"a task plays with config.{name} = {value}")
    fields = {
        "tick_count": int(state.tick_count or 0),
        "ball": _write_body(state.ball, "the ball"),
        "cars": [_write_car(car, f"agent {agent!r}") for agent, car in state.cars.items()],
        "boost_pad_timers": _finite(state, "boost_pad_timers", (34,), "the state"),
    }
    return json.dumps(fields)


def _read_body(fields: dict[str, Any]) -> PhysicsObject:
    body = PhysicsObject()
    for name in _VECTORS:
        setattr(body, name, np.array(fields[name], np.float32))
    body.rotation_mtx = np.array(fields["rotation_mtx"], np.float32).reshape(3, 3).T.copy()
    return body


def _read_car(fields: dict[str, Any], agents: Sequence[Hashable]) -> Car:
    car = Car()
    for name in (*_FLAGS, *_NUMBERS, "ball_touches"):
        setattr(car, name, fields[name])
    car.team_num = ORANGE_TEAM if fields["team"] == "orange" else BLUE_TEAM
    car.hitbox_type = OCTANE
    car.bump_victim_id = None if fields["bump_victim"] is None else agents[fields["bump_victim"]]
    car.wheels_with_contact = tuple(fields["wheels_with_contact"])
    car.flip_torque = np.array(fields["flip_torque"], np.float32)
    car.physics = _read_body(fields["physics"])
    return car


def _write_body(body: PhysicsObject, owner: str) -> dict[str, Any]:
    try:
        rotation = body.rotation_mtx
    except ValueError:  # RLGym's mutators leave the ball without one
        rotation = np.eye(3)
    if not np.isfinite(rotation).all():
        raise ValueError(f"the rotation of {owner} must be finite")
    return {
        **{name: _finite(body, name, (3,), owner) for name in _VECTORS},
        "rotation_mtx": np.ravel(rotation, order="F").tolist(),
    }


def _write_car(car: Car, owner: str) -> dict[str, Any]:
    if car.hitbox_type != OCTANE:
        raise ValueError(f"{owner} has hitbox {car.hitbox_type}, and a task's cars are Octanes")
    return {
        **{name: bool(getattr(car, name)) for name in _FLAGS},
        **{name: _finite(car, name, (), owner) for name in _NUMBERS},
        "team": _TEAMS.get(car.team_num, car.team_num),
        "ball_touches": 0,
        "wheels_with_contact": [bool(wheel) for wheel in car.wheels_with_contact],
        "flip_torque": _finite(car, "flip_torque", (3,), owner),
        "physics": _write_body(car.physics, owner),
    }


def _finite(holder: Any, name: str, shape: tuple[int, ...], owner: str) -> Any:
    value = getattr(holder, name)
    array = np.asarray(value, np.float32)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"the {name} of {owner} must be finite and of shape {shape}, not {value}")
    return array.tolist()
