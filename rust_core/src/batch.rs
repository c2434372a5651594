//! Many native matches, stepped by several threads. Matches share nothing, so results do not depend
//! on which thread plays which.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Mutex,
};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use crate::{
    game::{GameCounts, Match},
    rows::Rows,
    state::GameState,
    task::Task,
};

/// Few enough that threads finish together, and enough that they rarely meet at the queue.
const MATCHES_A_TURN: usize = 2;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    pub match_number: usize,
    pub cause: String,
}

pub struct Batch {
    task: Task,
    matches: Vec<Match>,
    /// The threads that work beside the caller.
    helpers: Option<ThreadPool>,
}

impl Batch {
    /// One match for each seed. The caller counts as one of the `threads`.
    pub fn new(task: Task, seeds: &[u64], threads: usize) -> Result<Self, ThreadPoolBuildError> {
        let helpers = (threads > 1).then(|| {
            ThreadPoolBuilder::new()
                .num_threads(threads - 1)
                .thread_name(|index| format!("rlgym-sb3-{index}"))
                .build()
        });
        Ok(Self {
            helpers: helpers.transpose()?,
            matches: seeds.iter().map(|&seed| Match::new(&task, seed)).collect(),
            task,
        })
    }

    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Opens a new episode in every match. With `seeds`, nothing of the past is kept.
    pub fn reset(&mut self, seeds: Option<&[u64]>, rows: Rows) -> Result<(), Fault> {
        self.for_each_match(rows, |number, game, task, rows| {
            match seeds {
                Some(seeds) => game.reseed(task, seeds[number]),
                None => game.start_episode(task),
            }
            game.observe(task, rows.observations)
        })
    }

    pub fn step(&mut self, rows: Rows) -> Result<(), Fault> {
        self.for_each_match(rows, |_, game, task, rows| game.step(task, rows))
    }

    pub fn game_counts(&self) -> Vec<GameCounts> {
        self.matches.iter().map(|game| game.counts).collect()
    }

    pub fn state(&self, number: usize) -> &GameState {
        self.matches[number].state()
    }

    /// Moves one match to `state`, and returns its cars' observations there.
    pub fn set_state(&mut self, number: usize, state: GameState) -> Result<Vec<f32>, String> {
        let (game, task) = (&mut self.matches[number], &self.task);
        let teams = |state: &GameState| state.cars.iter().map(|car| car.team).collect::<Vec<_>>();
        if teams(&state) != teams(game.state()) {
            let size = task.team_size;
            return Err(format!("it must have {size} blue then {size} orange cars"));
        }
        state.check()?;
        let mut observations = vec![0.0; state.cars.len() * task.observation_size()];
        without_panic(|| {
            game.set_state(state);
            game.observe(task, &mut observations)
        })?;
        Ok(observations)
    }

    /// Runs `job` on every match, and returns the fault of the first that has one.
    fn for_each_match(
        &mut self,
        mut rows: Rows,
        job: impl Fn(usize, &mut Match, &Task, &mut Rows) -> Result<(), String> + Sync,
    ) -> Result<(), Fault> {
        let task = &self.task;
        // A queue, not fixed shares: torch's threads may hold a core for part of a step.
        let queue = Mutex::new(self.matches.iter_mut().enumerate().map(|(number, game)| {
            let own = rows.split_off_match(game.state().cars.len(), task.observation_size());
            (number, game, own)
        }));
        let faults = Mutex::new(Vec::new());
        let work = || {
            loop {
                let turn: [_; MATCHES_A_TURN] = {
                    let mut queue = queue.lock().expect("no job runs under this lock");
                    std::array::from_fn(|_| queue.next())
                };
                if turn[0].is_none() {
                    return;
                }
                for (match_number, game, mut rows) in turn.into_iter().flatten() {
                    if let Err(cause) = without_panic(|| job(match_number, game, task, &mut rows)) {
                        let mut faults = faults.lock().expect("no job runs under this lock");
                        faults.push(Fault {
                            match_number,
                            cause,
                        });
                    }
                }
            }
        };
        match &self.helpers {
            Some(helpers) => helpers.in_place_scope(|scope| {
                for _ in 0..helpers.current_num_threads() {
                    scope.spawn(|_| work());
                }
                work();
            }),
            None => work(),
        }
        let faults = faults.into_inner().expect("no job runs under this lock");
        faults.into_iter().min().map_or(Ok(()), Err)
    }
}

/// The physics crate reports what it cannot simulate by panicking.
fn without_panic(job: impl FnOnce() -> Result<(), String>) -> Result<(), String> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
        let message = (panic.downcast_ref::<String>().map(String::as_str))
            .or_else(|| panic.downcast_ref::<&str>().copied());
        Err(format!("the physics failed: {}", message.unwrap_or("?")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_with_its_message() {
        let car = 7;
        assert_eq!(
            without_panic(|| panic!("no car {car}")).unwrap_err(),
            "the physics failed: no car 7"
        );
        assert_eq!(
            without_panic(|| panic!("no ball")).unwrap_err(),
            "the physics failed: no ball"
        );
    }
}
