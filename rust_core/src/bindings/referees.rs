//! A referee for each arena of some duels or games.

use bytemuck::cast_slice;
use numpy::{
    PyArray1, PyArray2, PyArray3, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray3,
    PyReadwriteArray1, PyReadwriteArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::invalid;
use crate::{
    record,
    referee::{Call, MAP_SHAPE, Referee, Rules},
    state::{Controls, Team},
};

/// The team, whether it is an own goal, the seconds, the last touch, the crossing and the speed.
type Goal = (usize, bool, f32, Option<[f32; 3]>, [f32; 3], f32);

#[pyclass(module = "rlgym_sb3._core")]
pub struct Referees {
    rules: Rules,
    each: Vec<Referee>,
}

#[pymethods]
impl Referees {
    #[new]
    fn new(count: usize, game_seconds: Option<f64>, most_ticks: u32, keeps_maps: bool) -> Self {
        let rules = Rules {
            game_seconds,
            most_ticks,
            keeps_maps,
        };
        let each = (0..count).map(|_| Referee::new(rules)).collect();
        Self { rules, each }
    }

    /// Play goes on from this record, which is given the scoreboard.
    fn start_from(&mut self, arena: usize, mut record: PyReadwriteArray1<u8>) -> PyResult<()> {
        let record = record.as_slice_mut()?;
        let mut state = record::read(record).map_err(invalid)?;
        self.each[arena].start_from(&mut state);
        record::write(&state, record);
        Ok(())
    }

    /// `ticks` and `controls` are what all the arenas were given, and `records` and `goals` are those of the arenas that
    /// played. Without `goals`, the goals are Soccar's. Each record is given its controls and its scoreboard.
    ///
    /// Returns the arenas that need a kickoff, and those in which play is over.
    fn follow(
        &mut self,
        ticks: PyReadonlyArray1<u32>,
        controls: PyReadonlyArray3<f32>,
        mut records: PyReadwriteArray2<u8>,
        goals: Option<PyReadonlyArray1<bool>>,
    ) -> PyResult<(Vec<usize>, Vec<usize>)> {
        let (size, cars) = (records.shape()[1], controls.shape()[1]);
        let controls: &[Controls] = cast_slice(controls.as_slice()?);
        let goals = goals.as_ref().map(|goals| goals.as_slice()).transpose()?;
        let played = (ticks.as_slice()?.iter().enumerate()).filter(|&(_, &ticks)| ticks > 0);
        let (mut kicking_off, mut over) = (Vec::new(), Vec::new());
        for (row, ((arena, &ticks), record)) in played
            .zip(records.as_slice_mut()?.chunks_mut(size))
            .enumerate()
        {
            let mut state = record::read(record).map_err(invalid)?;
            for (car, &chosen) in state.cars.iter_mut().zip(&controls[arena * cars..]) {
                car.controls = chosen;
            }
            let scorer = match goals {
                None => state.scoring_team(),
                Some(goals) if !goals[row] => None,
                Some(_) if state.ball.position.y > 0.0 => Some(Team::Blue),
                Some(_) => Some(Team::Orange),
            };
            let referee = &mut self.each[arena];
            match referee.follow(state.clone(), ticks, scorer) {
                Call::PlayOn => {}
                Call::KickOff => kicking_off.push(arena),
                Call::Over => over.push(arena),
            }
            state.scoreboard = referee.scoreboard;
            record::write(&state, record);
        }
        Ok((kicking_off, over))
    }

    /// Returns the ticks, whether there was overtime, each team's totals, the goals and the heat maps, and begins anew.
    #[expect(clippy::type_complexity, reason = "Python unpacks it at once")]
    fn finish<'py>(
        &mut self,
        py: Python<'py>,
        arena: usize,
    ) -> PyResult<(
        u32,
        bool,
        Bound<'py, PyArray2<f64>>,
        Vec<Goal>,
        Option<Bound<'py, PyArray3<f32>>>,
    )> {
        let done = std::mem::replace(&mut self.each[arena], Referee::new(self.rules));
        let totals = &done.counter.totals;
        let totals =
            PyArray1::from_slice(py, totals.as_flattened()).reshape([2, totals[0].len()])?;
        let goals = done.goals.iter().map(|goal| {
            (
                goal.team as usize,
                goal.is_own_goal,
                goal.seconds,
                goal.last_touch.map(Into::into),
                goal.crossing.into(),
                goal.speed,
            )
        });
        let maps = (self.rules.keeps_maps)
            .then(|| PyArray1::from_slice(py, &done.maps).reshape([3, MAP_SHAPE[0], MAP_SHAPE[1]]));
        let is_overtime = done.scoreboard.is_overtime;
        Ok((
            done.ticks,
            is_overtime,
            totals,
            goals.collect(),
            maps.transpose()?,
        ))
    }
}
