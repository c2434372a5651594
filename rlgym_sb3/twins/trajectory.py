"""Where the ball goes if no car touches it. `rust_core/src/trajectory/` explains the method.

A bounce magnifies any difference, so this file does the same arithmetic as the Rust, in the same order. It uses
Python's floats, which are several times quicker than NumPy for one ball.
"""

from collections.abc import Iterator, Sequence
from math import sqrt

Vector = tuple[float, float, float]
_Segment = tuple[int, Vector, Vector, Vector]
"""The tick at which it ends, the position and the velocity with which it begins, and its acceleration."""

_TICK = 1 / 120
_DRAG = 0.9997462054
_RADIUS = 91.25
_CONTACT = 93.15
_ROLLING_HEIGHT = 93.1
_RESTITUTION = 0.6
_FRICTION = 0.35
_GRIP = 2 / 7
_SPIN_PER_IMPULSE = 2.5 / _RADIUS
_PUSH_OUT = 0.8
_MAX_SPEED = 6000.0
_MAX_SPIN = 6.0
_SLOWEST_BOUNCE = 25.0
_LONGEST_SEGMENT = 32
_GOAL_STRIDE = 30.0
_GOAL_THRESHOLD = 5215.5

_SIDE, _BACK, _CORNER, _CEILING = 4096.0, 5120.0, 8064.0, 2048.0
_DIAGONAL = sqrt(0.5)
_CORNER_RADIUS, _CEILING_RADIUS, _SIDE_RAMP, _BACK_RAMP, _POST_RAMP = 850.0, 512.0, 256.0, 160.0, 90.0
_FULL_RAMP_X = 1280.0
_FRAME_RADIUS = 10.0
_POST, _CROSSBAR = 896.0 + _FRAME_RADIUS, 640.0 + _FRAME_RADIUS
_INNER_X, _INNER_Y = _SIDE - _CORNER_RADIUS, _BACK - _CORNER_RADIUS
_INNER_CORNER = _CORNER - _CORNER_RADIUS / _DIAGONAL
_GOAL_AREA = _BACK - _RADIUS + 1
_ZERO = (0.0, 0.0, 0.0)


def _flight_table() -> list[tuple[float, float, float, float]]:
    rows = [(1.0, 0.0, 0.0, 0.0)]
    for _ in range(_LONGEST_SEGMENT):
        kept, gained, coasted, fallen = rows[-1]
        kept, gained = kept * _DRAG, gained * _DRAG + _TICK
        rows.append((kept, gained, coasted + kept * _TICK, fallen + gained * _TICK))
    return rows


_FLIGHT = _flight_table()


def predict_ball(
    position: Vector, velocity: Vector, spin: Vector, gravity: float, ticks: Sequence[int]
) -> list[tuple[Vector, Vector]]:
    """The ball's position and velocity after each of `ticks`, which are in rising order.

    :param gravity: In units a second squared, downwards.
    """
    segments, found = _segments(position, velocity, spin, gravity), []
    start, (end, position, velocity, acceleration) = 0, next(segments)
    for tick in ticks:
        while end < tick:
            start, (end, position, velocity, acceleration) = end, next(segments)
        found.append(_fly(position, velocity, acceleration, tick - start))
    return found


def _segments(position: Vector, velocity: Vector, spin: Vector, gravity: float) -> Iterator[_Segment]:
    tick, ticks = 0, _LONGEST_SEGMENT
    is_asleep, surface = velocity == spin == _ZERO, _nearest_surface(position)
    velocity, spin = _limited(velocity, _MAX_SPEED), _limited(spin, _MAX_SPIN)
    while not is_asleep and abs(position[1]) <= _GOAL_THRESHOLD:
        (x, y, z), (vx, vy, vz), (distance, nx, ny, nz) = position, velocity, surface
        ticks = min(4 * ticks, _LONGEST_SEGMENT, _ticks_near_goal(position, velocity))
        impact, weight = -(vx * nx + vy * ny + vz * nz), gravity * nz
        acceleration, rub, limit = (0.0, 0.0, -gravity), None, _CONTACT
        if distance < _CONTACT and weight > 0 and abs(impact) < _SLOWEST_BOUNCE:
            lift, seconds, limit = _ROLLING_HEIGHT - distance, ticks * _TICK, _RADIUS
            position = x + nx * lift, y + ny * lift, z + nz * lift
            vx, vy, vz = velocity = vx + nx * impact, vy + ny * impact, vz + nz * impact
            excess = sqrt(vx * vx + vy * vy + vz * vz) - _MAX_SPIN * _RADIUS
            rx, ry, rz = _friction(velocity, spin, surface, weight * seconds, excess)
            rx, ry, rz = rub = rx / seconds, ry / seconds, rz / seconds
            acceleration = nx * weight + rx, ny * weight + ry, nz * weight + rz - gravity
        elif distance < _CONTACT and impact > 0:
            lift, push = _PUSH_OUT * max(_RADIUS - distance, 0.0), (1 + _RESTITUTION) * impact + weight * _TICK
            position = x + nx * lift, y + ny * lift, z + nz * lift
            along = vx + nx * impact, vy + ny * impact, vz + nz * impact
            rx, ry, rz = impulse = _friction(along, spin, surface, max(push, 0.0), 0.0)
            velocity, spin = (
                (vx + nx * push + rx, vy + ny * push + ry, vz + nz * push + rz),
                _spun(spin, surface, impulse),
            )
        touched = surface
        while True:
            end, (vx, vy, vz) = _fly(position, velocity, acceleration, ticks)
            distance, nx, ny, nz = surface = _nearest_surface(end)
            depth, approach = limit - distance, -(vx * nx + vy * ny + vz * nz) * _TICK
            if ticks == 1 or not depth >= approach > 0:
                break
            ticks -= int(min(depth / approach, ticks - 1))
        tick += ticks
        yield tick, position, velocity, acceleration
        position, velocity = end, (vx, vy, vz)
        if rub:
            seconds = ticks * _TICK
            spin = _spun(spin, touched, (rub[0] * seconds, rub[1] * seconds, rub[2] * seconds))
    while True:
        tick += _LONGEST_SEGMENT
        yield tick, position, _ZERO, _ZERO


