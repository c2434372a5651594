//! Many native matches, stepped by several threads. Matches share nothing, so results do not depend
//! on which thread plays which.
//!
//! A job takes some of the matches through one phase. It runs while the caller does other things,
//! and the threads go from one job to the next without waiting for each other.

use std::sync::{
    Arc, Condvar, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use crate::{game::Match, panics::without_panic, rows::Rows, state::GameState, task::Task};

/// Few enough that threads finish together, and enough that they rarely meet at the queue.
const MATCHES_A_TURN: usize = 2;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    pub match_number: usize,
    pub cause: String,
}

/// Where the matches' rows are.
pub trait RowSource: Send + Sync + 'static {
    fn with_rows<T>(&self, number: usize, job: impl FnOnce(&mut Rows) -> T) -> T;
}

pub enum Phase {
    /// Opens a new episode. With a seed for every match, nothing of the past is kept.
    Reset(Option<Vec<u64>>),
    LeadIn,
    Play,
    Settle,
    /// `Play` and `Settle` in one pass, for a task with no hooks but starts.
    Step,
}

impl Phase {
    fn run(
        &self,
        number: usize,
        game: &mut Match,
        task: &Task,
        rows: &mut Rows,
    ) -> Result<(), String> {
        match self {
            Self::Reset(seeds) => {
                match seeds {
                    Some(seeds) => game.reseed(task, seeds[number]),
                    None => game.start_episode(task),
                }
                game.observe(task, rows)
            }
            Self::LeadIn => {
                game.lead_in(task, rows);
                Ok(())
            }
            Self::Play => game.play(task, rows),
            Self::Settle => game.settle(task, rows),
            Self::Step => game.play(task, rows).and_then(|()| game.settle(task, rows)),
        }
    }
}

/// A panic in a match is caught before it could poison a lock.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Games {
    task: RwLock<Task>,
    matches: Vec<Mutex<Match>>,
}

impl Games {
    fn task(&self) -> RwLockReadGuard<'_, Task> {
        self.task.read().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Batch {
    games: Arc<Games>,
    /// Without any, a job is done by whoever finishes it.
    threads: Option<ThreadPool>,
}

impl Batch {
    /// A match for each `(blue cars, orange cars, seed)`.
    pub fn new(
        task: Task,
        matches: &[(usize, usize, u64)],
        threads: usize,
    ) -> Result<Self, ThreadPoolBuildError> {
        let threads = (threads > 0).then(|| {
            ThreadPoolBuilder::new()
                .num_threads(threads)
                .thread_name(|index| format!("rlgym-sb3-{index}"))
                .build()
        });
        let open = |&(blue, orange, seed)| {
            Mutex::new(Match::new(&task, GameState::with_teams(blue, orange), seed))
        };
        Ok(Self {
            threads: threads.transpose()?,
            games: Arc::new(Games {
                matches: matches.iter().map(open).collect(),
                task: RwLock::new(task),
            }),
        })
    }

    pub fn n_matches(&self) -> usize {
        self.games.matches.len()
    }

    pub fn game(&self, number: usize) -> MutexGuard<'_, Match> {
        locked(&self.games.matches[number])
    }

    pub fn task(&self) -> RwLockReadGuard<'_, Task> {
        self.games.task()
    }

    /// For use between jobs. The task must stay one for the same cars.
    pub fn edit_task(&self, edit: impl FnOnce(&mut Task)) {
        edit(&mut (self.games.task.write()).unwrap_or_else(PoisonError::into_inner));
    }

    pub fn start<R: RowSource>(
        &self,
        phase: Phase,
        numbers: Vec<usize>,
        rows: Arc<R>,
    ) -> Arc<Job<R>> {
        let threads = (self.threads.as_ref()).map_or(0, ThreadPool::current_num_threads);
        let seats = threads.min(numbers.len().div_ceil(MATCHES_A_TURN));
        let job = Arc::new(Job {
            games: Arc::clone(&self.games),
            rows,
            phase,
            seats: seats.max(1),
            arrivals: AtomicUsize::new(0),
            next: AtomicUsize::new(0),
            outcome: Mutex::new((numbers.len(), None)),
            is_done: Condvar::new(),
            numbers,
        });
        for threads in std::iter::repeat_n(&self.threads, seats).flatten() {
            let job = Arc::clone(&job);
            threads.spawn_fifo(move || job.work());
        }
        job
    }

    /// Moves a match to a state, and observes it there.
    pub fn set_state(
        &self,
        match_number: usize,
        state: GameState,
        rows: &impl RowSource,
    ) -> Result<(), Fault> {
        let mut game = self.game(match_number);
        let observe = |rows: &mut Rows| {
            game.set_state(state)?;
            game.observe(&self.task(), rows)
        };
        without_panic(|| rows.with_rows(match_number, observe)).map_err(|cause| Fault {
            match_number,
            cause,
        })
    }
}

pub struct Job<R> {
    games: Arc<Games>,
    rows: Arc<R>,
    phase: Phase,
    numbers: Vec<usize>,
    /// The most that work on it. A caller that comes before a sleeping thread takes that one's seat.
    seats: usize,
    arrivals: AtomicUsize,
    /// A queue, not fixed shares: torch's threads may hold a core for part of a step.
    next: AtomicUsize,
    /// The matches that are left, and the fault of the first that has one.
    outcome: Mutex<(usize, Option<Fault>)>,
    is_done: Condvar,
}

impl<R: RowSource> Job<R> {
    pub fn finish(&self) -> Result<(), Fault> {
        self.work();
        let outcome = (self.is_done).wait_while(locked(&self.outcome), |(left, _)| *left > 0);
        let fault = outcome.unwrap_or_else(PoisonError::into_inner).1.take();
        fault.map_or(Ok(()), Err)
    }

    fn work(&self) {
        if self.arrivals.fetch_add(1, Relaxed) >= self.seats {
            return;
        }
        let (task, mut played, mut faults) = (self.games.task(), 0, Vec::new());
        while let Some(turn) = self.take_turn() {
            for &match_number in turn {
                let mut game = locked(&self.games.matches[match_number]);
                let run = |rows: &mut Rows| self.phase.run(match_number, &mut game, &task, rows);
                if let Err(cause) = without_panic(|| self.rows.with_rows(match_number, run)) {
                    faults.push(Fault {
                        match_number,
                        cause,
                    });
                }
            }
            played += turn.len();
        }
        drop(task);
        let (left, fault) = &mut *locked(&self.outcome);
        *left -= played;
        *fault = faults.into_iter().chain(fault.take()).min();
        if *left == 0 {
            self.is_done.notify_all();
        }
    }

    fn take_turn(&self) -> Option<&[usize]> {
        let turn = self.next.fetch_add(1, Relaxed);
        self.numbers.chunks(MATCHES_A_TURN).nth(turn)
    }
}
