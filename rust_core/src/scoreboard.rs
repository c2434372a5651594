//! The score and the clock of a game. Python's `twins/scoreboard.py` counts in the same way.

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::{
    field::TICKS_PER_SECOND,
    state::{GameState, Team},
    task::ends::ball_landed,
};

const USUAL_GAME_TICKS: i32 = 300 * TICKS_PER_SECOND as i32;
const KICKOFF_TICKS: i32 = 5 * TICKS_PER_SECOND as i32;

/// Laid out without gaps, so that it crosses to NumPy as plain bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Scoreboard {
    /// Blue's goals and orange's.
    pub score: [i32; 2],
    /// 0 in overtime.
    pub ticks_left: i32,
    /// How much longer the clock waits for the ball to leave the halfway line.
    pub kickoff_ticks_left: i32,
    pub is_overtime: bool,
    /// Whether the next step begins from a kickoff.
    pub is_kickoff_due: bool,
    pub is_over: bool,
    /// Whether it belongs to a timed game. A player counts any other for itself.
    pub is_timed: bool,
}

impl Default for Scoreboard {
    fn default() -> Self {
        Self {
            score: [0; 2],
            ticks_left: USUAL_GAME_TICKS,
            kickoff_ticks_left: KICKOFF_TICKS,
            is_overtime: false,
            is_kickoff_due: false,
            is_over: false,
            is_timed: false,
        }
    }
}

impl Scoreboard {
    pub fn timed(seconds: f64) -> Self {
        #[expect(clippy::cast_possible_truncation, reason = "a game is at most a day")]
        let ticks_left = (seconds * f64::from(TICKS_PER_SECOND)).round_ties_even() as i32;
        Self {
            ticks_left,
            is_timed: true,
            ..Self::default()
        }
    }

    #[must_use]
    pub fn at_kickoff(self) -> Self {
        Self {
            kickoff_ticks_left: KICKOFF_TICKS,
            ..self
        }
    }

    pub fn is_clock_running(self) -> bool {
        self.kickoff_ticks_left == 0 && (self.ticks_left > 0 || self.is_overtime)
    }

    /// The scoreboard once play has led from `previous` to `state`.
    #[must_use]
    pub fn after(self, previous: &GameState, state: &GameState) -> Self {
        let mut board = self.after_step(previous, state, state.scorer_since(previous));
        board.is_kickoff_due |= state.scoring_team().is_some();
        board
    }

    /// As `after`, where the caller knows better who has scored.
    #[must_use]
    pub fn after_step(
        mut self,
        previous: &GameState,
        state: &GameState,
        scorer: Option<Team>,
    ) -> Self {
        let ticks = state.tick_count.saturating_sub(previous.tick_count);
        let ticks = i32::try_from(ticks).unwrap_or(i32::MAX);
        if self.kickoff_ticks_left > 0 && state.ball.position.y == 0.0 {
            self.kickoff_ticks_left = (self.kickoff_ticks_left - ticks).max(0);
        } else {
            self.kickoff_ticks_left = 0;
            self.ticks_left = (self.ticks_left - ticks).max(0);
        }
        if let Some(team) = scorer {
            self.score[usize::from(team != Team::Blue)] += 1;
        }
        self.is_kickoff_due = scorer.is_some();
        let is_ball_dead =
            || scorer.is_some() || (!self.is_overtime && ball_landed(previous, state));
        if self.is_timed && self.ticks_left == 0 && is_ball_dead() {
            if self.score[0] == self.score[1] {
                (self.is_overtime, self.is_kickoff_due) = (true, true);
            } else {
                self.is_over = true;
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use glam::Vec3A;

    use super::*;

    fn after_a_second(board: Scoreboard, y: f32, z: f32) -> Scoreboard {
        let mut previous = GameState::with_teams(1, 1);
        previous.ball.position.z = 1500.0;
        let mut state = previous.clone();
        (state.tick_count, state.ball.position) = (120, Vec3A::new(0.0, y, z));
        board.after(&previous, &state)
    }

    #[test]
    fn the_clock_waits_for_the_kickoff_and_the_game_for_the_ball_to_land() {
        let board = after_a_second(Scoreboard::timed(1.0), 0.0, 93.0);
        assert_eq!(board.ticks_left, 120);
        let board = after_a_second(board, 100.0, 900.0);
        assert_eq!((board.ticks_left, board.is_overtime), (0, false));
        let board = after_a_second(board, 100.0, 93.0);
        assert!(board.is_overtime && board.is_kickoff_due && !board.is_over);
        assert!(!after_a_second(board, 100.0, 93.0).is_kickoff_due);
        let board = after_a_second(board, -5300.0, 300.0);
        assert_eq!((board.score, board.is_over), ([0, 1], true));
    }
}
