//! A bot that attacks and defends. It plans afresh at each decision, and sees the field as blue does.
//!
//! The best-placed car of a team strikes the ball as early as it can: at the goal, or clear of its
//! own. If an opponent will be there well before, it falls back to a post, as its team-mates do.
//! The margins and gains come from a search over duels and saves, so they depend on each other.

mod driving;
mod forecast;
mod jumping;
mod positioning;
mod strike;

use glam::{Vec2, Vec3Swizzles};

use self::{forecast::Forecast, strike::Strike};
use crate::{
    field::{BACK_WALL_Y, GRAVITY},
    state::{Body, Car, Controls, GameState},
};

const OWN_GOAL: Vec2 = Vec2::new(0.0, -BACK_WALL_Y);
/// A car gives up a ball that it would reach this many seconds after an opponent.
const HOPELESS: f32 = 0.86;
/// The ball is contested unless the car leads by this many seconds.
const SAFE_LEAD: f32 = 0.23;
/// A push endangers the goal if it points within this distance of its middle.
const OWN_GOAL_BERTH: f32 = 900.0;

/// One car and the ball, turned so that the car attacks positive y.
struct View {
    car: Car,
    ball: Body,
    forecast: Forecast,
    gravity: f32,
}

impl View {
    fn new(state: &GameState, car: usize) -> Self {
        let mut car = state.cars[car];
        car.physics = car.physics.seen_by(car.team);
        let (ball, gravity) = (state.ball.seen_by(car.team), GRAVITY * state.config.gravity);
        Self {
            car,
            ball,
            forecast: Forecast::new(ball, gravity),
            gravity,
        }
    }

    /// Whether pushing the ball this way would send it at the car's own goal.
    fn is_goalward(&self, push: Vec2) -> bool {
        let to_goal = OWN_GOAL - self.ball.position.xy();
        push.y < 0.0 && push.perp_dot(to_goal).abs() < OWN_GOAL_BERTH * -push.y
    }
}

/// `Controls` by name, with axes that are not yet clamped.
#[derive(Clone, Copy, Debug, Default)]
struct Inputs {
    throttle: f32,
    steer: f32,
    pitch: f32,
    yaw: f32,
    roll: f32,
    jump: bool,
    boost: bool,
    handbrake: bool,
}

impl Inputs {
    fn controls(self) -> Controls {
        [
            self.throttle,
            self.steer,
            self.pitch,
            self.yaw,
            self.roll,
            self.jump.into(),
            self.boost.into(),
            self.handbrake.into(),
        ]
        .map(|value| value.clamp(-1.0, 1.0))
    }
}

pub fn controls(state: &GameState, car: usize) -> Controls {
    decide(state, car).controls()
}

fn decide(state: &GameState, car: usize) -> Inputs {
    let view = View::new(state, car);
    if !view.car.on_ground() || view.car.is_jumping {
        return jumping::fly(&view);
    }
    let rank = positioning::rank(state, car);
    if rank == 0 {
        let strike = Strike::earliest(&view);
        let lateness = strike.ball.seconds - positioning::rival_time(state, &view);
        if lateness < HOPELESS || view.forecast.concedes() {
            return strike.play(&view, lateness > -SAFE_LEAD);
        }
    }
    positioning::cover(state, &view, rank)
}
