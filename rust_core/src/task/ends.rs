//! When an episode is over.

use serde::Deserialize;

use crate::{
    field::{BALL_RADIUS, GRAVITY, TICKS_PER_SECOND},
    state::GameState,
};

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct End {
    #[serde(flatten)]
    pub condition: Condition,
    pub truncates: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Condition {
    Goal,
    Timeout { seconds: f64 },
    NoTouch { seconds: f64 },
    Game { seconds: f64, max_overtime: f64 },
    FirstTouch,
    BallLanded,
    Hook,
}

/// The ticks that an episode's timeouts have counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    since_start: u32,
    since_touch: u32,
    /// `None` until overtime begins.
    in_overtime: Option<u32>,
}

impl Clock {
    pub fn advance(&mut self, ticks: u32, state: &GameState) {
        self.since_start = self.since_start.saturating_add(ticks);
        self.since_touch = if state.was_touched() {
            0
        } else {
            self.since_touch.saturating_add(ticks)
        };
        let so_far = self.in_overtime.map(|so_far| so_far.saturating_add(ticks));
        self.in_overtime = state.scoreboard.is_overtime.then_some(so_far.unwrap_or(0));
    }
}

impl Condition {
    pub fn is_met(self, previous: &GameState, state: &GameState, clock: Clock) -> bool {
        let seconds_in = |ticks: u32| f64::from(ticks) / f64::from(TICKS_PER_SECOND);
        match self {
            Self::Goal => state.scoring_team().is_some(),
            Self::Timeout { seconds } => seconds_in(clock.since_start) >= seconds,
            Self::NoTouch { seconds } => seconds_in(clock.since_touch) >= seconds,
            Self::Game { max_overtime, .. } => {
                let is_drawn =
                    (clock.in_overtime).is_some_and(|ticks| seconds_in(ticks) >= max_overtime);
                state.scoreboard.is_over || is_drawn
            }
            Self::FirstTouch => state.was_touched(),
            Self::BallLanded => ball_landed(previous, state),
            Self::Hook => false,
        }
    }
}

/// A bounce can come and go within a step, so this also asks where the ball's fall was leading.
pub fn ball_landed(previous: &GameState, state: &GameState) -> bool {
    const ON_THE_FLOOR: f32 = BALL_RADIUS + 5.0;
    let time = state.seconds_since(previous);
    let (height, climb) = (previous.ball.position.z, previous.ball.linear_velocity.z);
    let unhindered = height + climb * time - GRAVITY * state.config.gravity * time * time / 2.0;
    let is_hovering = state.ball.position == previous.ball.position;
    state.ball.position.z < ON_THE_FLOOR
        || (unhindered < BALL_RADIUS && !state.was_touched() && !is_hovering)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_touch_restarts_only_the_no_touch_timeout() {
        let ends = [
            Condition::Timeout { seconds: 2.0 },
            Condition::NoTouch { seconds: 1.0 },
        ];
        let (mut state, mut clock) = (GameState::with_teams(1, 1), Clock::default());
        let mut met_after = |ticks, touches| {
            state.cars[1].ball_touches = touches;
            clock.advance(ticks, &state);
            ends.map(|end| end.is_met(&state, &state, clock))
        };
        assert_eq!(met_after(119, 0), [false, false]);
        assert_eq!(met_after(1, 0), [false, true]);
        assert_eq!(met_after(119, 1), [false, false]);
        assert_eq!(met_after(1, 1), [true, false]);
    }
}
