//! The ways to measure how fast a car closes on the ball.

use glam::{DVec3, Vec3A};
use serde::Deserialize;

use super::direction;
use crate::{
    field::{BACK_WALL_Y, BALL_MAX_SPEED, BALL_RADIUS, CAR_MAX_SPEED, CEILING_Z, SIDE_WALL_X},
    state::Body,
};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Velocity,
    DotQuotient,
    Trajectory,
}

impl Measure {
    pub fn of(self, car: &Body, ball: &Body) -> f32 {
        let to_ball = direction(car, ball.position);
        let speed = car.linear_velocity.dot(to_ball);
        match self {
            Self::Velocity => speed / CAR_MAX_SPEED,
            Self::DotQuotient => match ball.linear_velocity.dot(to_ball) {
                0.0 => 0.0,
                // The limit only keeps the quotient finite.
                away => (speed / away * BALL_RADIUS / CAR_MAX_SPEED).clamp(-1e9, 1e9),
            },
            Self::Trajectory => closing_speed(car, ball) / (CAR_MAX_SPEED + BALL_MAX_SPEED),
        }
    }
}

/// The mean rate at which the gap shrinks until it is least, were both to go straight on.
#[expect(clippy::cast_possible_truncation, reason = "a speed fits")]
fn closing_speed(car: &Body, ball: &Body) -> f32 {
    let gap = (car.position - ball.position).as_dvec3();
    let drift = (car.linear_velocity - ball.linear_velocity).as_dvec3();
    if drift == DVec3::ZERO {
        return 0.0;
    }
    let in_the_field = time_to_leave(car).min(time_to_leave(ball));
    let time = (-gap.dot(drift) / drift.length_squared()).min(in_the_field.into());
    if time == 0.0 {
        return 0.0;
    }
    ((gap.length() - (gap + drift * time).length()) / time) as f32
}

/// Until it next crosses a side of the field's box. As in rlgym-tools, a speed of 0 counts as 1.
fn time_to_leave(body: &Body) -> f32 {
    let velocity = body.linear_velocity;
    let velocity = Vec3A::select(velocity.cmpeq(Vec3A::ZERO), Vec3A::ONE, velocity);
    let corners = [
        Vec3A::new(-SIDE_WALL_X, -BACK_WALL_Y, 0.0),
        Vec3A::new(SIDE_WALL_X, BACK_WALL_Y, CEILING_Z),
    ];
    (corners.iter())
        .flat_map(|&corner| ((corner - body.position) / velocity).to_array())
        .filter(|&time| time > 0.0)
        .fold(f32::INFINITY, f32::min)
}
