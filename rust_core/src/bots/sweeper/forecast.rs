//! Where the ball will be if nobody touches it. Unlike `ball_path`, it follows the ball off walls.

use std::f32::consts::FRAC_1_SQRT_2;

use glam::{Vec3A, Vec3Swizzles};

use crate::{
    field::{
        BACK_WALL_Y, BALL_RADIUS, CEILING_Z, CORNER, GOAL_HALF_WIDTH, GOAL_HEIGHT, GOAL_THRESHOLD,
        SIDE_WALL_X,
    },
    state::Body,
};

/// The seconds from one moment to the next, which is also one decision.
pub const STEP: f32 = 1.0 / 15.0;
const MOMENTS: usize = 60;

const DRAG: f32 = 0.03;
const RESTITUTION: f32 = 0.6;
const FRICTION: f32 = 0.35;
/// A solid sphere rolls once it has lost this share of the speed at which its surface slid.
const GRIP: f32 = 2.0 / 7.0;
const INERTIA: f32 = 0.4 * BALL_RADIUS * BALL_RADIUS;
/// The ramps between floor and walls are taken as flat chamfers of this width.
const RAMP: f32 = 110.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub seconds: f32,
    pub position: Vec3A,
    pub velocity: Vec3A,
}

pub struct Forecast {
    moments: [Moment; MOMENTS],
    count: usize,
}

impl Forecast {
    pub fn new(mut ball: Body, gravity: f32) -> Self {
        let (mut moments, mut count) = ([Moment::default(); MOMENTS], 0);
        let mut seconds = 0.0;
        for moment in &mut moments {
            fly(&mut ball, gravity);
            seconds += STEP;
            count += 1;
            let (position, velocity) = (ball.position, ball.linear_velocity);
            *moment = Moment {
                seconds,
                position,
                velocity,
            };
            if position.y.abs() > GOAL_THRESHOLD {
                break;
            }
        }
        Self { moments, count }
    }

    /// At least one. They end early at a goal.
    pub fn moments(&self) -> &[Moment] {
        &self.moments[..self.count]
    }

    pub fn first(&self) -> &Moment {
        &self.moments[0]
    }

    pub fn last(&self) -> &Moment {
        &self.moments[self.count - 1]
    }

    /// Whether the ball ends in blue's goal.
    pub fn concedes(&self) -> bool {
        self.last().position.y < -GOAL_THRESHOLD
    }
}

fn fly(ball: &mut Body, gravity: f32) {
    let before = ball.linear_velocity;
    ball.linear_velocity = before * (1.0 - DRAG * STEP) - Vec3A::Z * gravity * STEP;
    ball.position += (before + ball.linear_velocity) * STEP / 2.0;

    let at = ball.position;
    bounce(ball, Vec3A::Z, at.z);
    bounce(ball, Vec3A::NEG_Z, CEILING_Z - at.z);
    let (inward, out) = (-at.signum(), at.xy().abs());
    let mut wall = |normal: Vec3A, distance: f32| {
        let above_ramp = (distance + at.z - RAMP) * FRAC_1_SQRT_2;
        bounce(ball, (normal + Vec3A::Z) * FRAC_1_SQRT_2, above_ramp);
        bounce(ball, normal, distance);
    };
    wall(inward * Vec3A::X, SIDE_WALL_X - out.x);
    wall(
        inward.with_z(0.0) * FRAC_1_SQRT_2,
        (CORNER - out.x - out.y) * FRAC_1_SQRT_2,
    );
    let margin = BALL_RADIUS / 2.0;
    if out.x > GOAL_HALF_WIDTH - margin || at.z > GOAL_HEIGHT - margin {
        wall(inward * Vec3A::Y, BACK_WALL_Y - out.y);
    }
}

/// Off a plane that is `distance` from the ball's centre, if the ball is sinking into it.
fn bounce(ball: &mut Body, normal: Vec3A, distance: f32) {
    if distance >= BALL_RADIUS {
        return;
    }
    let impact = -ball.linear_velocity.dot(normal);
    if impact <= 0.0 {
        return;
    }
    let arm = -BALL_RADIUS * normal;
    let slide = ball.linear_velocity + impact * normal + ball.angular_velocity.cross(arm);
    let push = (1.0 + RESTITUTION) * impact;
    let rub = (-GRIP * slide).clamp_length_max(FRICTION * push);
    ball.linear_velocity += push * normal + rub;
    ball.angular_velocity += arm.cross(rub) / INERTIA;
    ball.position += (BALL_RADIUS - distance) * normal;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::field::{BALL_RESTING_HEIGHT, GRAVITY};

    fn rolled(x: f32, y: f32) -> Forecast {
        let mut ball = Body::at_rest(Vec3A::new(0.0, -3000.0, BALL_RESTING_HEIGHT), 0.0);
        ball.linear_velocity = Vec3A::new(x, y, 0.0);
        Forecast::new(ball, GRAVITY)
    }

    #[test]
    fn only_a_ball_that_gets_between_the_posts_is_conceded() {
        assert!(rolled(0.0, -2000.0).concedes() && rolled(600.0, -2000.0).concedes());
        assert!(!rolled(1200.0, -2000.0).concedes());
        assert!(!rolled(0.0, -400.0).concedes() && !rolled(0.0, 6000.0).concedes());
    }

    #[test]
    fn the_ball_comes_back_off_a_wall() {
        let forecast = rolled(3000.0, 0.0);
        let mut moments = forecast.moments().iter();
        assert!(moments.all(|ball| ball.position.x < SIDE_WALL_X && ball.position.z > 0.0));
        assert!(forecast.last().velocity.x < 0.0);
    }
}
