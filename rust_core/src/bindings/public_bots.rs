//! The public bots' observations and kickoff scripts, for many matches at once.
//!
//! `matches` has the number of each row of `records` and of `cars`. The other arrays have a row for each flag that is set.

use numpy::{
    PyArray1, PyArray2, PyArray3, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::{invalid, parse};
use crate::{
    panics::without_panic,
    public_bots::{
        PublicBot, TICK_SKIP,
        kickoffs::Kickoff,
        observations::{self, NectoTimers},
        speed_flip::Rehearsal,
    },
    record,
    state::{Controls, GameState},
};

type Scripts<'py> = (Bound<'py, PyArray3<f32>>, Bound<'py, PyArray1<usize>>);

#[derive(Clone)]
struct Memory {
    timers: NectoTimers,
    /// One for each car.
    kickoffs: Vec<Kickoff>,
}

/// All that one public bot remembers of some matches, apart from its controls.
#[pyclass(module = "rlgym_sb3._core")]
pub struct PublicBotMatches {
    bot: PublicBot,
    n_cars: usize,
    memories: Vec<Memory>,
    rehearsal: Rehearsal,
}

#[pymethods]
impl PublicBotMatches {
    #[new]
    fn new(bot: &str, n_matches: usize, n_cars: usize) -> PyResult<Self> {
        let memory = Memory {
            timers: NectoTimers::default(),
            kickoffs: vec![Kickoff::default(); n_cars],
        };
        Ok(Self {
            bot: parse(bot)?,
            n_cars,
            memories: vec![memory; n_matches],
            rehearsal: Rehearsal::default(),
        })
    }

    fn begin(&mut self, matches: Vec<usize>) {
        for number in matches {
            self.memories[number].timers = NectoTimers::default();
            self.memories[number].kickoffs.fill(Kickoff::default());
        }
    }

    /// Call it once for each decision, since it advances Necto's timers.
    fn observe<'py>(
        &mut self,
        py: Python<'py>,
        matches: PyReadonlyArray1<i64>,
        records: PyReadonlyArray2<u8>,
        cars: PyReadonlyArray2<bool>,
        previous: PyReadonlyArray2<f32>,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let batch = Batch::of(&matches, &records, &cars, &previous)?;
        let shape = [
            batch.controls.len(),
            observations::size(self.bot, self.n_cars),
        ];
        let mut table = Vec::with_capacity(shape[0] * shape[1]);
        let observe = |number: usize, state: &GameState, cars: &[(usize, Controls)]| {
            let timers = &mut self.memories[number].timers;
            timers.advance(state);
            for (car, previous) in cars {
                observations::write(self.bot, state, *car, previous, timers, &mut table);
            }
        };
        py.detach(|| batch.for_each(observe)).map_err(invalid)?;
        PyArray1::from_vec(py, table).reshape(shape)
    }

    /// Each car's scripted controls as (ticks, 8), and how many of those ticks its script has filled.
    fn follow_scripts<'py>(
        &mut self,
        py: Python<'py>,
        matches: PyReadonlyArray1<i64>,
        records: PyReadonlyArray2<u8>,
        cars: PyReadonlyArray2<bool>,
        held: PyReadonlyArray2<f32>,
    ) -> PyResult<Scripts<'py>> {
        let batch = Batch::of(&matches, &records, &cars, &held)?;
        let (mut plans, mut lengths) = (Vec::<Controls>::new(), Vec::new());
        let follow = |number: usize, state: &GameState, cars: &[(usize, Controls)]| {
            for &(car, held) in cars {
                let kickoff = &mut self.memories[number].kickoffs[car];
                let plan = kickoff.controls(self.bot, state, car, held, &mut self.rehearsal);
                lengths.push(plan.len());
                plans.extend(plan);
                plans.resize(lengths.len() * TICK_SKIP, Controls::default());
            }
        };
        py.detach(|| batch.for_each(follow)).map_err(invalid)?;
        let plans = PyArray1::from_vec(py, plans.into_flattened());
        Ok((
            plans.reshape([lengths.len(), TICK_SKIP, 8])?,
            PyArray1::from_vec(py, lengths),
        ))
    }
}

/// The arguments, in a form that needs no GIL.
struct Batch<'a> {
    matches: &'a [i64],
    records: std::slice::Chunks<'a, u8>,
    cars: std::slice::Chunks<'a, bool>,
    controls: &'a [Controls],
}

impl<'a> Batch<'a> {
    fn of(
        matches: &'a PyReadonlyArray1<i64>,
        records: &'a PyReadonlyArray2<u8>,
        cars: &'a PyReadonlyArray2<bool>,
        controls: &'a PyReadonlyArray2<f32>,
    ) -> PyResult<Self> {
        Ok(Self {
            matches: matches.as_slice()?,
            records: records.as_slice()?.chunks(records.shape()[1]),
            cars: cars.as_slice()?.chunks(cars.shape()[1]),
            controls: controls.as_slice()?.as_chunks().0,
        })
    }

    /// Visits each match, with its number, its state, and the cars to drive with their controls.
    fn for_each(
        self,
        mut visit: impl FnMut(usize, &GameState, &[(usize, Controls)]),
    ) -> Result<(), String> {
        let (mut controls, mut driven) = (self.controls.iter().copied(), Vec::new());
        without_panic(|| {
            for ((&number, bytes), flags) in self.matches.iter().zip(self.records).zip(self.cars) {
                let number = usize::try_from(number).map_err(|error| error.to_string())?;
                let cars = (0..flags.len()).filter(|&car| flags[car]);
                driven.clear();
                driven.extend(cars.zip(&mut controls));
                visit(number, &record::read(bytes)?, &driven);
            }
            Ok(())
        })
    }
}
