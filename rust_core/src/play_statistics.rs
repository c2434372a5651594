//! Counts how each team of a match plays. Python's `game/play_statistics.py` makes figures of the totals.
//!
//! Time is counted in ticks and never in steps, so that a total hardly depends on how long the steps are.

use crate::{
    field::{BACK_WALL_Y, BALL_RADIUS, BIG_PADS, CEILING_Z, TICKS_PER_SECOND, pad_position},
    state::{Car, GameState, Team},
    task::rewards::{Memory, Step, events},
};

/// A car's contact with the ball is one touch until it has been broken for this long.
const TOUCH_GAP_TICKS: u64 = 8;
/// Two teams whose latest touches are no further apart than this have touched the ball together.
const JOINT_TOUCH_TICKS: u64 = 4;
/// A kickoff is judged this long after its first touch.
const KICKOFF_TICKS: u64 = 2 * TICKS_PER_SECOND as u64;
/// How far from the centre spot, along each axis, a shifted kickoff may have its ball.
const KICKOFF_SHIFT: f32 = 400.0;
/// A car that takes a pad passes within this distance of it.
const PAD_REACH: f32 = 300.0;

macro_rules! totals {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        /// The columns of a team's totals.
        #[derive(Clone, Copy)]
        pub enum Total { $($(#[$doc])* $variant,)* }

        pub const TOTAL_NAMES: &[&str] = &[$($name,)*];
    };
}

totals! {
    /// Those of the match, which are the same for both teams.
    Ticks "ticks",
    /// Those in which the team has cars. A drill's absent team has none.
    TeamTicks "team_ticks",
    Touches "touches",
    Goals "goals",
    /// Conceded after this team alone touched the ball last.
    OwnGoals "own_goals",
    Shots "shots",
    Saves "saves",
    Demolitions "demolitions",
    BoostCollected "boost_collected",
    /// The ball's, summed over the touches.
    TouchHeight "touch_height",
    PossessionTicks "possession_ticks",
    /// Those in which either of two teams has possession.
    ContestedTicks "contested_ticks",
    Kickoffs "kickoffs",
    KickoffsWon "kickoffs_won",
    /// One for each tick of each car that is not demolished. The next six are summed over these.
    CarTicks "car_ticks",
    Boost "boost",
    Speed "speed",
    AirTicks "air_ticks",
    DefensiveTicks "defensive_ticks",
    MiddleTicks "middle_ticks",
    AttackingTicks "attacking_ticks",
    /// Those in which the team has a car that is not demolished.
    FieldTicks "field_ticks",
    /// To the team's nearest car, summed over `FieldTicks`.
    BallDistance "ball_distance",
}

pub const TOTALS: usize = TOTAL_NAMES.len();

const TEAMS: [Team; 2] = [Team::Blue, Team::Orange];

/// A kickoff that has yet to be judged.
#[derive(Clone, Copy)]
struct Kickoff {
    ball_y: f32,
    first_touch: Option<u64>,
}

/// Follows one match.
#[derive(Clone, Default)]
pub struct PlayCounter {
    /// Blue's and orange's. They are plain sums, which can be added over matches.
    pub totals: [[f64; TOTALS]; 2],
    /// The ticks since the last jump. Every other moment is on this clock.
    now: u64,
    /// The end of the latest step in which each car touched the ball.
    car_touches: Vec<Option<u64>>,
    team_touches: [Option<u64>; 2],
    kickoff: Option<Kickoff>,
    shots: Memory,
}

impl PlayCounter {
    /// Play goes on from a state that it did not lead to, such as a start or a kickoff. The totals stay.
    pub fn jump_to(&mut self, state: &GameState) {
        (self.now, self.team_touches) = (0, [None; 2]);
        self.car_touches.clear();
        self.shots.forget();
        self.kickoff = is_kickoff(state).then_some(Kickoff {
            ball_y: state.ball.position.y,
            first_touch: None,
        });
    }

    /// Counts one step between two states of the same cars. `state` has that step's touches.
    pub fn count(&mut self, previous: &GameState, state: &GameState) {
        self.count_with_scorer(previous, state, state.scorer_since(previous));
    }

    /// `count`, for an engine that judges goals for itself.
    pub fn count_with_scorer(
        &mut self,
        previous: &GameState,
        state: &GameState,
        scorer: Option<Team>,
    ) {
        let ticks = state.tick_count.saturating_sub(previous.tick_count);
        let holder_before = self.last_toucher();
        self.now += ticks;
        self.count_touches(previous, state, ticks);
        self.count_time(state, ticks, holder_before);
        self.count_events(previous, state, scorer);
        self.count_pads(previous, state);
        self.judge_kickoff(state, scorer);
    }

    /// The team that alone touched the ball last. None before any touch, and after a joint one.
    pub fn last_toucher(&self) -> Option<Team> {
        match self.team_touches {
            [Some(blue), Some(orange)] if blue.abs_diff(orange) <= JOINT_TOUCH_TICKS => None,
            [None, None] => None,
            [blue, orange] if blue > orange => Some(Team::Blue),
            _ => Some(Team::Orange),
        }
    }

    fn add(&mut self, team: Team, total: Total, amount: impl Into<f64>) {
        self.totals[team as usize][total as usize] += amount.into();
    }

    fn count_touches(&mut self, previous: &GameState, state: &GameState, ticks: u64) {
        self.car_touches.resize(state.cars.len(), None);
        for (index, car) in state.cars.iter().enumerate() {
            if car.ball_touches == 0 {
                continue;
            }
            self.team_touches[car.team as usize] = Some(self.now);
            let last = self.car_touches[index].replace(self.now);
            if last.is_none_or(|last| self.now - ticks - last >= TOUCH_GAP_TICKS) {
                // Where the ball would have been half-way through the step. By its end it has been hit away.
                let ball = &previous.ball;
                let rise = ball.linear_velocity.z * state.seconds_since(previous) / 2.0;
                let height = (ball.position.z + rise).clamp(BALL_RADIUS, CEILING_Z - BALL_RADIUS);
                self.add(car.team, Total::Touches, 1);
                self.add(car.team, Total::TouchHeight, height);
            }
        }
    }

    /// The state at the end of a step stands for all of its ticks.
    fn count_time(&mut self, state: &GameState, ticks: u64, holder_before: Option<Team>) {
        #[expect(clippy::cast_precision_loss, reason = "a step is short")]
        let ticks = ticks as f64;
        let (mut has_cars, mut nearest) = ([false; 2], [f32::INFINITY; 2]);
        for car in &state.cars {
            let (team, body) = (car.team, &car.physics);
            has_cars[team as usize] = true;
            if car.is_demoed() {
                continue;
            }
            let speed = body.linear_velocity.length();
            self.add(team, third_of(car), ticks);
            self.add(team, Total::CarTicks, ticks);
            self.add(team, Total::Boost, f64::from(car.boost_amount) * ticks);
            self.add(team, Total::Speed, f64::from(speed) * ticks);
            self.add(team, Total::AirTicks, f64::from(!car.on_ground()) * ticks);
            let distance = body.position.distance(state.ball.position);
            nearest[team as usize] = nearest[team as usize].min(distance);
        }
        for team in TEAMS {
            self.add(team, Total::Ticks, ticks);
            if has_cars[team as usize] {
                self.add(team, Total::TeamTicks, ticks);
            }
            let distance = f64::from(nearest[team as usize]);
            if distance.is_finite() {
                self.add(team, Total::FieldTicks, ticks);
                self.add(team, Total::BallDistance, distance * ticks);
            }
        }
        if has_cars == [true; 2] {
            // Possession that changes in a step does so half-way through it, on average.
            for holder in [holder_before, self.last_toucher()].into_iter().flatten() {
                self.add(holder, Total::PossessionTicks, ticks / 2.0);
                self.add(holder, Total::ContestedTicks, ticks / 2.0);
                self.add(holder.other(), Total::ContestedTicks, ticks / 2.0);
            }
        }
    }

    fn count_events(&mut self, previous: &GameState, state: &GameState, scorer: Option<Team>) {
        if let Some(team) = scorer {
            self.add(team, Total::Goals, 1);
            if self.last_toucher() == Some(team.other()) {
                self.add(team.other(), Total::OwnGoals, 1);
            }
        }
        let step = Step {
            previous,
            state,
            terminated: &[],
        };
        let events = events::shots(&step, &mut self.shots, events::SHOT_SECONDS);
        for (credit, total) in [(events.shot, Total::Shots), (events.save, Total::Saves)] {
            if let Some(credit) = credit {
                self.add(state.cars[credit.car].team, total, 1);
            }
        }
        // Only an opponent can demolish a car.
        for (before, now) in previous.cars.iter().zip(&state.cars) {
            if now.is_demoed() && !before.is_demoed() {
                self.add(now.team.other(), Total::Demolitions, 1);
            }
        }
    }

    /// Boost is counted from the pads and not from the tanks, which also drain, recharge and respawn.
    fn count_pads(&mut self, previous: &GameState, state: &GameState) {
        let timers = || (previous.boost_pad_timers.iter()).zip(&state.boost_pad_timers);
        // Without an early exit, the compiler checks several pads at once.
        if timers().filter(|(before, now)| now > before).count() == 0 {
            return;
        }
        let mut offered = vec![0.0_f32; state.cars.len()];
        for (pad, (before, now)) in timers().enumerate() {
            if now > before
                && let Some(car) = taker_of(pad, previous, state)
            {
                offered[car] += if BIG_PADS.contains(&pad) { 100.0 } else { 12.0 };
            }
        }
        for (car, offered) in previous.cars.iter().zip(offered) {
            let room = (100.0 - car.boost_amount).max(0.0);
            self.add(car.team, Total::BoostCollected, offered.min(room));
        }
    }

    fn judge_kickoff(&mut self, state: &GameState, scorer: Option<Team>) {
        let Some(kickoff) = &mut self.kickoff else {
            return;
        };
        if kickoff.first_touch.is_none() && state.was_touched() {
            kickoff.first_touch = Some(self.now);
        }
        let is_due = (kickoff.first_touch).is_some_and(|touch| self.now - touch >= KICKOFF_TICKS);
        if is_due || scorer.is_some() {
            let gain = state.ball.position.y - kickoff.ball_y;
            self.kickoff = None;
            for team in TEAMS {
                let share = match forward_of(team, gain) {
                    gain if gain > 0.0 => 1.0,
                    gain if gain < 0.0 => 0.0,
                    _ => 0.5,
                };
                self.add(team, Total::Kickoffs, 1);
                self.add(team, Total::KickoffsWon, share);
            }
        }
    }
}

/// A distance along the field, as `team` sees it.
fn forward_of(team: Team, y: f32) -> f32 {
    if team == Team::Blue { y } else { -y }
}

/// Whether the ball lies still on or near the centre spot, with each of two teams in its own third.
fn is_kickoff(state: &GameState) -> bool {
    let ball = &state.ball;
    ball.position.truncate().abs().max_element() <= KICKOFF_SHIFT
        && ball.position.z < 2.0 * BALL_RADIUS
        && ball.linear_velocity.truncate().length() < 1.0
        && (state.cars.iter()).all(|car| matches!(third_of(car), Total::DefensiveTicks))
        && TEAMS.iter().all(|&team| state.team_size(team) > 0)
}

fn third_of(car: &Car) -> Total {
    match forward_of(car.team, car.physics.position.y) {
        y if y < -BACK_WALL_Y / 3.0 => Total::DefensiveTicks,
        y if y > BACK_WALL_Y / 3.0 => Total::AttackingTicks,
        _ => Total::MiddleTicks,
    }
}

/// The car that passed nearest to a pad. Of several within its reach, one whose tank has filled goes first.
fn taker_of(pad: usize, previous: &GameState, state: &GameState) -> Option<usize> {
    let place = pad_position(pad);
    let claim = |(before, now): (&Car, &Car)| {
        let to = now.physics.position;
        // A wreck that has come back did not drive here.
        let from = if before.is_demoed() {
            to
        } else {
            before.physics.position
        };
        let along = (place - from).dot(to - from) / from.distance_squared(to).max(1.0);
        let distance = place.distance(from.lerp(to, along.clamp(0.0, 1.0)));
        let is_likely = distance < PAD_REACH && now.boost_amount > before.boost_amount;
        (!is_likely, distance)
    };
    (previous.cars.iter().zip(&state.cars).enumerate())
        .filter(|(_, (before, now))| !(before.is_demoed() && now.is_demoed()))
        .map(|(index, cars)| (index, claim(cars)))
        .min_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))
        .map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use glam::Vec3A;

    use super::*;

    /// Plays steps of these lengths in turn. In those for which `touches` holds, blue touches a ball that
    /// flies at orange's goal.
    fn blues_totals(lengths: &[u64], touches: impl Fn(u64) -> bool) -> [f64; TOTALS] {
        let mut state = GameState::with_teams(1, 1);
        state.ball.position = Vec3A::new(0.0, 2000.0, 300.0);
        state.ball.linear_velocity = Vec3A::Y * 3000.0;
        let mut counter = PlayCounter::default();
        counter.jump_to(&state);
        for ticks in lengths.iter().cycle() {
            let previous = state.clone();
            state.tick_count += ticks;
            let is_touching = (previous.tick_count..state.tick_count).any(&touches);
            state.cars[0].ball_touches = is_touching.into();
            counter.count(&previous, &state);
            if state.tick_count >= 100 {
                break;
            }
        }
        counter.totals[0]
    }

    #[test]
    fn steps_of_any_mix_of_lengths_count_the_same_events() {
        for lengths in (0..512).map(|mix| [mix % 8 + 1, mix / 8 % 8 + 1, mix / 64 + 1]) {
            let count = |total: Total, touches: fn(u64) -> bool| {
                blues_totals(&lengths, touches)[total as usize].to_string()
            };
            assert_eq!(count(Total::Shots, |tick| tick == 0), "1", "{lengths:?}");
            let rolling = |tick| tick < 50 && tick % 5 == 0;
            assert_eq!(count(Total::Touches, rolling), "1", "{lengths:?}");
            let twice = |tick| tick == 0 || tick == 24;
            assert_eq!(count(Total::Touches, twice), "2", "{lengths:?}");
        }
    }
}
