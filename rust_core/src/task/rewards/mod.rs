//! Reward terms. Python's `tasks/rewards.py` says what each one pays.

mod approach;
mod ball_progress;
mod bumps;
pub mod events;
mod mechanics;
mod memory;

use std::ops::{Index, IndexMut};

use glam::Vec3A;
use serde::Deserialize;

pub use self::memory::Memory;
use crate::{
    ball_path::is_on_target,
    field::{BALL_MAX_SPEED, BALL_RADIUS, CAR_MAX_SPEED, CEILING_Z, PAD_COUNT, pad_position},
    state::{Body, Car, GameState, Team},
};

/// What a reward is paid for.
pub struct Step<'a> {
    pub previous: &'a GameState,
    pub state: &'a GameState,
    /// For each car, whether this step terminates its episode.
    pub terminated: &'a [bool],
}

impl Step<'_> {
    /// Each car's index, and the car before and after.
    fn cars(&self) -> impl Iterator<Item = (usize, &Car, &Car)> {
        let pairs = self.previous.cars.iter().zip(&self.state.cars).enumerate();
        pairs.map(|(index, (before, now))| (index, before, now))
    }

    fn ticks(&self) -> u32 {
        let ticks = (self.state.tick_count).saturating_sub(self.previous.tick_count);
        ticks.try_into().unwrap_or(u32::MAX)
    }

    fn seconds(&self) -> f32 {
        self.state.seconds_since(self.previous)
    }

    fn velocity_change(&self, car: usize) -> f32 {
        let velocity = |state: &GameState| state.cars[car].physics.linear_velocity;
        velocity(self.state).distance(velocity(self.previous))
    }
}

/// One term's value for each car, in a table whose rows are `stride` apart.
pub struct Column<'a> {
    pub values: &'a mut [f32],
    pub stride: usize,
}

impl Index<usize> for Column<'_> {
    type Output = f32;

    fn index(&self, car: usize) -> &f32 {
        &self.values[car * self.stride]
    }
}

