//! What players and duels need, for many matches at once.
//!
//! `records` has a row for each match, and `cars` a row of flags. A result has a row for each flag that is set.

use fastrand::Rng;
use numpy::{
    Element, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyReadonlyArray3, PyReadwriteArray2, PyUntypedArrayMethods,
};
use pyo3::{exceptions::PyOSError, prelude::*};

use super::{invalid, parse};
use crate::{
    arenas,
    bots::Bot,
    record,
    state::GameState,
    task::{actions::Action, observations::Observation},
};

type Table<'py, T> = PyResult<Bound<'py, PyArray2<T>>>;

#[pyfunction]
pub fn bot_controls<'py>(
    bot: &str,
    records: PyReadonlyArray2<'py, u8>,
    cars: PyReadonlyArray2<'py, bool>,
    seed: u64,
) -> Table<'py, f32> {
    let (bot, mut rng): (Bot, _) = (parse(bot)?, Rng::with_seed(seed));
    for_each_car(&records, &cars, |state, car, table| {
        table.extend(bot.controls(state, car, &mut rng));
    })
}

#[pyfunction]
pub fn observations_of<'py>(
    observation: &str,
    records: PyReadonlyArray2<'py, u8>,
    cars: PyReadonlyArray2<'py, bool>,
) -> Table<'py, f32> {
    let observation: Observation = parse(observation)?;
    for_each_car(&records, &cars, |state, car, table| {
        observation.write(state, car, grow(table, observation.size(state, car)));
    })
}

#[pyfunction]
pub fn masks_of<'py>(
    parser: &str,
    records: PyReadonlyArray2<'py, u8>,
    cars: PyReadonlyArray2<'py, bool>,
) -> Table<'py, bool> {
    let parser: Action = parse(parser)?;
    for_each_car(&records, &cars, |state, car, table| {
        parser.write_mask(&state.cars[car], grow(table, parser.mask_width()));
    })
}

/// The controls that a native match makes of each action, which must be in range.
#[pyfunction]
pub fn controls_of<'py>(parser: &str, actions: PyReadonlyArray2<'py, f32>) -> Table<'py, f32> {
    let parser: Action = parse(parser)?;
    let each = actions.as_slice()?.chunks(parser.width());
    let controls = each.flat_map(|action| parser.controls(action));
    PyArray1::from_iter(actions.py(), controls).reshape([actions.shape()[0], 8])
}

/// Gives each record whose scoreboard is not of a timed game the one that follows from its previous record's.
#[pyfunction]
pub fn count_scores(
    previous: PyReadonlyArray2<u8>,
    mut records: PyReadwriteArray2<u8>,
) -> PyResult<()> {
    let size = records.shape()[1];
    let pairs = (previous.as_slice()?.chunks(size)).zip(records.as_slice_mut()?.chunks_mut(size));
    for (before, now) in pairs {
        let mut state = record::read(now).map_err(invalid)?;
        if !state.scoreboard.is_timed {
            let previous = record::read(before).map_err(invalid)?;
            let mut board = previous.scoreboard;
            if board.is_kickoff_due {
                board = board.at_kickoff();
            }
            state.scoreboard = board.after(&previous, &state);
            record::write(&state, now);
        }
    }
    Ok(())
}

fn for_each_car<'py, T: Element>(
    records: &PyReadonlyArray2<'py, u8>,
    cars: &PyReadonlyArray2<'py, bool>,
    mut append: impl FnMut(&GameState, usize, &mut Vec<T>),
) -> Table<'py, T> {
    let (mut table, mut rows) = (Vec::new(), 0);
    let each_record = records.as_slice()?.chunks(records.shape()[1]);
    for (bytes, flags) in each_record.zip(cars.as_array().rows()) {
        let state = record::read(bytes).map_err(invalid)?;
        for (car, _) in flags.iter().enumerate().filter(|&(_, &is_set)| is_set) {
            append(&state, car, &mut table);
            rows += 1;
        }
    }
    let width = table.len().checked_div(rows).unwrap_or(0);
    PyArray1::from_vec(records.py(), table).reshape([rows, width])
}

fn grow<T: Clone + Default>(table: &mut Vec<T>, width: usize) -> &mut [T] {
    let start = table.len();
    table.resize(start + width, T::default());
    &mut table[start..]
}

#[pyclass(module = "rlgym_sb3._core")]
pub struct Arenas(arenas::Arenas);

#[pymethods]
impl Arenas {
    #[new]
    fn new(count: usize, boost_rules: &str, threads: usize) -> PyResult<Self> {
        arenas::Arenas::new(count, parse(boost_rules)?, threads)
            .map(Self)
            .map_err(|error| PyOSError::new_err(format!("cannot start {threads} threads: {error}")))
    }

    fn place(&mut self, number: usize, record: &[u8], seed: u64) -> PyResult<()> {
        let state = record::read(record).map_err(invalid)?;
        self.0.place(number, state, seed);
        Ok(())
    }

    /// Takes (arenas,), (arenas, cars, 8) and (arenas, cars). Returns the records of those with ticks above 0.
    fn advance<'py>(
        &mut self,
        py: Python<'py>,
        ticks: PyReadonlyArray1<u32>,
        controls: PyReadonlyArray3<f32>,
        delays: PyReadonlyArray2<u32>,
    ) -> PyResult<Bound<'py, PyArray1<u8>>> {
        let (ticks, controls) = (ticks.as_slice()?, controls.as_slice()?.as_chunks().0);
        let delays = delays.as_slice()?;
        py.detach(|| self.0.advance(ticks, controls, delays))?;
        let played = (0..ticks.len()).filter(|&number| ticks[number] > 0);
        let states = played.filter_map(|number| self.0.state(number));
        let records: Vec<_> = states.map(record::to_bytes).collect();
        Ok(PyArray1::from_vec(py, records.concat()))
    }
}
