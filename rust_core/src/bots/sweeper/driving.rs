//! What a car can do on its wheels, and the controls that take it somewhere.

use glam::{Vec2, Vec3A, Vec3Swizzles};

use super::Inputs;
use crate::{
    field::{BACK_WALL_Y, CAR_MAX_SPEED, GOAL_HALF_WIDTH, SIDE_WALL_X},
    state::{Body, Car},
};

const THROTTLE_TOP_SPEED: f32 = 1410.0;
const THROTTLE_ACCELERATION: f32 = 1600.0;
const BOOST_ACCELERATION: f32 = 992.0;
const BOOST_PER_SECOND: f32 = 33.3;

/// The most that is asked for. With `BOOST_MARGIN`, it sets the speed from which boost is saved.
pub const FLAT_OUT: f32 = 2400.0;
/// A car boosts when it is this much too slow, and brakes when it is this much too fast.
const BOOST_MARGIN: f32 = 320.0;
const BRAKE_MARGIN: f32 = 78.0;
const STEER_GAIN: f32 = 6.0;
const STEER_DAMPING: f32 = 0.26;
/// It boosts within the one angle of its target, and slides beyond the other.
const BOOST_BEARING: f32 = 0.42;
const HANDBRAKE_BEARING: f32 = 2.5;
/// It slows down to tighten a turn, but not below this.
const TURNING_SPEED: f32 = 200.0;
/// Allows for the time that a car takes to begin and end a turn.
const TURN_COST: f32 = 1.1;
const WALL_MARGIN: f32 = 40.0;
const POST_MARGIN: f32 = 80.0;

/// A car that drives flat out in a straight line.
pub struct Sprint {
    distance: f32,
    speed: f32,
    boost: f32,
}

impl Sprint {
    pub fn new(car: &Car) -> Self {
        Self {
            distance: 0.0,
            speed: forward_speed(&car.physics),
            boost: car.boost_amount,
        }
    }

    /// Drives on for a short time, and returns the whole distance so far.
    pub fn run(&mut self, seconds: f32) -> f32 {
        let mut gain = THROTTLE_ACCELERATION * (1.0 - self.speed / THROTTLE_TOP_SPEED).max(0.0);
        if self.boost > 0.0 {
            gain += BOOST_ACCELERATION;
            self.boost -= BOOST_PER_SECOND * seconds;
        }
        self.speed = (self.speed + gain * seconds).min(CAR_MAX_SPEED);
        self.distance += self.speed * seconds;
        self.distance
    }
}

pub fn is_level(body: &Body) -> bool {
    body.up().z > 0.9
}

/// The angle from the car's nose to a spot on the floor, positive to its right. On a wall it leads down.
pub fn bearing(body: &Body, spot: Vec2) -> f32 {
    let way = Vec3A::from(spot.extend(0.0)) - body.position;
    let right = body.rotation_mtx.y_axis;
    way.dot(right).atan2(way.dot(body.forward()))
}

/// What turning towards a spot adds to the straight way there.
pub fn turning_detour(body: &Body, spot: Vec2) -> f32 {
    let turn = bearing(body, spot).abs();
    TURN_COST * turning_radius(forward_speed(body).abs()) * (turn - turn.sin())
}

pub fn drive(body: &Body, target: Vec2, wanted_speed: f32) -> Inputs {
    let target = clear_of_walls(body.position.xy(), target);
    let (bearing, speed) = (bearing(body, target), forward_speed(body));
    // A target inside the turning circle would be orbited for ever.
    let chord = 2.0 * turning_radius(speed) * bearing.sin().abs();
    let is_too_tight = body.position.xy().distance(target) < chord && speed > TURNING_SPEED;
    let shortfall = wanted_speed.min(if is_too_tight {
        TURNING_SPEED
    } else {
        FLAT_OUT
    }) - speed;
    let turn_rate = body.angular_velocity.dot(body.up());
    Inputs {
        // Any reverse throttle brakes in full, so a small excess is coasted off.
        throttle: if shortfall < -BRAKE_MARGIN {
            -1.0
        } else {
            (shortfall / BRAKE_MARGIN).max(0.0)
        },
        steer: STEER_GAIN * bearing - STEER_DAMPING * turn_rate,
        boost: shortfall > BOOST_MARGIN && bearing.abs() < BOOST_BEARING,
        handbrake: bearing.abs() > HANDBRAKE_BEARING && is_level(body),
        ..Inputs::default()
    }
}

fn forward_speed(body: &Body) -> f32 {
    body.linear_velocity.dot(body.forward())
}

/// Two straight lines that roughly follow a car's tightest turn at each speed.
fn turning_radius(speed: f32) -> f32 {
    (0.45 * speed).max(145.0 + 0.28 * speed)
}

/// Keeps a target on the floor, and leads a car that is in a goal out between the posts.
fn clear_of_walls(from: Vec2, target: Vec2) -> Vec2 {
    let floor = Vec2::new(SIDE_WALL_X, BACK_WALL_Y) - WALL_MARGIN;
    let mouth = floor.with_x(GOAL_HALF_WIDTH - POST_MARGIN);
    if target.x.abs() < mouth.x {
        target
    } else if from.y.abs() > BACK_WALL_Y {
        target.clamp(-mouth, mouth)
    } else {
        target.clamp(-floor, floor)
    }
}