impl IndexMut<usize> for Column<'_> {
    fn index_mut(&mut self, car: usize) -> &mut f32 {
        &mut self.values[car * self.stride]
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Term {
    #[serde(flatten)]
    pub reward: Reward,
    pub weight: f32,
    pub zero_sum: bool,
    pub team_spirit: f32,
    pub opponent_scale: f32,
}

impl Term {
    /// Writes what each car is paid. If the reward is a hook, `column` has what each earned.
    pub fn pay(&self, step: &Step, memory: &mut Memory, column: &mut Column) {
        self.reward.earn(step, memory, column);
        let mut means = [0.0; 2];
        if self.zero_sum || self.team_spirit > 0.0 {
            let mut sizes = [0.0_f32; 2];
            for (car, team) in step.state.teams().enumerate() {
                means[team as usize] += column[car];
                sizes[team as usize] += 1.0;
            }
            means = [0, 1].map(|team| means[team] / sizes[team].max(1.0));
        }
        let mean = |team: Team| means[team as usize];
        for (car, team) in step.state.teams().enumerate() {
            let shared = column[car] + self.team_spirit * (mean(team) - column[car]);
            let theirs = if self.zero_sum {
                self.opponent_scale * mean(team.other())
            } else {
                0.0
            };
            column[car] = self.weight * (shared - theirs);
        }
    }
}

/// How a shot or a save is told.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    Forecast,
    Rocketsim,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[rustfmt::skip]
pub enum Reward {
    Goal { concede: f32 },
    Concede,
    Scorer { seconds: f32 },
    Assist { seconds: f32 },
    Shot { seconds: f32, rule: Rule },
    ShotPass { seconds: f32 },
    Save { seconds: f32, rule: Rule },
    EpisodeEnd,
    Touch { count_contacts: bool },
    TouchStrength { full_speed: f32, min_speed: f32 },
    TouchAcceleration { full_speed: f32 },
    GoalDirectedTouch { full_speed: f32 },
    AerialTouch { min_height: f32 },
    Kickoff,
    BallToGoal { allow_negative: bool, target_y: f32, target_z: f32 },
    GoalProbability { gamma: f64 },
    BallTravel(ball_progress::BallTravel),
    SpeedToBall { allow_negative: bool, measure: approach::Measure, while_demolished: bool },
    FaceBall { while_demolished: bool },
    Speed { while_demolished: bool },
    InAir { while_demolished: bool },
    Wavedash(mechanics::Wavedash),
    FlipReset(mechanics::FlipReset),
    AirDribble(mechanics::AirDribble),
    AerialDistance(mechanics::AerialDistance),
    BoostKept { exponent: f32, while_demolished: bool },
    BoostPickup { exponent: f32, pads_only: bool },
    BoostSpent { exponent: f32, while_demolished: bool },
    Bump,
    Bumped,
    BumpStrength,
    Demolition { any_team: bool },
    Demolished { per_attacker: bool },
    Hook,
}

impl Reward {
    /// Writes what each car earns. The rewards with memory, or one answer for all cars, are here.
    #[rustfmt::skip]
    fn earn(&self, step: &Step, memory: &mut Memory, earned: &mut Column) {
        if matches!(self, Self::Hook) {
            return;
        }
        for car in 0..step.state.cars.len() {
            earned[car] = self.earned_by(car, step);
        }
        let mut credit = |car: Option<usize>| car.into_iter().for_each(|car| earned[car] = 1.0);
        match *self {
            Self::Scorer { seconds } => {
                credit(events::goal(step, memory, seconds).map(|goal| goal.car));
            }
            Self::Assist { seconds } => {
                let goal = events::goal(step, memory, events::GOAL_SECONDS);
                credit(goal.and_then(|goal| goal.passer(seconds)));
            }
            Self::Shot { seconds, rule: Rule::Rocketsim } => {
                let shot = events::shots(step, memory, seconds).shot;
                credit(shot.map(|shot| shot.car));
            }
            Self::ShotPass { seconds } => {
                let shot = events::shots(step, memory, events::SHOT_SECONDS).shot;
                credit(shot.and_then(|shot| shot.passer(seconds)));
            }
            Self::Save { seconds, rule: Rule::Rocketsim } => {
                let save = events::shots(step, memory, seconds).save;
                credit(save.map(|save| save.car));
            }
            Self::GoalProbability { gamma } => {
                let gain = ball_progress::goal_probability_gain(step, gamma);
                for (car, team) in step.state.teams().enumerate() {
                    earned[car] = if team == Team::Blue { gain } else { -gain };
                }
            }
            Self::BallTravel(reward) => reward.earn(step, memory, earned),
            Self::Wavedash(reward) => reward.earn(step, memory, earned),
            Self::FlipReset(reward) => reward.earn(step, memory, earned),
            Self::AirDribble(reward) => reward.earn(step, memory, earned),
            Self::AerialDistance(reward) => reward.earn(step, memory, earned),
            Self::Bump => bumps::mark_bumps(step, memory, earned, false),
            Self::Bumped => bumps::mark_bumps(step, memory, earned, true),
            _ => {}
        }
    }

    /// What the car with this index earns from a reward that needs only the step. The others give 0.
    #[rustfmt::skip]
    fn earned_by(&self, index: usize, step: &Step) -> f32 {
        let Step { previous, state, .. } = *step;
        let (before, car, ball) = (&previous.cars[index], &state.cars[index], &state.ball);
        let kick = || ball.linear_velocity - previous.ball.linear_velocity;
        let tank = |car: &Car| (car.boost_amount / 100.0).clamp(0.0, 1.0);
        let touched = car.ball_touches > 0;
        // A wreck keeps its last velocity, heading and boost.
        let counts = |while_demolished: bool| while_demolished || !car.is_demoed();
        let signed = |value: f32, is_allowed: bool| if is_allowed { value } else { value.max(0.0) };
        match *self {
            Self::Goal { concede } => match state.scoring_team() {
                Some(team) if team == car.team => 1.0,
                Some(_) => concede,
                None => 0.0,
            },
            Self::Concede => (state.scoring_team() == Some(car.team.other())).into(),
            Self::Shot { seconds, rule: Rule::Forecast } if touched => {
                let threatens = |state| is_on_target(state, car.team, seconds);
                (threatens(state) && !threatens(previous)).into()
            }
            Self::Save { seconds, rule: Rule::Forecast } if touched => {
                let threatens = |state| is_on_target(state, car.team.other(), seconds);
                (threatens(previous) && !threatens(state)).into()
            }
            Self::EpisodeEnd => step.terminated[index].into(),
            Self::Touch { count_contacts: true } => {
                u16::try_from(car.ball_touches).unwrap_or(u16::MAX).into()
            }
            Self::Touch { .. } => touched.into(),
            Self::TouchStrength { full_speed, min_speed } if touched && kick().length() >= min_speed => {
                (kick().length() / full_speed).min(1.0)
            }
            Self::TouchAcceleration { full_speed } if touched => {
                let share = |ball: &Body| (ball.linear_velocity.length() / full_speed).min(1.0);
                (share(ball) - share(&previous.ball)).max(0.0)
            }
            Self::GoalDirectedTouch { full_speed } if touched => {
                (kick().dot(direction(ball, car.team.target())) / full_speed).clamp(-1.0, 1.0)
            }
            Self::AerialTouch { min_height } if touched && !car.on_ground() && ball.position.z >= min_height => {
                ball.position.z / CEILING_Z
            }
            Self::Kickoff if touched => awaits_a_kickoff(&previous.ball).into(),
            Self::BallToGoal { allow_negative, target_y, target_z } => {
                let target = Vec3A::new(0.0, target_y * car.team.target().y.signum(), target_z);
                signed(ball.linear_velocity.dot(direction(ball, target)) / BALL_MAX_SPEED, allow_negative)
            }
            Self::SpeedToBall { allow_negative, measure, while_demolished } if counts(while_demolished) => {
                signed(measure.of(&car.physics, ball), allow_negative)
            }
            Self::FaceBall { while_demolished } if counts(while_demolished) => {
                car.physics.forward().dot(direction(&car.physics, ball.position))
            }
            Self::Speed { while_demolished } if counts(while_demolished) => {
                car.physics.linear_velocity.length() / CAR_MAX_SPEED
            }
            Self::InAir { while_demolished } if counts(while_demolished) => (!car.on_ground()).into(),
            Self::BoostKept { exponent, while_demolished } if counts(while_demolished) => {
                tank(car).powf(exponent)
            }
            Self::BoostPickup { exponent, pads_only }
                if tank(car) > tank(before)
                    && (!pads_only || !before.is_demoed() && took_a_pad(&car.physics, previous, state)) =>
            {
                (tank(car).powf(exponent) - tank(before).powf(exponent)).max(0.0)
            }
            Self::BoostSpent { exponent, while_demolished }
                if tank(car) < tank(before) && (while_demolished || !before.is_demoed()) =>
            {
                tank(before).powf(exponent) - tank(car).powf(exponent)
            }
            Self::BumpStrength => bumps::bump_strength(step, index),
            Self::Demolition { any_team } => {
                let victim = bumps::wrecked_by(step, index);
                victim.is_some_and(|victim| any_team || state.cars[victim].team != car.team).into()
            }
            Self::Demolished { per_attacker: true } if bumps::is_wrecked(step, index) => {
                let names_it = |other: &Car| f32::from(other.bump_victim.get() == Some(index));
                state.cars.iter().map(names_it).sum()
            }
            Self::Demolished { .. } => bumps::is_wrecked(step, index).into(),
            _ => 0.0,
        }
    }
}

/// Whether the ball rests on the floor, as near to the centre spot as a shifted kickoff leaves it.
fn awaits_a_kickoff(ball: &Body) -> bool {
    const LIMITS: Vec3A = Vec3A::new(400.0, 400.0, BALL_RADIUS + 5.0);
    ball.position.abs().cmple(LIMITS).all() && ball.linear_velocity.truncate().length() < 1e-3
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

    fn paid(term: &Term, state: &GameState, values: &mut [f32]) {
        let step = Step {
            previous: &GameState::blank(state.teams()),
            state,
            terminated: &[],
        };
        let mut column = Column { values, stride: 1 };
        term.pay(&step, &mut Memory::default(), &mut column);
    }

    fn plain(reward: Reward) -> Term {
        Term {
            reward,
            weight: 1.0,
            zero_sum: false,
            team_spirit: 0.0,
            opponent_scale: 1.0,
        }
    }

    fn assert_earned(reward: &str, state: &GameState, expected: [f32; 2]) {
        let reward = serde_json::from_str(&format!(r#"{{"type": {reward}}}"#)).unwrap();
        let mut values = [9.0; 2];
        paid(&plain(reward), state, &mut values);
        assert_close(&values, &expected);
    }

    #[test]
    fn a_shot_pays_the_attacker_and_costs_the_defender() {
        let directed = r#""goal_directed_touch", "full_speed": 2300"#;
        let goal = r#""goal", "concede": -1"#;
        let mut state = GameState::with_teams(1, 1);
        state.ball.position.z = ORANGE_GOAL.z;
        state.ball.linear_velocity.y = 1150.0;
        assert_earned(directed, &state, [0.0, 0.0]);
        state.cars.iter_mut().for_each(|car| car.ball_touches = 2);
        assert_earned(r#""touch", "count_contacts": false"#, &state, [1.0, 1.0]);
        assert_earned(directed, &state, [0.5, -0.5]);
        assert_earned(
            r#""shot", "seconds": 5, "rule": "forecast""#,
            &state,
            [1.0, 0.0],
        );
        assert_earned(goal, &state, [0.0, 0.0]);
        state.ball.position.y = 5216.0;
        assert_earned(goal, &state, [1.0, -1.0]);
        assert_earned(r#""concede""#, &state, [0.0, 1.0]);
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
            r#""speed_to_ball", "allow_negative": true, "measure": "velocity""#,
            r#""face_ball""#,
            r#""speed""#,
            r#""in_air""#,
            r#""boost_kept", "exponent": 0.5"#,
        ] {
            let with = |flag| format!(r#"{reward}, "while_demolished": {flag}"#);
            assert_earned(&with(false), &state, [1.0, 0.0]);
            assert_earned(&with(true), &state, [1.0, 1.0]);
        }
    }

    #[test]
    fn both_teams_are_paid_from_what_was_earned_and_not_from_each_others_pay() {
        let term = Term {
            weight: 2.0,
            zero_sum: true,
            team_spirit: 0.5,
            ..plain(Reward::Hook)
        };
        let mut values = [4.0, 0.0, 1.0];
        paid(&term, &GameState::with_teams(2, 1), &mut values);
        assert_close(&values, &[4.0, 0.0, -2.0]);
        let mut alone = [3.0];
        paid(&term, &GameState::with_teams(0, 1), &mut alone);
        assert_close(&alone, &[6.0]);
    }
}
