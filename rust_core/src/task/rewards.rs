//! Reward terms, before their weights. docs/tasks.md gives each one's range.

use glam::Vec3A;
use serde::{Deserialize, Serialize};

use crate::{
    field::{BALL_MAX_SPEED, CAR_MAX_SPEED},
    state::{Body, Car, GameState},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reward {
    Goal,
    Touch,
    GoalDirectedTouch,
    SpeedToBall,
    FaceBall,
    BallToGoal,
    InAir,
}

impl Reward {
    /// What `car` earns for the step that took the ball from `ball_before` and led to `state`.
    pub fn earned(self, car: &Car, state: &GameState, ball_before: &Body) -> f32 {
        let ball = &state.ball;
        let to_ball = || direction(&car.physics, ball.position);
        let to_goal = || direction(ball, car.team.target());
        match self {
            Self::Goal => match state.scoring_team() {
                Some(team) if team == car.team => 1.0,
                Some(_) => -1.0,
                None => 0.0,
            },
            Self::Touch => (car.ball_touches > 0).into(),
            Self::GoalDirectedTouch if car.ball_touches > 0 => {
                let change = ball.linear_velocity - ball_before.linear_velocity;
                (change.dot(to_goal()) / CAR_MAX_SPEED).clamp(-1.0, 1.0)
            }
            Self::BallToGoal => ball.linear_velocity.dot(to_goal()) / BALL_MAX_SPEED,
            // A wreck keeps its last velocity and heading, which must earn nothing.
            Self::SpeedToBall if !car.is_demoed() => {
                car.physics.linear_velocity.dot(to_ball()) / CAR_MAX_SPEED
            }
            Self::FaceBall if !car.is_demoed() => car.physics.forward().dot(to_ball()),
            Self::InAir if !car.is_demoed() => (!car.on_ground()).into(),
            Self::GoalDirectedTouch | Self::SpeedToBall | Self::FaceBall | Self::InAir => 0.0,
        }
    }
}

fn direction(from: &Body, to: Vec3A) -> Vec3A {
    (to - from.position).normalize_or_zero()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::field::ORANGE_GOAL;

    fn assert_earned(reward: Reward, state: &GameState, expected: [f32; 2]) {
        for (car, expected) in state.cars.iter().zip(expected) {
            let earned = reward.earned(car, state, &Body::default());
            assert!((earned - expected).abs() < 1e-6, "{reward:?} gave {earned}");
        }
    }

    #[test]
    fn a_shot_pays_the_attacker_and_costs_the_defender() {
        let mut state = GameState::blank(1);
        state.ball.position.z = ORANGE_GOAL.z;
        state.ball.linear_velocity.y = 1150.0;
        assert_earned(Reward::GoalDirectedTouch, &state, [0.0, 0.0]);
        state.cars.iter_mut().for_each(|car| car.ball_touches = 2);
        assert_earned(Reward::Touch, &state, [1.0, 1.0]);
        assert_earned(Reward::GoalDirectedTouch, &state, [0.5, -0.5]);
        assert_earned(Reward::Goal, &state, [0.0, 0.0]);
        state.ball.position.y = 5216.0;
        assert_earned(Reward::Goal, &state, [1.0, -1.0]);
    }

    #[test]
    fn a_demolished_car_earns_nothing_for_its_motion() {
        let mut state = GameState::blank(1);
        for car in &mut state.cars {
            car.physics = Body::at_rest(state.ball.position - Vec3A::X * 500.0, 0.0);
            car.physics.linear_velocity.x = CAR_MAX_SPEED;
            car.wheels_with_contact = [false; 4];
        }
        state.cars[1].demo_respawn_timer = 2.0;
        for reward in [Reward::SpeedToBall, Reward::FaceBall, Reward::InAir] {
            assert_earned(reward, &state, [1.0, 0.0]);
        }
    }
}
