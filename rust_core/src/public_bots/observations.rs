//! The inputs of the public bots' networks.
//!
//! Those of Necto and Nexto are a query, which is the car's own entity and its previous controls, and then an entity for
//! each car, the ball and each pad. Attention does not depend on their order.

use std::{array::from_fn, f32::consts::PI};

use glam::{Mat3A, Vec2, Vec3A, Vec3Swizzles};

use super::PublicBot;
use crate::{
    field::{BIG_PADS, CAR_MAX_SPEED, PAD_COUNT, pad_position},
    state::{Body, Car, Controls, GameState, Team},
};

const ELEMENT_SIZE: usize = 107;
const ENTITY_SIZE: usize = 24;
const CAR_MAX_SPIN: f32 = 5.5;
const SECONDS_PER_DECISION: f64 = 8.0 / 120.0;

pub fn size(bot: PublicBot, cars: usize) -> usize {
    match bot {
        PublicBot::Element => ELEMENT_SIZE,
        PublicBot::Necto | PublicBot::Nexto => ENTITY_SIZE * (cars + PAD_COUNT + 2) + 8,
    }
}

/// Appends `size` features. Element needs an opponent.
pub fn write(
    bot: PublicBot,
    state: &GameState,
    car: usize,
    previous: &Controls,
    timers: &NectoTimers,
    row: &mut Vec<f32>,
) {
    let own = &state.cars[car];
    let body = own.physics.seen_by(own.team);
    match bot {
        PublicBot::Element => write_element(state, car, previous, row),
        PublicBot::Necto => {
            let frame = Frame {
                origin: body.position,
                velocity: body.linear_velocity,
                ..Frame::PITCH
            };
            write_entities(state, car, previous, &frame, Some(timers), row);
        }
        PublicBot::Nexto => {
            // The car's heading becomes positive y.
            let heading = body.forward().xy().normalize_or(Vec2::Y);
            let frame = Frame {
                origin: body.position,
                turn: Mat3A::from_angle(heading.x.atan2(heading.y)),
                ..Frame::PITCH
            };
            write_entities(state, car, previous, &frame, None, row);
        }
    }
}

/// What Necto is given in RLBot where it was trained with the time until a car or a pad is back.
///
/// Neither means that there. The cars' timer runs down from 3 s over and over, whether or not a car is demolished, and a
/// pad's runs down for as long as the pad is *there*. They are doubles, since rounding decides when each starts again.
#[derive(Clone)]
pub struct NectoTimers {
    cars: f64,
    pads: [f64; PAD_COUNT],
}

impl Default for NectoTimers {
    fn default() -> Self {
        Self {
            cars: 0.0,
            pads: [0.0; PAD_COUNT],
        }
    }
}

impl NectoTimers {
    /// Call it before each decision.
    pub fn advance(&mut self, state: &GameState) {
        self.cars = if self.cars > 0.0 {
            (self.cars - SECONDS_PER_DECISION).max(0.0)
        } else {
            3.0
        };
        for (pad, timer) in self.pads.iter_mut().enumerate() {
            // In tens of seconds.
            *timer -= 8.0 / 1200.0;
            if !is_there(state, pad) {
                *timer = 0.0;
            } else if *timer <= 0.0 {
                *timer = if BIG_PADS.contains(&pad) { 1.0 } else { 0.4 };
            }
        }
    }
}

fn is_there(state: &GameState, pad: usize) -> bool {
    state.boost_pad_timers[pad] <= 0.0
}

/// Where entities are seen from.
struct Frame {
    origin: Vec3A,
    velocity: Vec3A,
    turn: Mat3A,
}

impl Frame {
    const PITCH: Self = Self {
        origin: Vec3A::ZERO,
        velocity: Vec3A::ZERO,
        turn: Mat3A::IDENTITY,
    };

    /// `kind` has flags for the car itself, its team, an opponent, the ball and a pad.
    fn write(&self, kind: [bool; 5], body: &Body, rest: [f32; 4], row: &mut Vec<f32>) {
        let vectors = [
            (body.position - self.origin) / CAR_MAX_SPEED,
            (body.linear_velocity - self.velocity) / CAR_MAX_SPEED,
            body.forward(),
            body.up(),
            body.angular_velocity / CAR_MAX_SPIN,
        ];
        row.extend(kind.map(f32::from));
        for vector in vectors {
            row.extend((self.turn * vector).to_array());
        }
        row.extend(rest);
    }
}

