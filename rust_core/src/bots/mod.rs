//! The built-in bots. Each is a function of the state alone, so one serves any number of cars.

mod simple;
mod sweeper;

use fastrand::Rng;
use serde::Deserialize;

use crate::{
    state::{Controls, GameState},
    task::lookup_table::RLGYM_TABLE,
};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bot {
    Idle,
    Random,
    Chaser,
    Striker,
    Sweeper,
}

impl Bot {
    /// What `car` does for the next eight ticks.
    pub fn controls(self, state: &GameState, car: usize, rng: &mut Rng) -> Controls {
        let team = state.cars[car].team;
        let (body, ball) = (
            state.cars[car].physics.seen_by(team),
            state.ball.seen_by(team),
        );
        match self {
            Self::Idle => Controls::default(),
            Self::Random => RLGYM_TABLE.actions()[rng.usize(..RLGYM_TABLE.actions().len())],
            Self::Chaser => simple::chaser(&body, &ball),
            Self::Striker => simple::striker(&body, &ball),
            Self::Sweeper => sweeper::controls(state, car),
        }
    }
}
