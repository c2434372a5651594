//! A task's parts on one match's records, for their RLGym twins.

use numpy::PyArray1;
use pyo3::{prelude::*, pybacked::PyBackedBytes};

use super::{invalid, parse};
use crate::{
    record,
    state::GameState,
    task::{
        ends,
        rewards::{Column, Memory, Step, Term},
    },
};

/// What a term pays each car, and its memory afterwards. `earned` stands in for the term's own
/// reward, where that is a hook.
#[pyfunction]
pub fn pay(
    term: &str,
    previous: &[u8],
    state: &[u8],
    terminated: Vec<bool>,
    memory: Vec<u32>,
    earned: Option<Vec<f32>>,
) -> PyResult<(Vec<f32>, Vec<u32>)> {
    let term: Term = parse(term)?;
    let [previous, state] = [previous, state].map(|bytes| record::read(bytes).map_err(invalid));
    let (previous, state) = (&previous?, &state?);
    let mut values = earned.unwrap_or_else(|| vec![0.0; state.cars.len()]);
    if [previous.cars.len(), terminated.len(), values.len()] != [state.cars.len(); 3] {
        return Err(invalid("the two states have different cars"));
    }
    let mut memory = Memory(memory);
    pay_step(
        &term,
        [previous, state],
        &terminated,
        &mut memory,
        &mut values,
    );
    Ok((values, memory.0))
}

/// Episodes that have been played, on which any term can be tried.
#[pyclass(module = "rlgym_sb3._core")]
pub struct Episodes(Vec<(Vec<GameState>, bool)>);

#[pymethods]
impl Episodes {
    /// Takes each episode's records, and whether its last step terminated it.
    #[new]
    fn new(episodes: Vec<(Vec<PyBackedBytes>, bool)>) -> PyResult<Self> {
        let read = |(records, terminates): (Vec<PyBackedBytes>, bool)| {
            let states = records.iter().map(|bytes| record::read(bytes));
            Ok((states.collect::<Result<_, String>>()?, terminates))
        };
        let episodes: Result<_, String> = episodes.into_iter().map(read).collect();
        episodes.map(Self).map_err(invalid)
    }

    /// What a term pays each car in each step, end to end.
    fn pay<'py>(&self, py: Python<'py>, term: &str) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let term: Term = parse(term)?;
        let (mut paid, mut terminated) = (Vec::new(), Vec::new());
        for (states, terminates) in &self.0 {
            let mut memory = Memory::default();
            for end in 1..states.len() {
                let (first, cars) = (paid.len(), states[end].cars.len());
                paid.resize(first + cars, 0.0);
                terminated.clear();
                terminated.resize(cars, *terminates && end + 1 == states.len());
                let span = [&states[end - 1], &states[end]];
                pay_step(&term, span, &terminated, &mut memory, &mut paid[first..]);
            }
        }
        Ok(PyArray1::from_vec(py, paid))
    }
}

fn pay_step(
    term: &Term,
    [previous, state]: [&GameState; 2],
    terminated: &[bool],
    memory: &mut Memory,
    values: &mut [f32],
) {
    let step = Step {
        previous,
        state,
        terminated,
    };
    term.pay(&step, memory, &mut Column { values, stride: 1 });
}

#[pyfunction]
pub fn ball_landed(previous: &[u8], state: &[u8]) -> PyResult<bool> {
    let read = |bytes| record::read(bytes).map_err(invalid);
    Ok(ends::ball_landed(&read(previous)?, &read(state)?))
}
