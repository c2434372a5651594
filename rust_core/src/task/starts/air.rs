//! The ball and every car in the air.

use std::f32::consts::PI;

use fastrand::Rng;
use glam::{Mat3A, Vec2, Vec3A};
use serde::Deserialize;

use super::placement::{Span, first_valid, room_around, scatter};
use crate::{
    field::{BACK_WALL_Y, SIDE_WALL_X},
    state::{Body, GameState, Wheels},
};

/// No body reaches further than this from its origin.
const REACH: f32 = 99.0;

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Air {
    pub height: Span,
    pub ball_speed: Span,
    pub car_speed: Span,
    pub spin: Span,
    pub boost: Span,
    pub aimed: f32,
    pub car_distance: Span,
}

impl Air {
    pub fn arrange(&self, state: &mut GameState, rng: &mut Rng) {
        state.ball = self.tumbling(self.ball_speed, rng);
        let aimed = (rng.f32() < self.aimed).then(|| rng.usize(..state.cars.len()));
        if let Some(index) = aimed {
            state.cars[index].physics = self.flying_at(state.ball.position, rng);
        }
        scatter(state, aimed, rng, |_, rng| {
            self.tumbling(self.car_speed, rng)
        });
        for car in &mut state.cars {
            car.wheels_with_contact = Wheels::default();
            car.boost_amount = self.boost.draw(rng);
        }
    }

    fn tumbling(&self, speed: Span, rng: &mut Rng) -> Body {
        let spans = [
            Span::around(SIDE_WALL_X),
            Span::around(BACK_WALL_Y),
            self.height,
        ];
        let position = first_valid(|| in_open_air(spans.map(|span| span.draw(rng)).into()));
        let roll = Mat3A::from_rotation_x(Span::around(PI).draw(rng));
        Body {
            position,
            linear_velocity: any_direction(rng) * speed.draw(rng),
            angular_velocity: any_direction(rng) * self.spin.draw(rng),
            rotation_mtx: pointing(any_direction(rng)) * roll,
        }
    }

    fn flying_at(&self, ball: Vec3A, rng: &mut Rng) -> Body {
        let position = first_valid(|| {
            let away = Vec2::from_angle(Span::around(PI).draw(rng)) * self.car_distance.draw(rng);
            in_open_air(
                (ball.truncate() + away)
                    .extend(self.height.draw(rng))
                    .into(),
            )
        });
        let forward = (ball - position).normalize();
        Body {
            position,
            linear_velocity: forward * self.car_speed.draw(rng),
            angular_velocity: Vec3A::ZERO,
            rotation_mtx: pointing(forward),
        }
    }
}

/// The point, if a body there would touch nothing.
fn in_open_air(point: Vec3A) -> Option<Vec3A> {
    (room_around(point) >= REACH).then_some(point)
}

fn any_direction(rng: &mut Rng) -> Vec3A {
    let z = Span::around(1.0).draw(rng);
    let level = Vec2::from_angle(Span::around(PI).draw(rng)) * (1.0 - z * z).sqrt();
    level.extend(z).into()
}

/// The rotation with this forward and no roll.
fn pointing(forward: Vec3A) -> Mat3A {
    let right = Vec3A::Z.cross(forward).normalize_or(Vec3A::Y);
    Mat3A::from_cols(forward, right, forward.cross(right))
}
