//! The state of a match. Fields have the names and meanings of RLGym's `GameState`.

use glam::{Mat3A, Vec3A};
use serde::{Deserialize, Serialize};

use crate::field::{
    BACK_NET_Y, BALL_RESTING_HEIGHT, CEILING_Z, DOUBLE_JUMP_MAX_DELAY, FLIP_TORQUE_TIME,
    GOAL_THRESHOLD, HALF_TURN, ORANGE_GOAL, PAD_COUNT, SIDE_WALL_X,
};

/// Throttle, steer, pitch, yaw, roll, jump, boost and handbrake.
pub type Controls = [f32; 8];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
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

    /// Why the physics cannot take this body, if it cannot.
    pub fn flaw(&self) -> Option<&'static str> {
        // A hard landing sinks a body a little way into a surface.
        const SLACK: f32 = 50.0;
        let rotation = self.rotation_mtx;
        let lowest = Vec3A::new(-SIDE_WALL_X, -BACK_NET_Y, 0.0) - SLACK;
        let highest = Vec3A::new(SIDE_WALL_X, BACK_NET_Y, CEILING_Z) + SLACK;
        let speeds = self.linear_velocity.length() + self.angular_velocity.length();
        if !(self.position.is_finite() && speeds.is_finite() && rotation.is_finite()) {
            Some("is not finite")
        } else if self.position.clamp(lowest, highest) != self.position {
            Some("is outside the arena")
        } else if !(rotation * rotation.transpose()).abs_diff_eq(Mat3A::IDENTITY, 0.01)
            || rotation.determinant() < 0.0
        {
            Some("has a rotation_mtx that is not a rotation")
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Team {
    #[default]
    Blue,
    Orange,
}

impl Team {
    /// The goal that this team attacks.
    pub fn target(self) -> Vec3A {
        match self {
            Self::Blue => ORANGE_GOAL,
            Self::Orange => ORANGE_GOAL * HALF_TURN,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "RLGym's own fields")]
pub struct Car {
    pub team: Team,
    pub physics: Body,
    /// Contacts with the ball during the last step.
    pub ball_touches: u32,
    pub bump_victim: Option<usize>,
    pub demo_respawn_timer: f32,
    pub wheels_with_contact: [bool; 4],
    pub supersonic_time: f32,
    pub boost_amount: f32,
    pub boost_active_time: f32,
    pub handbrake: f32,
    pub is_jumping: bool,
    pub has_jumped: bool,
    pub is_holding_jump: bool,
    pub jump_time: f32,
    pub has_flipped: bool,
    pub has_double_jumped: bool,
    pub air_time_since_jump: f32,
    pub flip_time: f32,
    pub flip_torque: Vec3A,
    pub is_autoflipping: bool,
    pub autoflip_timer: f32,
    pub autoflip_direction: f32,
}

impl Car {
    pub fn on_ground(&self) -> bool {
        self.wheels_with_contact.iter().filter(|&&on| on).count() >= 3
    }

    pub fn is_demoed(&self) -> bool {
        self.demo_respawn_timer > 0.0
    }

    pub fn is_flipping(&self) -> bool {
        self.has_flipped && self.flip_time < FLIP_TORQUE_TIME
    }

    pub fn can_flip(&self) -> bool {
        let has_flip = !self.has_double_jumped
            && !self.has_flipped
            && self.air_time_since_jump < DOUBLE_JUMP_MAX_DELAY;
        has_flip && !self.on_ground() && !self.is_holding_jump
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GameState {
    pub tick_count: u64,
    pub ball: Body,
    pub cars: Vec<Car>,
    /// Seconds until each pad is back, in the order of RLGym's `BOOST_LOCATIONS`.
    pub boost_pad_timers: Vec<f32>,
}

impl GameState {
    /// Blue cars and then orange ones, on their wheels but not yet placed.
    pub fn blank(team_size: usize) -> Self {
        let car = |team| Car {
            team,
            wheels_with_contact: [true; 4],
            ..Car::default()
        };
        Self {
            tick_count: 0,
            ball: Body::at_rest(Vec3A::Z * BALL_RESTING_HEIGHT, 0.0),
            cars: [Team::Blue, Team::Orange]
                .into_iter()
                .flat_map(|team| std::iter::repeat_n(car(team), team_size))
                .collect(),
            boost_pad_timers: vec![0.0; PAD_COUNT],
        }
    }

    pub fn scoring_team(&self) -> Option<Team> {
        match self.ball.position.y {
            y if y > GOAL_THRESHOLD => Some(Team::Blue),
            y if y < -GOAL_THRESHOLD => Some(Team::Orange),
            _ => None,
        }
    }

    /// The id that RLGym gives this car, such as `orange-0`.
    pub fn agent_id(&self, car: usize) -> String {
        let team = self.cars[car].team;
        let number = self.cars[..car].iter().filter(|c| c.team == team).count();
        match team {
            Team::Blue => format!("blue-{number}"),
            Team::Orange => format!("orange-{number}"),
        }
    }

    /// Refuses a state that would corrupt the physics.
    pub fn check(&self) -> Result<(), String> {
        if self.boost_pad_timers.len() != PAD_COUNT {
            return Err(format!("boost_pad_timers must hold {PAD_COUNT} numbers"));
        }
        if let Some(flaw) = self.ball.flaw() {
            return Err(format!("the ball {flaw}"));
        }
        for (index, car) in self.cars.iter().enumerate() {
            if let Some(flaw) = car.physics.flaw() {
                return Err(format!("agent '{}' {flaw}", self.agent_id(index)));
            }
        }
        Ok(())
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

    #[test]
    fn a_flawed_state_names_the_body() {
        let mut state = GameState::blank(2);
        assert_eq!(state.check(), Ok(()));
        state.cars[3].physics.position.z = 9000.0;
        assert_eq!(
            state.check().unwrap_err(),
            "agent 'orange-1' is outside the arena"
        );
        state.ball.linear_velocity.x = f32::NAN;
        assert_eq!(state.check().unwrap_err(), "the ball is not finite");
    }
}
