//! Rewards for moves that take several steps: wavedashes, flip resets and play in the air.

use std::f32::consts::FRAC_1_SQRT_2;

use bytemuck::{Pod, Zeroable};
use serde::Deserialize;

use super::{Column, Memory, Step, direction};
use crate::field::{BACK_WALL_Y, CAR_MAX_SPEED};

/// The top of the curve between the floor and a wall.
const RAMP_HEIGHT: f32 = 256.0;

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Wavedash {
    scale_by_acceleration: bool,
}

impl Wavedash {
    pub fn earn(self, step: &Step, memory: &mut Memory, earned: &mut Column) {
        let flip_gains = memory.of_cars::<f32>(step.state.cars.len());
        for ((index, before, car), gain) in step.cars().zip(flip_gains) {
            if car.is_flipping() && !before.is_flipping() {
                *gain = step.velocity_change(index) / CAR_MAX_SPEED;
            }
            let has_landed = car.on_ground() && !before.on_ground();
            if has_landed && (car.is_flipping() || before.is_flipping()) {
                earned[index] = if self.scale_by_acceleration {
                    *gain
                } else {
                    1.0
                };
            }
            if has_landed || !car.is_flipping() {
                *gain = 0.0;
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct FlipReset {
    obtain_flip: f32,
    hit_ball: f32,
}

impl FlipReset {
    pub fn earn(self, step: &Step, memory: &mut Memory, earned: &mut Column) {
        const HOLDS_A_RESET: u32 = 1;
        const HAS_USED_ONE: u32 = 2;
        let stages = memory.of_cars::<u32>(step.state.cars.len());
        for ((index, before, car), stage) in step.cars().zip(stages) {
            let touched = car.ball_touches > 0;
            if touched && car.has_flip() && !before.has_flip() {
                let to_ball = direction(&car.physics, step.state.ball.position);
                if -car.physics.up().dot(to_ball) > FRAC_1_SQRT_2 {
                    *stage |= HOLDS_A_RESET;
                    earned[index] = self.obtain_flip;
                }
            } else if car.on_ground() {
                *stage = 0;
            } else if car.is_flipping() && *stage & HOLDS_A_RESET != 0 {
                *stage = HAS_USED_ONE;
            }
            if touched && *stage & HAS_USED_ONE != 0 {
                *stage &= !HAS_USED_ONE;
                earned[index] = self.hit_ball;
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct AirDribble {
    min_height: f32,
    reach: f32,
}

impl AirDribble {
    pub fn earn(self, step: &Step, memory: &mut Memory, earned: &mut Column) {
        let (ball, was_touched) = (step.state.ball.position, step.state.was_touched());
        let carriers = memory.of_cars::<u32>(step.state.cars.len());
        for ((index, _, car), has_the_ball) in step.cars().zip(carriers) {
            let position = car.physics.position;
            if car.on_ground() || car.is_demoed() || position.z.min(ball.z) < self.min_height {
                *has_the_ball = 0;
            } else if was_touched {
                *has_the_ball = car.ball_touches;
            }
            earned[index] = (*has_the_ball > 0 && position.distance(ball) <= self.reach).into();
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct AerialDistance {
    touch_height: f32,
    car_distance: f32,
    ball_distance: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Flight {
    /// One more than the index of the car that touched the ball last, or 0.
    pilot: u32,
    /// Since that touch.
    car_distance: f32,
    ball_distance: f32,
}

impl AerialDistance {
    pub fn earn(self, step: &Step, memory: &mut Memory, earned: &mut Column) {
        let ball = step.state.ball.position;
        let flight = memory.of_match::<Flight>();
        for ((index, before, car), number) in step.cars().zip(1..) {
            let position = car.physics.position;
            if flight.pilot == number {
                flight.car_distance += position.distance(before.physics.position);
                flight.ball_distance += ball.distance(step.previous.ball.position);
                if position.z < RAMP_HEIGHT {
                    flight.pilot = 0;
                }
            }
            if car.ball_touches > 0 {
                let distance = if flight.pilot == number {
                    self.weighted(flight.car_distance, flight.ball_distance)
                } else {
                    self.touch_height * (self.mean(position.z, ball.z) - RAMP_HEIGHT).max(0.0)
                };
                earned[index] = distance / BACK_WALL_Y;
                *flight = Flight {
                    pilot: number,
                    ..Flight::zeroed()
                };
            }
        }
    }

    fn weighted(self, of_car: f32, of_ball: f32) -> f32 {
        self.car_distance * of_car + self.ball_distance * of_ball
    }

    fn mean(self, of_car: f32, of_ball: f32) -> f32 {
        match self.weighted(1.0, 1.0) {
            0.0 => of_car.midpoint(of_ball),
            total => self.weighted(of_car, of_ball) / total,
        }
    }
}
