//! A state as plain bytes, which NumPy reads in place: a `Header`, and then each `Car`.

use std::mem::offset_of;

use bytemuck::{CheckedBitPattern, NoUninit, bytes_of, cast_slice, checked};
use glam::{Mat3A, Vec3A};

use crate::{
    field::PAD_COUNT,
    scoreboard::Scoreboard,
    state::{Body, Car, CarIndex, Config, Controls, GameState, Hitbox, Team, Wheels},
};

#[derive(Clone, Copy, NoUninit, CheckedBitPattern)]
#[repr(C)]
struct Header {
    ball: Body,
    boost_pad_timers: [f32; PAD_COUNT],
    tick_count: u64,
    config: Config,
    scoreboard: Scoreboard,
}

pub fn size(cars: usize) -> usize {
    size_of::<Header>() + cars * size_of::<Car>()
}

pub fn write(state: &GameState, record: &mut [u8]) {
    let (header, cars) = record.split_at_mut(size_of::<Header>());
    header.copy_from_slice(bytes_of(&Header {
        ball: state.ball,
        boost_pad_timers: state.boost_pad_timers,
        tick_count: state.tick_count,
        config: state.config,
        scoreboard: state.scoreboard,
    }));
    cars.copy_from_slice(cast_slice(&state.cars));
}

pub fn to_bytes(state: &GameState) -> Vec<u8> {
    let mut record = vec![0; size(state.cars.len())];
    write(state, &mut record);
    record
}

pub fn read(record: &[u8]) -> Result<GameState, String> {
    let (header, cars) =
        (record.split_at_checked(size_of::<Header>())).ok_or("a state's record is too short")?;
    let header: Header = checked::try_pod_read_unaligned(header)
        .map_err(|_| "a flag of the scoreboard is neither true nor false")?;
    let cars = cars.chunks(size_of::<Car>());
    Ok(GameState {
        ball: header.ball,
        boost_pad_timers: header.boost_pad_timers,
        tick_count: header.tick_count,
        config: header.config,
        scoreboard: header.scoreboard,
        cars: (cars
            .map(checked::try_pod_read_unaligned)
            .collect::<Result<_, _>>())
        .map_err(|_| "a team_num must be 0 or 1, and a hitbox_type from 0 to 5")?,
    })
}

/// A field's name in RLGym, its NumPy format and its offset.
pub type Field = (&'static str, &'static str, usize);

trait NumPyFormat {
    const FORMAT: &'static str;
}

macro_rules! formats {
    ($($kind:ty => $format:literal),*) => {
        $(impl NumPyFormat for $kind { const FORMAT: &'static str = $format; })*
    };
}

// Counts are signed, so that a hook can subtract them. A matrix is three padded columns.
formats!(
    bool => "?", Wheels => "(4,)?", f32 => "f4", [f32; PAD_COUNT] => "(34,)f4",
    u32 => "i4", u64 => "i8", Team => "i4", Hitbox => "i4", CarIndex => "i4",
    i32 => "i4", [i32; 2] => "(2,)i4", Controls => "(8,)f4", Vec3A => "(3,)f4", Mat3A => "(3,4)f4"
);

fn format_of<R, T: NumPyFormat>(_field: fn(&R) -> &T) -> &'static str {
    T::FORMAT
}

/// The `Field`s at these paths. Each is named after its last part, or after what follows `as`.
macro_rules! fields {
    (@name $last:ident) => { stringify!($last) };
    (@name $first:ident $($rest:ident)+) => { fields!(@name $($rest)+) };
    ($record:ty: $($($path:ident).+ $(as $name:ident)?),*) => {
        vec![$((
            fields!(@name $($path)+ $($name)?),
            format_of(|record: &$record| &record.$($path).+),
            offset_of!($record, $($path).+),
        )),*]
    };
}

/// The fields and the size of a header, and of a car.
pub fn layout() -> [(Vec<Field>, usize); 2] {
    let header = fields!(Header:
        ball.position, ball.linear_velocity, ball.angular_velocity, ball.rotation_mtx,
        boost_pad_timers, tick_count, config.gravity, config.boost_consumption, config.dodge_deadzone,
        scoreboard.score, scoreboard.ticks_left, scoreboard.kickoff_ticks_left, scoreboard.is_overtime,
        scoreboard.is_kickoff_due, scoreboard.is_over, scoreboard.is_timed
    );
    let car = fields!(Car:
        physics.position, physics.linear_velocity, physics.angular_velocity, physics.rotation_mtx,
        flip_torque, controls, team as team_num, hitbox as hitbox_type, ball_touches,
        bump_victim as bump_victim_id, demo_respawn_timer, supersonic_time, boost_amount,
        boost_active_time, handbrake, jump_time, air_time_since_jump, flip_time, autoflip_timer,
        autoflip_direction, wheels_with_contact, is_jumping, has_jumped, is_holding_jump,
        has_flipped, has_double_jumped, is_autoflipping
    );
    [(header, size_of::<Header>()), (car, size_of::<Car>())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_survives_as_bytes_and_damaged_bytes_are_refused() {
        let mut state = GameState::with_teams(2, 1);
        state.tick_count = 7;
        state.cars[2].boost_amount = 12.0;
        let mut record = to_bytes(&state);
        assert_eq!(read(&record), Ok(state));
        assert!(read(&record[..size(3) - 1]).is_err());
        record[size(0) + offset_of!(Car, team)] = 2;
        assert!(read(&record).is_err());
    }
}
