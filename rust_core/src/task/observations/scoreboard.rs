//! The `scoreboard` observation: the lead, the time that is left, and whether it is overtime.

use super::features::Features;
use crate::{field::TICKS_PER_SECOND, scoreboard::Scoreboard, state::Team};

pub const SIZE: usize = 3;

const LARGEST_LEAD: f32 = 5.0;
const USUAL_GAME_SECONDS: f32 = 300.0;

#[expect(clippy::cast_precision_loss, reason = "a feature is an f32")]
pub fn write(board: &Scoreboard, team: Team, features: &mut Features) {
    let [ours, theirs] = [team, team.other()].map(|team| board.score[team as usize] as f32);
    features.push([
        ((ours - theirs) / LARGEST_LEAD).clamp(-1.0, 1.0),
        board.ticks_left as f32 / f32::from(TICKS_PER_SECOND) / USUAL_GAME_SECONDS,
        board.is_overtime.into(),
    ]);
}
