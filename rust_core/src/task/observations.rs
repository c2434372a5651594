//! What a car sees. docs/reference/observations.md lists every index.

use std::f32::consts::FRAC_1_PI;

use glam::Vec3A;
use serde::Deserialize;

use super::{compact, features::Features};
use crate::{
    field::{CAR_MAX_SPEED, HALF_TURN, ORANGE_GOAL, PAD_COUNT},
    state::{Body, Car, GameState, Team},
};

/// The ball, the pads and the car itself.
const OWN_FEATURES: usize = 18 + PAD_COUNT + DEFAULT_CAR_FEATURES;
const DEFAULT_CAR_FEATURES: usize = 20;
const OWN_FRAME_FEATURES: usize = 25;
const RELATIVE_CAR_FEATURES: usize = 16;

const LINEAR: f32 = 1.0 / CAR_MAX_SPEED;

/// What `DefaultObs` multiplies each kind of value by.
#[derive(Clone, Copy, Debug, Deserialize)]
#[expect(clippy::struct_field_names, reason = "RLGym's own names")]
pub struct Scales {
    pos_coef: Vec3A,
    lin_vel_coef: Vec3A,
    ang_vel_coef: Vec3A,
    pad_timer_coef: f32,
    boost_coef: f32,
}

const USUAL_SCALES: Scales = Scales {
    pos_coef: Vec3A::splat(LINEAR),
    lin_vel_coef: Vec3A::splat(LINEAR),
    ang_vel_coef: Vec3A::splat(FRAC_1_PI),
    pad_timer_coef: 0.1,
    boost_coef: 0.01,
};

/// `padding` is the size to which each team is filled with zeros.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Observation {
    Default {
        padding: usize,
        #[serde(flatten)]
        scales: Scales,
    },
    Relative {
        padding: usize,
    },
    Compact {
        others: usize,
        symmetric: bool,
    },
    Hook {
        size: usize,
    },
}

impl Observation {
    pub fn is_symmetric(self) -> bool {
        matches!(
            self,
            Self::Compact {
                symmetric: true,
                ..
            }
        )
    }

    pub fn size(&self, state: &GameState, car: usize) -> usize {
        let others = |padding| other_cars(state, car, padding).count();
        match *self {
            Self::Default { padding, .. } => OWN_FEATURES + DEFAULT_CAR_FEATURES * others(padding),
            Self::Relative { padding } => {
                OWN_FEATURES + OWN_FRAME_FEATURES + RELATIVE_CAR_FEATURES * others(padding)
            }
            Self::Compact { others, .. } => compact::size(others),
            Self::Hook { size } => size,
        }
    }

    /// Writes the start of `row`, and returns the rest.
    pub fn write<'a>(&self, state: &GameState, own: usize, row: &'a mut [f32]) -> &'a mut [f32] {
        let (mut features, car) = (Features(row), &state.cars[own]);
        match *self {
            Self::Default {
                padding,
                ref scales,
            } => {
                write_own(state, car, scales, &mut features);
                for other in other_cars(state, own, padding) {
                    match other {
                        Some(other) => write_car(other, car.team, scales, &mut features),
                        None => features.zeros(DEFAULT_CAR_FEATURES),
                    }
                }
            }
            Self::Relative { padding } => {
                write_own(state, car, &USUAL_SCALES, &mut features);
                write_relative(state, own, padding, &mut features);
            }
            Self::Compact { others, symmetric } => {
                compact::write(state, own, others, symmetric, &mut features);
            }
            Self::Hook { size } => features.zeros(size),
        }
        features.0
    }
}

/// Team-mates and then opponents, each followed by a `None` for every empty place in that team.
fn other_cars(state: &GameState, own: usize, padding: usize) -> impl Iterator<Item = Option<&Car>> {
    let of_team = move |team: Team| {
        let others = state.cars[..own].iter().chain(&state.cars[own + 1..]);
        let empty_places = std::iter::repeat_n(None, padding.saturating_sub(state.team_size(team)));
        others
            .filter(move |car| car.team == team)
            .map(Some)
            .chain(empty_places)
    };
    let team = state.cars[own].team;
    of_team(team).chain(of_team(team.other()))
}

fn write_own(state: &GameState, car: &Car, scales: &Scales, features: &mut Features) {
    let ball = state.ball.seen_by(car.team);
    features.vector(ball.position * scales.pos_coef);
    features.vector(ball.linear_velocity * scales.lin_vel_coef);
    features.vector(ball.angular_velocity * scales.ang_vel_coef);

    let mut pads = state
        .boost_pad_timers
        .map(|timer| timer * scales.pad_timer_coef);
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
    write_car(car, car.team, scales, features);
}

fn write_car(car: &Car, viewer: Team, scales: &Scales, features: &mut Features) {
    let body = car.physics.seen_by(viewer);
    features.vector(body.position * scales.pos_coef);
    features.vector(body.forward());
    features.vector(body.up());
    features.vector(body.linear_velocity * scales.lin_vel_coef);
    features.vector(body.angular_velocity * scales.ang_vel_coef);
    features.push([
        car.boost_amount * scales.boost_coef,
        car.demo_respawn_timer,
        car.on_ground().into(),
        (car.boost_active_time > 0.0).into(),
        (car.supersonic_time > 0.0).into(),
    ]);
}

fn write_relative(state: &GameState, own: usize, padding: usize, features: &mut Features) {
    let team = state.cars[own].team;
    let car = state.cars[own].physics.seen_by(team);
    let ball = state.ball.seen_by(team);
    let to_local = car.rotation_mtx.transpose();
    let direction = |from: &Body, to: Vec3A| to_local * (to - from.position).normalize_or_zero();
    let write_motion = |body: &Body, features: &mut Features| {
        features.vector(to_local * (body.position - car.position) * LINEAR);
        features.vector(to_local * (body.linear_velocity - car.linear_velocity) * LINEAR);
    };

    features.vector(to_local * car.linear_velocity * LINEAR);
    features.vector(to_local * car.angular_velocity * FRAC_1_PI);
    features.vector(direction(&car, ball.position));
    features.vector(direction(&car, ORANGE_GOAL));
    features.vector(direction(&car, ORANGE_GOAL * HALF_TURN));
    features.vector(direction(&ball, ORANGE_GOAL));
    features.push([car.position.distance(ball.position) * LINEAR]);
    write_motion(&ball, features);
    for other in other_cars(state, own, padding) {
        let Some(other) = other else {
            features.zeros(RELATIVE_CAR_FEATURES);
            continue;
        };
        let body = other.physics.seen_by(team);
        features.vector(body.position * LINEAR);
        write_motion(&body, features);
        features.vector(to_local * body.forward());
        features.push([
            other.boost_amount * USUAL_SCALES.boost_coef,
            other.on_ground().into(),
            other.is_demoed().into(),
            1.0,
        ]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::starts::Start;

    #[test]
    fn both_teams_see_the_same_kickoff_in_a_row_of_one_size() {
        let observation = Observation::Relative { padding: 3 };
        for team_size in 1..=3 {
            let mut state = GameState::with_teams(team_size, team_size);
            Start::Kickoff { shift: 0.0 }.arrange(&mut state, &mut fastrand::Rng::with_seed(1));
            let [blue, orange] = [0, team_size].map(|car| {
                let mut row = vec![f32::NAN; observation.size(&state, car)];
                assert!(observation.write(&state, car, &mut row).is_empty());
                row
            });
            assert_eq!(blue.len(), 177);
            assert!(blue.iter().zip(orange).all(|(a, b)| (a - b).abs() < 1e-6));
        }
    }
}
