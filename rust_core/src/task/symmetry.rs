//! The game is the same in a mirror, so a policy that plays one half of the pitch can play the other.

use glam::{Mat3A, Vec3, Vec3A};

use crate::state::{Body, Car, Controls};

const ACROSS: Vec3A = Vec3A::new(-1.0, 1.0, 1.0);
/// Steer, yaw and roll.
const SIDEWAYS: Controls = [1.0, -1.0, 1.0, -1.0, -1.0, 1.0, 1.0, 1.0];

/// Whether it is at negative x, as its team sees the field.
pub fn is_reflected(car: &Car) -> bool {
    car.physics.seen_by(car.team).position.x < 0.0
}

pub fn reflected_body(body: &Body) -> Body {
    // A reflected car's right is the reflection of its left.
    let swapped_sides = body.rotation_mtx * Mat3A::from_diagonal(Vec3::new(1.0, -1.0, 1.0));
    Body {
        position: body.position * ACROSS,
        linear_velocity: body.linear_velocity * ACROSS,
        angular_velocity: body.angular_velocity * -ACROSS,
        rotation_mtx: Mat3A::from_diagonal(ACROSS.into()) * swapped_sides,
    }
}

pub fn reflected_controls(controls: Controls) -> Controls {
    std::array::from_fn(|index| controls[index] * SIDEWAYS[index])
}
