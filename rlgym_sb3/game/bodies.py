"""RLGym's `PhysicsObject` and `Car`, for many at once."""

from typing import Any

import numpy as np
from rlgym.rocket_league.common_values import BLUE_TEAM, DOUBLEJUMP_MAX_DELAY, FLIP_TORQUE_TIME, ORANGE_TEAM

from rlgym_sb3.game.records import Array
from rlgym_sb3.game.rotations import angles_of, rotation_of
from rlgym_sb3.game.state_fields import Derived, Source, StateView, Stored, read_only

HALF_TURN = np.array([-1, -1, 1], np.float32)
_VECTORS = ("position", "linear_velocity", "angular_velocity")


class Bodies(StateView):
    """Balls, or the physics of cars. A field's shape follows the leading axes."""

    position = Stored("(3,) in Unreal units. Blue attacks positive y.")
    linear_velocity = Stored("(3,) in Unreal units a second.")
    angular_velocity = Stored("(3,) in radians a second.")
    rotation_mtx = Stored("(3, 3) whose columns are forward, right and up.")

    @Derived
    def forward(self) -> Array:
        """(3,) unit vector."""
        return self.rotation_mtx[..., 0]

    @Derived
    def right(self) -> Array:
        """(3,) unit vector."""
        return self.rotation_mtx[..., 1]

    @Derived
    def left(self) -> Array:
        """(3,) unit vector."""
        return -self.right

    @Derived
    def up(self) -> Array:
        """(3,) unit vector."""
        return self.rotation_mtx[..., 2]

    @Derived
    def euler_angles(self) -> Array:
        """(3,) pitch, yaw and roll. A start hook may assign it as a whole."""
        return angles_of(self.rotation_mtx)

    @Derived
    def pitch(self) -> Array:
        """In radians."""
        return self.euler_angles[..., 0]

    @Derived
    def yaw(self) -> Array:
        """In radians."""
        return self.euler_angles[..., 1]

    @Derived
    def roll(self) -> Array:
        """In radians."""
        return self.euler_angles[..., 2]

    def _set_euler_angles(self, angles: Any) -> None:
        self.rotation_mtx = rotation_of(np.broadcast_to(angles, self.position.shape).astype(np.float64))


class Cars(Bodies):
    """Cars. They also have every field of a body."""

    team_num = Stored("0 for blue and 1 for orange.")
    hitbox_type = Stored("RLGym's number for the hitbox, from 0 to 5.")
    controls = Stored(
        "(8,) the throttle, steer, pitch, yaw, roll, jump, boost and handbrake that it last chose, even if "
        "`action_delay` still holds them back. They are zeros at the start of an episode."
    )
    ball_touches = Stored("Contacts with the ball during the last step.")
    bump_victim_id = Stored("The index of the car that this one bumped or demolished in the last 0.25 s, or -1.")
    demo_respawn_timer = Stored("Seconds until a demolished car is back, or 0.")
    wheels_with_contact = Stored("(4,) flags.")
    supersonic_time = Stored("Seconds since it became supersonic, or 0.")
    boost_amount = Stored("From 0 to 100.")
    boost_active_time = Stored("Seconds since it began to boost, or 0.")
    handbrake = Stored("From 0 to 1.")
    is_jumping = Stored("Whether a jump is still pushing it.")
    has_jumped = Stored("Whether it has jumped since it was last on the ground.")
    is_holding_jump = Stored("Whether jump was pressed on the last tick.")
    jump_time = Stored("Seconds since the jump began.")
    has_flipped = Stored("Whether it has flipped since it was last on the ground.")
    has_double_jumped = Stored("Whether it has double-jumped since it was last on the ground.")
    air_time_since_jump = Stored("Seconds since the jump ended.")
    flip_time = Stored("Seconds since the flip began.")
    flip_torque = Stored("(3,) in the car's own frame.")
    is_autoflipping = Stored("Whether it is righting itself from its roof.")
    autoflip_timer = Stored("Seconds of righting that remain.")
    autoflip_direction = Stored("1 or -1.")

    @property
    def physics(self) -> Bodies:
        """The cars themselves, so that RLGym's `physics.position` works too."""
        return self

    @Derived
    def inverted_physics(self) -> Bodies:
        """Every car turned half a turn about the centre spot."""
        return Bodies(turned(self._source, HALF_TURN), is_writable=False)

    @Derived
    def is_blue(self) -> Array:
        """Whether `team_num` is 0."""
        return np.asarray(self.team_num == BLUE_TEAM)

    @Derived
    def is_orange(self) -> Array:
        """Whether `team_num` is 1."""
        return np.asarray(self.team_num == ORANGE_TEAM)

    @Derived
    def is_demoed(self) -> Array:
        """Whether it is demolished. A wreck keeps its last position and velocity."""
        return self.demo_respawn_timer > 0

    @Derived
    def is_boosting(self) -> Array:
        """Whether it is boosting."""
        return self.boost_active_time > 0

    @Derived
    def is_supersonic(self) -> Array:
        """Whether it is fast enough to demolish."""
        return self.supersonic_time > 0

    @Derived
    def on_ground(self) -> Array:
        """Whether three or more wheels have contact. A start hook may assign it as a whole."""
        a, b, c, d = (self.wheels_with_contact[..., wheel] for wheel in range(4))
        return np.asarray((a & b & (c | d)) | (c & d & (a | b)))

    @Derived
    def has_flip(self) -> Array:
        """Whether its flip is unused and has not run out. It is true on the ground."""
        unused = ~(self.has_double_jumped | self.has_flipped)
        return np.asarray(unused & (self.air_time_since_jump < DOUBLEJUMP_MAX_DELAY))

    @Derived
    def can_flip(self) -> Array:
        """Whether pressing jump now would flip."""
        return self.has_flip & ~(self.on_ground | self.is_holding_jump)

    @Derived
    def is_flipping(self) -> Array:
        """Whether a flip is still turning it."""
        return np.asarray(self.has_flipped & (self.flip_time < FLIP_TORQUE_TIME))

    @Derived
    def had_car_contact(self) -> Array:
        """Whether it has a `bump_victim_id`."""
        return self.bump_victim_id >= 0

    def _set_on_ground(self, on_ground: Any) -> None:
        self.wheels_with_contact = np.asarray(on_ground)[..., None]


def stored_in(fields: Array) -> Source:
    """Reads a structured array in place. Rust keeps a matrix as three padded columns."""
    return lambda name: fields[name][..., :3].swapaxes(-1, -2) if name == "rotation_mtx" else fields[name]


def turned(source: Source, signs: Array) -> Source:
    """`source` with its x, y and z multiplied by `signs`."""

    def read(name: str) -> Array:
        values = source(name)
        if name == "rotation_mtx":
            return read_only(values * signs[..., None])
        return read_only(values * signs if name in _VECTORS else values.view())

    return read
