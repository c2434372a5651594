//! RLGym's kickoff.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4};

use fastrand::Rng;
use glam::Vec3A;

use super::placement::{Span, first_valid, is_clear};
use crate::{
    field::CAR_RESTING_HEIGHT,
    state::{Body, GameState, Team},
};

/// Blue's x, y and yaw.
const KICKOFF_SPOTS: [(f32, f32, f32); 5] = [
    (-2048.0, -2560.0, FRAC_PI_4),
    (2048.0, -2560.0, 3.0 * FRAC_PI_4),
    (-256.0, -3840.0, FRAC_PI_2),
    (256.0, -3840.0, FRAC_PI_2),
    (0.0, -4608.0, FRAC_PI_2),
];
const KICKOFF_BOOST: f32 = 33.3;

pub fn line_up(state: &mut GameState, rng: &mut Rng) {
    let mut spots = KICKOFF_SPOTS;
    rng.shuffle(&mut spots);
    for team in [Team::Blue, Team::Orange] {
        let cars = state.cars.iter_mut().filter(|car| car.team == team);
        for (car, (x, y, yaw)) in cars.zip(spots) {
            car.physics = Body::at_rest(Vec3A::new(x, y, CAR_RESTING_HEIGHT), yaw).seen_by(team);
            car.boost_amount = KICKOFF_BOOST;
        }
    }
}

/// Moves the ball and each car by up to `shift` along both axes of the floor.
pub fn displace(state: &mut GameState, shift: f32, rng: &mut Rng) {
    if shift == 0.0 {
        return;
    }
    let span = Span::around(shift);
    let mut taken: Vec<Vec3A> = Vec::new();
    let cars = state.cars.iter_mut().map(|car| &mut car.physics);
    for body in cars.chain([&mut state.ball]) {
        body.position = first_valid(|| {
            let place = body.position + Vec3A::new(span.draw(rng), span.draw(rng), 0.0);
            is_clear(place, &taken).then_some(place)
        });
        taken.push(body.position);
    }
}
