//! How an episode begins.

use std::{
    collections::BTreeMap,
    f32::consts::{FRAC_PI_2, FRAC_PI_4, PI},
};

use fastrand::Rng;
use glam::Vec3A;
use serde::Deserialize;

use crate::{
    field::{BALL_RESTING_HEIGHT, CAR_RESTING_HEIGHT},
    state::{Body, GameState},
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

/// Half the width and length of the floor that is clear of ramps and corners.
const OPEN_FLOOR: (f32, f32) = (3200.0, 4200.0);
/// Bodies this far apart do not overlap, whichever way they face.
const CLEARANCE: f32 = 300.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Kickoff,
    Random,
}

impl Start {
    /// One of `weights`' starts, in proportion to its weight.
    pub fn choose(weights: &BTreeMap<Self, f64>, rng: &mut Rng) -> Self {
        let mut remaining = rng.f64() * weights.values().sum::<f64>();
        let mut chosen = None;
        for (&start, &weight) in weights.iter().filter(|&(_, &weight)| weight > 0.0) {
            chosen = Some(start);
            remaining -= weight;
            if remaining < 0.0 {
                break;
            }
        }
        chosen.expect("a task has a start with a positive weight")
    }

    pub fn draw(self, team_size: usize, rng: &mut Rng) -> GameState {
        let mut state = GameState::blank(team_size);
        match self {
            Self::Kickoff => line_up(&mut state, team_size, rng),
            Self::Random => scatter(&mut state, rng),
        }
        state
    }
}

fn line_up(state: &mut GameState, team_size: usize, rng: &mut Rng) {
    let mut spots = KICKOFF_SPOTS;
    rng.shuffle(&mut spots);
    for (index, car) in state.cars.iter_mut().enumerate() {
        let (x, y, yaw) = spots[index % team_size];
        car.physics = Body::at_rest(Vec3A::new(x, y, CAR_RESTING_HEIGHT), yaw).seen_by(car.team);
        car.boost_amount = KICKOFF_BOOST;
    }
}

fn scatter(state: &mut GameState, rng: &mut Rng) {
    let height = if rng.f32() < 0.3 {
        between(BALL_RESTING_HEIGHT, 1000.0, rng)
    } else {
        BALL_RESTING_HEIGHT
    };
    state.ball = moving_body(height, 1200.0, rng);

    let mut taken = vec![state.ball.position];
    for car in &mut state.cars {
        car.physics = loop {
            let body = moving_body(CAR_RESTING_HEIGHT, 1400.0, rng);
            if taken.iter().all(|&p| p.distance(body.position) > CLEARANCE) {
                break body;
            }
        };
        car.boost_amount = between(0.0, 100.0, rng);
        taken.push(car.physics.position);
    }
}

/// A level body somewhere over the open floor, moving the way that it faces.
fn moving_body(height: f32, top_speed: f32, rng: &mut Rng) -> Body {
    let x = between(-OPEN_FLOOR.0, OPEN_FLOOR.0, rng);
    let y = between(-OPEN_FLOOR.1, OPEN_FLOOR.1, rng);
    let mut body = Body::at_rest(Vec3A::new(x, y, height), between(-PI, PI, rng));
    body.linear_velocity = body.forward() * between(0.0, top_speed, rng);
    body
}

fn between(low: f32, high: f32, rng: &mut Rng) -> f32 {
    low + (high - low) * rng.f32()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_start_is_legal_and_has_no_overlap() {
        let mut rng = Rng::with_seed(0);
        for round in 0..2000 {
            let start = [Start::Kickoff, Start::Random][round % 2];
            let state = start.draw(1 + round % 5, &mut rng);
            assert_eq!(state.check(), Ok(()));
            let mut seen = vec![state.ball.position];
            for position in state.cars.iter().map(|car| car.physics.position) {
                assert!(seen.iter().all(|p| p.distance(position) > CLEARANCE));
                seen.push(position);
            }
        }
    }

    #[test]
    fn starts_follow_their_weights() {
        let mut rng = Rng::with_seed(0);
        let mut kickoffs = |kickoff, random| {
            let weights = BTreeMap::from([(Start::Kickoff, kickoff), (Start::Random, random)]);
            (0..10_000)
                .filter(|_| Start::choose(&weights, &mut rng) == Start::Kickoff)
                .count()
        };
        assert!((2300..2700).contains(&kickoffs(1.0, 3.0)));
        assert_eq!(kickoffs(0.0, 3.0), 0);
        assert_eq!(kickoffs(0.1, 0.0), 10_000);
    }
}
