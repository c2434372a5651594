//! How a policy's action becomes controls, and which actions are worth taking.

use serde::Deserialize;

use super::lookup_table::LOOKUP_TABLE;
use crate::state::{Car, Controls};

const AXES: usize = 5;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Action {
    Lookup,
    MultiDiscrete { bins: u8 },
    Continuous { gain: f32 },
}

impl Action {
    pub fn width(self) -> usize {
        match self {
            Self::Lookup => 1,
            Self::MultiDiscrete { .. } | Self::Continuous { .. } => 8,
        }
    }

    pub fn mask_width(self) -> usize {
        match self {
            Self::Lookup => LOOKUP_TABLE.len(),
            Self::MultiDiscrete { bins } => AXES * usize::from(bins) + 6,
            Self::Continuous { .. } => 0,
        }
    }

    /// The controls for an action that Python has found to be in range.
    pub fn controls(self, action: &[f32]) -> Controls {
        let each = |axis: &dyn Fn(f32) -> f32| {
            std::array::from_fn(|index| match action[index] {
                value if index < AXES => axis(value),
                value => f32::from(value > 0.0),
            })
        };
        match self {
            #[expect(
                clippy::cast_possible_truncation,
                clippy::cast_sign_loss,
                reason = "it is a whole number below 90"
            )]
            Self::Lookup => LOOKUP_TABLE[action[0] as usize],
            Self::MultiDiscrete { bins } => each(&|bin| 2.0 * bin / f32::from(bins - 1) - 1.0),
            Self::Continuous { gain } => each(&|value| (value * gain).clamp(-1.0, 1.0)),
        }
    }

    /// Rules out the actions that can do nothing for `car` that another does not.
    pub fn write_mask(self, car: &Car, mask: &mut [bool]) {
        let on_ground = car.on_ground();
        let may_boost = car.boost_amount > 0.0;
        // Holding the button lengthens a jump, and a car on its roof jumps to right itself.
        let may_jump = on_ground || car.has_flip() || car.is_jumping || car.physics.up().z < 0.0;
        match self {
            Self::Lookup if car.is_demoed() => {
                for (allowed, controls) in mask.iter_mut().zip(LOOKUP_TABLE.iter()) {
                    *allowed = controls.iter().all(|&control| control == 0.0);
                }
            }
            Self::Lookup => {
                for (allowed, controls) in mask.iter_mut().zip(LOOKUP_TABLE.iter()) {
                    let [_, _, tilts, _, rolls, jumps, boosts, _] = controls.map(|c| c != 0.0);
                    let turns_in_vain = on_ground && !jumps && (tilts || rolls);
                    *allowed = (may_boost || !boosts) && (may_jump || !jumps) && !turns_in_vain;
                }
            }
            Self::MultiDiscrete { bins } => {
                let (axes, buttons) = mask.split_at_mut(AXES * usize::from(bins));
                axes.fill(true);
                buttons.copy_from_slice(&[true, may_jump, true, may_boost, true, true]);
            }
            Self::Continuous { .. } => {}
        }
    }
}
