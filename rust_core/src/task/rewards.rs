//! Reward terms. Python's `tasks/rewards.py` says what each one pays.

use glam::Vec3A;
use serde::Deserialize;

use crate::{
    ball_path::is_on_target,
    field::{BALL_MAX_SPEED, CAR_MAX_SPEED, CEILING_Z, PAD_COUNT, pad_position},
    state::{Body, GameState, Team},
};

#[derive(Clone, Debug, Deserialize)]
pub struct Term {
    #[serde(flatten)]
    pub reward: Reward,
    pub weight: f32,
    pub zero_sum: bool,
    pub team_spirit: f32,
}

impl Term {
    /// Turns what each car earned into what it is paid. Car `i`'s value is at `i * stride`.
    pub fn pay(&self, state: &GameState, values: &mut [f32], stride: usize) {
        let mut means = [0.0; 2];
        if self.zero_sum || self.team_spirit > 0.0 {
            let mut sizes = [0.0_f32; 2];
            for (team, value) in state.teams().zip(values.iter().step_by(stride)) {
                means[team as usize] += value;
                sizes[team as usize] += 1.0;
            }
            means = [0, 1].map(|team| means[team] / sizes[team].max(1.0));
        }
        let mean = |team: Team| means[team as usize];
        for (team, value) in state.teams().zip(values.iter_mut().step_by(stride)) {
            let shared = *value + self.team_spirit * (mean(team) - *value);
            let theirs = if self.zero_sum {
                mean(team.other())
            } else {
                0.0
            };
            *value = self.weight * (shared - theirs);
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Reward {
    Goal,
    Concede,
    Touch,
    TouchStrength { full_speed: f32 },
    GoalDirectedTouch { full_speed: f32 },
    AerialTouch { min_height: f32 },
    SpeedToBall { allow_negative: bool },
    FaceBall,
    BallToGoal,
    InAir,
    BoostKept { exponent: f32 },
    BoostPickup { exponent: f32 },
    Demolition,
    Shot { seconds: f32 },
    Save { seconds: f32 },
    Hook,
}

impl Reward {
    /// What the car with this index earns for the step from `previous` to `state`.
    pub fn earned(self, index: usize, previous: &GameState, state: &GameState) -> f32 {
        let (car, ball) = (&state.cars[index], &state.ball);
        let to_ball = || direction(&car.physics, ball.position);
        let to_goal = || direction(ball, car.team.target());
        let kick = || ball.linear_velocity - previous.ball.linear_velocity;
        let tank = |state: &GameState| (state.cars[index].boost_amount / 100.0).clamp(0.0, 1.0);
        let touched = car.ball_touches > 0;
        // A wreck keeps its last velocity, heading and boost, which must earn nothing.
        let is_whole = !car.is_demoed();
        match self {
            Self::Goal => match state.scoring_team() {
                Some(team) if team == car.team => 1.0,
                Some(_) => -1.0,
                None => 0.0,
            },
            Self::Concede => (state.scoring_team() == Some(car.team.other())).into(),
            Self::Touch => touched.into(),
            Self::TouchStrength { full_speed } if touched => {
                (kick().length() / full_speed).min(1.0)
            }
            Self::GoalDirectedTouch { full_speed } if touched => {
                (kick().dot(to_goal()) / full_speed).clamp(-1.0, 1.0)
            }
            Self::AerialTouch { min_height }
                if touched && !car.on_ground() && ball.position.z >= min_height =>
            {
                ball.position.z / CEILING_Z
            }
            Self::SpeedToBall { allow_negative } if is_whole => {
                let speed = car.physics.linear_velocity.dot(to_ball()) / CAR_MAX_SPEED;
                if allow_negative {
                    speed
                } else {
                    speed.max(0.0)
                }
            }
            Self::FaceBall if is_whole => car.physics.forward().dot(to_ball()),
            Self::BallToGoal => ball.linear_velocity.dot(to_goal()) / BALL_MAX_SPEED,
            Self::InAir if is_whole => (!car.on_ground()).into(),
            Self::BoostKept { exponent } if is_whole => tank(state).powf(exponent),
            Self::BoostPickup { exponent }
                if !previous.cars[index].is_demoed()
                    && took_a_pad(&car.physics, previous, state) =>
            {
                (tank(state).powf(exponent) - tank(previous).powf(exponent)).max(0.0)
            }
            Self::Demolition => f32::from(car.bump_victim.get().is_some_and(|victim| {
                let (before, now) = (&previous.cars[victim], &state.cars[victim]);
                now.team != car.team && now.is_demoed() && !before.is_demoed()
            })),
            Self::Shot { seconds } if touched => {
                let threatens = |state| is_on_target(state, car.team, seconds);
                (threatens(state) && !threatens(previous)).into()
            }
            Self::Save { seconds } if touched => {
                let threatens = |state| is_on_target(state, car.team.other(), seconds);
                (threatens(previous) && !threatens(state)).into()
            }
            _ => 0.0,
        }
    }
}

fn direction(from: &Body, to: Vec3A) -> Vec3A {
    (to - from.position).normalize_or_zero()
}

/// Tells a pickup from a recharging tank: a pad has gone that this car could have reached.
fn took_a_pad(car: &Body, previous: &GameState, state: &GameState) -> bool {
    const PICKUP_RANGE: f32 = 400.0;
    let reach = PICKUP_RANGE + CAR_MAX_SPEED * state.seconds_since(previous);
    (0..PAD_COUNT).any(|pad| {
        state.boost_pad_timers[pad] > previous.boost_pad_timers[pad]
            && car.position.distance(pad_position(pad)) < reach
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{field::ORANGE_GOAL, state::Wheels};

    fn assert_close(found: &[f32], expected: &[f32]) {
        let is_close = found
            .iter()
            .zip(expected)
            .all(|(a, b)| (a - b).abs() < 1e-6);
        assert!(is_close, "{found:?} is not {expected:?}");
    }

    fn assert_earned(reward: Reward, state: &GameState, expected: [f32; 2]) {
        let previous = GameState::with_teams(1, 1);
        assert_close(
            &[0, 1].map(|car| reward.earned(car, &previous, state)),
            &expected,
        );
    }

    #[test]
    fn a_shot_pays_the_attacker_and_costs_the_defender() {
        let directed = Reward::GoalDirectedTouch { full_speed: 2300.0 };
        let mut state = GameState::with_teams(1, 1);
        state.ball.position.z = ORANGE_GOAL.z;
        state.ball.linear_velocity.y = 1150.0;
        assert_earned(directed, &state, [0.0, 0.0]);
        state.cars.iter_mut().for_each(|car| car.ball_touches = 2);
        assert_earned(Reward::Touch, &state, [1.0, 1.0]);
        assert_earned(directed, &state, [0.5, -0.5]);
        assert_earned(Reward::Shot { seconds: 5.0 }, &state, [1.0, 0.0]);
        assert_earned(Reward::Goal, &state, [0.0, 0.0]);
        state.ball.position.y = 5216.0;
        assert_earned(Reward::Goal, &state, [1.0, -1.0]);
        assert_earned(Reward::Concede, &state, [0.0, 1.0]);
    }

    #[test]
    fn a_demolished_car_earns_nothing_for_its_motion() {
        let mut state = GameState::with_teams(1, 1);
        for car in &mut state.cars {
            car.physics = Body::at_rest(state.ball.position - Vec3A::X * 500.0, 0.0);
            car.physics.linear_velocity.x = CAR_MAX_SPEED;
            car.wheels_with_contact = Wheels::default();
            car.boost_amount = 100.0;
        }
        state.cars[1].demo_respawn_timer = 2.0;
        for reward in [
            Reward::SpeedToBall {
                allow_negative: true,
            },
            Reward::FaceBall,
            Reward::InAir,
            Reward::BoostKept { exponent: 0.5 },
        ] {
            assert_earned(reward, &state, [1.0, 0.0]);
        }
    }

    #[test]
    fn both_teams_are_paid_from_what_was_earned_and_not_from_each_others_pay() {
        let term = Term {
            reward: Reward::Hook,
            weight: 2.0,
            zero_sum: true,
            team_spirit: 0.5,
        };
        let mut values = [4.0, 0.0, 1.0];
        term.pay(&GameState::with_teams(2, 1), &mut values, 1);
        assert_close(&values, &[4.0, 0.0, -2.0]);
        let mut alone = [3.0];
        term.pay(&GameState::with_teams(0, 1), &mut alone, 1);
        assert_close(&alone, &[6.0]);
    }
}
