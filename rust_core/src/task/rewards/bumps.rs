//! Rewards for contact between cars. A state names a car's victim for a quarter of a second.

use super::{Column, Memory, Step};
use crate::{field::CAR_MAX_SPEED, physics::BUMP_TICKS};

/// The victim of this car, if it was demolished during the step.
pub fn wrecked_by(step: &Step, car: usize) -> Option<usize> {
    let victim = step.state.cars[car].bump_victim.get();
    victim.filter(|&victim| is_wrecked(step, victim))
}

pub fn is_wrecked(step: &Step, car: usize) -> bool {
    step.state.cars[car].is_demoed() && !step.previous.cars[car].is_demoed()
}

/// Marks the attacker, or else the victim, of each bump or demolition of an opponent in this step.
pub fn mark_bumps(step: &Step, memory: &mut Memory, earned: &mut Column, marks_victim: bool) {
    let cars = &step.state.cars;
    for (index, since_bump) in memory.of_cars::<u32>(cars.len()).iter_mut().enumerate() {
        let before = &step.previous.cars[index];
        *since_bump = since_bump.saturating_add(step.ticks());
        // Its attacker may have hit another car since, and name only that one.
        if marks_victim && is_wrecked(step, index) {
            earned[index] = 1.0;
        }
        // In RLGym's engine, a wreck goes on naming its last victim.
        let Some(victim) = cars[index]
            .bump_victim
            .get()
            .filter(|_| !before.is_demoed())
        else {
            continue;
        };
        // One bump names its victim for `BUMP_TICKS` at most, so a name that outlasts that is of another.
        if before.bump_victim.get() != Some(victim)
            || *since_bump >= BUMP_TICKS
            || is_wrecked(step, victim)
        {
            *since_bump = 0;
            if cars[victim].team != cars[index].team {
                earned[if marks_victim { victim } else { index }] = 1.0;
            }
        }
    }
}

pub fn bump_strength(step: &Step, car: usize) -> f32 {
    let cars = &step.state.cars;
    match cars[car].bump_victim.get() {
        Some(victim) if !cars[victim].is_demoed() => {
            let push = step.velocity_change(victim) / CAR_MAX_SPEED;
            if cars[victim].team == cars[car].team {
                -push
            } else {
                push
            }
        }
        _ => 0.0,
    }
}
