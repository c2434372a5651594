//! Recognises a kickoff from the state, and gives the controls of the script that a public bot follows there.

use glam::{Vec2, Vec3Swizzles};

use super::{
    PublicBot, TICK_SKIP,
    observations::nearest_first,
    speed_flip::{Rehearsal, SpeedFlip},
};
use crate::state::{Body, Controls, GameState};

pub const FULL_SPEED: Controls = [1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0];

/// The speed flip of Necto and Nexto, which is the same from every spot: the tick at which each part ends, and its controls.
const TIMED_FLIP: [(usize, Controls); 7] = [
    (44, FULL_SPEED),
    (60, [1.0, -1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0]),
    (68, [1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 0.0]),
    (72, FULL_SPEED),
    (76, [1.0, 0.0, -0.7, 0.8, 0.0, 1.0, 1.0, 0.0]),
    (128, [1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0]),
    (168, [1.0, 0.0, 0.5, 0.0, 1.0, 0.0, 0.0, 0.0]),
];

/// Blue's spots on the side of positive x, each with the direction in which a car faces there.
const SPOTS: [(Vec2, Vec2); 3] = [
    (Vec2::new(2048.0, -2560.0), Vec2::new(-1.0, 1.0)),
    (Vec2::new(256.0, -3840.0), Vec2::Y),
    (Vec2::new(0.0, -4608.0), Vec2::Y),
];
/// A kickoff may first be seen a decision late, when a car has driven up to 6 uu and reached 180 uu/s.
const SPOT_RADIUS: f32 = 12.0;
const SPOT_SPEED: f32 = 400.0;
/// A car that follows a script has left its spot by then, so one that is on a spot is at another kickoff.
const TICKS_TO_LEAVE: usize = 24;
/// Cars whose distances from the ball differ by less than this are equally near.
const TIE: f32 = 10.0;

/// One car's progress through a kickoff.
#[derive(Clone, Default)]
pub struct Kickoff {
    script: Option<Script>,
    /// Since the kickoff began.
    ticks: usize,
    /// Whether the last decision was made just before the cars were lined up.
    was_due: bool,
}

#[derive(Clone)]
enum Script {
    Timed,
    Steered(SpeedFlip),
}

impl Kickoff {
    /// The script's controls for each tick until the next decision. They are fewer if it ends, and none in open play.
    ///
    /// `held` is the controls that the car was last given.
    pub fn controls(
        &mut self,
        bot: PublicBot,
        state: &GameState,
        car: usize,
        held: Controls,
        rehearsal: &mut Rehearsal,
    ) -> Vec<Controls> {
        let was_due = std::mem::replace(&mut self.was_due, state.scoreboard.is_kickoff_due);
        if self.was_due {
            // The car's spot is not known yet. Driving straight on suits them all.
            self.script = None;
            return vec![FULL_SPEED; TICK_SKIP];
        }
        let body = state.cars[car].physics.seen_by(state.cars[car].team);
        if !is_on_centre_spot(&state.ball) {
            self.script = None;
        } else if (self.script.is_none() || self.ticks >= TICKS_TO_LEAVE) && is_on_a_spot(&body) {
            self.ticks = if was_due { TICK_SKIP } else { 0 };
            self.script = script_for(bot, state, car, &body);
        }
        let ticks = self.ticks..self.ticks + TICK_SKIP;
        let part_at = |tick| TIMED_FLIP.iter().find(|(end, _)| tick < *end);
        let controls = match &mut self.script {
            None => return Vec::new(),
            Some(Script::Timed) => ticks.filter_map(part_at).map(|part| part.1).collect(),
            Some(Script::Steered(flip)) => rehearsal.controls(flip, state, car, held),
        };
        self.ticks += TICK_SKIP;
        if controls.len() < TICK_SKIP {
            self.script = None;
        }
        controls
    }
}

fn is_on_centre_spot(ball: &Body) -> bool {
    ball.position.xy() == Vec2::ZERO && ball.position.z < 100.0
}

fn is_on_a_spot(body: &Body) -> bool {
    let mirror = Vec2::new(body.position.x.signum(), 1.0);
    let (place, heading) = (body.position.xy() * mirror, body.forward().xy() * mirror);
    let is_on = |&(spot, direction): &(Vec2, Vec2)| {
        place.distance(spot) < SPOT_RADIUS && heading.dot(direction.normalize()) > 0.99
    };
    SPOTS.iter().any(is_on) && body.position.z < 50.0 && body.linear_velocity.length() < SPOT_SPEED
}

/// None for a car that leaves the kickoff to another.
fn script_for(bot: PublicBot, state: &GameState, car: usize, body: &Body) -> Option<Script> {
    let team = state.cars[car].team;
    if bot == PublicBot::Element {
        let goes = nearest_first(state, team)[0] == car;
        return goes.then(|| Script::Steered(SpeedFlip::new(body)));
    }
    // Necto and Nexto go if no car of either team is nearer. Of two in a team, the one on the left goes.
    let distance = body.position.xy().length();
    let gives_way = state.cars.iter().any(|other| {
        let place = other.physics.seen_by(team).position;
        let lead = distance - place.xy().length();
        lead > TIE || (lead >= -TIE && other.team == team && place.x > body.position.x)
    });
    (!gives_way).then_some(Script::Timed)
}
