//! Element's kickoff, which reacts to its car on every tick.
//!
//! A player sees only one state in eight, so the ticks between them are rehearsed in an arena that has the car alone.

use std::f32::consts::PI;

use super::{TICK_SKIP, kickoffs::FULL_SPEED};
use crate::{
    physics::{BoostRules, Physics, RLBOT_DELAY},
    state::{Body, Car, CarIndex, Controls, GameState},
    state_check,
};

/// The network takes over this near to the ball, if the car has not landed before.
const LEAST_BALL_DISTANCE: f32 = 600.0;
/// Element counts a car as on the ground for this long after its wheels have left it.
const GROUND_TICKS: u32 = 6;
const FULL_SPEED_REACHED: f32 = 2295.0;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Turning,
    Driving,
    Rising,
    Flipping,
    Landed,
}

#[derive(Clone)]
pub struct SpeedFlip {
    stage: Stage,
    /// As the car's team sees it.
    start: Body,
    /// 1 to flip to the right, and -1 to the left. The car first turns the other way.
    side: f32,
    turn: f32,
    run_up: f32,
    yaw: f32,
    ticks_in_air: u32,
}

impl SpeedFlip {
    pub fn new(start: &Body) -> Self {
        let inwards = if start.position.x > 0.0 { 1.0 } else { -1.0 };
        let (side, turn, run_up, yaw) = match start.position.x.abs() {
            ..25.0 => (inwards, PI / 22.0, 290.0, 1.0),
            25.0..500.0 => (-inwards, PI / 16.0, 330.0, 0.6),
            _ => (inwards, PI / 16.0, 240.0, 0.4),
        };
        Self {
            stage: Stage::Turning,
            start: *start,
            side,
            turn,
            run_up,
            yaw,
            ticks_in_air: 0,
        }
    }

    /// The controls for the next tick, or `None` once the flip is over.
    fn next(&mut self, car: &Car, ball: &Body) -> Option<Controls> {
        let (body, side) = (car.physics.seen_by(car.team), self.side);
        if car.physics.position.distance(ball.position) <= LEAST_BALL_DISTANCE {
            return None;
        }
        self.ticks_in_air = if car.on_ground() {
            0
        } else {
            self.ticks_in_air + 1
        };
        let is_in_air = self.ticks_in_air > GROUND_TICKS;
        let has_turned = body.forward().dot(self.start.forward()) <= self.turn.cos();
        let has_run_up = body.position.distance(self.start.position) >= self.run_up;
        let boost = f32::from(body.linear_velocity.length() < FULL_SPEED_REACHED);
        let (stage, controls) = match self.stage {
            Stage::Turning if !has_turned => {
                (Stage::Turning, [1.0, -side, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0])
            }
            Stage::Turning | Stage::Driving if !has_run_up => (Stage::Driving, FULL_SPEED),
            Stage::Turning | Stage::Driving => {
                (Stage::Rising, [1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 0.0])
            }
            Stage::Rising if !is_in_air => {
                (Stage::Rising, [1.0, 0.0, 0.0, 0.0, side, 0.0, 1.0, 0.0])
            }
            Stage::Rising => (Stage::Flipping, [1.0, 0.0, -1.0, 0.0, side, 1.0, 1.0, 0.0]),
            Stage::Flipping if is_in_air => {
                let yaw = self.yaw * side;
                (Stage::Flipping, [1.0, 0.0, 1.0, yaw, side, 0.0, boost, 0.0])
            }
            Stage::Flipping => (Stage::Landed, FULL_SPEED),
            Stage::Landed => return None,
        };
        self.stage = stage;
        Some(controls)
    }
}

/// Its arena is made when it is first needed, and the meshes must be loaded by then.
#[derive(Default)]
pub struct Rehearsal(Option<Physics>);

impl Rehearsal {
    /// What `flip` does on each tick until the next decision, or until it is over.
    pub fn controls(
        &mut self,
        flip: &mut SpeedFlip,
        state: &GameState,
        car: usize,
        held: Controls,
    ) -> Vec<Controls> {
        let alone = Car {
            bump_victim: CarIndex::default(),
            ..state.cars[car]
        };
        let mut state = GameState {
            cars: vec![alone],
            ..*state
        };
        let mut plan = Vec::with_capacity(TICK_SKIP);
        if state_check::check(&state, |car| car.to_string()).is_err() {
            return plan;
        }
        // A record does not have these rules. Each decision starts from the real car again, so errors do not add up.
        let usual = BoostRules {
            boost_strength: 1.0,
            boost_recharge: 0.0,
            boost_pads: true,
        };
        let physics = self.0.get_or_insert_with(|| Physics::new(usual, 0));
        physics.set_state(&state);
        physics.choose(&mut state, 0, held, 0);
        while plan.len() < TICK_SKIP
            && let Some(controls) = flip.next(&state.cars[0], &state.ball)
        {
            physics.choose(&mut state, 0, controls, RLBOT_DELAY);
            physics.play(&mut state, 1);
            plan.push(controls);
        }
        plan
    }
}
