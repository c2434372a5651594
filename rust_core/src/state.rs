//! The state of a match. Fields have the names and meanings of RLGym's `GameState`, which lacks only
//! the scoreboard and each car's controls.

use std::iter::repeat_n;

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};
use glam::{Mat3A, Vec3A};
use serde::Deserialize;

use crate::{
    field::{
        BALL_RESTING_HEIGHT, DOUBLE_JUMP_MAX_DELAY, FLIP_TORQUE_TIME, GOAL_THRESHOLD, HALF_TURN,
        ORANGE_GOAL, PAD_COUNT, TICKS_PER_SECOND,
    },
    scoreboard::Scoreboard,
};

/// Throttle, steer, pitch, yaw, roll, jump, boost and handbrake.
pub type Controls = [f32; 8];

#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Body {
    pub position: Vec3A,
    pub linear_velocity: Vec3A,
    pub angular_velocity: Vec3A,
    /// Its columns are forward, right and up.
    pub rotation_mtx: Mat3A,
}

impl Body {
    pub fn at_rest(position: Vec3A, yaw: f32) -> Self {
        Self {
            position,
            rotation_mtx: Mat3A::from_rotation_z(yaw),
            ..Self::default()
        }
    }

    pub fn forward(&self) -> Vec3A {
        self.rotation_mtx.x_axis
    }

    pub fn up(&self) -> Vec3A {
        self.rotation_mtx.z_axis
    }

    /// The body as a team sees it: both teams attack positive y.
    #[must_use]
    pub fn seen_by(&self, team: Team) -> Self {
        match team {
            Team::Blue => *self,
            Team::Orange => Self {
                position: self.position * HALF_TURN,
                linear_velocity: self.linear_velocity * HALF_TURN,
                angular_velocity: self.angular_velocity * HALF_TURN,
                rotation_mtx: Mat3A::from_diagonal(HALF_TURN.into()) * self.rotation_mtx,
            },
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(i32)]
pub enum Team {
    #[default]
    Blue,
    Orange,
}

impl Team {
    #[must_use]
    pub fn other(self) -> Self {
        match self {
            Self::Blue => Self::Orange,
            Self::Orange => Self::Blue,
        }
    }

    /// The goal that this team attacks.
    pub fn target(self) -> Vec3A {
        match self {
            Self::Blue => ORANGE_GOAL,
            Self::Orange => ORANGE_GOAL * HALF_TURN,
        }
    }
}

/// In the order of RLGym's `hitbox_type`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, NoUninit, CheckedBitPattern)]
#[serde(rename_all = "snake_case")]
#[repr(i32)]
pub enum Hitbox {
    #[default]
    Octane,
    Dominus,
    Plank,
    Breakout,
    Hybrid,
    Merc,
}

/// The index of a car, or -1 for none, as NumPy can read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct CarIndex(i32);

impl CarIndex {
    pub fn new(index: Option<usize>) -> Self {
        Self(index.and_then(|index| index.try_into().ok()).unwrap_or(-1))
    }

    pub fn get(self) -> Option<usize> {
        self.0.try_into().ok()
    }
}

impl Default for CarIndex {
    fn default() -> Self {
        Self::new(None)
    }
}

/// Whether each wheel has contact. It is no array, as bytemuck cannot check one of `bool`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Wheels(bool, bool, bool, bool);

impl Wheels {
    pub fn new([a, b, c, d]: [bool; 4]) -> Self {
        Self(a, b, c, d)
    }

    #[must_use]
    pub fn sides_swapped(self) -> Self {
        Self(self.1, self.0, self.3, self.2)
    }

    pub fn to_array(self) -> [bool; 4] {
        [self.0, self.1, self.2, self.3]
    }
}

/// Laid out without gaps, so that it crosses to NumPy as plain bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Car {
    pub physics: Body,
    pub flip_torque: Vec3A,
    /// What it last chose, even if a delay still holds that back. Zeros in a state that has been set.
    pub controls: Controls,
    pub team: Team,
    pub hitbox: Hitbox,
    /// Contacts with the ball during the last step.
    pub ball_touches: u32,
    pub bump_victim: CarIndex,
    pub demo_respawn_timer: f32,
    pub supersonic_time: f32,
    pub boost_amount: f32,
    pub boost_active_time: f32,
    pub handbrake: f32,
    pub jump_time: f32,
    pub air_time_since_jump: f32,
    pub flip_time: f32,
    pub autoflip_timer: f32,
    pub autoflip_direction: f32,
    pub wheels_with_contact: Wheels,
    pub is_jumping: bool,
    pub has_jumped: bool,
    pub is_holding_jump: bool,
    pub has_flipped: bool,
    pub has_double_jumped: bool,
    pub is_autoflipping: bool,
    pub filler: [u8; 14],
}

impl Car {
    pub fn on_ground(&self) -> bool {
        self.wheels_with_contact
            .to_array()
            .iter()
            .filter(|&&on| on)
            .count()
            >= 3
    }

