//! The `relative` observation: the start of `default`, and then the match in the car's own frame.

use std::f32::consts::FRAC_1_PI;

use glam::Vec3A;

use super::{
    LINEAR,
    default::{self, USUAL_SCALES},
    features::Features,
    places::other_cars,
};
use crate::{
    field::{HALF_TURN, ORANGE_GOAL},
    state::{Body, GameState},
};

pub const FIRST_FEATURES: usize = default::FIRST_FEATURES + 25;
pub const CAR_FEATURES: usize = 16;

pub fn write(state: &GameState, observer: usize, padding: usize, features: &mut Features) {
    let team = state.cars[observer].team;
    let car = state.cars[observer].physics.seen_by(team);
    let ball = state.ball.seen_by(team);
    let to_local = car.rotation_mtx.transpose();
    let direction = |from: &Body, to: Vec3A| to_local * (to - from.position).normalize_or_zero();
    let write_motion = |body: &Body, features: &mut Features| {
        features.vector(to_local * (body.position - car.position) * LINEAR);
        features.vector(to_local * (body.linear_velocity - car.linear_velocity) * LINEAR);
    };

    default::write_first(state, &state.cars[observer], &ball, &USUAL_SCALES, features);
    features.vector(to_local * car.linear_velocity * LINEAR);
    features.vector(to_local * car.angular_velocity * FRAC_1_PI);
    features.vector(direction(&car, ball.position));
    features.vector(direction(&car, ORANGE_GOAL));
    features.vector(direction(&car, ORANGE_GOAL * HALF_TURN));
    features.vector(direction(&ball, ORANGE_GOAL));
    features.push([car.position.distance(ball.position) * LINEAR]);
    write_motion(&ball, features);
    for other in other_cars(state, observer, padding) {
        let Some(other) = other else {
            features.zeros(CAR_FEATURES);
            continue;
        };
        let body = other.physics.seen_by(team);
        features.vector(body.position * LINEAR);
        write_motion(&body, features);
        features.vector(to_local * body.forward());
        features.push([
            other.boost_amount * USUAL_SCALES.boost_coef,
            other.on_ground().into(),
            other.is_demoed().into(),
            1.0,
        ]);
    }
}
