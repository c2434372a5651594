//! The `default` observation: RLGym's `DefaultObs`, and rlgym-tools' `RelativeDefaultObs`.

use std::f32::consts::FRAC_1_PI;

use glam::Vec3A;
use serde::Deserialize;

use super::{LINEAR, features::Features, pad_timers, places::other_cars};
use crate::{
    field::PAD_COUNT,
    state::{Body, Car, GameState},
};

/// The ball, the pads and the car itself.
pub const FIRST_FEATURES: usize = 18 + PAD_COUNT + CAR_FEATURES;
pub const CAR_FEATURES: usize = 20;

/// What `DefaultObs` multiplies each kind of value by.
#[derive(Clone, Copy, Debug, Deserialize)]
#[expect(clippy::struct_field_names, reason = "RLGym's own names")]
pub struct Scales {
    pos_coef: Vec3A,
    lin_vel_coef: Vec3A,
    ang_vel_coef: Vec3A,
    pad_timer_coef: f32,
    pub boost_coef: f32,
}

pub const USUAL_SCALES: Scales = Scales {
    pos_coef: Vec3A::splat(LINEAR),
    lin_vel_coef: Vec3A::splat(LINEAR),
    ang_vel_coef: Vec3A::splat(FRAC_1_PI),
    pad_timer_coef: 0.1,
    boost_coef: 0.01,
};

/// That in which the ball and the other cars are seen.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Frame {
    #[default]
    Team,
    Car,
}

impl Frame {
    fn shows(self, body: &Body, observer: &Car) -> Body {
        if let Self::Team = self {
            return body.seen_by(observer.team);
        }
        let origin = &observer.physics;
        let to_local = origin.rotation_mtx.transpose();
        Body {
            position: to_local * (body.position - origin.position),
            linear_velocity: to_local * (body.linear_velocity - origin.linear_velocity),
            angular_velocity: to_local * body.angular_velocity,
            // rlgym-tools multiplies in this order, and its policies have learnt from the result.
            rotation_mtx: body.rotation_mtx * to_local,
        }
    }
}

pub fn write(
    state: &GameState,
    observer: usize,
    padding: usize,
    frame: Frame,
    scales: &Scales,
    features: &mut Features,
) {
    let car = &state.cars[observer];
    write_first(state, car, &frame.shows(&state.ball, car), scales, features);
    for other in other_cars(state, observer, padding) {
        match other {
            Some(other) => write_car(other, &frame.shows(&other.physics, car), scales, features),
            None => features.zeros(CAR_FEATURES),
        }
    }
}

pub fn write_first(
    state: &GameState,
    car: &Car,
    ball: &Body,
    scales: &Scales,
    features: &mut Features,
) {
    features.vector(ball.position * scales.pos_coef);
    features.vector(ball.linear_velocity * scales.lin_vel_coef);
    features.vector(ball.angular_velocity * scales.ang_vel_coef);
    features.push(pad_timers(state, car.team).map(|timer| timer * scales.pad_timer_coef));
    features.push([
        car.is_holding_jump.into(),
        car.handbrake,
        car.has_jumped.into(),
        car.is_jumping.into(),
        car.has_flipped.into(),
        car.is_flipping().into(),
        car.has_double_jumped.into(),
        car.can_flip().into(),
        car.air_time_since_jump,
    ]);
    write_car(car, &car.physics.seen_by(car.team), scales, features);
}

fn write_car(car: &Car, body: &Body, scales: &Scales, features: &mut Features) {
    features.vector(body.position * scales.pos_coef);
    features.vector(body.forward());
    features.vector(body.up());
    features.vector(body.linear_velocity * scales.lin_vel_coef);
    features.vector(body.angular_velocity * scales.ang_vel_coef);
    features.push([
        car.boost_amount * scales.boost_coef,
        car.demo_respawn_timer,
        car.on_ground().into(),
        (car.boost_active_time > 0.0).into(),
        (car.supersonic_time > 0.0).into(),
    ]);
}
