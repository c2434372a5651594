//! A car that carries the ball upfield, or is about to catch it.

use std::f32::consts::{FRAC_PI_3, PI};

use fastrand::Rng;
use glam::{Vec2, Vec3A, Vec3Swizzles};
use serde::Deserialize;

use super::{
    give,
    placement::{ROAMING_SPEED, Span, level, on_open_floor, roaming_car, scatter},
};
use crate::{
    field::{BALL_RESTING_HEIGHT, CAR_RESTING_HEIGHT, GRAVITY, ORANGE_GOAL},
    physics,
    state::{Body, GameState, Hitbox},
};

/// How much of the way from the ball to its goal a defender is.
const DEFENDERS_DEPTH: Span = Span(0.3, 1.0);
const DEFENDERS_SPREAD: f32 = 900.0;

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Dribble {
    pub speed: Span,
    pub offset: f32,
    pub fall_seconds: Span,
    pub drift: f32,
    pub defended: f32,
}

impl Dribble {
    pub fn arrange(self, state: &mut GameState, rng: &mut Rng) {
        let featured = rng.usize(..state.cars.len());
        let (ball, car) = self.for_blue(state.cars[featured].hitbox, rng);
        give((ball, car), featured, state);
        let teams: Vec<_> = state.cars.iter().map(|car| car.team).collect();
        let is_defended = rng.f32() < self.defended;
        scatter(state, Some(featured), rng, |index, rng| {
            if is_defended && teams[index] != teams[featured] {
                defender(ball.position.xy(), rng).seen_by(teams[featured])
            } else {
                roaming_car(ROAMING_SPEED, rng)
            }
        });
    }

    /// The ball and the car.
    fn for_blue(self, hitbox: Hitbox, rng: &mut Rng) -> (Body, Body) {
        let spot = Vec2::new(
            Span::around(2500.0).draw(rng),
            Span(-4000.0, 2000.0).draw(rng),
        );
        let heading = (ORANGE_GOAL.xy() - spot).to_angle() + Span::around(FRAC_PI_3).draw(rng);
        let car = level(spot, CAR_RESTING_HEIGHT, heading, self.speed.draw(rng));
        let offset = Span::around(self.offset);
        let seat = physics::roof(hitbox)
            + Vec3A::new(offset.draw(rng), offset.draw(rng), BALL_RESTING_HEIGHT);
        let seat = car.position + car.rotation_mtx * seat;

        // A short fall drifts little, so one start has every step from a carry to a hard catch.
        let seconds = self.fall_seconds.draw(rng);
        let way = Vec2::from_angle(Span::around(PI).draw(rng));
        let drift = way * Span(0.0, self.drift).draw(rng) * seconds;
        let above = on_open_floor(seat.xy() - drift * seconds * Span(0.0, 2.0).draw(rng));
        let height = seat.z + GRAVITY * seconds * seconds / 2.0;
        let ball = Body {
            position: above.extend(height).into(),
            linear_velocity: car.linear_velocity + Vec3A::from(drift.extend(0.0)),
            ..car
        };
        (ball, car)
    }
}

/// A car between the ball and orange's goal.
fn defender(ball: Vec2, rng: &mut Rng) -> Body {
    let spread = Span::around(DEFENDERS_SPREAD);
    let spot = ball.lerp(ORANGE_GOAL.xy(), DEFENDERS_DEPTH.draw(rng))
        + Vec2::new(spread.draw(rng), spread.draw(rng) / 2.0);
    let (heading, speed) = (Span::around(PI).draw(rng), ROAMING_SPEED.draw(rng));
    level(on_open_floor(spot), CAR_RESTING_HEIGHT, heading, speed)
}
