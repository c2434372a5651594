//! One native match: an arena, and the task's parts applied to it in RLGym's order.
//!
//! A step is `play` and then `settle`. Python's hooks run between the two, on all matches at once.
//! Where an opponent must decide within the step, each `lead_in` first plays up to such a moment.

use fastrand::Rng;

use crate::{
    physics::{Physics, RLBOT_DELAY},
    play_statistics::PlayCounter,
    rows::{Rows, row_of},
    state::{GameState, Team},
    state_check::check,
    task::{
        Task,
        ends::Clock,
        observations::Observer,
        rewards::{Column, Memory, Step},
        starts::{self, Start},
    },
};

pub struct Match {
    pub counter: PlayCounter,
    /// The index of the start that opened this episode.
    pub start: usize,
    physics: Physics,
    rng: Rng,
    state: GameState,
    previous: GameState,
    /// One for each of the task's terms.
    memories: Vec<Memory>,
    clock: Clock,
    /// Of the step that is under way.
    ticks_played: u32,
    /// Blue's goals less orange's, in this episode.
    lead: i32,
}

impl Match {
    /// A match between the cars of `blank` whose whole future depends only on `seed` and the actions.
    pub fn new(task: &Task, blank: GameState, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut game = Self {
            counter: PlayCounter::default(),
            start: 0,
            physics: Physics::new(task.boost_rules, rng.u64(..)),
            rng,
            previous: blank.clone(),
            state: blank,
            memories: Vec::new(),
            clock: Clock::default(),
            ticks_played: 0,
            lead: 0,
        };
        game.start_episode(task);
        game
    }

    /// Forgets everything but the running totals.
    pub fn reseed(&mut self, task: &Task, seed: u64) {
        let totals = self.counter.totals;
        *self = Self::new(task, GameState::blank(self.state.teams()), seed);
        self.counter.totals = totals;
    }

    pub fn state(&self) -> &GameState {
        &self.state
    }

    /// The state at the start of the last step.
    pub fn previous(&self) -> &GameState {
        &self.previous
    }

    /// Moves everything to a state from outside. As in RLGym, the episode's timeouts keep running.
    pub fn set_state(&mut self, state: GameState) -> Result<(), String> {
        if !state.teams().eq(self.state.teams()) {
            let [blue, orange] = [Team::Blue, Team::Orange].map(|team| self.state.team_size(team));
            return Err(format!(
                "it must have {blue} blue then {orange} orange cars"
            ));
        }
        check(&state, |car| state.name_of(car))?;
        self.move_to(state);
        Ok(())
    }

    pub fn start_episode(&mut self, task: &Task) {
        let mut state = GameState::blank(self.state.teams());
        (state.config, state.scoreboard) = (task.config, task.new_game());
        for car in &mut state.cars {
            car.hitbox = task.hitboxes[self.rng.usize(..task.hitboxes.len())];
        }
        self.start = starts::draw(&task.starts, &mut state, &mut self.rng);
        self.move_to(state);
        (self.clock, self.ticks_played, self.lead) = (Clock::default(), 0, 0);
    }

    /// Writes each car's observation and action mask.
    pub fn observe(&self, task: &Task, rows: &mut Rows) -> Result<(), String> {
        // The stream moves only when the cars are placed, so a shuffled order lasts until then, and costs no draw.
        let shuffle_seed = Some(self.rng.get_seed());
        let mut observer = Observer::new(&self.state, task.reflects_all_parts, shuffle_seed);
        for (index, car) in self.state.cars.iter().enumerate() {
            let row = row_of(rows.observations, rows.widths.observation, index);
            observer.write(&task.observations, index, row);
            // Without an early exit, the compiler checks several numbers at once.
            if !row.iter().fold(true, |all, value| all & value.is_finite()) {
                let agent = self.state.name_of(index);
                return Err(format!("the observation of {agent} is not finite"));
            }
            task.action
                .write_mask(car, row_of(rows.action_masks, rows.widths.mask, index));
        }
        Ok(())
    }

    /// If some car's controls run out before this step ends, plays until they do.
    pub fn lead_in(&mut self, task: &Task, rows: &mut Rows) {
        let within_step = 1..task.tick_skip - self.ticks_played;
        let holds = rows.holds.iter().copied();
        if let Some(ticks) = holds.filter(|hold| within_step.contains(hold)).min() {
            self.advance(task, rows, ticks);
        }
    }

