//! Starts, for Python: drawing one for a twin, and making the tables that recorded ones draw from.

use std::collections::BTreeMap;

use bytemuck::checked;
use fastrand::Rng;
use pyo3::{prelude::*, pybacked::PyBackedBytes};

use super::{invalid, parse};
use crate::{
    panics::without_panic,
    record, replay,
    state::GameState,
    task::starts::{
        WeightedStart,
        mirror::Mirror,
        recorded::LoneCar,
        table::{Table, TeamSize, append_row},
    },
};

/// Python's `CoreTable`s of one start.
pub type Tables = Vec<(TeamSize, PyBackedBytes)>;

/// Lends each start its tables, without a copy.
pub fn lend(starts: &mut [WeightedStart], tables: Vec<Tables>) {
    for (start, tables) in starts.iter_mut().zip(tables) {
        if let Some(lent) = start.start.tables_mut() {
            lent.extend(
                tables
                    .into_iter()
                    .map(|(team_size, rows)| Table::new(team_size, rows)),
            );
        }
    }
}

/// The record of a start for blue cars and then orange ones, up to five of each.
#[pyfunction]
#[pyo3(signature = (start, blue, orange, gravity, seed, hitboxes = Vec::new(), tables = Vec::new()))]
pub fn draw_start(
    start: &str,
    blue: usize,
    orange: usize,
    gravity: f32,
    seed: u64,
    hitboxes: Vec<i32>,
    tables: Tables,
) -> PyResult<Vec<u8>> {
    let mut state = GameState::with_teams(blue, orange);
    if blue + orange == 0 || blue.max(orange) > 5 {
        return Err(invalid(format!(
            "a start needs a car, and at most 5 in a team, not {blue}v{orange}. Put a team-size mutator before it."
        )));
    }
    state.config.gravity = gravity;
    for (car, hitbox) in state.cars.iter_mut().zip(hitboxes) {
        car.hitbox =
            checked::try_cast(hitbox).map_err(|_| invalid("a hitbox_type must be from 0 to 5"))?;
    }
    let mut starts = [parse(start)?];
    lend(&mut starts, vec![tables]);
    starts[0].arrange(&mut state, &mut Rng::with_seed(seed));
    Ok(record::to_bytes(&state))
}

/// These records of `cars` cars, each mirrored at random.
#[pyfunction]
pub fn mirrored(records: &[u8], cars: usize, mirror: &str, seed: u64) -> PyResult<Vec<u8>> {
    let (mirror, mut rng) = (parse::<Mirror>(mirror)?, Rng::with_seed(seed));
    let mut records = records.to_vec();
    for bytes in records.chunks_mut(record::size(cars)) {
        let mut state = record::read(bytes).map_err(invalid)?;
        mirror.apply(&mut state, &mut rng);
        record::write(&state, bytes);
    }
    Ok(records)
}

/// A table's rows for those of these records that can begin an episode, and whether each can.
#[pyfunction]
pub fn rows_of(records: &[u8], cars: usize) -> PyResult<(Vec<u8>, Vec<bool>)> {
    let convert = || {
        let (mut rows, mut admitted, mut lone_car) = (Vec::new(), Vec::new(), LoneCar::default());
        for bytes in records.chunks(record::size(cars)) {
            let mut state = record::read(bytes)?;
            let is_admitted = lone_car.admit(&mut state);
            if is_admitted {
                append_row(&state, &mut rows);
            }
            admitted.push(is_admitted);
        }
        Ok((rows, admitted))
    };
    without_panic(convert).map_err(invalid)
}

/// A team size, its number of frames, and the number and the rows of the states that were kept.
type Kept = (TeamSize, usize, usize, Vec<u8>);

/// The frames of a replay that were skipped, by reason, and those that were not.
#[pyfunction]
pub fn read_replay(
    py: Python,
    file: &[u8],
    interval: f32,
) -> PyResult<(BTreeMap<&'static str, usize>, Vec<Kept>)> {
    let reading = py
        .detach(|| without_panic(|| replay::read(file, interval)))
        .map_err(invalid)?;
    let skipped = reading
        .skipped
        .into_iter()
        .map(|(reason, frames)| (reason.description(), frames));
    let kept = reading
        .kept
        .into_iter()
        .map(|(size, kept)| (size, kept.frames, kept.states, kept.rows));
    Ok((skipped.collect(), kept.collect()))
}
