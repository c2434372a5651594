//! The 90 actions of RLGym's `LookupTableAction`, in its order.

use std::sync::LazyLock;

use crate::state::Controls;

const AXIS: [i8; 3] = [-1, 0, 1];
const BUTTON: [i8; 2] = [0, 1];

pub static LOOKUP_TABLE: LazyLock<Vec<Controls>> = LazyLock::new(|| {
    let actions = driving().into_iter().chain(flying());
    actions.map(|action| action.map(f32::from)).collect()
});

fn driving() -> Vec<[i8; 8]> {
    let mut actions = Vec::new();
    for throttle in AXIS {
        // Boost forces full throttle, so it is only offered there.
        let boosts = if throttle == 1 { &BUTTON[..] } else { &[0] };
        for steer in AXIS {
            for &boost in boosts {
                actions.extend(BUTTON.map(|slide| [throttle, steer, 0, steer, 0, 0, boost, slide]));
            }
        }
    }
    actions
}

fn flying() -> Vec<[i8; 8]> {
    let mut actions = Vec::new();
    for pitch in AXIS {
        for yaw in AXIS {
            for roll in AXIS {
                let tilts = pitch != 0 || roll != 0;
                let with_jump = |jump: i8| {
                    let slide = jump * i8::from(tilts);
                    BUTTON.map(|boost| [boost, yaw, pitch, yaw, roll, jump, boost, slide])
                };
                // Yaw alone is already a driving action, and roll already covers side flips.
                if tilts {
                    actions.extend(with_jump(0));
                }
                if yaw == 0 {
                    actions.extend(with_jump(1));
                }
            }
        }
    }
    actions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_are_ninety_actions_and_the_ninth_does_nothing() {
        assert_eq!(LOOKUP_TABLE.len(), 90);
        let idle = LOOKUP_TABLE
            .iter()
            .position(|action| action.iter().all(|&control| control == 0.0));
        assert_eq!(idle, Some(8));
    }
}