    /// Plays what is left of the step, and writes what the task's native parts make of it.
    pub fn play(&mut self, task: &Task, rows: &mut Rows) -> Result<(), String> {
        self.advance(task, rows, task.tick_skip - self.ticks_played);
        self.ticks_played = 0;
        self.state.scoreboard = self.state.scoreboard.after(&self.previous, &self.state);
        self.clock.advance(task.tick_skip, &self.state);
        self.counter.count(&self.previous, &self.state);
        if let Some(scorer) = self.state.scorer_since(&self.previous) {
            self.lead += if scorer == Team::Blue { 1 } else { -1 };
        }

        let (previous, state) = (&self.previous, &self.state);
        let ends_by = |truncates| {
            let mut ends = task.ends.iter().filter(|end| end.truncates == truncates);
            ends.any(|end| end.condition.is_met(previous, state, self.clock))
        };
        rows.terminated.fill(ends_by(false));
        rows.truncated.fill(ends_by(true));
        self.observe(task, rows)
    }

    /// Pays the rewards, and opens the next episode if any row's has ended.
    pub fn settle(&mut self, task: &Task, rows: &mut Rows) -> Result<(), String> {
        let width = rows.widths.terms;
        let step = Step {
            previous: &self.previous,
            state: &self.state,
            terminated: rows.terminated,
        };
        (self.memories).resize_with(task.terms.len(), Memory::default);
        for (index, (term, memory)) in task.terms.iter().zip(&mut self.memories).enumerate() {
            let (values, stride) = (&mut rows.reward_terms[index..], width);
            term.pay(&step, memory, &mut Column { values, stride });
        }
        for (car, reward) in rows.rewards.iter_mut().enumerate() {
            *reward = row_of(rows.reward_terms, width, car)[..task.rewarded_terms]
                .iter()
                .sum();
            if !reward.is_finite() {
                let agent = self.state.name_of(car);
                return Err(format!(
                    "the reward of {agent} is {reward} once its terms are weighted"
                ));
            }
        }
        if rows.terminated.contains(&true) || rows.truncated.contains(&true) {
            for (truncated, terminated) in rows.truncated.iter_mut().zip(&*rows.terminated) {
                *truncated = !terminated;
            }
            rows.terminal_observations
                .copy_from_slice(rows.observations);
            rows.leads.fill(self.lead);
            self.start_episode(task);
            self.observe(task, rows)?;
        }
        Ok(())
    }

    fn advance(&mut self, task: &Task, rows: &mut Rows, ticks: u32) {
        if self.ticks_played == 0 {
            if self.state.scoreboard.is_kickoff_due {
                self.kick_off();
            }
            self.previous.copy_from(&self.state);
            self.state.clear_events();
        }
        let width = rows.widths.action;
        for (car, seen) in self.previous.cars.iter().enumerate() {
            let (controls, delay) = if rows.holds[car] > 0 {
                let delay = u32::try_from(rows.delays[car]).unwrap_or(RLBOT_DELAY);
                (rows.controls[car], delay)
            } else {
                let action = &rows.actions[car * width..][..width];
                (task.controls(action, seen), task.action_delay)
            };
            self.physics.choose(&mut self.state, car, controls, delay);
        }
        self.physics.play(&mut self.state, ticks);
        for hold in &mut *rows.holds {
            *hold = hold.saturating_sub(ticks);
        }
        self.ticks_played += ticks;
    }

    /// Goes on after a goal, or into overtime. It opens a step, so that whatever reads the match between
    /// steps sees the goal once, and no reward takes the jump for motion.
    fn kick_off(&mut self) {
        let mut state = GameState::blank(self.state.teams());
        (state.tick_count, state.config) = (self.state.tick_count, self.state.config);
        state.scoreboard = self.state.scoreboard.at_kickoff();
        for (car, before) in state.cars.iter_mut().zip(&self.state.cars) {
            car.hitbox = before.hitbox;
        }
        Start::Kickoff { shift: 0.0 }.arrange(&mut state, &mut self.rng);
        self.move_to(state);
    }

    fn move_to(&mut self, mut state: GameState) {
        state.scoreboard.is_kickoff_due = false;
        self.memories.iter_mut().for_each(Memory::forget);
        state.tidy();
        self.physics.set_state(&state);
        self.counter.jump_to(&state);
        self.state = state;
    }
}
