//! What a native match plays. Python's `Task` declares and validates the settings; this trusts them.
//!
//! A hook appears here only as a place that Python fills.

pub mod actions;
pub mod ends;
pub mod lookup_table;
pub mod observations;
pub mod rewards;
pub mod starts;
pub mod symmetry;

use serde::Deserialize;

use crate::{
    physics::BoostRules,
    rows::Widths,
    scoreboard::Scoreboard,
    state::{Car, Config, Controls, GameState, Hitbox},
};

#[derive(Clone, Debug, Deserialize)]
pub struct Task {
    pub tick_skip: u32,
    /// The ticks of each step that still have the previous controls.
    pub action_delay: u32,
    /// Joined end to end.
    pub observations: Vec<observations::Observation>,
    /// Whether a symmetric part stands beside others, which then see the same reflection.
    pub reflects_all_parts: bool,
    pub action: actions::Action,
    /// The reward's terms, and then those that only judge success.
    pub terms: Vec<rewards::Term>,
    pub rewarded_terms: usize,
    pub starts: Vec<starts::WeightedStart>,
    pub ends: Vec<ends::End>,
    /// Each car draws one for each episode.
    pub hitboxes: Vec<Hitbox>,
    #[serde(flatten)]
    pub config: Config,
    #[serde(flatten)]
    pub boost_rules: BoostRules,
}

impl Task {
    /// The controls for an action that was chosen on seeing `car`.
    pub fn controls(&self, action: &[f32], car: &Car) -> Controls {
        let controls = self.action.controls(action);
        let is_symmetric = self
            .observations
            .iter()
            .any(observations::Observation::is_symmetric);
        if is_symmetric && symmetry::is_reflected(car) {
            symmetry::reflected_controls(controls)
        } else {
            controls
        }
    }

    /// The scoreboard that an episode begins with.
    pub fn new_game(&self) -> Scoreboard {
        let timed = self.ends.iter().find_map(|end| match end.condition {
            ends::Condition::Game { seconds, .. } => Some(Scoreboard::timed(seconds)),
            _ => None,
        });
        timed.unwrap_or_default()
    }

    /// The widths of the first car's rows. Python has made sure that every car's are the same.
    pub fn widths(&self, state: &GameState) -> Widths {
        Widths {
            action: self.action.width(),
            observation: self
                .observations
                .iter()
                .map(|part| part.size(state, 0))
                .sum(),
            mask: self.action.mask_width(),
            terms: self.terms.len(),
        }
    }
}
