//! `rlgym_sb3._core`: the only module that knows Python. `_core.pyi` describes it.

#![expect(
    clippy::needless_pass_by_value,
    reason = "PyO3 hands arguments over by value"
)]

mod native;
mod workers;

use pyo3::prelude::*;

/// The cores that this process may use, within its affinity and its container's quota.
#[pyfunction]
fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[pymodule(name = "_core")]
mod core {
    #[pymodule_export]
    use super::{
        native::{Matches, load_meshes, lookup_table},
        usable_cores,
        workers::{Segment, Switchboard, WorkerLine},
    };

    #[pymodule_export]
    const OPTIMISED: bool = !cfg!(debug_assertions);
}
