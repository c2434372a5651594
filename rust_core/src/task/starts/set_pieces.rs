//! A ball and one car on the floor, drawn up for blue.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, FRAC_PI_6, PI};

use fastrand::Rng;
use glam::{Vec2, Vec3A};

use super::placement::{Span, level, on_open_floor};
use crate::{
    field::{BACK_WALL_Y, BALL_RESTING_HEIGHT, CAR_RESTING_HEIGHT},
    state::Body,
};

const ORANGE_GOAL_LINE: Vec2 = Vec2::new(0.0, BACK_WALL_Y);

/// A resting ball before the goal, and a car behind it that is not quite lined up.
pub fn shot(goal_distance: Span, car_distance: Span, rng: &mut Rng) -> (Body, Body) {
    let ball = before_goal(goal_distance, rng);
    let approach = (ORANGE_GOAL_LINE - ball).to_angle() + Span::around(FRAC_PI_6).draw(rng);
    let car = on_open_floor(ball - Vec2::from_angle(approach) * car_distance.draw(rng));
    let heading = approach + Span::around(FRAC_PI_4).draw(rng);
    (
        level(ball, BALL_RESTING_HEIGHT, 0.0, 0.0),
        level(car, CAR_RESTING_HEIGHT, heading, Span(0.0, 500.0).draw(rng)),
    )
}

/// A ball that will cross blue's goal line, and a car on the other side of the goal.
pub fn save(
    goal_distance: Span,
    seconds: Span,
    height: Span,
    gravity: f32,
    rng: &mut Rng,
) -> (Body, Body) {
    let side = if rng.bool() { 1.0 } else { -1.0 };
    let aim = Vec3A::new(
        side * Span(0.0, 650.0).draw(rng),
        -BACK_WALL_Y,
        height.draw(rng),
    );
    let seconds = seconds.draw(rng);
    let mut ball = level(
        -before_goal(goal_distance, rng),
        BALL_RESTING_HEIGHT + 10.0,
        0.0,
        0.0,
    );
    ball.linear_velocity = (aim - ball.position) / seconds + Vec3A::Z * gravity * seconds / 2.0;

    let spot = Vec2::new(
        -side * Span(700.0, 1500.0).draw(rng),
        Span(-4850.0, -4600.0).draw(rng),
    );
    let heading = FRAC_PI_2 - side * Span(FRAC_PI_4, FRAC_PI_2).draw(rng);
    (ball, level(spot, CAR_RESTING_HEIGHT, heading, 0.0))
}

/// A ball that rises to `height` in orange's half, and a car that drives towards it.
pub fn aerial(height: Span, car_distance: Span, gravity: f32, rng: &mut Rng) -> (Body, Body) {
    const SECONDS_TO_THE_TOP: f32 = 0.8;
    let spot = Vec2::new(Span::around(1500.0).draw(rng), Span(0.0, 3000.0).draw(rng));
    let top = height.draw(rng);
    let rise = (gravity.max(0.0) * SECONDS_TO_THE_TOP.powi(2) / 2.0).min(top / 2.0);
    let mut ball = level(
        spot,
        top - rise,
        Span::around(PI).draw(rng),
        Span(0.0, 150.0).draw(rng),
    );
    ball.linear_velocity.z = (2.0 * gravity * rise).sqrt();

    let approach = FRAC_PI_2 + Span::around(FRAC_PI_6).draw(rng);
    let car = on_open_floor(spot - Vec2::from_angle(approach) * car_distance.draw(rng));
    let heading = approach + Span::around(FRAC_PI_6).draw(rng);
    (
        ball,
        level(
            car,
            CAR_RESTING_HEIGHT,
            heading,
            Span(300.0, 900.0).draw(rng),
        ),
    )
}

/// A spot from which orange's goal is in plain view.
fn before_goal(distance: Span, rng: &mut Rng) -> Vec2 {
    let bearing = FRAC_PI_2 + Span::around(FRAC_PI_6).draw(rng);
    ORANGE_GOAL_LINE - Vec2::from_angle(bearing) * distance.draw(rng)
}
