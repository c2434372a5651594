//! What a native match plays. Python's `Task` declares and validates the settings; this trusts them.

pub mod actions;
pub mod ends;
pub mod observations;
pub mod rewards;
pub mod starts;

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
pub struct Task {
    pub team_size: usize,
    pub tick_skip: u32,
    pub observation: observations::Observation,
    /// The weight of each term.
    pub rewards: BTreeMap<rewards::Reward, f32>,
    /// The relative frequency of each start.
    pub starts: BTreeMap<starts::Start, f64>,
    #[serde(flatten)]
    pub ends: ends::Ends,
}

impl Task {
    pub fn observation_size(&self) -> usize {
        self.observation.size(2 * self.team_size)
    }
}
