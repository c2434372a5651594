//! Rewards for where the ball goes: how far between touches, and how much nearer to a goal.

use glam::DVec3;
use serde::Deserialize;

use super::{Column, Memory, Step};
use crate::{
    field::{BACK_WALL_Y, BALL_RADIUS, CEILING_Z, GOAL_HALF_WIDTH, GOAL_HEIGHT, GOAL_THRESHOLD},
    state::{GameState, Team},
};

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct BallTravel {
    self_to_self: f32,
    self_to_teammate: f32,
    teammate_to_self: f32,
    self_to_opponent: f32,
    opponent_to_self: f32,
    self_to_goal: f32,
    self_to_own_goal: f32,
    integral: bool,
}

impl BallTravel {
    pub fn earn(self, step: &Step, memory: &mut Memory, earned: &mut Column) {
        let (cars, scorer) = (&step.state.cars, step.state.scoring_team());
        let (travel, touched_last) = memory.parts::<f32, u32>(cars.len());
        *travel += self.travel_in(step);
        let touching = || (0..cars.len()).filter(|&car| cars[car].ball_touches > 0);
        let senders = || (0..cars.len()).filter(|&car| touched_last[car] > 0);
        if scorer.is_none() && touching().next().is_none() {
            return;
        }
        // Where several cars touch in one step, each pair of a sender and a receiver has its share.
        let pairs: f32 = senders().flat_map(|_| touching()).map(|_| 1.0).sum();
        let share = *travel / pairs.max(1.0);
        for sender in senders() {
            let team = cars[sender].team;
            for receiver in touching() {
                let (sent, received) = if receiver == sender {
                    (self.self_to_self, 0.0)
                } else if cars[receiver].team == team {
                    (self.self_to_teammate, self.teammate_to_self)
                } else {
                    (self.self_to_opponent, self.opponent_to_self)
                };
                earned[sender] += share * sent;
                earned[receiver] += share * received;
            }
            earned[sender] += match scorer {
                Some(scorer) if scorer == team => share * self.self_to_goal,
                Some(_) => share * self.self_to_own_goal,
                None => 0.0,
            };
        }
        if step.state.was_touched() {
            *travel = 0.0;
            for (touches, car) in touched_last.iter_mut().zip(cars) {
                *touches = car.ball_touches;
            }
        }
    }

    fn travel_in(self, step: &Step) -> f32 {
        let (from, to) = (step.previous.ball.position, step.state.ball.position);
        if self.integral {
            from.distance(to) * from.z.midpoint(to.z) / (BACK_WALL_Y * CEILING_Z / 2.0)
        } else {
            from.distance(to) / (2.0 * BACK_WALL_Y)
        }
    }
}

/// What blue earns from potential-based shaping, and orange loses.
#[expect(clippy::cast_possible_truncation, reason = "it is from -2 to 2")]
pub fn goal_probability_gain(step: &Step, gamma: f64) -> f32 {
    (gamma * blues_advantage(step.state) - blues_advantage(step.previous)) as f32
}

/// From -1 to 1, by how large each goal looks from the ball.
fn blues_advantage(state: &GameState) -> f64 {
    match state.scoring_team() {
        Some(Team::Blue) => 1.0,
        Some(Team::Orange) => -1.0,
        None => {
            let ball = state.ball.position.as_dvec3();
            let [ahead, behind] = [GOAL_THRESHOLD, -GOAL_THRESHOLD].map(|y| goal_view(ball, y));
            (ahead - behind) / (ahead + behind)
        }
    }
}

/// The solid angle of the rectangle through which the ball's centre can enter the goal at `y`.
fn goal_view(ball: DVec3, y: f32) -> f64 {
    let depth = (f64::from(y) - ball.y).abs();
    // Of the rectangle from the point straight ahead to this corner, with a sign.
    let up_to = |x: f32, z: f32| {
        let (x, z) = (f64::from(x) - ball.x, f64::from(z) - ball.z);
        (x * z).atan2(depth * DVec3::new(x, depth, z).length())
    };
    let (side, top) = (GOAL_HALF_WIDTH - BALL_RADIUS, GOAL_HEIGHT - BALL_RADIUS);
    up_to(side, top) - up_to(-side, top) - up_to(side, BALL_RADIUS) + up_to(-side, BALL_RADIUS)
}
