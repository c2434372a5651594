//! What a car sees. docs/tasks.md lists every index.

use std::f32::consts::FRAC_1_PI;

use glam::Vec3A;
use serde::Deserialize;

use crate::{
    field::{CAR_MAX_SPEED, HALF_TURN, ORANGE_GOAL, PAD_COUNT},
    state::{Body, Car, GameState, Team},
};

/// RLGym scales lengths and speeds alike.
const LINEAR: f32 = 1.0 / CAR_MAX_SPEED;
const ANGULAR: f32 = FRAC_1_PI;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Observation {
    /// RLGym's `DefaultObs`.
    Default,
    /// `DefaultObs`, then the same world in the car's own frame.
    Relative,
}

impl Observation {
    pub fn size(self, cars: usize) -> usize {
        let default = 18 + PAD_COUNT + 20 * cars;
        match self {
            Self::Default => default,
            Self::Relative => default + 25 + 6 * (cars - 1),
        }
    }

    pub fn write(self, state: &GameState, car: usize, row: &mut [f32]) {
        let mut features = Features(row);
        write_default(state, car, &mut features);
        if let Self::Relative = self {
            write_relative(state, car, &mut features);
        }
        assert!(features.0.is_empty(), "the observation fills its row");
    }
}

/// The part of a row that is still to be written.
struct Features<'a>(&'a mut [f32]);

impl Features<'_> {
    fn push<const N: usize>(&mut self, values: [f32; N]) {
        let next = self.0.split_off_mut(..N).expect("the row has room");
        next.copy_from_slice(&values);
    }

    fn vector(&mut self, vector: Vec3A) {
        self.push(vector.to_array());
    }
}

/// Team-mates first, then opponents.
fn other_cars(state: &GameState, own: usize) -> impl Iterator<Item = &Car> {
    let team = state.cars[own].team;
    let others = state.cars[..own].iter().chain(&state.cars[own + 1..]);
    let mates = others.clone().filter(move |car| car.team == team);
    mates.chain(others.filter(move |car| car.team != team))
}

fn write_default(state: &GameState, own: usize, features: &mut Features) {
    let car = &state.cars[own];
    let ball = state.ball.seen_by(car.team);
    features.vector(ball.position * LINEAR);
    features.vector(ball.linear_velocity * LINEAR);
    features.vector(ball.angular_velocity * ANGULAR);

    let mut pads: [f32; PAD_COUNT] = std::array::from_fn(|pad| state.boost_pad_timers[pad] * 0.1);
    if car.team == Team::Orange {
        pads.reverse();
    }
    features.push(pads);

    features.push([
        car.is_holding_jump.into(),
        car.handbrake,
        car.has_jumped.into(),
        car.is_jumping.into(),
        car.has_flipped.into(),
        car.is_flipping().into(),
        car.has_double_jumped.into(),
        car.can_flip().into(),
        car.air_time_since_jump,
    ]);
    for seen in std::iter::once(car).chain(other_cars(state, own)) {
        write_car(seen, car.team, features);
    }
}

fn write_car(car: &Car, viewer: Team, features: &mut Features) {
    let body = car.physics.seen_by(viewer);
    features.vector(body.position * LINEAR);
    features.vector(body.forward());
    features.vector(body.up());
    features.vector(body.linear_velocity * LINEAR);
    features.vector(body.angular_velocity * ANGULAR);
    features.push([
        car.boost_amount * 0.01,
        car.demo_respawn_timer,
        car.on_ground().into(),
        (car.boost_active_time > 0.0).into(),
        (car.supersonic_time > 0.0).into(),
    ]);
}

fn write_relative(state: &GameState, own: usize, features: &mut Features) {
    let team = state.cars[own].team;
    let car = state.cars[own].physics.seen_by(team);
    let ball = state.ball.seen_by(team);
    let to_local = car.rotation_mtx.transpose();
    let direction = |from: &Body, to: Vec3A| to_local * (to - from.position).normalize_or_zero();

    features.vector(to_local * car.linear_velocity * LINEAR);
    features.vector(to_local * car.angular_velocity * ANGULAR);
    features.vector(direction(&car, ball.position));
    features.vector(direction(&car, ORANGE_GOAL));
    features.vector(direction(&car, ORANGE_GOAL * HALF_TURN));
    features.vector(direction(&ball, ORANGE_GOAL));
    features.push([car.position.distance(ball.position) * LINEAR]);
    let others = other_cars(state, own).map(|other| other.physics.seen_by(team));
    for body in std::iter::once(ball).chain(others) {
        features.vector(to_local * (body.position - car.position) * LINEAR);
        features.vector(to_local * (body.linear_velocity - car.linear_velocity) * LINEAR);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::starts::Start;

    #[test]
    fn both_teams_see_the_same_kickoff() {
        for team_size in 1..=5 {
            let state = Start::Kickoff.draw(team_size, &mut fastrand::Rng::with_seed(1));
            let [blue, orange] = [0, team_size].map(|car| {
                let mut row = vec![f32::NAN; Observation::Relative.size(2 * team_size)];
                Observation::Relative.write(&state, car, &mut row);
                row
            });
            assert!(blue.iter().zip(orange).all(|(a, b)| (a - b).abs() < 1e-6));
        }
    }
}
