//! One car of a replay. The game records its jumps and its boost as events, and never its wheels.

use boxcars::RigidBody;
use glam::{Mat3A, Quat, Vec2, Vec3A};

use crate::{
    state::{Body, Car, Controls},
    task::starts::{placement::room_around, recorded::LoneCar},
};

const BOOST_A_SECOND: f32 = 100.0 / 3.0;
const SUPERSONIC_SPEED: f32 = 2200.0;
/// The recorded torque of a flip to the side, and of one forwards.
const FULL_TORQUE: Vec2 = Vec2::new(2.6, 2.24);
/// A car's wheels stay on the ground for this long after it has jumped.
const TAKE_OFF: f32 = 0.1;
/// With more room than this around its origin, no wheel of a car has contact.
const WHEEL_REACH: f32 = 45.0;

/// The game makes an actor of each of a car's abilities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ability {
    Boost,
    Jump,
    DoubleJump,
    Flip,
}

/// When each has happened since the car was last on the ground.
#[derive(Default)]
struct Flight {
    jump: Option<f32>,
    jump_end: Option<f32>,
    double_jump: Option<f32>,
    flip: Option<f32>,
}

impl Flight {
    fn has_jumped(&self) -> bool {
        self.jump.or(self.double_jump).or(self.flip).is_some()
    }

    fn is_jumping(&self) -> bool {
        self.jump.is_some() && self.jump_end.is_none()
    }
}

#[derive(Default)]
pub struct Driver {
    pub is_demolished: bool,
    pub throttle: f32,
    pub steer: f32,
    pub handbrake: bool,
    pub boost: f32,
    /// The whole car as of its body's last update, with the time of that.
    pub known: Option<(Car, f32)>,
    /// For each ability, a count that is odd while it is in use.
    counts: [u8; 4],
    boost_began: Option<f32>,
    flight: Flight,
    flip_torque: Vec2,
    flip_resets: i32,
}

impl Driver {
    /// The game records a tank only when it is filled, and when boosting stops.
    pub fn burn_boost(&mut self, seconds: f32) {
        if self.boost_began.is_some() {
            self.boost = (self.boost - BOOST_A_SECOND * seconds).max(0.0);
        }
    }

    pub fn set_count(&mut self, ability: Ability, count: u8, now: f32) {
        let before = std::mem::replace(&mut self.counts[ability as usize], count);
        let is_active = count % 2 == 1;
        // A use may begin and end between two frames.
        let has_begun = count != before && (is_active || before.is_multiple_of(2));
        match ability {
            Ability::Boost => self.boost_began = is_active.then(|| self.boost_began.unwrap_or(now)),
            Ability::Jump => {
                if has_begun {
                    self.flight = Flight::default();
                    self.flight.jump = Some(now);
                }
                if !is_active {
                    self.flight.jump_end.get_or_insert(now);
                }
            }
            Ability::DoubleJump if has_begun => self.flight.double_jump = Some(now),
            Ability::Flip if has_begun => self.flight.flip = Some(now),
            Ability::DoubleJump | Ability::Flip => {}
        }
    }

    pub fn set_flip_torque(&mut self, torque: Vec2) {
        self.flip_torque = torque / FULL_TORQUE;
    }

    /// The number of times that it has got its flip back from the ball.
    pub fn set_flip_resets(&mut self, count: i32) {
        if count > std::mem::replace(&mut self.flip_resets, count) {
            self.flight = Flight::default();
        }
    }

    /// Takes the body after all other updates of its frame.
    pub fn set_body(&mut self, physics: Body, now: f32, lone_car: &mut LoneCar) {
        if self.flight.has_jumped()
            && self.flight.jump.is_none_or(|time| now - time > TAKE_OFF)
            && room_around(physics.position) < WHEEL_REACH
            && lone_car.is_on_ground(physics)
        {
            self.flight = Flight::default();
        }
        self.known = Some((self.car(physics, now), now));
    }

    /// All that a replay has of them. It has no pitch, yaw or roll.
    pub fn controls(&self) -> Controls {
        let is_jumping = self.flight.is_jumping();
        let [jump, boost, handbrake] =
            [is_jumping, self.boost_began.is_some(), self.handbrake].map(f32::from);
        [
            self.throttle,
            self.steer,
            0.0,
            0.0,
            0.0,
            jump,
            boost,
            handbrake,
        ]
    }

    fn car(&self, physics: Body, now: f32) -> Car {
        const A_TICK: f32 = 1.0 / 120.0;
        // A frame shows what has begun, so that has lasted a tick at least.
        let since = |time: Option<f32>| time.map_or(0.0, |time| (now - time).max(A_TICK));
        let Flight {
            jump,
            jump_end,
            double_jump,
            flip,
        } = self.flight;
        let is_jumping = self.flight.is_jumping();
        let is_supersonic = physics.linear_velocity.length() >= SUPERSONIC_SPEED;
        Car {
            physics,
            boost_amount: self.boost,
            boost_active_time: since(self.boost_began.filter(|_| self.boost > 0.0)),
            supersonic_time: since(is_supersonic.then_some(now)),
            handbrake: self.handbrake.into(),
            is_jumping,
            is_holding_jump: is_jumping,
            has_jumped: self.flight.has_jumped(),
            jump_time: since(jump),
            air_time_since_jump: since(jump.and(jump_end)),
            has_double_jumped: double_jump.is_some(),
            has_flipped: flip.is_some(),
            flip_time: since(flip),
            flip_torque: flip.map_or(Vec3A::ZERO, |_| self.flip_torque.extend(0.0).into()),
            ..Car::default()
        }
    }
}

/// A replay has the game's own axes, and gives spin in hundredths of a radian a second.
pub fn body_of(body: &RigidBody) -> Body {
    let vector = |vector: Option<boxcars::Vector3f>| {
        vector.map_or(Vec3A::ZERO, |v| Vec3A::new(v.x, v.y, v.z))
    };
    let boxcars::Quaternion { x, y, z, w } = body.rotation;
    Body {
        position: vector(Some(body.location)),
        linear_velocity: vector(body.linear_velocity),
        angular_velocity: vector(body.angular_velocity) / 100.0,
        rotation_mtx: Mat3A::from_quat(Quat::from_xyzw(x, y, z, w).normalize()),
    }
}
