//! Turns a `.replay` file into start states. `boxcars` decodes it into updates of the game's actors.

mod actors;
mod driver;

use std::collections::BTreeMap;

use boxcars::{ParserBuilder, Replay};

use self::actors::{Actors, Snapshot};
use crate::task::starts::{
    recorded::{LoneCar, is_playable},
    table::{TeamSize, append_row, team_size_of},
};

/// Of the rows and the counts that `read` gives. A cache is kept for each, so raise it when either changes.
pub const VERSION: u32 = 2;

/// Earlier replays store positions and rotations in other units.
const OLDEST_NET_VERSION: i32 = 7;
/// How the names of the arenas begin whose shape is not the standard one.
const OTHER_ARENAS: [&str; 6] = [
    "labs_",
    "throwback",
    "arc_p",
    "neotokyo_p",
    "wasteland_p",
    "wasteland_night_p",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    OtherMode,
    GoalReplay,
    Countdown,
    OutsidePlay,
    MissingCar,
    Refused,
}

impl Skip {
    /// What follows the number of such frames.
    pub fn description(self) -> &'static str {
        match self {
            Self::OtherMode => "of other modes",
            Self::GoalReplay => "in goal replays",
            Self::Countdown => "in countdowns",
            Self::OutsidePlay => "before or after the game",
            Self::MissingCar => "with a demolished or missing car",
            Self::Refused => "that the physics refuses",
        }
    }
}

/// The frames of one team size that could begin an episode, and the states that were kept of them.
#[derive(Default)]
pub struct Kept {
    pub frames: usize,
    pub states: usize,
    pub rows: Vec<u8>,
}

#[derive(Default)]
pub struct Reading {
    pub skipped: BTreeMap<Skip, usize>,
    pub kept: BTreeMap<TeamSize, Kept>,
}

impl Reading {
    fn skip(&mut self, reason: Skip, frames: usize) {
        *self.skipped.entry(reason).or_default() += frames;
    }

    fn keep(&mut self, snapshot: Snapshot, lone_car: &mut LoneCar) {
        let mut state = snapshot.caught_up(lone_car);
        let kept = self.kept.entry(team_size_of(&state)).or_default();
        if lone_car.admit(&mut state) {
            append_row(&state, &mut kept.rows);
            kept.states += 1;
        } else {
            kept.frames -= 1;
            self.skip(Skip::Refused, 1);
        }
    }
}

/// Keeps one frame of each `interval` seconds: the one whose cars were most recently updated.
pub fn read(file: &[u8], interval: f32) -> Result<Reading, String> {
    let parser = ParserBuilder::new(file).always_check_crc();
    let replay = parser.must_parse_network_data().parse().map_err(|error| {
        // The parser goes on to list what it had decoded.
        let cause: String = error
            .to_string()
            .chars()
            .take_while(|&letter| letter != '\n')
            .take(160)
            .collect();
        format!("it is damaged, or newer than this release can read ({cause})")
    })?;
    if replay
        .net_version
        .is_none_or(|version| version < OLDEST_NET_VERSION)
    {
        return Err("it is in a format that the game gave up in 2018".into());
    }
    let frames = replay
        .network_frames
        .as_ref()
        .map_or(&[][..], |network| &network.frames);
    let mut reading = Reading::default();
    if !is_soccar(&replay) {
        reading.skip(Skip::OtherMode, frames.len());
        return Ok(reading);
    }
    let (mut actors, mut lone_car) = (Actors::new(&replay), LoneCar::default());
    let (mut best, mut interval_end) = (None::<Snapshot>, f32::NEG_INFINITY);
    for frame in frames {
        if frame.time >= interval_end {
            if let Some(snapshot) = best.take() {
                reading.keep(snapshot, &mut lone_car);
            }
            interval_end = frame.time + interval;
        }
        actors.apply(frame, &mut lone_car);
        match actors.snapshot() {
            Err(reason) => reading.skip(reason, 1),
            Ok(snapshot) if !is_playable(&snapshot.state) => reading.skip(Skip::Refused, 1),
            Ok(snapshot) => {
                reading
                    .kept
                    .entry(team_size_of(&snapshot.state))
                    .or_default()
                    .frames += 1;
                if best.as_ref().is_none_or(|best| snapshot.lag() < best.lag()) {
                    best = Some(snapshot);
                }
            }
        }
    }
    if let Some(snapshot) = best {
        reading.keep(snapshot, &mut lone_car);
    }
    Ok(reading)
}

/// Some events add obstacles to Soccar, which the game makes as balls.
fn is_another_ball(object: &str) -> bool {
    const USUAL: [&str; 2] = [actors::BALL, "Archetypes.Ball.Ball_Trajectory"];
    object.starts_with("Archetypes.Ball.") && !USUAL.contains(&object)
}

/// Every mode has Soccar as the header's game type, so this goes by the objects that the game used.
fn is_soccar(replay: &Replay) -> bool {
    let uses = |prefix: &str| replay.objects.iter().any(|name| name.starts_with(prefix));
    let arena = replay.properties.iter().find(|(key, _)| key == "MapName");
    let arena = arena
        .and_then(|(_, name)| name.as_string())
        .unwrap_or_default()
        .to_lowercase();
    (uses("GameInfo_Soccar.") || uses("GameInfo_Season."))
        && uses(actors::BALL)
        && !uses("Archetypes.SpecialPickups.")
        && !replay.objects.iter().any(|name| is_another_ball(name))
        && !OTHER_ARENAS.iter().any(|other| arena.starts_with(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_obstacle_is_another_ball_and_a_drawn_trajectory_is_not() {
        let objects = ["Ball_RingSpawner", "Ball_Trajectory", "Ball_Default"];
        let found = objects.map(|name| is_another_ball(&format!("Archetypes.Ball.{name}")));
        assert_eq!(found, [true, false, false]);
    }
}
