//! Bare arenas for duels: no task, no rows, and each advanced by its own number of ticks.

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder, prelude::*};

use crate::{
    batch::Fault,
    panics::without_panic,
    physics::{BoostRules, Physics},
    state::{Controls, GameState},
};

pub struct Arenas {
    /// `None` until a state is first placed there.
    slots: Vec<Option<(Physics, GameState)>>,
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
        let mut physics = Physics::new(self.rules, seed);
        physics.set_state(&state);
        self.slots[number] = Some((physics, state));
    }

    pub fn state(&self, number: usize) -> Option<&GameState> {
        self.slots[number].as_ref().map(|(_, state)| state)
    }

    /// `ticks` has a number for each arena, and `controls` and `delays` have an entry for each of their cars.
    pub fn advance(
        &mut self,
        ticks: &[u32],
        controls: &[Controls],
        delays: &[u32],
    ) -> Result<(), Fault> {
        let cars = controls.len() / ticks.len();
        let by_arena = controls.par_chunks(cars).zip(delays.par_chunks(cars));
        let jobs = self.slots.par_iter_mut().zip(ticks).zip(by_arena);
        let faults = jobs.enumerate().filter_map(|(match_number, job)| {
            let ((arena, &ticks), (controls, delays)) = job;
            let (physics, state) = arena.as_mut().filter(|_| ticks > 0)?;
            let played = without_panic(|| {
                state.clear_events();
                for car in 0..cars {
                    physics.choose(state, car, controls[car], delays[car]);
                }
                physics.play(state, ticks);
                Ok(())
            });
            played.err().map(|cause| Fault {
                match_number,
                cause,
            })
        });
        self.threads.install(|| faults.min()).map_or(Ok(()), Err)
    }
}
