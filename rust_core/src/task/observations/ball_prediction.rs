//! The `ball_prediction` observation: the ball's trajectory at chosen times.

use serde::Deserialize;

use super::{LINEAR, features::Features};
use crate::{
    state::{Body, Car},
    task::symmetry::reflected_body,
    trajectory::Trajectory,
};

#[derive(Clone, Debug, Deserialize)]
pub struct BallPrediction {
    ticks: Vec<usize>,
    frame: Frame,
    velocities: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Frame {
    Team,
    Car,
    Both,
}

impl BallPrediction {
    pub fn size(&self) -> usize {
        let frames = 1 + usize::from(self.frame == Frame::Both);
        self.ticks.len() * frames * 3 * (1 + usize::from(self.velocities))
    }

    /// With `is_reflected`, `car` is the reflected one. The trajectory is always the real ball's.
    pub fn write(
        &self,
        trajectory: &mut Trajectory,
        is_reflected: bool,
        car: &Car,
        features: &mut Features,
    ) {
        let to_local = car.physics.rotation_mtx.transpose();
        let mut write_motion = |position, velocity| {
            features.vector(position * LINEAR);
            if self.velocities {
                features.vector(velocity * LINEAR);
            }
        };
        for &tick in &self.ticks {
            let motion = trajectory.at(tick);
            let mut ball = Body {
                position: motion.position.as_vec3a(),
                linear_velocity: motion.velocity.as_vec3a(),
                ..Body::default()
            };
            if is_reflected {
                ball = reflected_body(&ball);
            }
            if self.frame != Frame::Car {
                let seen = ball.seen_by(car.team);
                write_motion(seen.position, seen.linear_velocity);
            }
            if self.frame != Frame::Team {
                write_motion(
                    to_local * (ball.position - car.physics.position),
                    to_local * (ball.linear_velocity - car.physics.linear_velocity),
                );
            }
        }
    }
}
