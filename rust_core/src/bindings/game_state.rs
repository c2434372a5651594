//! Reads and builds RLGym's own `GameState` objects.

use bytemuck::{CheckedBitPattern, checked};
use glam::{Mat3A, Vec3A};
use numpy::{AllowTypeChange, PyArray1, PyArray2, PyArrayLikeDyn, ndarray::aview2};
use pyo3::{
    exceptions::PyValueError,
    intern,
    prelude::*,
    sync::PyOnceLock,
    types::{PyDict, PyString, PyTuple, PyType},
};

use super::{arrays::copy_floats, invalid};
use crate::{
    field::PAD_COUNT,
    record,
    scoreboard::Scoreboard,
    state::{Body, Car, CarIndex, Config, GameState, Wheels},
};

type Object<'py> = Bound<'py, PyAny>;

/// A new, empty instance of one of RLGym's classes.
macro_rules! blank {
    ($py:expr, $class:literal) => {{
        static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        CLASS
            .import($py, "rlgym.rocket_league.api", $class)?
            .call0()?
    }};
}

/// Applies a macro to each of a car's fields that is a plain flag or number, with the same name in RLGym.
macro_rules! plain_fields {
    ($flag:ident, $number:ident) => {
        plain_fields!($flag: is_jumping has_jumped is_holding_jump has_flipped has_double_jumped is_autoflipping);
        plain_fields!($number: demo_respawn_timer supersonic_time boost_amount boost_active_time handbrake
            jump_time air_time_since_jump flip_time autoflip_timer autoflip_direction);
    };
    ($apply:ident: $($field:ident)*) => { $($apply!($field);)* };
}

/// The record of a `GameState`, with its cars in the order of `agents`.
#[pyfunction]
pub fn record_of(state: &Object, agents: Vec<Object>) -> PyResult<Vec<u8>> {
    Ok(record::to_bytes(&read(state, &agents)?))
}

#[pyfunction]
pub fn game_state_of<'py>(
    py: Python<'py>,
    record: &[u8],
    agents: Vec<Object<'py>>,
) -> PyResult<Object<'py>> {
    let state = record::read(record).map_err(invalid)?;
    let config = blank!(py, "GameConfig");
    config.setattr("gravity", state.config.gravity)?;
    config.setattr("boost_consumption", state.config.boost_consumption)?;
    config.setattr("dodge_deadzone", state.config.dodge_deadzone)?;
    build(&state, &agents, &config)
}

pub fn agents_of<'py>(state: &Object<'py>) -> PyResult<Vec<Object<'py>>> {
    state
        .getattr(intern!(state.py(), "cars"))?
        .try_iter()?
        .collect()
}

pub fn name_of(agent: &Object) -> String {
    format!("agent {agent:?}")
}

pub fn read(state: &Object, agents: &[Object]) -> PyResult<GameState> {
    let py = state.py();
    let fields = Fields(state, &|| "the state".into());
    let (config, cars) = (
        state.getattr(intern!(py, "config"))?,
        state.getattr(intern!(py, "cars"))?,
    );
    let config = Fields(&config, &|| "the config".into());
    let read_car = |agent| read_car(&Fields(&cars.get_item(agent)?, &|| name_of(agent)), agents);
    Ok(GameState {
        // Replays give it as a float.
        #[expect(
            clippy::cast_possible_truncation,
            clippy::cast_sign_loss,
            reason = "saturating is right"
        )]
        tick_count: fields
            .get::<Option<f64>>(intern!(py, "tick_count"), "a number")?
            .unwrap_or(0.0) as u64,
        config: Config {
            gravity: config.number(intern!(py, "gravity"))?,
            boost_consumption: config.number(intern!(py, "boost_consumption"))?,
            dodge_deadzone: config.number(intern!(py, "dodge_deadzone"))?,
        },
        scoreboard: Scoreboard::default(),
        ball: read_body(
            &Fields(&state.getattr(intern!(py, "ball"))?, &|| "the ball".into()),
            Some(Mat3A::IDENTITY),
        )?,
        cars: agents.iter().map(read_car).collect::<PyResult<_>>()?,
        boost_pad_timers: fields.array(intern!(py, "boost_pad_timers"), &[PAD_COUNT])?,
    })
}

