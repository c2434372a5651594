//! Follows a replay's actors from frame to frame. A frame holds only what has changed.

use std::collections::{BTreeMap, HashMap};

use boxcars::{ActorId, Attribute, Frame, ObjectId, Replay, UpdatedAttribute};
use glam::{Vec2, Vec3A};

use super::{
    Skip,
    driver::{Ability, Driver, body_of},
};
use crate::{
    field::{BIG_PADS, PAD_COUNT, TICKS_PER_SECOND, pad_position},
    state::{Body, Car, Controls, GameState, Team},
    task::starts::recorded::LoneCar,
};

pub const BALL: &str = "Archetypes.Ball.Ball_Default";
/// A moving body is updated every one to four frames. After this many seconds, nobody knows where it is.
const LONGEST_LAG: f32 = 0.2;
/// A body that is slower than this is not updated.
const AT_REST: f32 = 50.0;
/// A pad has no place in a replay. It is the one that is within this of the car that took it.
const PAD_REACH: f32 = 450.0;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Ball,
    Car,
    Ability(Ability),
    Team(Team),
    Other,
}

impl Kind {
    fn of(object: &str) -> Self {
        match object {
            BALL => Self::Ball,
            "Archetypes.Car.Car_Default" | "Archetypes.GameEvent.GameEvent_Season:CarArchetype" => {
                Self::Car
            }
            "Archetypes.CarComponents.CarComponent_Boost" => Self::Ability(Ability::Boost),
            "Archetypes.CarComponents.CarComponent_Jump" => Self::Ability(Ability::Jump),
            "Archetypes.CarComponents.CarComponent_DoubleJump" => {
                Self::Ability(Ability::DoubleJump)
            }
            "Archetypes.CarComponents.CarComponent_Dodge" => Self::Ability(Ability::Flip),
            "Archetypes.Teams.Team0" => Self::Team(Team::Blue),
            "Archetypes.Teams.Team1" => Self::Team(Team::Orange),
            _ => Self::Other,
        }
    }
}

/// A frame's state, in which each car is as it was at its last update.
pub struct Snapshot {
    pub state: GameState,
    ball_lag: f32,
    /// For each car, the seconds since then, and its controls.
    lags: Vec<(f32, Controls)>,
}

impl Snapshot {
    pub fn lag(&self) -> f32 {
        self.ball_lag + self.lags.iter().map(|(seconds, _)| seconds).sum::<f32>()
    }

    /// With every body brought to the time of the frame.
    pub fn caught_up(mut self, lone_car: &mut LoneCar) -> GameState {
        let ball = &mut self.state.ball;
        ball.position += ball.linear_velocity * self.ball_lag;
        for (car, (seconds, controls)) in self.state.cars.iter_mut().zip(self.lags) {
            #[expect(
                clippy::cast_possible_truncation,
                clippy::cast_sign_loss,
                reason = "a lag is a few ticks"
            )]
            let ticks = (seconds * f32::from(TICKS_PER_SECOND)).round() as u32;
            if ticks > 0 {
                *car = Car {
                    team: car.team,
                    boost_amount: car.boost_amount,
                    ..lone_car.played(car, ticks, controls)
                };
            }
        }
        self.state
    }
}

pub struct Actors<'a> {
    replay: &'a Replay,
    now: f32,
    kinds: HashMap<ActorId, (ObjectId, Kind)>,
    /// The last value of each attribute of each actor.
    values: HashMap<ActorId, BTreeMap<ObjectId, &'a Attribute>>,
    /// An ability's car, and a car's player.
    owners: HashMap<ActorId, ActorId>,
    /// Each player's team. The order keeps the cars in one order.
    players: BTreeMap<ActorId, ActorId>,
    cars: BTreeMap<ActorId, Driver>,
    ball: Option<(Body, f32)>,
    /// When each pad is back.
    pads: [f32; PAD_COUNT],
    pause: Option<Skip>,
    has_mutators: bool,
}

impl<'a> Actors<'a> {
    pub fn new(replay: &'a Replay) -> Self {
        Self {
            replay,
            now: 0.0,
            kinds: HashMap::new(),
            values: HashMap::new(),
            owners: HashMap::new(),
            players: BTreeMap::new(),
            cars: BTreeMap::new(),
            ball: None,
            pads: [0.0; PAD_COUNT],
            pause: Some(Skip::OutsidePlay),
            has_mutators: false,
        }
    }

