//! The `entities` observation: the car, the ball, the pads and the other cars as rows of one width, for attention.

use std::f32::consts::FRAC_1_PI;

use glam::Mat3A;

use super::{LINEAR, features::Features, pad_timers, places::other_cars};
use crate::{
    field::{BIG_PADS, PAD_COUNT, pad_position},
    state::{Body, Car, GameState},
};

pub const WIDTH: usize = 32;

const SMALL_PAD_BOOST: f32 = 0.12;
const TIMER: f32 = 0.1;

#[derive(Clone, Copy)]
enum Kind {
    Observer = 1,
    TeamMate,
    Opponent,
    Ball,
    Pad,
}

pub fn first_features(pads: bool) -> usize {
    WIDTH * (2 + if pads { PAD_COUNT } else { 0 })
}

pub fn write(
    state: &GameState,
    observer: usize,
    padding: usize,
    pads: bool,
    features: &mut Features,
) {
    let car = &state.cars[observer];
    let origin = car.physics.seen_by(car.team);
    let to_local = origin.rotation_mtx.transpose();
    let write = |kind: Kind, body: Body, status: [f32; 5], features: &mut Features| {
        let mut flags = [0.0; 6];
        (flags[0], flags[kind as usize]) = (1.0, 1.0);
        features.push(flags);
        features.vector(body.position * LINEAR);
        features.vector(body.linear_velocity * LINEAR);
        features.vector(body.forward());
        features.vector(body.up());
        features.vector(to_local * (body.position - origin.position) * LINEAR);
        features.vector(to_local * body.linear_velocity * LINEAR);
        features.vector(to_local * body.angular_velocity * FRAC_1_PI);
        features.push(status);
    };
    // The ball's orientation changes nothing, and a pad has none.
    let unturned = |body| Body {
        rotation_mtx: Mat3A::ZERO,
        ..body
    };

    write(Kind::Observer, origin, status_of(car), features);
    let ball = unturned(state.ball.seen_by(car.team));
    write(Kind::Ball, ball, [0.0; 5], features);
    if pads {
        for (pad, timer) in pad_timers(state, car.team).into_iter().enumerate() {
            let is_big = BIG_PADS.contains(&pad);
            let boost = if is_big { 1.0 } else { SMALL_PAD_BOOST };
            let body = unturned(Body::at_rest(pad_position(pad), 0.0));
            let status = [boost, timer * TIMER, 0.0, 0.0, 0.0];
            write(Kind::Pad, body, status, features);
        }
    }
    for other in other_cars(state, observer, padding) {
        let Some(other) = other else {
            features.zeros(WIDTH);
            continue;
        };
        let kind = if other.team == car.team {
            Kind::TeamMate
        } else {
            Kind::Opponent
        };
        let body = other.physics.seen_by(car.team);
        write(kind, body, status_of(other), features);
    }
}

fn status_of(car: &Car) -> [f32; 5] {
    [
        car.boost_amount / 100.0,
        car.demo_respawn_timer * TIMER,
        car.on_ground().into(),
        car.has_flip().into(),
        car.is_jumping.into(),
    ]
}
