//! Follows a duel or a whole game in any physics: its clock, its goals and how each team plays.

use glam::Vec3A;

use crate::{
    field::TICKS_PER_SECOND,
    play_statistics::PlayCounter,
    scoreboard::Scoreboard,
    state::{GameState, Team},
};

/// The cells of a heat map, along y and along x.
pub const MAP_SHAPE: [usize; 2] = [48, 32];
const MAP_REACH: [f32; 2] = [6000.0, 4096.0];

#[derive(Clone, Copy)]
pub struct Rules {
    /// The length of a whole game. Without one, the first goal decides.
    pub game_seconds: Option<f64>,
    /// After so many, it is over whatever the score.
    pub most_ticks: u32,
    pub keeps_maps: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Call {
    PlayOn,
    KickOff,
    Over,
}

pub struct Goal {
    pub team: Team,
    /// Whether the other team alone touched the ball last.
    pub is_own_goal: bool,
    /// On the game's clock.
    pub seconds: f32,
    pub last_touch: Option<Vec3A>,
    pub crossing: Vec3A,
    pub speed: f32,
}

pub struct Referee {
    pub counter: PlayCounter,
    pub goals: Vec<Goal>,
    /// The seconds that blue's cars, orange's and the ball have spent in each cell. Empty unless the rules keep them.
    pub maps: Vec<f32>,
    pub ticks: u32,
    pub scoreboard: Scoreboard,
    rules: Rules,
    previous: GameState,
    /// Those that have passed on the clock, overtime included.
    clock_ticks: u32,
    last_touch: Option<Vec3A>,
}

impl Referee {
    pub fn new(rules: Rules) -> Self {
        Self {
            counter: PlayCounter::default(),
            goals: Vec::new(),
            maps: vec![0.0; usize::from(rules.keeps_maps) * 3 * MAP_SHAPE[0] * MAP_SHAPE[1]],
            ticks: 0,
            scoreboard: (rules.game_seconds).map_or_else(Scoreboard::default, Scoreboard::timed),
            rules,
            previous: GameState::with_teams(0, 0),
            clock_ticks: 0,
            last_touch: None,
        }
    }

    /// Play begins or goes on from `state`, which is given the scoreboard.
    pub fn start_from(&mut self, state: &mut GameState) {
        self.scoreboard = self.scoreboard.at_kickoff();
        self.scoreboard.is_kickoff_due = false;
        state.scoreboard = self.scoreboard;
        self.counter.jump_to(state);
        self.previous.copy_from(state);
        self.last_touch = None;
    }

    /// Takes the state after `ticks` more, and the team that has scored in them. Returns what must happen next.
    pub fn follow(&mut self, mut state: GameState, ticks: u32, scorer: Option<Team>) -> Call {
        // An engine of a user's own need not count ticks.
        state.tick_count = self.previous.tick_count + u64::from(ticks);
        self.ticks += ticks;
        self.counter
            .count_with_scorer(&self.previous, &state, scorer);
        if self.rules.game_seconds.is_some() {
            self.scoreboard = self.scoreboard.after_step(&self.previous, &state, scorer);
        }
        if !self.scoreboard.is_timed || self.scoreboard.is_clock_running() {
            self.clock_ticks += ticks;
        }
        if state.was_touched() {
            self.last_touch = Some(state.ball.position);
        }
        if self.rules.keeps_maps {
            self.map(&state);
        }
        if let Some(team) = scorer {
            self.note_goal(team, &state);
        }
        self.previous = state;
        let is_decided = self.scoreboard.is_over || (scorer.is_some() && !self.scoreboard.is_timed);
        if is_decided || self.ticks >= self.rules.most_ticks {
            Call::Over
        } else if scorer.is_some() || self.scoreboard.is_kickoff_due {
            Call::KickOff
        } else {
            Call::PlayOn
        }
    }

    #[expect(clippy::cast_precision_loss, reason = "a game has few ticks")]
    fn note_goal(&mut self, team: Team, state: &GameState) {
        self.goals.push(Goal {
            team,
            is_own_goal: self.counter.last_toucher() == Some(team.other()),
            seconds: self.clock_ticks as f32 / f32::from(TICKS_PER_SECOND),
            last_touch: self.last_touch,
            crossing: state.ball.position,
            speed: state.ball.linear_velocity.length(),
        });
    }

    fn map(&mut self, state: &GameState) {
        let seconds = state.seconds_since(&self.previous);
        let cars = state.cars.iter().filter(|car| !car.is_demoed());
        let bodies = cars.map(|car| (car.team as usize, car.physics.position));
        for (map, place) in bodies.chain([(2, state.ball.position)]) {
            let (row, column) = (cell(place.y, 0), cell(place.x, 1));
            self.maps[(map * MAP_SHAPE[0] + row) * MAP_SHAPE[1] + column] += seconds;
        }
    }
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    clippy::cast_precision_loss,
    reason = "the cast saturates, and there are few cells"
)]
fn cell(coordinate: f32, axis: usize) -> usize {
    let share = f32::midpoint(coordinate / MAP_REACH[axis], 1.0);
    ((share * MAP_SHAPE[axis] as f32) as usize).min(MAP_SHAPE[axis] - 1)
}
