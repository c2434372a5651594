//! The loop over a worker's RLGym envs, which is all that a worker adds to their cost.
//!
//! An env leaves the processor's caches cold, which makes each line of Python after it dear. So the
//! usual result is taken here, and only any other goes to `RLGymMatch.take_step`.

use numpy::{
    Element, PyArray1, PyArrayMethods, PyReadwriteArray1, PyReadwriteArray2, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::{
    intern,
    prelude::*,
    types::{PyDict, PyIterator, PyList},
};

use super::streams::Streams;

type Object<'py> = Bound<'py, PyAny>;
type Unusual<'py> = Vec<(Object<'py>, bool)>;

/// Python's `LoopArrays`.
#[derive(FromPyObject)]
pub struct Arrays<'py> {
    running_match: PyReadwriteArray1<'py, i64>,
    observations: Option<PyReadwriteArray2<'py, f32>>,
    rewards: PyReadwriteArray1<'py, f32>,
}

/// Steps each `(number, match, streams)`, with an action from `actions` for each of its agents.
/// Returns `(match, has ended)` for each whose result was unusual, and so may not be finite, and
/// every tapped term's weighted value for each agent.
/// After an exception, `running_match` still says whose it was.
#[pyfunction]
pub fn step_matches<'py>(
    py: Python<'py>,
    matches: &Bound<'py, PyList>,
    mut actions: Bound<'py, PyIterator>,
    mut arrays: Arrays<'py>,
) -> PyResult<(Unusual<'py>, Bound<'py, PyArray1<f64>>)> {
    let (mut unusual, mut terms) = (Vec::new(), Vec::new());
    for entry in matches {
        let (number, game, streams): (i64, Object, Bound<Streams>) = entry.extract()?;
        arrays.running_match.as_slice_mut()?[0] = number;
        streams.try_borrow()?.enter(py)?;
        let outcome = step(&game, &mut actions, &mut arrays, &mut terms);
        streams.try_borrow_mut()?.leave(py)?;
        unusual.extend(outcome?.map(|is_over| (game, is_over)));
    }
    arrays.running_match.as_slice_mut()?[0] = -1;
    Ok((unusual, PyArray1::from_vec(py, terms)))
}

/// For an unusual result, returns whether the episode is over.
fn step<'py>(
    game: &Object<'py>,
    actions: &mut Bound<'py, PyIterator>,
    arrays: &mut Arrays<'py>,
    terms: &mut Vec<f64>,
) -> PyResult<Option<bool>> {
    let py = game.py();
    let agents = game.getattr(intern!(py, "agents"))?.cast_into::<PyList>()?;
    let by_agent = PyDict::new(py);
    for (agent, action) in agents.iter().zip(actions) {
        by_agent.set_item(agent, action?)?;
    }
    let stepper = game.getattr(intern!(py, "stepper"))?;
    let result = stepper.call_method1(intern!(py, "step"), (by_agent,))?;

    let first_row: Option<usize> = game.getattr(intern!(py, "usual_first_row"))?.extract()?;
    let is_taken = first_row.and_then(|row| take_usual(&result, &agents, row, arrays));
    let is_over = match is_taken {
        Some(()) => None,
        None => Some((game.call_method1(intern!(py, "take_step"), (result,))?).is_truthy()?),
    };
    overhear(&game.getattr(intern!(py, "taps"))?, &agents, terms)?;
    game.call_method0(intern!(py, "measure_step"))?;
    Ok(is_over)
}

/// Writes a result that has a finite vector and a finite number for each agent, and no end.
fn take_usual(
    result: &Object,
    agents: &Bound<PyList>,
    first_row: usize,
    arrays: &mut Arrays,
) -> Option<()> {
    type Dict<'py> = Bound<'py, PyDict>;
    let (observed, earned, terminated, truncated): (Dict, Dict, Dict, Dict) =
        result.extract().ok()?;
    let observations = arrays.observations.as_mut()?;
    let width = observations.shape()[1];
    (observed.len() == agents.len()).then_some(())?;
    for (row, agent) in (first_row..).zip(agents) {
        let [observation, reward, is_ended, is_cut] =
            [&observed, &earned, &terminated, &truncated].map(|dict| dict.get_item(&agent).ok()?);
        let reward = reward?;
        let is_array = reward.is_instance_of::<PyUntypedArray>();
        if is_array || is_ended?.is_truthy().ok()? || is_cut?.is_truthy().ok()? {
            return None;
        }
        let reward = reward.extract().ok().filter(|own: &f32| own.is_finite())?;
        arrays.rewards.as_slice_mut().ok()?[row] = reward;
        let row = &mut observations.as_slice_mut().ok()?[row * width..][..width];
        let observation = observation?;
        #[expect(clippy::cast_possible_truncation, reason = "rows are float32")]
        copy(&observation, row, |value: f64| value as f32)
            .or_else(|| copy(&observation, row, |value: f32| value))?;
        let is_finite = row.iter().fold(true, |all, value| all & value.is_finite());
        is_finite.then_some(())?;
    }
    Some(())
}

fn copy<T: Element + Copy>(from: &Object, to: &mut [f32], convert: fn(T) -> f32) -> Option<()> {
    let array = from.cast::<PyArray1<T>>().ok()?.try_readonly().ok()?;
    let values = array.as_slice().ok().filter(|own| own.len() == to.len())?;
    for (to, &value) in to.iter_mut().zip(values) {
        *to = convert(value);
    }
    Some(())
}

/// `taps` is a list of `(tap, places)`, from `RewardTerms.listen`. A term that is a vector, for a
/// reducer or a wrapper to combine, counts as 0, as does an agent that a term leaves out.
fn overhear(taps: &Object, agents: &Bound<PyList>, terms: &mut Vec<f64>) -> PyResult<()> {
    let py = taps.py();
    for entry in taps.cast::<PyList>()? {
        let (tap, places): (Object, Vec<(Object, usize)>) = entry.extract()?;
        let mut weight = 1.0;
        for (sum, index) in places {
            let own = sum.getattr(intern!(py, "weights"))?.get_item(index);
            weight *= own.and_then(|own| own.extract()).unwrap_or(0.0);
        }
        let earned = tap.getattr(intern!(py, "last"))?;
        let value = |agent| earned.get_item(agent).and_then(|own| own.extract::<f64>());
        terms.extend(
            agents
                .iter()
                .map(|agent| value(agent).map_or(0.0, |own| own * weight)),
        );
    }
    Ok(())
}