#[expect(clippy::cast_possible_truncation, reason = "the network is float32")]
fn write_entities(
    state: &GameState,
    car: usize,
    previous: &Controls,
    frame: &Frame,
    timers: Option<&NectoTimers>,
    row: &mut Vec<f32>,
) {
    let team = state.cars[car].team;
    let write_car = |index: usize, frame: &Frame, row: &mut Vec<f32>| {
        let other = &state.cars[index];
        let is_ally = other.team == team;
        let rest = [
            other.boost_amount / 100.0,
            timers.map_or(other.is_demoed().into(), |timers| timers.cars as f32 / 10.0),
            other.on_ground().into(),
            other.has_flip().into(),
        ];
        let kind = [index == car, is_ally, !is_ally, false, false];
        frame.write(kind, &other.physics.seen_by(team), rest, row);
    };
    write_car(car, &Frame::PITCH, row);
    row.extend(previous);
    for index in 0..state.cars.len() {
        write_car(index, frame, row);
    }
    let ball = Body {
        rotation_mtx: Mat3A::ZERO,
        ..state.ball.seen_by(team)
    };
    frame.write(from_fn(|kind| kind == 3), &ball, [0.0; 4], row);
    for pad in 0..PAD_COUNT {
        let is_big = BIG_PADS.contains(&pad);
        // In the game, one pad lies 2 uu from where symmetry would put it.
        let y = if pad == 27 { 2.0 } else { 0.0 };
        let body = Body {
            position: pad_position(pad) + Vec3A::new(0.0, y, if is_big { 73.0 } else { 70.0 }),
            rotation_mtx: Mat3A::ZERO,
            ..Body::default()
        };
        let timer = timers.map_or(is_there(state, pad).into(), |timers| {
            timers.pads[pad] as f32
        });
        let rest = [if is_big { 1.0 } else { 0.12 }, timer, 0.0, 0.0];
        frame.write(from_fn(|kind| kind == 4), &body.seen_by(team), rest, row);
    }
}

fn write_element(state: &GameState, car: usize, previous: &Controls, row: &mut Vec<f32>) {
    let (own, opponent) = (&state.cars[car], marked_opponent(state, car));
    let ball = state.ball.seen_by(own.team);
    let [own_body, opponents_body] = [own, opponent].map(|each| each.physics.seen_by(own.team));
    let write_motion = |body: &Body, from: &Body, row: &mut Vec<f32>| {
        row.extend(((body.position - from.position) / CAR_MAX_SPEED).to_array());
        row.extend(((body.linear_velocity - from.linear_velocity) / CAR_MAX_SPEED).to_array());
    };
    write_motion(&ball, &Body::default(), row);
    row.extend((ball.angular_velocity / PI).to_array());
    row.extend(previous);
    let mut pads: [f32; PAD_COUNT] = from_fn(|pad| is_there(state, pad).into());
    if own.team == Team::Orange {
        pads.reverse();
    }
    row.extend(pads);
    for (each, body) in [(own, &own_body), (opponent, &opponents_body)] {
        write_motion(&ball, body, row);
        let vectors = [
            body.position / CAR_MAX_SPEED,
            body.forward(),
            body.up(),
            body.linear_velocity / CAR_MAX_SPEED,
            body.angular_velocity / PI,
        ];
        row.extend(vectors.iter().flat_map(Vec3A::to_array));
        row.push(each.boost_amount / 100.0);
        row.extend([each.on_ground(), each.has_flip(), each.is_demoed()].map(f32::from));
    }
    write_motion(&opponents_body, &own_body, row);
}

/// Element sees one opponent: the nearest to the ball if it is its own team's nearest, and so on.
fn marked_opponent(state: &GameState, car: usize) -> &Car {
    let team = state.cars[car].team;
    let opponents = nearest_first(state, team.other());
    let rank = (nearest_first(state, team).iter()).position(|&each| each == car);
    let marked = rank.and_then(|rank| opponents.get(rank));
    &state.cars[*marked.or(opponents.last()).expect("it has an opponent")]
}

/// A team's cars by their distance from the ball.
pub(super) fn nearest_first(state: &GameState, team: Team) -> Vec<usize> {
    let distance = |car: usize| (state.cars[car].physics.position).distance(state.ball.position);
    let mut cars: Vec<_> = (0..state.cars.len())
        .filter(|&car| state.cars[car].team == team)
        .collect();
    cars.sort_by(|&first, &second| distance(first).total_cmp(&distance(second)));
    cars
}