fn read_car(fields: &Fields, agents: &[Object]) -> PyResult<Car> {
    let (object, py) = (fields.0, fields.0.py());
    let victim = object.getattr(intern!(py, "bump_victim_id"))?;
    let is_victim = |agent: &Object| !victim.is_none() && agent.eq(&victim).unwrap_or(false);
    let mut car = Car {
        physics: read_body(
            &Fields(&object.getattr(intern!(py, "physics"))?, fields.1),
            None,
        )?,
        flip_torque: fields.vector(intern!(py, "flip_torque"))?,
        team: fields.choice(intern!(py, "team_num"), "0 or 1")?,
        hitbox: fields.choice(intern!(py, "hitbox_type"), "from 0 to 5")?,
        ball_touches: fields
            .get::<Option<u32>>(intern!(py, "ball_touches"), "a count")?
            .unwrap_or(0),
        bump_victim: CarIndex::new(agents.iter().position(is_victim)),
        ..Car::default()
    };
    let wheels: [Object; 4] = fields.get(intern!(py, "wheels_with_contact"), "four flags")?;
    car.wheels_with_contact = Wheels::new(wheels.map(|wheel| wheel.is_truthy().unwrap_or(false)));
    macro_rules! flag {
        ($field:ident) => {
            car.$field = object
                .getattr(intern!(py, stringify!($field)))?
                .is_truthy()?
        };
    }
    macro_rules! number {
        ($field:ident) => {
            car.$field = fields.number(intern!(py, stringify!($field)))?
        };
    }
    plain_fields!(flag, number);
    Ok(car)
}

/// `unset_rotation` is for the ball, which RLGym's mutators leave without one.
fn read_body(fields: &Fields, unset_rotation: Option<Mat3A>) -> PyResult<Body> {
    let py = fields.0.py();
    let name = intern!(py, "rotation_mtx");
    Ok(Body {
        position: fields.vector(intern!(py, "position"))?,
        linear_velocity: fields.vector(intern!(py, "linear_velocity"))?,
        angular_velocity: fields.vector(intern!(py, "angular_velocity"))?,
        rotation_mtx: match fields.0.getattr(name) {
            Ok(value) => {
                Mat3A::from_cols_array(&fields.numbers(name, &value, &[3, 3])?).transpose()
            }
            Err(error) if error.is_instance_of::<PyValueError>(py) => {
                unset_rotation.ok_or_else(|| invalid(format!("{} has no rotation", fields.1())))?
            }
            Err(error) => return Err(error),
        },
    })
}

/// An object's attributes, and how to name its owner in an error.
struct Fields<'a, 'py>(&'a Object<'py>, &'a dyn Fn() -> String);

impl<'py> Fields<'_, 'py> {
    fn get<T: FromPyObjectOwned<'py>>(
        &self,
        name: &Bound<'py, PyString>,
        expected: &str,
    ) -> PyResult<T> {
        let value = self.0.getattr(name)?;
        value
            .extract()
            .map_err(|_| self.refuse(name, expected, &value))
    }

    fn number(&self, name: &Bound<'py, PyString>) -> PyResult<f32> {
        self.get(name, "a number")
    }

    fn choice<T: CheckedBitPattern>(
        &self,
        name: &Bound<'py, PyString>,
        expected: &str,
    ) -> PyResult<T> {
        let number: i32 = self.get(name, expected)?;
        checked::try_cast(number).map_err(|_| self.refuse(name, expected, &number))
    }

    fn vector(&self, name: &Bound<'py, PyString>) -> PyResult<Vec3A> {
        self.array(name, &[3]).map(Vec3A::from_array)
    }

    fn array<const N: usize>(
        &self,
        name: &Bound<'py, PyString>,
        shape: &[usize],
    ) -> PyResult<[f32; N]> {
        self.numbers(name, &self.0.getattr(name)?, shape)
    }

    fn numbers<const N: usize>(
        &self,
        name: &Bound<'py, PyString>,
        value: &Object<'py>,
        shape: &[usize],
    ) -> PyResult<[f32; N]> {
        let mut numbers = [0.0; N];
        if copy_floats(value, shape, &mut numbers).is_some() {
            return Ok(numbers);
        }
        match value.extract::<PyArrayLikeDyn<f32, AllowTypeChange>>() {
            Ok(array) if array.as_array().shape() == shape => {
                numbers
                    .iter_mut()
                    .zip(array.as_array())
                    .for_each(|(to, &from)| *to = from);
                Ok(numbers)
            }
            _ => Err(self.refuse(name, &format!("an array of shape {shape:?}"), value)),
        }
    }

    fn refuse(&self, name: &Bound<PyString>, expected: &str, value: &dyn std::fmt::Debug) -> PyErr {
        invalid(format!(
            "the {name} of {} must be {expected}, not {value:?}",
            self.1()
        ))
    }
}

