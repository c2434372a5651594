//! The hot half of `rlgym_sb3`: matches that run without Python, and the link to workers that need it.

pub mod arenas;
pub mod ball_path;
pub mod batch;
#[cfg(feature = "python")]
mod bindings;
pub mod bots;
pub mod field;
pub mod game;
pub mod panics;
pub mod physics;
pub mod play_statistics;
pub mod public_bots;
pub mod record;
pub mod referee;
pub mod replay;
pub mod rows;
pub mod scoreboard;
pub mod shared_memory;
#[cfg(target_arch = "x86_64")]
pub mod sparse_product;
pub mod state;
pub mod state_check;
pub mod sum_tree;
pub mod task;
pub mod trajectory;
