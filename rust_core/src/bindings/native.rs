//! Native matches, for Python. Tasks and states cross as JSON; steps cross in NumPy arrays.

use std::path::PathBuf;

use numpy::{PyReadonlyArray1, PyReadwriteArray1, PyReadwriteArray2};
use pyo3::{
    exceptions::{PyOSError, PyValueError},
    prelude::*,
};

use crate::{
    batch::{Batch, Fault},
    game::GameCounts,
    physics,
    rows::Rows,
    state::Controls,
    task::actions::LOOKUP_TABLE,
};

pyo3::import_exception!(rlgym_sb3.errors, MatchError);

#[pyfunction]
pub fn load_meshes(folder: PathBuf) -> PyResult<()> {
    Ok(physics::load_meshes(&folder)?)
}

#[pyfunction]
pub fn lookup_table() -> Vec<Controls> {
    LOOKUP_TABLE.clone()
}

/// The arrays of Python's `Buffers`.
#[derive(FromPyObject)]
struct Buffers<'py> {
    actions: PyReadonlyArray1<'py, i64>,
    observations: PyReadwriteArray2<'py, f32>,
    terminal_observations: PyReadwriteArray2<'py, f32>,
    rewards: PyReadwriteArray1<'py, f32>,
    terminated: PyReadwriteArray1<'py, bool>,
    truncated: PyReadwriteArray1<'py, bool>,
}

impl Buffers<'_> {
    fn rows(&mut self) -> PyResult<Rows<'_>> {
        Ok(Rows {
            actions: self.actions.as_slice()?,
            observations: self.observations.as_slice_mut()?,
            terminal_observations: self.terminal_observations.as_slice_mut()?,
            rewards: self.rewards.as_slice_mut()?,
            terminated: self.terminated.as_slice_mut()?,
            truncated: self.truncated.as_slice_mut()?,
        })
    }
}

impl From<Fault> for PyErr {
    fn from(fault: Fault) -> Self {
        MatchError::new_err((fault.match_number, fault.cause))
    }
}

fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

#[pyclass(module = "rlgym_sb3._core")]
pub struct Matches(Batch);

#[pymethods]
impl Matches {
    #[new]
    fn new(py: Python, task: &str, seeds: Vec<u64>, threads: usize) -> PyResult<Self> {
        let task = serde_json::from_str(task).map_err(invalid)?;
        py.detach(|| Batch::new(task, &seeds, threads))
            .map(Self)
            .map_err(|error| PyOSError::new_err(format!("cannot start {threads} threads: {error}")))
    }

    #[getter]
    fn observation_size(&self) -> usize {
        self.0.task().observation_size()
    }

    fn reset(&mut self, py: Python, seeds: Option<Vec<u64>>, mut buffers: Buffers) -> PyResult<()> {
        let rows = buffers.rows()?;
        Ok(py.detach(|| self.0.reset(seeds.as_deref(), rows))?)
    }

    fn step(&mut self, py: Python, mut buffers: Buffers) -> PyResult<()> {
        let rows = buffers.rows()?;
        Ok(py.detach(|| self.0.step(rows))?)
    }

    fn game_counts(&self) -> Vec<GameCounts> {
        self.0.game_counts()
    }

    fn state(&self, number: usize) -> PyResult<String> {
        serde_json::to_string(self.0.state(number)).map_err(invalid)
    }

    fn set_state(&mut self, number: usize, state: &str) -> PyResult<Vec<f32>> {
        let state = serde_json::from_str(state).map_err(invalid)?;
        self.0.set_state(number, state).map_err(invalid)
    }
}