def _fly(position: Vector, velocity: Vector, acceleration: Vector, ticks: int) -> tuple[Vector, Vector]:
    (x, y, z), (vx, vy, vz), (ax, ay, az) = position, velocity, acceleration
    kept, gained, coasted, fallen = _FLIGHT[ticks]
    return (
        (x + vx * coasted + ax * fallen, y + vy * coasted + ay * fallen, z + vz * coasted + az * fallen),
        (vx * kept + ax * gained, vy * kept + ay * gained, vz * kept + az * gained),
    )


def _ticks_near_goal(position: Vector, velocity: Vector) -> int:
    y, (vx, vy, vz) = position[1], velocity
    room, approach = _GOAL_AREA - abs(y), (vy if y > 0 else -vy) * _TICK
    if room > max(approach, 0.0) * _LONGEST_SEGMENT:
        return _LONGEST_SEGMENT
    stride = _GOAL_STRIDE / (sqrt(vx * vx + vy * vy + vz * vz) * _TICK + 1)
    return int(max(room / approach if room > 0 else 0.0, stride, 1.0))


def _friction(along: Vector, spin: Vector, surface: Sequence[float], push: float, excess: float) -> Vector:
    (vx, vy, vz), (wx, wy, wz), (_, nx, ny, nz) = along, spin, surface
    x, y, z = vx + (ny * wz - wy * nz) * _RADIUS, vy + (nz * wx - wz * nx) * _RADIUS, vz + (nx * wy - wx * ny) * _RADIUS
    if not (slip := sqrt(x * x + y * y + z * z)):
        return _ZERO
    share = -min(max(_GRIP * slip, excess), _FRICTION * push) / slip
    return x * share, y * share, z * share


def _spun(spin: Vector, surface: Sequence[float], impulse: Vector) -> Vector:
    (wx, wy, wz), (_, nx, ny, nz), (x, y, z), gain = spin, surface, impulse, _SPIN_PER_IMPULSE
    spin = wx + (y * nz - ny * z) * gain, wy + (z * nx - nz * x) * gain, wz + (x * ny - nx * y) * gain
    return _limited(spin, _MAX_SPIN)


def _limited(vector: Vector, most: float) -> Vector:
    x, y, z = vector
    if (length := sqrt(x * x + y * y + z * z)) <= most:
        return vector
    return x * (most / length), y * (most / length), z * (most / length)


def _nearest_surface(position: Vector) -> tuple[float, float, float, float]:
    """Its distance and its normal."""
    x, y, z = position
    if abs(y) > _INNER_Y and abs(x) < _POST and z < _CROSSBAR:
        distance, nx, ny, nz = _goal_frame(abs(x), abs(y), z)
    else:
        distance, nx, ny, nz = _walls_and_ceiling(abs(x), abs(y), z)
    if z <= distance:
        return z, 0.0, 0.0, 1.0
    return distance, -nx if x > 0 else nx, -ny if y > 0 else ny, nz


def _goal_frame(x: float, y: float, z: float) -> tuple[float, float, float, float]:
    depth, to_post, to_crossbar = max(_BACK + _FRAME_RADIUS - y, 0.0), _POST - x, _CROSSBAR - z
    gap = min(to_post, to_crossbar)
    length = sqrt(depth * depth + gap * gap)
    if to_post < to_crossbar:
        return length - _FRAME_RADIUS, gap / length, depth / length, 0.0
    return length - _FRAME_RADIUS, 0.0, depth / length, -gap / length


def _walls_and_ceiling(x: float, y: float, z: float) -> tuple[float, float, float, float]:
    inner_x = min(max((x - y + _INNER_CORNER) / 2, _INNER_CORNER - _INNER_Y), _INNER_X)
    dx, dy = x - inner_x, y - (_INNER_CORNER - inner_x)
    if dx > 0 and dy > 0:
        length = sqrt(dx * dx + dy * dy)
        wall, nx, ny = _CORNER_RADIUS - length, dx / length, dy / length
    elif _SIDE - x < _BACK - y:
        wall, nx, ny = _SIDE - x, 1.0, 0.0
    else:
        wall, nx, ny = _BACK - y, 0.0, 1.0
    if z > _CEILING / 2:
        radius, height, up = _CEILING_RADIUS, _CEILING - z, -1.0
    elif nx > 0:
        radius, height, up = _BACK_RAMP + (_SIDE_RAMP - _BACK_RAMP) * min(nx / _DIAGONAL, 1.0), z, 1.0
    else:
        share = min(max((x - _POST) / (_FULL_RAMP_X - _POST), 0.0), 1.0)
        radius, height, up = _POST_RAMP + (_BACK_RAMP - _POST_RAMP) * share, z, 1.0
    if wall < radius and height < radius:
        across, above = radius - wall, radius - height
        length = sqrt(across * across + above * above)
        return radius - length, nx * (across / length), ny * (across / length), up * (above / length)
    return (wall, nx, ny, 0.0) if wall < height else (height, 0.0, 0.0, up)
