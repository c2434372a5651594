//! Who scored, assisted, shot and saved, by the rules of the event tracker that `RocketSim` has in C++.
//!
//! That knows the tick of each touch. A state knows only its step, so an event can come a step apart.

use bytemuck::{Pod, Zeroable};

use super::{Memory, Step};
use crate::{
    field::{BALL_RADIUS, GOAL_HALF_WIDTH, GOAL_HEIGHT, GOAL_THRESHOLD, GRAVITY},
    state::{GameState, Team},
};

/// The longest time from a touch to the goal that is credited to it.
pub const GOAL_SECONDS: f32 = 4.0;
/// How soon a shot must be due at the goal.
pub const SHOT_SECONDS: f32 = 2.0;
const SHOT_SPEED: f32 = 1750.0;
/// A touch is judged this long afterwards, so that one that is blocked at once is no shot.
const SHOT_DELAY: f32 = 0.3;
/// From the end of one shot to the next.
const SHOT_COOLDOWN: f32 = 1.0;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LastTouch {
    /// 0 until the car has touched the ball.
    contacts: u32,
    seconds_ago: f32,
    /// The most that any earlier step expected `seconds_ago` to be after the next.
    foreseen_age: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ShotInFlight {
    /// One more than the number of the team that has shot, or 0.
    team: u32,
    cooldown: f32,
}

/// A car that is credited with an event, and the team-mate that touched the ball last.
#[derive(Clone, Copy)]
pub struct Credit {
    pub car: usize,
    passer: Option<(usize, f32)>,
}

impl Credit {
    /// That team-mate, if its touch was at most `seconds` before the car's.
    pub fn passer(self, seconds: f32) -> Option<usize> {
        let (passer, gap) = self.passer?;
        (gap <= seconds).then_some(passer)
    }
}

#[derive(Default)]
pub struct ShotEvents {
    pub shot: Option<Credit>,
    pub save: Option<Credit>,
}

/// The scorer of this step's goal, which must have touched the ball within `seconds`.
pub fn goal(step: &Step, memory: &mut Memory, seconds: f32) -> Option<Credit> {
    let touches = memory.of_cars(step.state.cars.len());
    note_touches(step, touches);
    let team = step.state.scorer_since(step.previous)?;
    credit(step.state, touches, team, seconds)
}

/// A shot must be due at the goal within `seconds`.
pub fn shots(step: &Step, memory: &mut Memory, seconds: f32) -> ShotEvents {
    let state = step.state;
    let (in_flight, touches) = memory.parts::<ShotInFlight, LastTouch>(state.cars.len());
    note_touches(step, touches);
    let mut events = ShotEvents::default();
    if state.scorer_since(step.previous).is_some() {
        return events;
    }
    if in_flight.team != 0 {
        if likely_scorer(state, seconds).is_none() {
            let defenders = [Team::Orange, Team::Blue][in_flight.team as usize - 1];
            events.save = credit(state, touches, defenders, 0.0);
            in_flight.team = 0;
        }
    } else if in_flight.cooldown > 0.0 {
        in_flight.cooldown -= step.seconds();
    } else if state.ball.linear_velocity.length() >= SHOT_SPEED
        && let Some(team) = likely_scorer(state, seconds)
        && let Some(shot) = credit(state, touches, team, f32::INFINITY)
        && is_due(&touches[shot.car], step)
    {
        events.shot = Some(shot);
        (in_flight.team, in_flight.cooldown) = (team as u32 + 1, SHOT_COOLDOWN);
    }
    for touch in touches {
        touch.foreseen_age = touch.foreseen_age.max(touch.seconds_ago + step.seconds());
    }
    events
}

/// A touch is judged once, as soon as another step like this one would take it past the delay.
/// That holds for steps of any mix of lengths.
fn is_due(touch: &LastTouch, step: &Step) -> bool {
    const DUE: f32 = SHOT_DELAY + 1e-4;
    touch.foreseen_age <= DUE && touch.seconds_ago + step.seconds() > DUE
}

fn note_touches(step: &Step, touches: &mut [LastTouch]) {
    for (touch, car) in touches.iter_mut().zip(&step.state.cars) {
        touch.seconds_ago += step.seconds();
        if car.ball_touches > 0 {
            *touch = LastTouch {
                contacts: car.ball_touches,
                ..LastTouch::zeroed()
            };
        }
    }
}

/// The last of `team` to touch the ball, if that was within `seconds`.
fn credit(state: &GameState, touches: &[LastTouch], team: Team, seconds: f32) -> Option<Credit> {
    let latest_but = |left_out: Option<usize>| {
        (touches.iter().enumerate())
            .filter(|&(car, touch)| {
                touch.contacts > 0 && state.cars[car].team == team && Some(car) != left_out
            })
            .map(|(car, touch)| (car, touch.seconds_ago))
            .min_by(|a, b| a.1.total_cmp(&b.1))
    };
    let (car, seconds_ago) = latest_but(None).filter(|&(_, ago)| ago <= seconds)?;
    let passer = latest_but(Some(car)).map(|(passer, ago)| (passer, ago - seconds_ago));
    Some(Credit { car, passer })
}

/// The team that scores within `seconds` if the ball flies on freely. It errs towards a goal.
fn likely_scorer(state: &GameState, seconds: f32) -> Option<Team> {
    const MARGIN: f32 = BALL_RADIUS / 10.0;
    let team = if state.ball.linear_velocity.y > 0.0 {
        Team::Blue
    } else {
        Team::Orange
    };
    let ball = state.ball.seen_by(team);
    let time = ((GOAL_THRESHOLD - BALL_RADIUS - ball.position.y) / ball.linear_velocity.y).abs();
    let arrival = ball.position + ball.linear_velocity * time;
    let fall = GRAVITY * state.config.gravity * time * time / 2.0;
    let is_in = time <= seconds
        && arrival.x.abs() <= GOAL_HALF_WIDTH + MARGIN
        && arrival.z - fall <= GOAL_HEIGHT + MARGIN;
    is_in.then_some(team)
}
