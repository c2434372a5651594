//! When an episode is over.

use serde::Deserialize;

use crate::{field::TICKS_PER_SECOND, state::GameState};

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Ends {
    pub end_on_goal: bool,
    pub timeout: Option<f64>,
    pub no_touch_timeout: Option<f64>,
}

/// The ticks that an episode's timeouts have counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    since_start: u32,
    since_touch: u32,
}

impl Clock {
    pub fn advance(&mut self, ticks: u32, state: &GameState) {
        self.since_start = self.since_start.saturating_add(ticks);
        self.since_touch = if state.cars.iter().any(|car| car.ball_touches > 0) {
            0
        } else {
            self.since_touch.saturating_add(ticks)
        };
    }
}

impl Ends {
    pub fn terminated(&self, state: &GameState) -> bool {
        self.end_on_goal && state.scoring_team().is_some()
    }

    pub fn truncated(&self, clock: Clock) -> bool {
        let reached = |limit: Option<f64>, ticks: u32| {
            limit.is_some_and(|seconds| f64::from(ticks) / f64::from(TICKS_PER_SECOND) >= seconds)
        };
        reached(self.timeout, clock.since_start)
            || reached(self.no_touch_timeout, clock.since_touch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_touch_restarts_only_the_no_touch_timeout() {
        let ends = Ends {
            end_on_goal: true,
            timeout: Some(2.0),
            no_touch_timeout: Some(1.0),
        };
        let (mut state, mut clock) = (GameState::blank(1), Clock::default());
        let mut truncated_after = |ticks, touches| {
            state.cars[1].ball_touches = touches;
            clock.advance(ticks, &state);
            ends.truncated(clock)
        };
        assert!(!truncated_after(119, 0));
        assert!(truncated_after(1, 0));
        assert!(!truncated_after(119, 1));
        assert!(truncated_after(1, 1));
    }
}
