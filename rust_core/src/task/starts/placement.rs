//! What the starts share: drawing numbers, and finding room in the arena.

use std::f32::consts::{FRAC_1_SQRT_2, PI};

use fastrand::Rng;
use glam::{Vec2, Vec3A};
use serde::Deserialize;

use crate::{
    field::{BACK_WALL_Y, CAR_RESTING_HEIGHT, CEILING_Z, CORNER, SIDE_WALL_X},
    state::{Body, GameState},
};

/// Half the width and length of the floor that is clear of ramps and corners.
pub const OPEN_FLOOR: Vec2 = Vec2::new(3200.0, 4200.0);
/// Bodies this far apart do not overlap, whichever way they face.
pub const CLEARANCE: f32 = 300.0;
/// Of the cars that a set piece is not about.
pub const ROAMING_SPEED: Span = Span(0.0, 1400.0);

/// The least and the most, between which values are drawn evenly.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Span(pub f32, pub f32);

impl Span {
    pub fn around(size: f32) -> Self {
        Self(-size, size)
    }

    pub fn draw(self, rng: &mut Rng) -> f32 {
        self.0 + (self.1 - self.0) * rng.f32()
    }
}

/// The first result of `draw` that is not `None`.
pub fn first_valid<T>(draw: impl FnMut() -> Option<T>) -> T {
    let mut draws = std::iter::repeat_with(draw).flatten();
    draws.next().expect("the draws never end")
}

/// Gives every car but `placed` the first body from `draw` that overlaps nothing, and any boost.
pub fn scatter(
    state: &mut GameState,
    placed: Option<usize>,
    rng: &mut Rng,
    mut draw: impl FnMut(usize, &mut Rng) -> Body,
) {
    let mut taken = vec![state.ball.position];
    taken.extend(placed.map(|index| state.cars[index].physics.position));
    for (index, car) in state.cars.iter_mut().enumerate() {
        if Some(index) == placed {
            continue;
        }
        car.physics =
            first_valid(|| Some(draw(index, rng)).filter(|body| is_clear(body.position, &taken)));
        car.boost_amount = Span(0.0, 100.0).draw(rng);
        taken.push(car.physics.position);
    }
}

pub fn is_clear(place: Vec3A, taken: &[Vec3A]) -> bool {
    taken.iter().all(|other| other.distance(place) > CLEARANCE)
}

/// No surface is nearer to the point than this. It is negative in a goal.
pub fn room_around(point: Vec3A) -> f32 {
    /// What the rounding of two walls into each other takes from the room between them.
    const ROUNDING: f32 = 60.0;
    let [x, y, z] = point.abs().to_array();
    let to_corner = (CORNER - x - y) * FRAC_1_SQRT_2;
    let to_wall = (SIDE_WALL_X - x).min(BACK_WALL_Y - y).min(to_corner) - ROUNDING;
    // A wall joins the floor and the ceiling in curves of these radii.
    let [below, above] =
        [(260.0, z), (550.0, CEILING_Z - z)].map(|(radius, to_level): (f32, f32)| {
            radius
                - (radius - Vec2::new(to_wall, to_level))
                    .max(Vec2::ZERO)
                    .length()
        });
    below.min(above)
}

pub fn roaming_car(speed: Span, rng: &mut Rng) -> Body {
    roaming(CAR_RESTING_HEIGHT, speed, rng)
}

pub fn on_open_floor(spot: Vec2) -> Vec2 {
    spot.clamp(-OPEN_FLOOR, OPEN_FLOOR)
}

pub fn roaming(height: f32, speed: Span, rng: &mut Rng) -> Body {
    let spot = OPEN_FLOOR * (2.0 * Vec2::new(rng.f32(), rng.f32()) - 1.0);
    level(spot, height, Span::around(PI).draw(rng), speed.draw(rng))
}

/// A level body that moves the way that it faces.
pub fn level(spot: Vec2, height: f32, yaw: f32, speed: f32) -> Body {
    let mut body = Body::at_rest(spot.extend(height).into(), yaw);
    body.linear_velocity = body.forward() * speed;
    body
}
