//! Counts the ticks, touches and goals of a Python match in the way that `game.rs` does.

use pyo3::{
    intern,
    prelude::*,
    sync::PyOnceLock,
    types::{PyDict, PyType},
};

type Object<'py> = Bound<'py, PyAny>;

/// Counts nothing where the engine is not Rocket League.
#[pyclass(module = "rlgym_sb3._core")]
#[derive(Default)]
pub struct GameCounter {
    /// A float, as replays give it.
    ticks: f64,
    touches: u64,
    /// Blue's and orange's.
    goals: [u64; 2],
    /// Blue's goals less orange's, since it was last cleared.
    #[pyo3(get, set)]
    lead: i32,
    last_tick: f64,
    was_goal: bool,
    were_touching: Vec<Py<PyAny>>,
}

#[pymethods]
impl GameCounter {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Ticks, touches, blue's goals and orange's.
    #[expect(clippy::cast_possible_truncation, reason = "ticks are whole")]
    fn counts(&self) -> (i64, u64, u64, u64) {
        (
            self.ticks as i64,
            self.touches,
            self.goals[0],
            self.goals[1],
        )
    }

    /// Goes on from a state that play did not lead to.
    fn jump_to(&mut self, state: &Object) -> PyResult<()> {
        if let Some((tick, is_goal)) = tick_and_goal(state)? {
            (self.last_tick, self.was_goal) = (tick, is_goal);
            self.were_touching.clear();
        }
        Ok(())
    }
}

impl GameCounter {
    pub fn count_step(&mut self, state: &Object) -> PyResult<()> {
        let py = state.py();
        let Some((tick, is_goal)) = tick_and_goal(state)? else {
            return Ok(());
        };
        let mut touching = Vec::new();
        let cars = state.getattr(intern!(py, "cars"))?;
        for (agent, car) in cars.cast::<PyDict>()? {
            if car.getattr(intern!(py, "ball_touches"))?.is_truthy()? {
                let is_same = |other| agent.eq(other).unwrap_or(false);
                self.touches += u64::from(!self.were_touching.iter().any(is_same));
                touching.push(agent.unbind());
            }
        }
        if is_goal && !self.was_goal {
            let position = state.getattr("ball")?.getattr("position")?;
            let is_blues = position.get_item(1)?.gt(0)?;
            self.goals[usize::from(!is_blues)] += 1;
            self.lead += if is_blues { 1 } else { -1 };
        }
        self.ticks += tick - self.last_tick;
        (self.last_tick, self.was_goal, self.were_touching) = (tick, is_goal, touching);
        Ok(())
    }
}

/// `None` for anything but RLGym's `GameState`.
fn tick_and_goal(state: &Object) -> PyResult<Option<(f64, bool)>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = state.py();
    if !state.is_instance(CLASS.import(py, "rlgym.rocket_league.api", "GameState")?)? {
        return Ok(None);
    }
    let tick: Option<f64> = state.getattr(intern!(py, "tick_count"))?.extract()?;
    let is_goal = state.getattr(intern!(py, "goal_scored"))?.is_truthy()?;
    Ok(Some((tick.unwrap_or(0.0), is_goal)))
}
