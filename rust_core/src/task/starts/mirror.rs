//! Makes up to four states out of one, by the symmetries of the game.

use fastrand::Rng;
use serde::Deserialize;

use crate::{
    state::{GameState, Team},
    task::symmetry::reflected_state,
};

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mirror {
    #[default]
    None,
    Sides,
    Teams,
    Both,
}

impl Mirror {
    /// Makes each of its changes half of the time. `None` takes nothing from `rng`.
    pub fn apply(self, state: &mut GameState, rng: &mut Rng) {
        if matches!(self, Self::Sides | Self::Both) && rng.bool() {
            *state = reflected_state(state);
        }
        let is_even = state.team_size(Team::Blue) == state.team_size(Team::Orange);
        if matches!(self, Self::Teams | Self::Both) && is_even && rng.bool() {
            swap_teams(state);
        }
    }
}

/// Each team then sees what the other saw. Blue's cars are listed first, before and after.
fn swap_teams(state: &mut GameState) {
    state.ball = state.ball.seen_by(Team::Orange);
    state.boost_pad_timers.reverse();
    state.scoreboard.score.reverse();
    for car in &mut state.cars {
        car.physics = car.physics.seen_by(Team::Orange);
        car.team = car.team.other();
    }
    let team_size = state.cars.len() / 2;
    state.cars.rotate_left(team_size);
}