    pub fn apply(&mut self, frame: &'a Frame, lone_car: &mut LoneCar) {
        for driver in self.cars.values_mut() {
            driver.burn_boost(frame.time - self.now);
        }
        self.now = frame.time;
        for &actor in &frame.deleted_actors {
            self.delete(actor);
        }
        for new in &frame.new_actors {
            self.create(new.actor_id, new.object_id);
        }
        // Every few seconds a keyframe creates each actor again, and repeats values that are out of date.
        let mut updates: Vec<_> = frame.updated_actors.iter().collect();
        updates.retain(|update| {
            let before = self
                .values
                .entry(update.actor_id)
                .or_default()
                .insert(update.object_id, &update.attribute);
            before != Some(&update.attribute)
                || frame
                    .new_actors
                    .iter()
                    .all(|new| new.actor_id != update.actor_id)
        });
        // An ability needs its car, a body needs its abilities, and a pad needs a body.
        updates.sort_by_key(|update| match update.attribute {
            Attribute::ActiveActor(_) => 0,
            Attribute::RigidBody(_) => 2,
            Attribute::Pickup(_) | Attribute::PickupNew(_) => 3,
            _ => 1,
        });
        for update in updates {
            self.update(update, lone_car);
        }
    }

    pub fn snapshot(&self) -> Result<Snapshot, Skip> {
        if let Some(reason) = self.pause.or(self.has_mutators.then_some(Skip::OtherMode)) {
            return Err(reason);
        }
        let balls = self.kinds.values().filter(|(_, kind)| *kind == Kind::Ball);
        if balls.count() > 1 {
            return Err(Skip::OtherMode);
        }
        let lag_of = |body: &Body, time: f32| match self.now - time {
            lag if lag <= LONGEST_LAG => Some(lag),
            _ => (body.linear_velocity.length() < AT_REST).then_some(0.0),
        };
        let (ball, time) = self.ball.ok_or(Skip::OutsidePlay)?;
        let mut snapshot = Snapshot {
            state: GameState::blank([]),
            ball_lag: lag_of(&ball, time).ok_or(Skip::OutsidePlay)?,
            lags: Vec::new(),
        };
        snapshot.state.ball = ball;
        snapshot.state.boost_pad_timers = self.pads.map(|back| (back - self.now).max(0.0));
        for team in [Team::Blue, Team::Orange] {
            for (player, _) in self
                .players
                .iter()
                .filter(|&(_, &of)| self.kind(of) == Kind::Team(team))
            {
                let mut drivers = self.cars.iter();
                let driver = drivers.find(|(car, driver)| {
                    self.owners.get(car) == Some(player) && !driver.is_demolished
                });
                let (_, driver) = driver.ok_or(Skip::MissingCar)?;
                let (car, time) = driver.known.ok_or(Skip::MissingCar)?;
                let lag = lag_of(&car.physics, time).ok_or(Skip::MissingCar)?;
                snapshot.lags.push((lag, driver.controls()));
                snapshot.state.cars.push(Car {
                    team,
                    boost_amount: driver.boost,
                    ..car
                });
            }
        }
        if snapshot.lags.is_empty() {
            Err(Skip::MissingCar)
        } else {
            Ok(snapshot)
        }
    }

    fn kind(&self, actor: ActorId) -> Kind {
        self.kinds
            .get(&actor)
            .map_or(Kind::Other, |&(_, kind)| kind)
    }

