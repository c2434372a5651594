//! Refuses a state from outside before it can corrupt the physics.

use glam::{Mat3A, Vec3A};

use crate::{
    field::{
        BACK_NET_Y, BACK_WALL_Y, CEILING_Z, CORNER, GOAL_HALF_WIDTH, GOAL_HEIGHT, SIDE_WALL_X,
    },
    scoreboard::Scoreboard,
    state::{Body, Car, Config, GameState},
};

/// A car's origin is at the bottom of its hitbox, so a hard landing sinks it into the surface.
const CAR_SLACK: f32 = 40.0;
/// Replays park a demolished car out of sight.
const WRECK_SLACK: f32 = 10_000.0;
/// Far above the game's limits, which the physics applies itself, and far below an overflow.
const TOP_SPEED: f32 = 1e6;
const TOP_MULTIPLE: f32 = 100.0;
const TOP_SCORE: i32 = 1_000_000;

/// `name_of` says how a message refers to the car with that index.
pub fn check(state: &GameState, name_of: impl Fn(usize) -> String) -> Result<(), String> {
    check_config(state.config)?;
    check_scoreboard(state.scoreboard)?;
    if !state.boost_pad_timers.iter().all(|timer| timer.is_finite()) {
        return Err("the boost_pad_timers are not finite".into());
    }
    if let Some(flaw) = body_flaw(&state.ball, 0.0) {
        return Err(format!("the ball {flaw}"));
    }
    for (index, car) in state.cars.iter().enumerate() {
        if let Some(flaw) = car_flaw(car, state.cars.len()) {
            return Err(format!("{} {flaw}", name_of(index)));
        }
    }
    Ok(())
}

fn check_config(config: Config) -> Result<(), String> {
    for (name, value) in [
        ("gravity", config.gravity),
        ("boost_consumption", config.boost_consumption),
        ("dodge_deadzone", config.dodge_deadzone),
    ] {
        if !(-TOP_MULTIPLE..=TOP_MULTIPLE).contains(&value) {
            return Err(format!(
                "config.{name} must be within ±{TOP_MULTIPLE}, not {value}"
            ));
        }
    }
    Ok(())
}

fn check_scoreboard(board: Scoreboard) -> Result<(), String> {
    if !board
        .score
        .iter()
        .all(|goals| (0..=TOP_SCORE).contains(goals))
    {
        return Err(format!(
            "the score must be from 0 to {TOP_SCORE}, not {:?}",
            board.score
        ));
    }
    if board.ticks_left < 0 || (board.is_overtime && board.ticks_left > 0) {
        return Err("seconds_left must be 0 or more, and 0 in overtime".into());
    }
    Ok(())
}

fn car_flaw(car: &Car, cars: usize) -> Option<String> {
    let numbers = [
        ("demo_respawn_timer", car.demo_respawn_timer),
        ("supersonic_time", car.supersonic_time),
        ("boost_amount", car.boost_amount),
        ("boost_active_time", car.boost_active_time),
        ("handbrake", car.handbrake),
        ("jump_time", car.jump_time),
        ("air_time_since_jump", car.air_time_since_jump),
        ("flip_time", car.flip_time),
        ("flip_torque", car.flip_torque.length()),
        ("autoflip_timer", car.autoflip_timer),
        ("autoflip_direction", car.autoflip_direction),
    ];
    if let Some((name, value)) = numbers.iter().find(|(_, value)| !is_sane(*value)) {
        return Some(format!("has a {name} of {value}"));
    }
    if car.bump_victim.get().is_some_and(|victim| victim >= cars) {
        return Some("has a bump_victim_id that is no car".into());
    }
    body_flaw(
        &car.physics,
        if car.is_demoed() {
            WRECK_SLACK
        } else {
            CAR_SLACK
        },
    )
}

fn body_flaw(body: &Body, slack: f32) -> Option<String> {
    let vectors = [
        ("position", body.position),
        ("linear_velocity", body.linear_velocity),
        ("angular_velocity", body.angular_velocity),
    ];
    if let Some((name, vector)) = vectors.iter().find(|(_, vector)| !vector.is_finite()) {
        return Some(format!("has a {name} that is not finite: {vector}"));
    }
    if !is_inside(body.position, slack) {
        return Some(format!("is outside the arena, at {}", body.position));
    }
    if let Some((name, vector)) = vectors.iter().find(|(_, vector)| !is_sane(vector.length())) {
        return Some(format!("has a {name} above {TOP_SPEED}: {vector}"));
    }
    let rotation = body.rotation_mtx;
    let is_rotation = (rotation * rotation.transpose()).abs_diff_eq(Mat3A::IDENTITY, 0.01)
        && rotation.determinant() > 0.0;
    (!is_rotation).then(|| "has a rotation_mtx that is not a rotation".into())
}

fn is_sane(value: f32) -> bool {
    value.abs() <= TOP_SPEED
}

/// Whether a point is within the walls or in a goal. The ramps are left to the physics.
fn is_inside(point: Vec3A, slack: f32) -> bool {
    let [x, y, z] = (point.abs() - slack).to_array();
    let on_field = x <= SIDE_WALL_X && y <= BACK_WALL_Y && x + y <= CORNER && z <= CEILING_Z;
    let in_goal = x <= GOAL_HALF_WIDTH && y <= BACK_NET_Y && z <= GOAL_HEIGHT;
    point.z >= -slack && (on_field || in_goal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flawed_state_names_the_body() {
        let flaw = |state: &GameState| check(state, |car| state.name_of(car)).err();
        let mut state = GameState::with_teams(2, 2);
        assert_eq!(flaw(&state), None);
        state.cars[3].physics.position.z = 9000.0;
        assert_eq!(
            flaw(&state).unwrap(),
            "agent 'orange-1' is outside the arena, at [0, 0, 9000]"
        );
        state.ball.linear_velocity.x = f32::NAN;
        assert_eq!(
            flaw(&state).unwrap(),
            "the ball has a linear_velocity that is not finite: [NaN, 0, 0]"
        );
    }

    #[test]
    fn the_arena_has_corners_and_goals() {
        let inside = |x, y, z| is_inside(Vec3A::new(x, y, z), 0.0);
        assert!(inside(4000.0, 4000.0, 2000.0) && inside(-800.0, -5900.0, 600.0));
        assert!(!inside(4000.0, 4100.0, 100.0), "behind a corner");
        assert!(!inside(1000.0, 5200.0, 100.0), "beside a goal");
        assert!(!inside(0.0, -5200.0, 700.0), "above a goal");
        assert!(!inside(0.0, 0.0, -1.0), "under the floor");
    }
}
