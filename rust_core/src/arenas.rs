//! Bare arenas for duels: no task, no rows, and each advanced by its own number of ticks.

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder, prelude::*};

use crate::{
    batch::Fault,
    panics::without_panic,
    physics::{BoostRules, Physics},
    state::{Controls, GameState},
};

/// Waking the threads takes about as long as playing this many arenas.
const FEW_ARENAS: usize = 3;

struct Slot {
    state: GameState,
    seed: u64,
    /// It is made as play begins, when all the threads can help.
    physics: Option<Physics>,
}

pub struct Arenas {
    /// `None` until a state is first placed there.
    slots: Vec<Option<Slot>>,
    rules: BoostRules,
    threads: ThreadPool,
}

impl Arenas {
    pub fn new(
        count: usize,
        rules: BoostRules,
        threads: usize,
    ) -> Result<Self, ThreadPoolBuildError> {
        Ok(Self {
            slots: std::iter::repeat_with(|| None).take(count).collect(),
            rules,
            threads: ThreadPoolBuilder::new().num_threads(threads).build()?,
        })
    }

    /// Takes a state that has passed `state_check`. Nothing of the arena's past is kept.
    pub fn place(&mut self, number: usize, state: GameState, seed: u64) {
        self.slots[number] = Some(Slot {
            state,
            seed,
            physics: None,
        });
    }

    pub fn state(&self, number: usize) -> Option<&GameState> {
        self.slots[number].as_ref().map(|slot| &slot.state)
    }

    /// `ticks` has a number for each arena, and `controls` and `delays` have an entry for each of their cars.
    pub fn advance(
        &mut self,
        ticks: &[u32],
        controls: &[Controls],
        delays: &[u32],
    ) -> Result<(), Fault> {
        let (cars, rules) = (controls.len() / ticks.len(), self.rules);
        let slots = self.slots.iter_mut().enumerate();
        let playing: Vec<_> = slots
            .filter_map(|(number, slot)| {
                Some((number, slot.as_mut().filter(|_| ticks[number] > 0)?))
            })
            .collect();
        let play = |(match_number, slot): (usize, &mut Slot)| {
            let played = without_panic(|| {
                let state = &mut slot.state;
                let physics = slot.physics.get_or_insert_with(|| {
                    let mut physics = Physics::new(rules, slot.seed);
                    physics.set_state(state);
                    physics
                });
                state.clear_events();
                for (car, index) in (match_number * cars..).take(cars).enumerate() {
                    physics.choose(state, car, controls[index], delays[index]);
                }
                physics.play(state, ticks[match_number]);
                Ok(())
            });
            played.err().map(|cause| Fault {
                match_number,
                cause,
            })
        };
        let fault = if playing.len() <= FEW_ARENAS {
            playing.into_iter().filter_map(play).min()
        } else {
            (self.threads).install(|| playing.into_par_iter().filter_map(play).min())
        };
        fault.map_or(Ok(()), Err)
    }
}
