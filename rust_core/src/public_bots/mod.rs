//! What Element, Necto and Nexto do besides running their networks: they observe, and follow scripts at kickoffs.

pub mod kickoffs;
pub mod observations;
pub mod speed_flip;

use serde::Deserialize;

/// The ticks between the decisions of each.
pub const TICK_SKIP: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PublicBot {
    Element,
    Necto,
    Nexto,
}
