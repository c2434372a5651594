//! `rlgym_sb3._core`: the only module that knows Python. `_core.pyi` describes it.

#![expect(
    clippy::needless_pass_by_value,
    reason = "PyO3 hands arguments over by value"
)]

mod arrays;
mod categorical;
mod drop_ins;
mod game_counter;
mod game_state;
mod native;
mod players;
mod public_bots;
mod referees;
mod sparse_product;
mod starts;
mod streams;
mod sum_tree;
mod twins;
mod worker_loop;
mod workers;

use pyo3::{exceptions::PyValueError, prelude::*};

fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// Settings cross as JSON.
fn parse<T: serde::de::DeserializeOwned>(json: &str) -> PyResult<T> {
    serde_json::from_str(json).map_err(invalid)
}

/// The cores that this process may use, within its affinity and its container's quota.
#[pyfunction]
fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[pymodule(name = "_core")]
mod core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        categorical::pick_choices,
        drop_ins::{Engine, Observer},
        game_counter::GameCounter,
        game_state::{game_state_of, record_of},
        native::{Job, Matches, first_flaw, load_meshes, record_layout},
        players::{Arenas, bot_controls, controls_of, count_scores, masks_of, observations_of},
        public_bots::PublicBotMatches,
        referees::Referees,
        sparse_product::{has_sparse_product, sparse_product},
        starts::{draw_start, mirrored, read_replay, rows_of},
        streams::Streams,
        sum_tree::SumTree,
        twins::{Episodes, ball_landed, pay},
        usable_cores,
        worker_loop::{Turn, step_matches},
        workers::{Segment, Switchboard, WorkerLine},
    };

    #[pymodule_export]
    const OPTIMISED: bool = !cfg!(debug_assertions);

    #[pymodule_export]
    const REPLAY_VERSION: u32 = crate::replay::VERSION;

    #[pymodule_export]
    const PLAY_TOTALS: &[&str] = crate::play_statistics::TOTAL_NAMES;

    #[pymodule_init]
    #[expect(clippy::unnecessary_wraps, reason = "PyO3's signature")]
    fn init(_module: &Bound<PyModule>) -> PyResult<()> {
        // A panic's message reaches the user in an exception. The hook is this library's alone.
        std::panic::set_hook(Box::new(|_| {}));
        Ok(())
    }
}
