//! The loop over a worker's RLGym envs, which is all that a worker adds to their cost.
//!
//! An env leaves the processor's caches cold, which makes each line of Python after it dear. So the
//! usual result is taken here, and only any other goes to `RLGymMatch.take_step`.

use numpy::{
    PyArray1, PyReadwriteArray1, PyReadwriteArray2, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::{
    intern,
    prelude::*,
    types::{PyDict, PyIterator},
};

use super::{arrays::copy_floats, game_counter::GameCounter, streams::Streams};

type Object<'py> = Bound<'py, PyAny>;
type Unusual<'py> = Vec<(Object<'py>, bool)>;

/// Python's `LoopArrays`.
#[derive(FromPyObject)]
pub struct Arrays<'py> {
    running_match: PyReadwriteArray1<'py, i64>,
    random_state: PyReadwriteArray1<'py, u8>,
    observations: Option<PyReadwriteArray2<'py, f32>>,
    rewards: PyReadwriteArray1<'py, f32>,
}

/// What the loop needs of one `RLGymMatch`, as it was when this was made. Looking it all up at every
/// step would mean dozens of cache misses.
#[pyclass(module = "rlgym_sb3._core", frozen)]
pub struct Turn {
    game: Py<PyAny>,
    streams: Py<Streams>,
    parts: Parts,
}

#[derive(FromPyObject)]
struct Parts {
    number: i64,
    env: Py<PyAny>,
    stepper: Py<PyAny>,
    agents: Vec<Py<PyAny>>,
    usual_first_row: Option<usize>,
    taps: Vec<Tap>,
    counter: Py<GameCounter>,
    has_metrics: bool,
}

/// A term's `_Tap`, with each sum that the term is in and its index there.
type Tap = (Py<PyAny>, Vec<(Py<PyAny>, usize)>);

#[pymethods]
impl Turn {
    #[new]
    fn new(game: Object, streams: Py<Streams>) -> PyResult<Self> {
        Ok(Self {
            parts: game.extract()?,
            game: game.unbind(),
            streams,
        })
    }
}

/// Plays each turn, with an action from `actions` for each of its agents.
/// Returns `(match, has ended)` for each whose result was unusual, and so may not be finite, and
/// every tapped term's weighted value for each agent.
/// After an exception, `running_match` still says whose it was.
#[pyfunction]
pub fn step_matches<'py>(
    py: Python<'py>,
    turns: Vec<Bound<'py, Turn>>,
    mut actions: Bound<'py, PyIterator>,
    mut arrays: Arrays<'py>,
) -> PyResult<(Unusual<'py>, Bound<'py, PyArray1<f64>>)> {
    let (mut unusual, mut terms) = (Vec::new(), Vec::new());
    for turn in turns {
        let turn = turn.get();
        arrays.running_match.as_slice_mut()?[0] = turn.parts.number;
        let mut streams = turn.streams.try_borrow_mut(py)?;
        streams.enter_through(py, arrays.random_state.as_slice_mut()?)?;
        let outcome = turn.play(&mut actions, &mut arrays, &mut terms);
        streams.leave_through(py, arrays.random_state.as_slice()?)?;
        unusual.extend(outcome?.map(|is_over| (turn.game.bind(py).clone(), is_over)));
    }
    arrays.running_match.as_slice_mut()?[0] = -1;
    Ok((unusual, PyArray1::from_vec(py, terms)))
}

impl Turn {
    /// For an unusual result, returns whether the episode is over.
    fn play(
        &self,
        actions: &mut Bound<PyIterator>,
        arrays: &mut Arrays,
        terms: &mut Vec<f64>,
    ) -> PyResult<Option<bool>> {
        let py = actions.py();
        let (game, parts) = (self.game.bind(py), &self.parts);
        let by_agent = PyDict::new(py);
        for (agent, action) in parts.agents.iter().zip(actions) {
            by_agent.set_item(agent, action?)?;
        }
        let result = (parts.stepper.bind(py)).call_method1(intern!(py, "step"), (by_agent,))?;

        let take = |row| take_usual(&result, &parts.agents, row, arrays);
        let is_over = match parts.usual_first_row.and_then(take) {
            Some(()) => None,
            None => Some((game.call_method1(intern!(py, "take_step"), (result,))?).is_truthy()?),
        };
        overhear(py, &parts.taps, &parts.agents, terms)?;
        let state = parts.env.bind(py).getattr(intern!(py, "state"))?;
        parts.counter.try_borrow_mut(py)?.count_step(&state);
        if parts.has_metrics {
            game.call_method0(intern!(py, "write_metrics"))?;
        }
        Ok(is_over)
    }
}

/// Writes a result that has a finite vector and a finite number for each agent, and no end.
fn take_usual(
    result: &Object,
    agents: &[Py<PyAny>],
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
            [&observed, &earned, &terminated, &truncated].map(|dict| dict.get_item(agent).ok()?);
        let reward = reward?;
        let is_array = reward.is_instance_of::<PyUntypedArray>();
        if is_array || is_ended?.is_truthy().ok()? || is_cut?.is_truthy().ok()? {
            return None;
        }
        let reward = reward.extract().ok().filter(|own: &f32| own.is_finite())?;
        arrays.rewards.as_slice_mut().ok()?[row] = reward;
        let row = &mut observations.as_slice_mut().ok()?[row * width..][..width];
        copy_floats(&observation?, &[width], row)?;
        let is_finite = row.iter().fold(true, |all, value| all & value.is_finite());
        is_finite.then_some(())?;
    }
    Some(())
}

/// A term that is a vector, for a reducer or a wrapper to combine, counts as 0, as does an agent that
/// a term leaves out.
fn overhear(py: Python, taps: &[Tap], agents: &[Py<PyAny>], terms: &mut Vec<f64>) -> PyResult<()> {
    for (tap, places) in taps {
        let mut weight = 1.0;
        for (sum, index) in places {
            let own = sum
                .bind(py)
                .getattr(intern!(py, "weights"))?
                .get_item(index);
            weight *= own.and_then(|own| own.extract()).unwrap_or(0.0);
        }
        let earned = tap.bind(py).getattr(intern!(py, "last"))?;
        let value = |agent| earned.get_item(agent).and_then(|own| own.extract::<f64>());
        terms.extend(
            agents
                .iter()
                .map(|agent| value(agent).map_or(0.0, |own| own * weight)),
        );
    }
    Ok(())
}
