//! Native matches, for Python. Tasks cross as JSON, states as records, and steps in NumPy arrays.

use std::path::PathBuf;

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArrayDyn, PyReadwriteArray1, PyReadwriteArray2};
use pyo3::{exceptions::PyOSError, prelude::*};

use super::{invalid, parse, starts};
use crate::{
    batch::{Batch, Fault},
    physics, record,
    rows::{Rows, Widths},
    state_check::check,
    task::{Task, starts::pass_on_tables},
};

pyo3::import_exception!(rlgym_sb3.common.errors, MatchError);

#[pyfunction]
pub fn load_meshes(folder: PathBuf) -> PyResult<()> {
    Ok(physics::load_meshes(&folder)?)
}

#[pyfunction]
pub fn record_layout() -> [(Vec<record::Field>, usize); 2] {
    record::layout()
}

/// The first of these records of `cars` cars that the physics would refuse, and why.
#[pyfunction]
pub fn first_flaw(records: &[u8], cars: usize) -> Option<(usize, String)> {
    let flaw = |record| {
        record::read(record)
            .and_then(|state| check(&state, |car| format!("car {car}")))
            .err()
    };
    let mut records = records.chunks(record::size(cars)).enumerate();
    records.find_map(|(index, record)| Some((index, flaw(record)?)))
}

/// The arrays of Python's `Buffers`.
#[derive(FromPyObject)]
struct Buffers<'py> {
    actions: PyReadonlyArrayDyn<'py, f32>,
    controls: PyReadonlyArrayDyn<'py, f32>,
    holds: PyReadwriteArray1<'py, u32>,
    delays: PyReadonlyArray1<'py, i32>,
    observations: PyReadwriteArray2<'py, f32>,
    terminal_observations: PyReadwriteArray2<'py, f32>,
    action_masks: PyReadwriteArray2<'py, bool>,
    reward_terms: PyReadwriteArray2<'py, f32>,
    rewards: PyReadwriteArray1<'py, f32>,
    terminated: PyReadwriteArray1<'py, bool>,
    truncated: PyReadwriteArray1<'py, bool>,
    leads: PyReadwriteArray1<'py, i32>,
}

impl Buffers<'_> {
    fn rows(&mut self, widths: Widths) -> PyResult<Rows<'_>> {
        Ok(Rows {
            widths,
            actions: self.actions.as_slice()?,
            controls: self.controls.as_slice()?.as_chunks().0,
            holds: self.holds.as_slice_mut()?,
            delays: self.delays.as_slice()?,
            observations: self.observations.as_slice_mut()?,
            terminal_observations: self.terminal_observations.as_slice_mut()?,
            action_masks: self.action_masks.as_slice_mut()?,
            reward_terms: self.reward_terms.as_slice_mut()?,
            rewards: self.rewards.as_slice_mut()?,
            terminated: self.terminated.as_slice_mut()?,
            truncated: self.truncated.as_slice_mut()?,
            leads: self.leads.as_slice_mut()?,
            records: None,
        })
    }
}

impl From<Fault> for PyErr {
    fn from(fault: Fault) -> Self {
        MatchError::new_err((fault.match_number, fault.cause))
    }
}

#[pyclass(module = "rlgym_sb3._core")]
pub struct Matches(Batch);

#[pymethods]
impl Matches {
    #[new]
    fn new(
        py: Python,
        task: &str,
        matches: Vec<(usize, usize, u64)>,
        threads: usize,
        tables: Vec<starts::Tables>,
    ) -> PyResult<Self> {
        let mut task: Task = parse(task)?;
        starts::lend(&mut task.starts, tables);
        py.detach(|| Batch::new(task, &matches, threads))
            .map(Self)
            .map_err(|error| PyOSError::new_err(format!("cannot start {threads} threads: {error}")))
    }

    fn set_task(&mut self, task: &str) -> PyResult<()> {
        let mut before = std::mem::replace(&mut self.0.task, parse(task)?);
        pass_on_tables(&mut before.starts, &mut self.0.task.starts);
        Ok(())
    }

    /// The size of each part of the observation.
    fn observation_sizes(&self) -> Vec<usize> {
        let state = self.0.matches()[0].state();
        self.0
            .task
            .observations
            .iter()
            .map(|part| part.size(state, 0))
            .collect()
    }

    fn mask_size(&self) -> usize {
        self.0.widths().mask
    }

    fn reset(&mut self, py: Python, seeds: Option<Vec<u64>>, mut buffers: Buffers) -> PyResult<()> {
        let rows = buffers.rows(self.0.widths())?;
        Ok(py.detach(|| self.0.reset(seeds.as_deref(), rows))?)
    }

    fn step(&mut self, py: Python, mut buffers: Buffers) -> PyResult<()> {
        let rows = buffers.rows(self.0.widths())?;
        Ok(py.detach(|| self.0.step(rows))?)
    }

    fn lead_in(&mut self, py: Python, mut buffers: Buffers) -> PyResult<()> {
        let rows = buffers.rows(self.0.widths())?;
        Ok(py.detach(|| self.0.lead_in(rows))?)
    }

    fn play(
        &mut self,
        py: Python,
        mut buffers: Buffers,
        mut records: PyReadwriteArray1<u8>,
    ) -> PyResult<()> {
        let rows = Rows {
            records: Some(records.as_slice_mut()?),
            ..buffers.rows(self.0.widths())?
        };
        Ok(py.detach(|| self.0.play(rows))?)
    }

    fn settle(&mut self, py: Python, mut buffers: Buffers) -> PyResult<()> {
        let rows = buffers.rows(self.0.widths())?;
        Ok(py.detach(|| self.0.settle(rows))?)
    }

    /// Blue's totals and then orange's, for each of these matches.
    fn play_totals<'py>(&self, py: Python<'py>, numbers: Vec<usize>) -> Bound<'py, PyArray1<f64>> {
        let totals = |&number: &usize| self.0.matches()[number].counter.totals;
        PyArray1::from_iter(py, numbers.iter().flat_map(totals).flatten())
    }

    /// The index of the start that opened each of these matches' episodes.
    fn starts(&self, numbers: Vec<usize>) -> Vec<usize> {
        numbers
            .iter()
            .map(|&number| self.0.matches()[number].start)
            .collect()
    }

    fn records<'py>(&self, py: Python<'py>, numbers: Vec<usize>) -> Bound<'py, PyArray1<u8>> {
        let states = numbers
            .iter()
            .map(|&number| self.0.matches()[number].state());
        PyArray1::from_vec(
            py,
            states.map(record::to_bytes).collect::<Vec<_>>().concat(),
        )
    }

    /// Takes records of one size, for matches in rising order.
    fn set_records(
        &mut self,
        numbers: Vec<usize>,
        records: &[u8],
        mut buffers: Buffers,
    ) -> PyResult<()> {
        let size = records
            .len()
            .checked_div(numbers.len())
            .ok_or_else(|| invalid("no matches"))?;
        let read = |(match_number, bytes)| match record::read(bytes) {
            Ok(state) => Ok((match_number, state)),
            Err(cause) => Err(Fault {
                match_number,
                cause,
            }),
        };
        let states = numbers.into_iter().zip(records.chunks(size)).map(read);
        let rows = buffers.rows(self.0.widths())?;
        Ok(self.0.set_states(states.collect::<Result<_, _>>()?, rows)?)
    }
}
