//! Bots that stay on their wheels and never defend. They see the field as blue does.

use glam::{Vec2, Vec3Swizzles};

use crate::{
    field::ORANGE_GOAL,
    state::{Body, Controls},
};

/// Half the width and length of the part of the floor that a striker will drive to.
const REACH: Vec2 = Vec2::new(3900.0, 4900.0);

pub fn chaser(car: &Body, ball: &Body) -> Controls {
    head_for(car, ball.position.xy())
}

/// Aims behind where the ball will be, further behind from afar, and so curves onto the goal.
pub fn striker(car: &Body, ball: &Body) -> Controls {
    let gap = car.position.xy().distance(ball.position.xy());
    let seconds = 0.7 * (gap / 2000.0).min(1.0);
    let meeting = ball.position.xy() + seconds * ball.linear_velocity.xy();
    let shot = (ORANGE_GOAL.xy() - meeting).normalize_or_zero();
    let run_up = (0.4 * gap).clamp(90.0, 1200.0);
    head_for(car, (meeting - run_up * shot).clamp(-REACH, REACH))
}

/// Full throttle, with boost on the straight and the handbrake in a hairpin.
fn head_for(car: &Body, target: Vec2) -> Controls {
    let way = target - car.position.xy();
    let right = car.rotation_mtx.y_axis;
    let bearing = way.dot(right.xy()).atan2(way.dot(car.forward().xy()));
    let steer = (3.0 * bearing).clamp(-1.0, 1.0);
    let (boost, handbrake) = (bearing.abs() < 0.3, bearing.abs() > 1.8);
    [
        1.0,
        steer,
        0.0,
        0.0,
        0.0,
        0.0,
        boost.into(),
        handbrake.into(),
    ]
}
