//! A cheap forecast of the ball's flight, for telling shots and saves.

use crate::{
    field::{BACK_WALL_Y, BALL_RADIUS, GOAL_HALF_WIDTH, GOAL_HEIGHT, GOAL_THRESHOLD, GRAVITY},
    state::{GameState, Team},
};

const RESTITUTION: f32 = 0.6;
/// After this many the ball is rolling.
const BOUNCES: usize = 4;

/// Whether the ball, left alone, enters the goal that `attacker` attacks within `seconds`.
/// It allows for gravity and bounces on the floor, and not for drag, spin or walls.
pub fn is_on_target(state: &GameState, attacker: Team, seconds: f32) -> bool {
    let ball = state.ball.seen_by(attacker);
    let (position, velocity) = (ball.position, ball.linear_velocity);
    if position.y > GOAL_THRESHOLD {
        return true;
    }
    if velocity.y * seconds < GOAL_THRESHOLD - position.y {
        return false;
    }
    let time = (BACK_WALL_Y - position.y).max(0.0) / velocity.y;
    let height = height_after(position.z, velocity.z, GRAVITY * state.config.gravity, time);
    // A ball that clips the frame with less than half of its radius still goes in.
    let margin = BALL_RADIUS / 2.0;
    (position.x + velocity.x * time).abs() < GOAL_HALF_WIDTH - margin
        && height < GOAL_HEIGHT - margin
}

fn height_after(height: f32, mut climb: f32, gravity: f32, mut time: f32) -> f32 {
    let mut gap = (height - BALL_RADIUS).max(0.0);
    for _ in 0..BOUNCES {
        let unhindered = gap + climb * time - gravity * time * time / 2.0;
        if unhindered >= 0.0 || gravity <= 0.0 {
            return BALL_RADIUS + unhindered.max(-unhindered * RESTITUTION);
        }
        let impact = (climb * climb + 2.0 * gravity * gap).sqrt();
        time -= (climb + impact) / gravity;
        (gap, climb) = (0.0, impact * RESTITUTION);
    }
    BALL_RADIUS
}

#[cfg(test)]
mod tests {
    use glam::Vec3A;

    use super::*;

    #[test]
    fn a_dropped_ball_bounces_to_a_share_of_its_height() {
        let after = |time| height_after(BALL_RADIUS + 325.0, 0.0, GRAVITY, time) - BALL_RADIUS;
        assert!(after(1.0).abs() < 0.1);
        assert!((after(1.6) - 325.0 * RESTITUTION * RESTITUTION).abs() < 0.1);
        assert!(after(60.0).abs() < 0.1);
    }

    #[test]
    fn a_shot_can_be_wide_high_slow_or_at_the_other_goal() {
        let on_target = |x, y, z| {
            let mut state = GameState::with_teams(1, 1);
            state.ball.position.y = 3120.0;
            state.ball.linear_velocity = Vec3A::new(x, y, z);
            is_on_target(&state, Team::Blue, 2.0)
        };
        assert!(on_target(0.0, 2000.0, 0.0) && on_target(800.0, 2000.0, 700.0));
        assert!(!on_target(900.0, 2000.0, 0.0));
        assert!(!on_target(0.0, 2000.0, 900.0));
        assert!(!on_target(0.0, 1000.0, 0.0));
        assert!(!on_target(0.0, -6000.0, 0.0));
    }
}
