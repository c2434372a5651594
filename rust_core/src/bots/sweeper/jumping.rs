//! Leaving the floor for the ball, and landing again.
//!
//! No plan is kept from take-off: each decision in the air reads the jump's progress from the car.

use glam::{Vec2, Vec3A, Vec3Swizzles};

use super::{Inputs, View, driving::is_level, forecast::Moment};
use crate::state::Body;

/// The highest ball that is worth two jumps.
pub const HIGHEST_BALL: f32 = 480.0;
/// A ball below this is hit without leaving the floor.
pub const LOW_BALL: f32 = 148.0;
/// A ball's height, over the seconds that a jump needs to meet it.
const CLIMB_SPEED: f32 = 390.0;
/// The seconds by which a jump may be early.
const JUMP_SLACK: f32 = 0.15;
/// The seconds ahead in which a jump can matter.
const LONGEST_JUMP: f32 = 1.2;
/// Car and ball meet if their centres come this close, seen from above.
const TOUCH_GAP: f32 = 72.0;
/// The seconds before a contested ball at which a car jumps, to block more and to dodge into it.
const BLOCK_LEAD: f32 = 0.71;

/// How far overhead the ball must be going to pass, for the first jump to be held and for a second.
const HOLD_RISE: f32 = 130.0;
const DOUBLE_JUMP_RISE: f32 = 67.0;
/// A car dodges into a ball that is within these, across and up or down.
const DODGE_GAP: f32 = 330.0;
const DODGE_RISE: f32 = 180.0;

const TURN_GAIN: f32 = 3.0;
const TURN_DAMPING: f32 = 0.6;
/// A car that drifts more slowly than this lands facing roughly as it does.
const SLOW_DRIFT: f32 = 200.0;

/// The seconds from take-off to a ball of this height, or 0 if it needs no jump.
pub fn climb_time(height: f32) -> f32 {
    if height < LOW_BALL {
        0.0
    } else {
        height / CLIMB_SPEED
    }
}

/// Whether the car, coasting from here, meets the ball as a jump brings it to the right height.
pub fn should_take_off(view: &View, is_contested: bool) -> bool {
    if !is_level(&view.car.physics) || view.car.is_holding_jump {
        return false;
    }
    meeting(view, TOUCH_GAP).is_some_and(|ball| {
        let height = ball.position.z;
        if height < LOW_BALL {
            is_contested && ball.seconds < BLOCK_LEAD
        } else {
            height < HIGHEST_BALL && ball.seconds < climb_time(height) + JUMP_SLACK
        }
    })
}

pub fn fly(view: &View) -> Inputs {
    let (car, body) = (&view.car, &view.car.physics);
    let landing = land(body);
    if is_stranded(body) {
        let jump = !car.is_holding_jump;
        return Inputs { jump, ..landing };
    }
    let rise = rise_to_ball(view);
    if car.is_holding_jump || !car.has_flip() {
        let jump = car.is_jumping && rise > HOLD_RISE;
        return Inputs { jump, ..landing };
    }
    let way = view.forecast.first().position - body.position;
    if miss(body, view.forecast.first()).length() < DODGE_GAP
        && way.z.abs() < DODGE_RISE
        && !view.is_goalward(way.xy())
    {
        second_jump(body, way.xy())
    } else if rise > DOUBLE_JUMP_RISE {
        second_jump(body, Vec2::ZERO)
    } else {
        landing
    }
}

/// The first moment at which the coasting car is within `gap` of the ball, seen from above.
pub fn meeting(view: &View, gap: f32) -> Option<&Moment> {
    let moments = view.forecast.moments().iter();
    moments
        .take_while(|ball| ball.seconds < LONGEST_JUMP)
        .find(|ball| miss(&view.car.physics, ball).length() < gap)
}

fn miss(body: &Body, ball: &Moment) -> Vec2 {
    (ball.position - body.position - body.linear_velocity * ball.seconds).xy()
}

/// How far above the falling car the ball will pass, or 0 if it will not come near.
fn rise_to_ball(view: &View) -> f32 {
    let body = &view.car.physics;
    let nearest = meeting(view, TOUCH_GAP).or_else(|| meeting(view, 2.0 * TOUCH_GAP));
    nearest.map_or(0.0, |ball| {
        let mean_climb = body.linear_velocity.z - view.gravity * ball.seconds / 2.0;
        ball.position.z - body.position.z - mean_climb * ball.seconds
    })
}

/// A dodge that way, or straight up if `way` is zero.
fn second_jump(body: &Body, way: Vec2) -> Inputs {
    let nose = body.forward().xy().normalize_or_zero();
    let way = way.normalize_or_zero();
    Inputs {
        pitch: -nose.dot(way),
        yaw: nose.perp_dot(way),
        jump: true,
        ..Inputs::default()
    }
}

/// Lying on its roof, from where a jump rights a car.
fn is_stranded(body: &Body) -> bool {
    body.up().z < -0.9 && body.position.z < 50.0 && body.linear_velocity.z.abs() < 50.0
}

/// Turns the wheels to the floor and the nose along the car's path, so that it lands without a skid.
fn land(body: &Body) -> Inputs {
    let path = (body.linear_velocity + SLOW_DRIFT * body.forward()).with_z(0.0);
    let error = body.up().cross(Vec3A::Z) + body.forward().cross(path.normalize_or_zero());
    let torque = TURN_GAIN * error - TURN_DAMPING * body.angular_velocity;
    let torque = body.rotation_mtx.transpose() * torque;
    Inputs {
        throttle: 1.0,
        pitch: -torque.y,
        yaw: torque.z,
        roll: -torque.x,
        ..Inputs::default()
    }
}
