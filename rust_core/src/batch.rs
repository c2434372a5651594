//! Many native matches, stepped by several threads. Matches share nothing, so results do not depend
//! on which thread plays which.

use std::sync::Mutex;

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use crate::{
    game::Match,
    panics::without_panic,
    rows::{Rows, Widths},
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
    /// May be replaced between steps by a task for the same cars.
    pub task: Task,
    matches: Vec<Match>,
    /// The threads that work beside the caller.
    helpers: Option<ThreadPool>,
}

impl Batch {
    /// A match for each `(blue cars, orange cars, seed)`. The caller counts as one of the `threads`.
    pub fn new(
        task: Task,
        matches: &[(usize, usize, u64)],
        threads: usize,
    ) -> Result<Self, ThreadPoolBuildError> {
        let helpers = (threads > 1).then(|| {
            ThreadPoolBuilder::new()
                .num_threads(threads - 1)
                .thread_name(|index| format!("rlgym-sb3-{index}"))
                .build()
        });
        let open =
            |&(blue, orange, seed)| Match::new(&task, GameState::with_teams(blue, orange), seed);
        Ok(Self {
            helpers: helpers.transpose()?,
            matches: matches.iter().map(open).collect(),
            task,
        })
    }

    pub fn matches(&self) -> &[Match] {
        &self.matches
    }

    pub fn widths(&self) -> Widths {
        self.task.widths(self.matches[0].state())
    }

    /// Opens a new episode in every match. With `seeds`, nothing of the past is kept.
    pub fn reset(&mut self, seeds: Option<&[u64]>, rows: Rows) -> Result<(), Fault> {
        self.for_each_match(rows, |number, game, task, rows| {
            match seeds {
                Some(seeds) => game.reseed(task, seeds[number]),
                None => game.start_episode(task),
            }
            game.observe(task, rows)
        })
    }

    /// `play` and `settle` in one pass, for a task with no hooks but starts.
    pub fn step(&mut self, rows: Rows) -> Result<(), Fault> {
        self.for_each_match(rows, |_, game, task, rows| {
            game.play(task, rows)?;
            game.settle(task, rows)
        })
    }

    pub fn lead_in(&mut self, rows: Rows) -> Result<(), Fault> {
        self.for_each_match(rows, |_, game, task, rows| {
            game.lead_in(task, rows);
            Ok(())
        })
    }

    pub fn play(&mut self, rows: Rows) -> Result<(), Fault> {
        self.for_each_match(rows, |_, game, task, rows| game.play(task, rows))
    }

    pub fn settle(&mut self, rows: Rows) -> Result<(), Fault> {
        self.for_each_match(rows, |_, game, task, rows| game.settle(task, rows))
    }

    /// Moves each of these matches, in rising order, to its state, and observes it there.
    pub fn set_states(
        &mut self,
        states: Vec<(usize, GameState)>,
        mut rows: Rows,
    ) -> Result<(), Fault> {
        let mut states = states.into_iter().peekable();
        for (match_number, game) in self.matches.iter_mut().enumerate() {
            let mut match_rows = rows.split_off_match(game.state().cars.len());
            if let Some((_, state)) = states.next_if(|&(number, _)| number == match_number) {
                without_panic(|| {
                    game.set_state(state)?;
                    game.observe(&self.task, &mut match_rows)
                })
                .map_err(|cause| Fault {
                    match_number,
                    cause,
                })?;
            }
        }
        Ok(())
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
            let match_rows = rows.split_off_match(game.state().cars.len());
            (number, game, match_rows)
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
