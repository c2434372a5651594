//! A task's parts on one match's records, for their RLGym twins.

use pyo3::prelude::*;

use super::{invalid, parse};
use crate::{
    record,
    task::{ends, rewards::Term},
};

/// What a term pays each car. `earned` stands in for the term's own reward, where that is a hook.
#[pyfunction]
pub fn pay(
    term: &str,
    previous: &[u8],
    state: &[u8],
    earned: Option<Vec<f32>>,
) -> PyResult<Vec<f32>> {
    let term: Term = parse(term)?;
    let [previous, state] = [previous, state].map(|bytes| record::read(bytes).map_err(invalid));
    let (previous, state) = (previous?, state?);
    if previous.cars.len() != state.cars.len() {
        return Err(invalid("the two states have different cars"));
    }
    let earn = |car| term.reward.earned(car, &previous, &state);
    let mut values = earned.unwrap_or_else(|| (0..state.cars.len()).map(earn).collect());
    term.pay(&state, &mut values, 1);
    Ok(values)
}

#[pyfunction]
pub fn ball_landed(previous: &[u8], state: &[u8]) -> PyResult<bool> {
    let read = |bytes| record::read(bytes).map_err(invalid);
    Ok(ends::ball_landed(&read(previous)?, &read(state)?))
}
