//! The `advanced` observation, which has the features of `GigaLearn`'s `AdvancedObs`.

use super::{LINEAR, features::Features, pad_timers, places::other_cars};
use crate::{
    field::PAD_COUNT,
    state::{Body, Car, GameState, Team},
};

/// The ball, the controls, the pads and the car itself.
pub const FIRST_FEATURES: usize = 17 + PAD_COUNT + CAR_FEATURES;
pub const CAR_FEATURES: usize = 29;

const POSITION: f32 = 1.0 / 5000.0;
const SPIN: f32 = 1.0 / 3.0;

pub fn write(
    state: &GameState,
    observer: usize,
    padding: usize,
    opposite_pad_timers: bool,
    features: &mut Features,
) {
    let car = &state.cars[observer];
    let ball = state.ball.seen_by(car.team);
    features.vector(ball.position * POSITION);
    features.vector(ball.linear_velocity * LINEAR);
    features.vector(ball.angular_velocity * SPIN);
    features.push(car.controls);

    let timers = pad_timers(state, car.team);
    let shown = if opposite_pad_timers {
        pad_timers(state, car.team.other())
    } else {
        timers
    };
    features.push::<PAD_COUNT>(std::array::from_fn(|pad| {
        let wait = if timers[pad] > 0.0 { shown[pad] } else { 0.0 };
        1.0 / (1.0 + wait)
    }));

    write_car(car, car.team, &ball, features);
    for other in other_cars(state, observer, padding) {
        match other {
            Some(other) => write_car(other, car.team, &ball, features),
            None => features.zeros(CAR_FEATURES),
        }
    }
}

fn write_car(car: &Car, viewer: Team, ball: &Body, features: &mut Features) {
    let body = car.physics.seen_by(viewer);
    let to_local = body.rotation_mtx.transpose();
    features.vector(body.position * POSITION);
    features.vector(body.forward());
    features.vector(body.up());
    features.vector(body.linear_velocity * LINEAR);
    features.vector(body.angular_velocity * SPIN);
    features.vector(to_local * body.angular_velocity * SPIN);
    features.vector(to_local * (ball.position - body.position) * POSITION);
    features.vector(to_local * (ball.linear_velocity - body.linear_velocity) * LINEAR);
    features.push([
        car.boost_amount / 100.0,
        car.on_ground().into(),
        (car.on_ground() || car.has_flip()).into(),
        car.is_demoed().into(),
        car.has_jumped.into(),
    ]);
}
