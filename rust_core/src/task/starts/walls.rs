//! Cars that drive on the flat parts of the walls.

use std::f32::consts::{FRAC_1_SQRT_2, PI};

use fastrand::Rng;
use glam::{Mat3A, Vec2, Vec3A};

use super::placement::{Span, first_valid};
use crate::{
    field::{
        BACK_WALL_Y, BALL_MAX_SPIN, BALL_RADIUS, BALL_RESTING_HEIGHT, CAR_RESTING_HEIGHT, CORNER,
        SIDE_WALL_X,
    },
    state::Body,
};

/// Between the curves of the floor and of the ceiling.
const HEIGHTS: Span = Span(400.0, 1400.0);

/// A flat stretch of wall. A spot on it is a distance from its middle, and a height.
#[derive(Clone, Copy)]
struct Wall {
    middle: Vec2,
    /// Points into the arena.
    normal: Vec2,
    half_length: f32,
}

/// Those at positive x and y. The others are their reflections.
const SIDE: Wall = Wall {
    middle: Vec2::new(SIDE_WALL_X, 0.0),
    normal: Vec2::NEG_X,
    half_length: 3400.0,
};
const BESIDE_GOAL: Wall = Wall {
    middle: Vec2::new(1800.0, BACK_WALL_Y),
    normal: Vec2::NEG_Y,
    half_length: 600.0,
};
const DIAGONAL: Wall = Wall {
    middle: Vec2::new(3520.0, CORNER - 3520.0),
    normal: Vec2::splat(-FRAC_1_SQRT_2),
    half_length: 300.0,
};

impl Wall {
    fn or_a_reflection(self, rng: &mut Rng) -> Self {
        let signs = Vec2::from([(); 2].map(|()| if rng.bool() { 1.0 } else { -1.0 }));
        Self {
            middle: self.middle * signs,
            normal: self.normal * signs,
            ..self
        }
    }

    fn any_spot(self, rng: &mut Rng) -> Vec2 {
        Vec2::new(Span::around(self.half_length).draw(rng), HEIGHTS.draw(rng))
    }

    fn has(self, spot: Vec2) -> bool {
        spot.x.abs() <= self.half_length && (HEIGHTS.0..=HEIGHTS.1).contains(&spot.y)
    }

    /// A body that is `above` a spot, with its underside to the wall, and moves the way that it faces.
    fn carrying(self, spot: Vec2, above: f32, heading: Vec2, speed: f32) -> Body {
        let in_space = |flat: Vec2| Vec3A::from((self.normal.perp() * flat.x).extend(flat.y));
        let (forward, up) = (in_space(heading), Vec3A::from(self.normal.extend(0.0)));
        Body {
            position: Vec3A::from(self.middle.extend(0.0)) + in_space(spot) + up * above,
            linear_velocity: forward * speed,
            angular_velocity: Vec3A::ZERO,
            rotation_mtx: Mat3A::from_cols(forward, up.cross(forward), up),
        }
    }
}

/// A ball that rolls along a side wall, and a car that follows it there.
pub fn chase(ball_speed: Span, car_speed: Span, car_distance: Span, rng: &mut Rng) -> (Body, Body) {
    let wall = SIDE.or_a_reflection(rng);
    let (ahead, behind, heading) = first_valid(|| {
        // Level or upwards, since a ball that rolls down is soon off the wall.
        let (ahead, heading) = (
            wall.any_spot(rng),
            Vec2::from_angle(Span(0.0, PI).draw(rng)),
        );
        let behind = ahead - heading * car_distance.draw(rng);
        wall.has(behind).then_some((ahead, behind, heading))
    });
    let mut ball = wall.carrying(ahead, BALL_RESTING_HEIGHT, heading, ball_speed.draw(rng));
    ball.angular_velocity =
        (ball.up().cross(ball.linear_velocity) / BALL_RADIUS).clamp_length_max(BALL_MAX_SPIN);
    (
        ball,
        wall.carrying(behind, CAR_RESTING_HEIGHT, heading, car_speed.draw(rng)),
    )
}

/// A car anywhere on any wall.
pub fn any_car(speed: Span, rng: &mut Rng) -> Body {
    let wall =
        [SIDE, SIDE, SIDE, BESIDE_GOAL, BESIDE_GOAL, DIAGONAL][rng.usize(..6)].or_a_reflection(rng);
    let heading = Vec2::from_angle(Span::around(PI).draw(rng));
    wall.carrying(
        wall.any_spot(rng),
        CAR_RESTING_HEIGHT,
        heading,
        speed.draw(rng),
    )
}
