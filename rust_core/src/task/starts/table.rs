//! States from replays and training packs, kept as rows of bytes that Python owns and every match reads.
//!
//! A row is a `Pitch`, and then a `Player` for each car, blue's first. Rows are cached on disk, so
//! a change to either struct needs a new `replay::VERSION`.

use std::{fmt, sync::Arc};

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};
use glam::{Mat3A, Quat, Vec3A};

use crate::{
    field::PAD_COUNT,
    state::{Body, Car, GameState, Team, Wheels},
};

/// Blue's cars and orange's.
pub type TeamSize = (usize, usize);

pub fn team_size_of(state: &GameState) -> TeamSize {
    (state.team_size(Team::Blue), state.team_size(Team::Orange))
}

/// Position, velocity and spin.
type Motion = [[f32; 3]; 3];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Pitch {
    ball: Motion,
    boost_pad_timers: [f32; PAD_COUNT],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Player {
    motion: Motion,
    quaternion: [f32; 4],
    boost_amount: f32,
    boost_active_time: f32,
    supersonic_time: f32,
    handbrake: f32,
    jump_time: f32,
    air_time_since_jump: f32,
    flip_time: f32,
    flip_torque: [f32; 2],
    wheels_with_contact: [u8; 4],
    /// `is_jumping`, `has_jumped`, `has_flipped` and `has_double_jumped`.
    jumps: [u8; 4],
}

impl Player {
    fn of(car: &Car) -> Self {
        let jumps = [
            car.is_jumping,
            car.has_jumped,
            car.has_flipped,
            car.has_double_jumped,
        ];
        Self {
            motion: motion_of(&car.physics),
            quaternion: Quat::from_mat3a(&car.physics.rotation_mtx)
                .normalize()
                .into(),
            boost_amount: car.boost_amount,
            boost_active_time: car.boost_active_time,
            supersonic_time: car.supersonic_time,
            handbrake: car.handbrake,
            jump_time: car.jump_time,
            air_time_since_jump: car.air_time_since_jump,
            flip_time: car.flip_time,
            flip_torque: car.flip_torque.truncate().into(),
            wheels_with_contact: car.wheels_with_contact.to_array().map(u8::from),
            jumps: jumps.map(u8::from),
        }
    }

    /// The car keeps its team and its hitbox.
    fn place(&self, car: &mut Car) {
        let [is_jumping, has_jumped, has_flipped, has_double_jumped] =
            self.jumps.map(|flag| flag != 0);
        *car = Car {
            physics: body_of(self.motion, Quat::from_array(self.quaternion)),
            boost_amount: self.boost_amount,
            boost_active_time: self.boost_active_time,
            supersonic_time: self.supersonic_time,
            handbrake: self.handbrake,
            jump_time: self.jump_time,
            air_time_since_jump: self.air_time_since_jump,
            flip_time: self.flip_time,
            flip_torque: Vec3A::new(self.flip_torque[0], self.flip_torque[1], 0.0),
            wheels_with_contact: Wheels::new(self.wheels_with_contact.map(|flag| flag != 0)),
            is_jumping,
            is_holding_jump: is_jumping,
            has_jumped,
            has_flipped,
            has_double_jumped,
            ..*car
        };
    }
}

fn motion_of(body: &Body) -> Motion {
    [body.position, body.linear_velocity, body.angular_velocity].map(Into::into)
}

fn body_of(motion: Motion, rotation: Quat) -> Body {
    let [position, linear_velocity, angular_velocity] = motion.map(Vec3A::from);
    Body {
        position,
        linear_velocity,
        angular_velocity,
        rotation_mtx: Mat3A::from_quat(rotation),
    }
}

pub fn row_size(cars: usize) -> usize {
    size_of::<Pitch>() + cars * size_of::<Player>()
}

/// Takes a state that has passed `state_check`.
pub fn append_row(state: &GameState, rows: &mut Vec<u8>) {
    rows.extend(bytes_of(&Pitch {
        ball: motion_of(&state.ball),
        boost_pad_timers: state.boost_pad_timers,
    }));
    for car in &state.cars {
        rows.extend(bytes_of(&Player::of(car)));
    }
}

/// At least one row, all of one team size. A clone shares them.
#[derive(Clone)]
pub struct Table {
    pub team_size: TeamSize,
    rows: Arc<dyn AsRef<[u8]> + Send + Sync>,
}

impl Table {
    pub fn new(team_size: TeamSize, rows: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self {
            team_size,
            rows: Arc::new(rows),
        }
    }

    pub fn row_count(&self) -> usize {
        (*self.rows).as_ref().len() / self.row_size()
    }

    /// Gives `state` the ball and the pads of a row, and its cars in this order.
    pub fn place(&self, row: usize, state: &mut GameState, cars: &[usize]) {
        let row = &(*self.rows).as_ref()[row * self.row_size()..][..self.row_size()];
        let (pitch, players) = row.split_at(size_of::<Pitch>());
        let pitch: Pitch = pod_read_unaligned(pitch);
        state.ball = body_of(pitch.ball, Quat::IDENTITY);
        state.boost_pad_timers = pitch.boost_pad_timers;
        for (&car, player) in cars.iter().zip(players.chunks(size_of::<Player>())) {
            pod_read_unaligned::<Player>(player).place(&mut state.cars[car]);
        }
    }

    fn row_size(&self) -> usize {
        row_size(self.team_size.0 + self.team_size.1)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} states of {:?}",
            self.row_count(),
            self.team_size
        )
    }
}
