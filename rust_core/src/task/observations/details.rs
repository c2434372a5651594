//! The `details` observation: what `compact` leaves out, and close play needs.

use std::{cmp::Ordering, f32::consts::FRAC_1_PI};

use glam::{Vec3A, Vec3Swizzles};

use super::{
    LINEAR,
    compact::{CLOSE, magnified, nearest_to_ball, whole_distance},
    features::Features,
    pad_timers,
};
use crate::{
    field::{
        BACK_WALL_Y, BALL_MAX_SPIN, BIG_PADS, DOUBLE_JUMP_MAX_DELAY, GOAL_HALF_WIDTH, HALF_TURN,
        ORANGE_GOAL, PAD_COUNT, pad_position,
    },
    state::{Body, Car, GameState},
};

pub const SIZE: usize = 51;
const OPPONENT_FEATURES: usize = 22;

const RESPAWN_SECONDS: f32 = 3.0;
const BIG_PAD_SECONDS: f32 = 10.0;
/// A ball that needs longer than this to reach a back wall is no threat.
const THREAT_SECONDS: f32 = 4.0;
/// The small pad that it sees is the nearest to where it will be after this time.
const PAD_SECONDS: f32 = 0.5;
/// Keeps a ratio of speeds smooth where a body is nearly at rest.
const SLOW: f32 = 50.0;

pub fn write(state: &GameState, observer: usize, features: &mut Features) {
    let car = &state.cars[observer];
    let (body, ball) = (car.physics.seen_by(car.team), state.ball.seen_by(car.team));
    write_car(car, features);
    features.vector(local(&body, ball.angular_velocity) / BALL_MAX_SPIN);
    features.push([magnified_height(&ball), speed(&ball)]);
    let (seconds, miss) = closest_pass(&body, &ball);
    features.vector(magnified(local(&body, miss)));
    features.push([seconds]);
    write_threat(&ball, features);
    match nearest_to_ball(state, observer, car.team.other()).first() {
        Some(opponent) => {
            let its_body = opponent.physics.seen_by(car.team);
            write_opponent(&body, &ball, opponent, &its_body, features);
        }
        None => features.zeros(OPPONENT_FEATURES),
    }
    write_pads(&pad_timers(state, car.team), &body, features);
}

fn write_car(car: &Car, features: &mut Features) {
    features.push([
        car.has_flip().into(),
        car.is_holding_jump.into(),
        (car.air_time_since_jump / DOUBLE_JUMP_MAX_DELAY).min(1.0),
        car.flip_time.min(1.0),
        car.handbrake,
        magnified_height(&car.physics),
        speed(&car.physics),
        (car.boost_amount / 100.0).sqrt(),
        car.demo_respawn_timer / RESPAWN_SECONDS,
    ]);
}

/// How soon and where the ball would reach the back wall that it is moving towards, and whether that is a goal.
fn write_threat(ball: &Body, features: &mut Features) {
    let (place, velocity) = (ball.position, ball.linear_velocity);
    let way = velocity.y.signum();
    let gap = (BACK_WALL_Y - way * place.y).max(1.0);
    let seconds = (gap / velocity.y.abs()).min(THREAT_SECONDS);
    let urgency = way * (1.0 - seconds / THREAT_SECONDS);
    let crossing = (place.x + velocity.x * seconds) / GOAL_HALF_WIDTH;
    let on_target = (2.5 - 2.0 * crossing.abs()).clamp(0.0, 1.0);
    let side = (crossing / 2.0).clamp(-1.0, 1.0);
    features.push([urgency, urgency.abs() * side, urgency * on_target]);
}

fn write_opponent(body: &Body, ball: &Body, car: &Car, other: &Body, features: &mut Features) {
    features.vector(local(body, other.forward()));
    features.vector(local(body, other.up()));
    features.vector(local(body, other.linear_velocity - body.linear_velocity) * LINEAR);
    features.vector(magnified(local(body, other.position - body.position) / 2.0));
    features.vector(magnified(local(other, ball.position - other.position)));
    let (seconds, miss) = closest_pass(other, ball);
    let approach = (ball.position - other.position).xy().normalize_or_zero();
    let shot = (ORANGE_GOAL * HALF_TURN - ball.position)
        .xy()
        .normalize_or_zero();
    features.push([
        seconds,
        (miss.length() / CLOSE / 2.0).min(1.0),
        car.has_flip().into(),
        car.is_flipping().into(),
        other.angular_velocity.dot(other.up()) * FRAC_1_PI,
        approach.dot(shot),
        approach.perp_dot(shot),
    ]);
}

fn write_pads(timers: &[f32; PAD_COUNT], body: &Body, features: &mut Features) {
    let ahead = body.position + body.linear_velocity * PAD_SECONDS;
    let there = (0..PAD_COUNT).filter(|pad| timers[*pad] <= 0.0 && !BIG_PADS.contains(pad));
    let order = |place: Vec3A| ([whole_distance(place, ahead), place.x, place.y], place);
    let nearest = (there.map(pad_position).map(order))
        .min_by(|(a, _), (b, _)| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    let offset = nearest.map_or(Vec3A::ZERO, |(_, place)| place - body.position);
    features.push(magnified(local(body, offset) / 4.0).xy().to_array());
    features.push(BIG_PADS.map(|pad| timers[pad] / BIG_PAD_SECONDS));
}

/// Within the next second, when a car and the ball are nearest if both keep their velocities, and the ball's offset then.
fn closest_pass(car: &Body, ball: &Body) -> (f32, Vec3A) {
    let offset = ball.position - car.position;
    let velocity = ball.linear_velocity - car.linear_velocity;
    let seconds =
        (-offset.dot(velocity) / (velocity.length_squared() + SLOW * SLOW)).clamp(0.0, 1.0);
    (seconds, offset + velocity * seconds)
}

fn local(body: &Body, vector: Vec3A) -> Vec3A {
    body.rotation_mtx.transpose() * vector
}

fn magnified_height(body: &Body) -> f32 {
    (body.position.z / CLOSE).min(1.0)
}

fn speed(body: &Body) -> f32 {
    body.linear_velocity.length() * LINEAR
}
