//! Choosing when to meet the ball and which way to send it, and driving that approach.

use glam::{Vec2, Vec3Swizzles};

use super::{
    Inputs, OWN_GOAL, View,
    driving::{FLAT_OUT, Sprint, drive, turning_detour},
    forecast::{Moment, STEP},
    jumping::{HIGHEST_BALL, LOW_BALL, climb_time, meeting, should_take_off},
};
use crate::field::BACK_WALL_Y;

/// Shots are aimed within this distance of the middle of the goal.
const AIM_HALF_WIDTH: f32 = 410.0;
/// About what a hit adds to the ball's speed.
const SHOT_SPEED: f32 = 2800.0;
/// Unless it is going in, a higher ball is left to drop.
const SHOT_HEIGHT: f32 = 400.0;
/// This near its own goal, a car takes any hit that sends the ball away.
const DANGER_RADIUS: f32 = 2100.0;
/// The least angle between a clearance and the way into the car's own net.
const CLEARING_ANGLE: f32 = 1.0;
const NET_DEPTH: f32 = 380.0;

/// From the ball's centre to the spot that the car's centre is steered to.
const CONTACT_OFFSET: f32 = 85.0;
/// The distance lost for each second of a jump, in which a car does not speed up.
const CLIMB_COST: f32 = 420.0;
/// A car aims this share of its distance behind the ball, and so curves onto the line of the shot.
const RUN_UP_SHARE: f32 = 0.51;
const LONGEST_RUN_UP: f32 = 920.0;
/// The last of the approach is straight.
const STRAIGHT_IN: f32 = 300.0;
/// With a sharper cut the car is on the wrong side, and swings out by the berth for each radian more.
const WRONG_SIDE_CUT: f32 = 2.3;
const WRONG_SIDE_BERTH: f32 = 770.0;
/// A car cannot turn in the air, so it stays down for a sharper cut.
const JUMP_CUT: f32 = 0.75;
/// The way is never quite straight, so a car that times its arrival goes this much faster.
const HURRY: f32 = 1.1;
/// A car that is about to hit the ball into its own goal within these seconds and this gap swerves.
const SWERVE_LEAD: f32 = 0.29;
const SWERVE_GAP: f32 = 110.0;

pub struct Strike {
    pub ball: Moment,
    /// The way from the car to the ball as they touch.
    push: Vec2,
    /// The angle between `push` and the car's straight way to the ball.
    cut: f32,
}

impl Strike {
    /// The first that the car can be in time for, or else the last chance.
    pub fn earliest(view: &View) -> Self {
        let body = &view.car.physics;
        let highest = if view.forecast.concedes() {
            HIGHEST_BALL
        } else {
            SHOT_HEIGHT
        };
        let mut sprint = Sprint::new(&view.car);
        for &ball in view.forecast.moments() {
            let range = sprint.run(STEP) - CLIMB_COST * climb_time(ball.position.z);
            // Most moments fail here, which spares the trigonometry.
            let least = body.position.xy().distance(ball.position.xy()) - CONTACT_OFFSET;
            if ball.position.z > highest || least > range {
                continue;
            }
            let strike = Self::at(view, ball);
            let contact = strike.contact();
            if body.position.xy().distance(contact) + turning_detour(body, contact) <= range {
                return strike;
            }
        }
        Self::at(view, *view.forecast.last())
    }

    fn at(view: &View, ball: Moment) -> Self {
        let spot = ball.position.xy();
        let approach = (spot - view.car.physics.position.xy()).normalize_or(Vec2::Y);
        let push = if spot.distance(OWN_GOAL) < DANGER_RADIUS {
            clearance(spot, approach)
        } else {
            shot(&ball, approach)
        };
        let cut = approach.angle_to(push).abs();
        Self { ball, push, cut }
    }

    pub fn play(&self, view: &View, is_contested: bool) -> Inputs {
        let body = &view.car.physics;
        let from = body.position.xy();
        // A rolling ball can be hit at any time. One in the air has to be waited for.
        let speed = if self.ball.position.z.max(view.ball.position.z) < LOW_BALL {
            FLAT_OUT
        } else {
            HURRY * from.distance(self.contact()) / self.ball.seconds
        };
        swerve(view).unwrap_or_else(|| Inputs {
            jump: self.cut < JUMP_CUT && should_take_off(view, is_contested),
            ..drive(body, self.waypoint(from), speed)
        })
    }

    fn contact(&self) -> Vec2 {
        self.ball.position.xy() - CONTACT_OFFSET * self.push
    }

    fn waypoint(&self, from: Vec2) -> Vec2 {
        let offset = from - self.contact();
        let run_up = (RUN_UP_SHARE * (offset.length() - STRAIGHT_IN)).clamp(0.0, LONGEST_RUN_UP);
        let berth = WRONG_SIDE_BERTH * (self.cut - WRONG_SIDE_CUT).max(0.0);
        let aside = berth.copysign(self.push.perp_dot(offset));
        self.contact() - run_up * self.push + aside * self.push.perp()
    }
}

/// Steers away from a ball that the car is about to knock into its own goal.
pub fn swerve(view: &View) -> Option<Inputs> {
    let body = &view.car.physics;
    let ball = meeting(view, SWERVE_GAP)?;
    let push = (ball.position - body.position - body.linear_velocity * (ball.seconds - STEP)).xy();
    // A ball that is going in anyway is worth any touch.
    let is_harmful = view.is_goalward(push) && !view.forecast.concedes();
    (is_harmful && ball.seconds < SWERVE_LEAD && ball.position.z < SHOT_HEIGHT).then(|| Inputs {
        throttle: -1.0,
        steer: -body.forward().xy().perp_dot(push).signum(),
        ..Inputs::default()
    })
}

/// The push nearest to `approach` that sends the ball between the posts.
fn shot(ball: &Moment, approach: Vec2) -> Vec2 {
    let push_towards = |x| {
        let way = (Vec2::new(x, BACK_WALL_Y) - ball.position.xy()).normalize_or(Vec2::Y);
        // The ball keeps its sideways speed, which the push has to cancel.
        let drift = ball.velocity.xy().reject_from_normalized(way);
        (way - drift / SHOT_SPEED).normalize_or(Vec2::Y)
    };
    let (first, second) = (push_towards(AIM_HALF_WIDTH), push_towards(-AIM_HALF_WIDTH));
    if first.perp_dot(approach) > 0.0 && approach.perp_dot(second) > 0.0 {
        approach
    } else if first.dot(approach) > second.dot(approach) {
        first
    } else {
        second
    }
}

/// The push nearest to `approach` that keeps the ball out of the car's own net.
fn clearance(spot: Vec2, approach: Vec2) -> Vec2 {
    let inward = (OWN_GOAL - Vec2::Y * NET_DEPTH - spot).normalize_or(Vec2::NEG_Y);
    if inward.dot(approach) < CLEARING_ANGLE.cos() {
        approach
    } else {
        Vec2::from_angle(CLEARING_ANGLE.copysign(inward.perp_dot(approach))).rotate(inward)
    }
}
