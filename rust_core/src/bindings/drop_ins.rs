//! The work behind the replacements for RLGym's `RocketSimEngine` and `DefaultObs`.

use numpy::{AllowTypeChange, PyArray1, PyArrayLikeDyn};
use pyo3::{
    exceptions::{PyKeyError, PyRuntimeError},
    intern,
    prelude::*,
    types::PyDict,
};

use super::{
    game_state::{self, agents_of, name_of},
    invalid, parse,
};
use crate::{
    panics::without_panic,
    physics::{Physics, RLBOT_DELAY},
    state::{Controls, GameState},
    state_check::check,
    task::observations::Observation,
};

/// Above any real match, and far below the 16,384 bodies at which the crate panics.
const MAX_CARS: usize = 256;

#[pyclass(module = "rlgym_sb3._core")]
pub struct Engine {
    physics: Physics,
    state: GameState,
    agents: Vec<Py<PyAny>>,
    config: Option<Py<PyAny>>,
}

#[pymethods]
impl Engine {
    #[new]
    fn new(boost_rules: &str, seed: u64) -> PyResult<Self> {
        Ok(Self {
            physics: Physics::new(parse(boost_rules)?, seed),
            state: GameState::blank([]),
            agents: Vec::new(),
            config: None,
        })
    }

    fn set_state<'py>(&mut self, desired: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let agents = agents_of(desired)?;
        if agents.len() > MAX_CARS {
            return Err(invalid(format!(
                "it has {} cars, and at most {MAX_CARS} fit",
                agents.len()
            )));
        }
        let mut state = game_state::read(desired, &agents)?;
        check(&state, |car| name_of(&agents[car])).map_err(invalid)?;
        state.tidy();
        guarded(|| self.physics.set_state(&state))?;
        let config = desired.getattr(intern!(desired.py(), "config"))?;
        let built = game_state::build(&state, &agents, &config)?;
        self.state = state;
        self.agents = agents.into_iter().map(Bound::unbind).collect();
        self.config = Some(config.unbind());
        Ok(built)
    }

    fn step<'py>(
        &mut self,
        actions: &Bound<'py, PyAny>,
        delay: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = actions.py();
        let Some(config) = &self.config else {
            return Err(PyRuntimeError::new_err(
                "Set a state, or reset the env, before the first step.",
            ));
        };
        let agents: Vec<_> = self
            .agents
            .iter()
            .map(|agent| agent.bind(py).clone())
            .collect();
        let given = actions.len()?;
        if given != agents.len() && !agents.is_empty() {
            return Err(PyKeyError::new_err(format!(
                "There are {} agents, and actions for {given}.",
                agents.len()
            )));
        }
        let by_car = agents
            .iter()
            .map(|agent| read_controls(actions, agent))
            .collect::<PyResult<Vec<_>>>()?;
        let ticks = by_car.first().map_or(1, Vec::len);
        if let Some(car) = by_car.iter().position(|choices| choices.len() < ticks) {
            let (first, other) = (name_of(&agents[0]), name_of(&agents[car]));
            return Err(invalid(format!(
                "{first} has controls for {ticks} ticks, and {other} for fewer"
            )));
        }
        let delay = if delay { RLBOT_DELAY } else { 0 };
        guarded(|| self.physics.step(&mut self.state, ticks, &by_car, delay))?;
        game_state::build(&self.state, &agents, config.bind(py))
    }
}

fn guarded(job: impl FnOnce()) -> PyResult<()> {
    without_panic(|| {
        job();
        Ok(())
    })
    .map_err(PyRuntimeError::new_err)
}

/// One agent's controls for each tick.
fn read_controls(actions: &Bound<PyAny>, agent: &Bound<PyAny>) -> PyResult<Vec<Controls>> {
    let refuse = |flaw: String| Err(invalid(format!("the action of {} {flaw}", name_of(agent))));
    let array: PyArrayLikeDyn<f32, AllowTypeChange> = actions.get_item(agent)?.extract()?;
    let array = array.as_array();
    let &[_, 8] = array.shape() else {
        return refuse(format!(
            "must have shape (ticks, 8), not {:?}",
            array.shape()
        ));
    };
    // A slice is many times quicker to walk than an array with any number of dimensions.
    let array = array.as_standard_layout();
    let numbers = array.as_slice().expect("the layout is standard");
    match numbers.iter().find(|number| !number.is_finite()) {
        Some(number) => refuse(format!("holds {number}")),
        None => Ok(numbers.as_chunks().0.to_vec()),
    }
}

#[pyclass(module = "rlgym_sb3._core", frozen)]
pub struct Observer(Observation);

#[pymethods]
impl Observer {
    #[new]
    fn new(observation: &str) -> PyResult<Self> {
        parse(observation).map(Self)
    }

    /// Each of `agents`' observations, in float64 like RLGym's.
    fn observe<'py>(
        &self,
        agents: &Bound<'py, PyAny>,
        state: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let py = state.py();
        let everyone = agents_of(state)?;
        let index_of = PyDict::new(py);
        for (index, agent) in everyone.iter().enumerate() {
            index_of.set_item(agent, index)?;
        }
        let state = game_state::read(state, &everyone)?;
        let (observations, mut row) = (PyDict::new(py), Vec::new());
        for agent in agents.try_iter()? {
            let agent = agent?;
            let car = index_of.as_any().get_item(&agent)?.extract()?;
            row.resize(self.0.size(&state, car), 0.0);
            self.0.write(&state, car, &mut row);
            observations.set_item(
                agent,
                PyArray1::from_iter(py, row.iter().copied().map(f64::from)),
            )?;
        }
        Ok(observations)
    }
}
