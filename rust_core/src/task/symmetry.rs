//! The game is the same in a mirror, so a policy that plays one half of the pitch can play the other.

use glam::{Mat3A, Vec3, Vec3A};

use crate::{
    field::PAD_COUNT,
    state::{Body, Car, Controls, GameState},
};

const ACROSS: Vec3A = Vec3A::new(-1.0, 1.0, 1.0);
/// Steer, yaw and roll.
const SIDEWAYS: Controls = [1.0, -1.0, 1.0, -1.0, -1.0, 1.0, 1.0, 1.0];
/// The pad that lies across the pitch from each.
const PAD_ACROSS: [usize; PAD_COUNT] = [
    0, 2, 1, 4, 3, 6, 5, 7, 9, 8, 11, 10, 14, 13, 12, 18, 17, 16, 15, 21, 20, 19, 23, 22, 25, 24,
    26, 28, 27, 30, 29, 32, 31, 33,
];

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

/// The whole match in the mirror. Python's `game/reflection.py` does the same to records.
pub fn reflected_state(state: &GameState) -> GameState {
    let reflected_car = |car: &Car| Car {
        physics: reflected_body(&car.physics),
        flip_torque: car.flip_torque * Vec3A::new(-1.0, 1.0, -1.0),
        controls: reflected_controls(car.controls),
        autoflip_direction: -car.autoflip_direction,
        wheels_with_contact: car.wheels_with_contact.sides_swapped(),
        ..*car
    };
    GameState {
        ball: reflected_body(&state.ball),
        cars: state.cars.iter().map(reflected_car).collect(),
        boost_pad_timers: PAD_ACROSS.map(|pad| state.boost_pad_timers[pad]),
        ..*state
    }
}

pub fn reflected_controls(controls: Controls) -> Controls {
    std::array::from_fn(|index| controls[index] * SIDEWAYS[index])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::field::pad_position;

    #[test]
    fn each_pad_is_paired_with_its_reflection() {
        for (pad, across) in PAD_ACROSS.into_iter().enumerate() {
            assert_eq!(pad_position(across), pad_position(pad) * ACROSS);
        }
    }
}