    fn name(&self, object: ObjectId) -> &'a str {
        self.replay
            .objects
            .get(usize::from(object))
            .map_or("", String::as_str)
    }

    fn attribute_name(&self, object: ObjectId) -> &'a str {
        self.name(object).rsplit(':').next().unwrap_or_default()
    }

    fn create(&mut self, actor: ActorId, object: ObjectId) {
        if self
            .kinds
            .get(&actor)
            .is_none_or(|&(before, _)| before != object)
        {
            self.delete(actor);
            self.kinds
                .insert(actor, (object, Kind::of(self.name(object))));
            if self.kind(actor) == Kind::Car {
                self.cars.insert(actor, Driver::default());
            }
        }
    }

    fn delete(&mut self, actor: ActorId) {
        if let Some((_, kind)) = self.kinds.remove(&actor) {
            self.ball.take_if(|_| kind == Kind::Ball);
            self.values.remove(&actor);
            self.players.remove(&actor);
            self.cars.remove(&actor);
            // The game gives its number to another actor.
            self.owners
                .retain(|&owned, &mut owner| owned != actor && owner != actor);
        }
    }

    fn update(&mut self, update: &UpdatedAttribute, lone_car: &mut LoneCar) {
        let (actor, kind) = (update.actor_id, self.kind(update.actor_id));
        match (self.attribute_name(update.object_id), &update.attribute) {
            ("Vehicle", Attribute::ActiveActor(car)) => self.attach(actor, car.actor, lone_car),
            ("PlayerReplicationInfo", Attribute::ActiveActor(owner)) => {
                self.owners.insert(actor, owner.actor);
            }
            ("Team", Attribute::ActiveActor(team)) => {
                self.players.insert(actor, team.actor);
            }
            ("ReplicatedStateName", &Attribute::Int(index)) => self.set_phase(index),
            (_, Attribute::RigidBody(body)) if kind == Kind::Ball => {
                self.ball = Some((body_of(body), self.now));
            }
            (
                _,
                Attribute::Pickup(boxcars::Pickup { instigator, .. })
                | Attribute::PickupNew(boxcars::PickupNew { instigator, .. }),
            ) => {
                self.take_pad(*instigator);
            }
            (name, attribute) if is_mutator(name, attribute) => self.has_mutators = true,
            (name, attribute) => {
                let car = if kind == Kind::Car {
                    Some(&actor)
                } else {
                    self.owners.get(&actor)
                };
                if let Some(driver) = car.and_then(|car| self.cars.get_mut(car)) {
                    update_car(driver, kind, name, attribute, self.now, lone_car);
                }
            }
        }
    }

    /// An ability's values, such as a new car's tank, may come some frames before its car is named.
    fn attach(&mut self, ability: ActorId, car: ActorId, lone_car: &mut LoneCar) {
        if self.owners.insert(ability, car) == Some(car) {
            return;
        }
        let kind = self.kind(ability);
        for (&object, attribute) in self.values.get(&ability).into_iter().flatten() {
            let name = self.attribute_name(object);
            if let Some(driver) = self.cars.get_mut(&car) {
                update_car(driver, kind, name, attribute, self.now, lone_car);
            }
        }
    }

    fn set_phase(&mut self, name: i32) {
        let name = usize::try_from(name)
            .ok()
            .and_then(|index| self.replay.names.get(index));
        self.pause = match name.map(String::as_str) {
            Some("Active") => None,
            Some("PostGoalScored" | "ReplayPlayback") => Some(Skip::GoalReplay),
            Some("Countdown") => Some(Skip::Countdown),
            _ => Some(Skip::OutsidePlay),
        };
        if self.pause == Some(Skip::Countdown) {
            self.pads.fill(0.0);
        }
    }

    fn take_pad(&mut self, car: Option<ActorId>) {
        let Some((car, time)) = car.and_then(|car| self.cars.get(&car)?.known) else {
            return;
        };
        let place = car.physics.position + car.physics.linear_velocity * (self.now - time);
        let distance = |pad: usize| pad_position(pad).distance(place * Vec3A::new(1.0, 1.0, 0.0));
        let nearest = (0..PAD_COUNT).min_by(|&a, &b| distance(a).total_cmp(&distance(b)));
        if let Some(pad) = nearest.filter(|&pad| distance(pad) < PAD_REACH) {
            self.pads[pad] = self.now + if BIG_PADS.contains(&pad) { 10.0 } else { 4.0 };
        }
    }
}

/// Takes an attribute of the car, or of one of its abilities.
fn update_car(
    driver: &mut Driver,
    kind: Kind,
    name: &str,
    attribute: &Attribute,
    now: f32,
    lone_car: &mut LoneCar,
) {
    let stick = |byte: u8| ((f32::from(byte) - 128.0) / 127.0).max(-1.0);
    match (name, attribute, kind) {
        (_, Attribute::RigidBody(body), Kind::Car) => driver.set_body(body_of(body), now, lone_car),
        ("bHidden", &Attribute::Boolean(is_hidden), Kind::Car) => driver.is_demolished = is_hidden,
        ("ReplicatedThrottle", &Attribute::Byte(byte), _) => driver.throttle = stick(byte),
        ("ReplicatedSteer", &Attribute::Byte(byte), _) => driver.steer = stick(byte),
        ("bReplicatedHandbrake", &Attribute::Boolean(is_on), _) => driver.handbrake = is_on,
        ("DodgesRefreshedCounter", &Attribute::Int(count), _) => driver.set_flip_resets(count),
        ("DodgeTorque", Attribute::Location(torque), _) => {
            driver.set_flip_torque(Vec2::new(torque.x, torque.y));
        }
        ("ReplicatedActive", &Attribute::Byte(count), Kind::Ability(ability)) => {
            driver.set_count(ability, count, now);
        }
        ("ReplicatedBoostAmount", &Attribute::Byte(boost_amount), _)
        | (_, &Attribute::ReplicatedBoost(boxcars::ReplicatedBoost { boost_amount, .. }), _) => {
            driver.boost = f32::from(boost_amount) / 2.55;
        }
        _ => {}
    }
}

/// Whether it shows that the ball, the cars or their boost are not the usual ones.
fn is_mutator(name: &str, attribute: &Attribute) -> bool {
    match (name, attribute) {
        (
            "ReplicatedBallScale"
            | "ReplicatedBallGravityScale"
            | "ReplicatedBallMaxLinearSpeedScale"
            | "ReplicatedWorldBounceScale"
            | "ReplicatedCarScale"
            | "BoostModifier",
            &Attribute::Float(multiple),
        ) => multiple > 0.0 && (multiple - 1.0).abs() > 0.01,
        ("RechargeRate", &Attribute::Float(rate)) => rate > 0.0,
        ("UnlimitedBoostRefCount", &Attribute::Int(count)) => count > 0,
        _ => false,
    }
}