    pub fn is_demoed(&self) -> bool {
        self.demo_respawn_timer > 0.0
    }

    pub fn is_flipping(&self) -> bool {
        self.has_flipped && self.flip_time < FLIP_TORQUE_TIME
    }

    pub fn has_flip(&self) -> bool {
        !self.has_double_jumped
            && !self.has_flipped
            && self.air_time_since_jump < DOUBLE_JUMP_MAX_DELAY
    }

    pub fn can_flip(&self) -> bool {
        self.has_flip() && !self.on_ground() && !self.is_holding_jump
    }
}

/// RLGym's `GameConfig`. Gravity and consumption are multiples of the game's own.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Pod, Zeroable)]
#[repr(C)]
pub struct Config {
    pub gravity: f32,
    pub boost_consumption: f32,
    pub dodge_deadzone: f32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            gravity: 1.0,
            boost_consumption: 1.0,
            dodge_deadzone: 0.5,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct GameState {
    pub tick_count: u64,
    pub config: Config,
    pub scoreboard: Scoreboard,
    pub ball: Body,
    pub cars: Vec<Car>,
    /// Seconds until each pad is back, in the order of RLGym's `BOOST_LOCATIONS`.
    pub boost_pad_timers: [f32; PAD_COUNT],
}

impl GameState {
    /// Cars of these teams, on their wheels but not yet placed.
    pub fn blank(teams: impl IntoIterator<Item = Team>) -> Self {
        let car = |team| Car {
            team,
            wheels_with_contact: Wheels::new([true; 4]),
            ..Car::default()
        };
        Self {
            tick_count: 0,
            config: Config::default(),
            scoreboard: Scoreboard::default(),
            ball: Body::at_rest(Vec3A::Z * BALL_RESTING_HEIGHT, 0.0),
            cars: teams.into_iter().map(car).collect(),
            boost_pad_timers: [0.0; PAD_COUNT],
        }
    }

    /// Blue cars and then orange ones.
    pub fn with_teams(blue: usize, orange: usize) -> Self {
        Self::blank(repeat_n(Team::Blue, blue).chain(repeat_n(Team::Orange, orange)))
    }

    /// `clone_from`, without its allocation.
    pub fn copy_from(&mut self, other: &Self) {
        let mut cars = std::mem::take(&mut self.cars);
        cars.clone_from(&other.cars);
        *self = Self { cars, ..*other };
    }

    /// Makes a state that has been set read as the physics will hold it: with no events or controls, and a legal tank.
    pub fn tidy(&mut self) {
        self.clear_events();
        for car in &mut self.cars {
            car.controls = Controls::default();
            car.boost_amount = car.boost_amount.clamp(0.0, 100.0);
        }
    }

    pub fn clear_events(&mut self) {
        for car in &mut self.cars {
            car.ball_touches = 0;
            car.bump_victim = CarIndex::default();
        }
    }

    pub fn seconds_since(&self, earlier: &Self) -> f32 {
        let ticks = self.tick_count.saturating_sub(earlier.tick_count);
        f32::from(u16::try_from(ticks).unwrap_or(u16::MAX)) / f32::from(TICKS_PER_SECOND)
    }

    pub fn teams(&self) -> impl Iterator<Item = Team> {
        self.cars.iter().map(|car| car.team)
    }

    pub fn team_size(&self, team: Team) -> usize {
        self.teams().filter(|&other| other == team).count()
    }

    pub fn was_touched(&self) -> bool {
        self.cars.iter().any(|car| car.ball_touches > 0)
    }

    pub fn scoring_team(&self) -> Option<Team> {
        match self.ball.position.y {
            y if y > GOAL_THRESHOLD => Some(Team::Blue),
            y if y < -GOAL_THRESHOLD => Some(Team::Orange),
            _ => None,
        }
    }

    /// The team whose goal has come since `earlier`.
    pub fn scorer_since(&self, earlier: &Self) -> Option<Team> {
        (self.scoring_team()).filter(|_| earlier.scoring_team().is_none())
    }

    /// How messages name a car: by the id that RLGym gives it, as in `agent 'orange-0'`.
    pub fn name_of(&self, car: usize) -> String {
        let team = self.cars[car].team;
        let number = self.cars[..car].iter().filter(|c| c.team == team).count();
        match team {
            Team::Blue => format!("agent 'blue-{number}'"),
            Team::Orange => format!("agent 'orange-{number}'"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orange_sees_the_field_turned_half_a_turn() {
        let body = Body::at_rest(Vec3A::new(1.0, 2.0, 3.0), 0.0);
        let seen = body.seen_by(Team::Orange);
        assert_eq!(seen.position, Vec3A::new(-1.0, -2.0, 3.0));
        assert_eq!((seen.forward(), seen.up()), (Vec3A::NEG_X, Vec3A::Z));
        assert_eq!(seen.seen_by(Team::Orange), body);
    }
}
