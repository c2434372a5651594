//! One native match: an arena, and the task's parts applied to it in RLGym's order.

use fastrand::Rng;

use crate::{
    physics::Physics,
    rows::Rows,
    state::{Body, Controls, GameState},
    task::{Task, actions::LOOKUP_TABLE, ends::Clock, starts::Start},
};

/// A match's running totals: ticks, touches and goals.
pub type GameCounts = [u64; 3];

pub struct Match {
    pub counts: GameCounts,
    physics: Physics,
    rng: Rng,
    state: GameState,
    clock: Clock,
    /// Scratch space, kept to spare an allocation each step.
    controls: Vec<Controls>,
    was_touching: Vec<bool>,
}

impl Match {
    /// A match whose whole future depends only on `seed` and the actions.
    pub fn new(task: &Task, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let state = GameState::blank(task.team_size);
        let mut game = Self {
            counts: GameCounts::default(),
            physics: Physics::new(&state.cars, rng.u64(..)),
            controls: vec![Controls::default(); state.cars.len()],
            was_touching: vec![false; state.cars.len()],
            clock: Clock::default(),
            rng,
            state,
        };
        game.start_episode(task);
        game
    }

    /// Forgets everything but the running totals.
    pub fn reseed(&mut self, task: &Task, seed: u64) {
        *self = Self {
            counts: self.counts,
            ..Self::new(task, seed)
        };
    }

    pub fn state(&self) -> &GameState {
        &self.state
    }

    /// Moves everything to `state`. As in RLGym, the episode's timeouts keep running.
    pub fn set_state(&mut self, mut state: GameState) {
        for car in &mut state.cars {
            car.ball_touches = 0;
        }
        self.physics.set_state(&state);
        self.state = state;
    }

    pub fn start_episode(&mut self, task: &Task) {
        let state = Start::choose(&task.starts, &mut self.rng).draw(task.team_size, &mut self.rng);
        self.set_state(state);
        self.clock = Clock::default();
    }

    pub fn observe(&self, task: &Task, observations: &mut [f32]) -> Result<(), String> {
        let rows = observations.chunks_exact_mut(task.observation_size());
        for (car, row) in rows.enumerate() {
            task.observation.write(&self.state, car, row);
            // Without an early exit, the compiler checks several numbers at once.
            if !row.iter().fold(true, |all, value| all & value.is_finite()) {
                let agent = self.state.agent_id(car);
                return Err(format!("the observation of agent '{agent}' is not finite"));
            }
        }
        Ok(())
    }

    /// Plays one decision, and opens the next episode if that ends this one.
    pub fn step(&mut self, task: &Task, rows: &mut Rows) -> Result<(), String> {
        for (controls, &action) in self.controls.iter_mut().zip(rows.actions) {
            *controls = *usize::try_from(action)
                .ok()
                .and_then(|index| LOOKUP_TABLE.get(index))
                .ok_or_else(|| format!("there is no action {action}"))?;
        }
        let ball_before = self.state.ball;
        self.play(task.tick_skip);
        self.reward(task, &ball_before, rows.rewards)?;

        let terminated = task.ends.terminated(&self.state);
        let truncated = !terminated && task.ends.truncated(self.clock);
        rows.terminated.fill(terminated);
        rows.truncated.fill(truncated);
        if terminated || truncated {
            self.observe(task, rows.terminal_observations)?;
            self.start_episode(task);
        }
        self.observe(task, rows.observations)
    }

    fn play(&mut self, tick_skip: u32) {
        let was_goal = self.state.scoring_team().is_some();
        for (was_touching, car) in self.was_touching.iter_mut().zip(&self.state.cars) {
            *was_touching = car.ball_touches > 0;
        }
        self.physics
            .step(&self.controls, tick_skip, &mut self.state);
        self.clock.advance(tick_skip, &self.state);

        let [ticks, touches, goals] = &mut self.counts;
        *ticks += u64::from(tick_skip);
        for (was_touching, car) in self.was_touching.iter().zip(&self.state.cars) {
            *touches += u64::from(car.ball_touches > 0 && !was_touching);
        }
        *goals += u64::from(self.state.scoring_team().is_some() && !was_goal);
    }

    fn reward(&self, task: &Task, ball_before: &Body, rewards: &mut [f32]) -> Result<(), String> {
        for (index, (car, total)) in self.state.cars.iter().zip(rewards).enumerate() {
            *total = 0.0;
            for (term, weight) in &task.rewards {
                *total += weight * term.earned(car, &self.state, ball_before);
                if !total.is_finite() {
                    let (term, agent) = (serde_json::json!(term), self.state.agent_id(index));
                    return Err(format!(
                        "the reward of agent '{agent}' is {total} after the term {term}"
                    ));
                }
            }
        }
        Ok(())
    }
}