/// A `GameState` that shares nothing with any other but `config`, as in RLGym's engine.
pub fn build<'py>(
    state: &GameState,
    agents: &[Object<'py>],
    config: &Object<'py>,
) -> PyResult<Object<'py>> {
    let py = config.py();
    let cars = PyDict::new(py);
    for (agent, car) in agents.iter().zip(&state.cars) {
        cars.set_item(agent, build_car(py, car, agents)?)?;
    }
    let object = blank!(py, "GameState");
    object.setattr(intern!(py, "tick_count"), state.tick_count)?;
    object.setattr(intern!(py, "goal_scored"), state.scoring_team().is_some())?;
    object.setattr(intern!(py, "config"), config)?;
    object.setattr(intern!(py, "cars"), cars)?;
    object.setattr(intern!(py, "ball"), build_body(py, &state.ball)?)?;
    object.setattr(
        intern!(py, "boost_pad_timers"),
        PyArray1::from_slice(py, &state.boost_pad_timers),
    )?;
    Ok(object)
}

fn build_car<'py>(py: Python<'py>, car: &Car, agents: &[Object<'py>]) -> PyResult<Object<'py>> {
    let object = blank!(py, "Car");
    let victim = car.bump_victim.get().and_then(|index| agents.get(index));
    object.setattr(intern!(py, "physics"), build_body(py, &car.physics)?)?;
    object.setattr(
        intern!(py, "flip_torque"),
        build_vector(py, car.flip_torque),
    )?;
    object.setattr(intern!(py, "team_num"), car.team as i32)?;
    object.setattr(intern!(py, "hitbox_type"), car.hitbox as i32)?;
    object.setattr(intern!(py, "ball_touches"), car.ball_touches)?;
    object.setattr(intern!(py, "bump_victim_id"), victim)?;
    object.setattr(
        intern!(py, "wheels_with_contact"),
        PyTuple::new(py, car.wheels_with_contact.to_array())?,
    )?;
    macro_rules! set {
        ($field:ident) => {
            object.setattr(intern!(py, stringify!($field)), car.$field)?
        };
    }
    plain_fields!(set, set);
    Ok(object)
}

fn build_body<'py>(py: Python<'py>, body: &Body) -> PyResult<Object<'py>> {
    let object = blank!(py, "PhysicsObject");
    let rows = body.rotation_mtx.transpose().to_cols_array_2d();
    object.setattr(intern!(py, "position"), build_vector(py, body.position))?;
    object.setattr(
        intern!(py, "linear_velocity"),
        build_vector(py, body.linear_velocity),
    )?;
    object.setattr(
        intern!(py, "angular_velocity"),
        build_vector(py, body.angular_velocity),
    )?;
    object.setattr(
        intern!(py, "rotation_mtx"),
        PyArray2::from_array(py, &aview2(&rows)),
    )?;
    Ok(object)
}

fn build_vector(py: Python, vector: Vec3A) -> Bound<PyArray1<f32>> {
    PyArray1::from_slice(py, &vector.to_array())
}
