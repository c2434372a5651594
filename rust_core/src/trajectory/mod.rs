//! Where the ball goes if no car touches it, for the `ball_prediction` observation.
//!
//! The path is a chain of segments with constant acceleration, in flight or rolling. A segment's end has a closed form
//! that equals the physics' own ticks. But for the goals the arena is convex, so a segment that ends clear of every
//! surface has touched none. One that does not is shortened by Newton's method, to the first tick of contact.
//!
//! A bounce magnifies any difference, so `twins/trajectory.py` does the same `f64` arithmetic in the same order.
//! Policies are trained on these values, so a better forecast needs a new name.

mod arena;

use arena::{BACK, Surface, nearest_surface};
use glam::{DVec3, Vec3A};

use crate::{field::GOAL_THRESHOLD, state::Body};

const TICK: f64 = 1.0 / 120.0;
/// The share of its speed that the ball keeps in a tick.
const DRAG: f64 = 0.999_746_205_4;
const RADIUS: f64 = 91.25;
/// The physics sees a contact from this distance.
const CONTACT: f64 = 93.15;
const ROLLING_HEIGHT: f64 = 93.1;
const RESTITUTION: f64 = 0.6;
const FRICTION: f64 = 0.35;
/// A solid sphere rolls once it has lost this share of the speed at which its surface slid.
const GRIP: f64 = 2.0 / 7.0;
const SPIN_PER_IMPULSE: f64 = 2.5 / RADIUS;
/// The share of an overlap that the physics undoes in a tick.
const PUSH_OUT: f64 = 0.8;
const MAX_SPEED: f64 = 6000.0;
const MAX_SPIN: f64 = 6.0;
/// A ball that meets the ground more slowly rolls.
const SLOWEST_BOUNCE: f64 = 25.0;

const LONGEST_SEGMENT: usize = 32;
/// Beyond this y the arena is not convex, so a segment there covers at most `GOAL_STRIDE`.
const GOAL_AREA: f64 = BACK - RADIUS + 1.0;
const GOAL_STRIDE: f64 = 30.0;

/// After each number of ticks: the velocity for a unit of first velocity and for one of acceleration, and then the
/// distance for each.
const FLIGHT: [[f64; 4]; LONGEST_SEGMENT + 1] = {
    let (mut rows, mut ticks) = ([[1.0, 0.0, 0.0, 0.0]; LONGEST_SEGMENT + 1], 0);
    while ticks < LONGEST_SEGMENT {
        let [kept, gained, coasted, fallen] = rows[ticks];
        let (kept, gained) = (kept * DRAG, gained * DRAG + TICK);
        ticks += 1;
        rows[ticks] = [kept, gained, coasted + kept * TICK, fallen + gained * TICK];
    }
    rows
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Motion {
    pub position: DVec3,
    pub velocity: DVec3,
}

impl Motion {
    fn after(self, ticks: usize, acceleration: DVec3) -> Self {
        let [kept, gained, coasted, fallen] = FLIGHT[ticks];
        Self {
            position: self.position + self.velocity * coasted + acceleration * fallen,
            velocity: self.velocity * kept + acceleration * gained,
        }
    }
}

struct Segment {
    first_tick: usize,
    start: Motion,
    acceleration: DVec3,
}

/// It is worked out only as far as it is asked for. The ball stays where it is once it is a goal.
pub struct Trajectory {
    segments: Vec<Segment>,
    gravity: f64,
    // These describe the end of the last segment.
    tick: usize,
    ball: Motion,
    spin: DVec3,
    surface: Surface,
    last_length: usize,
    /// A ball that is set at rest hovers until something touches it.
    is_asleep: bool,
}

impl Trajectory {
    /// `gravity` is in units a second squared, downwards.
    pub fn new(ball: &Body, gravity: f64) -> Self {
        let [position, velocity, spin] =
            [ball.position, ball.linear_velocity, ball.angular_velocity].map(Vec3A::as_dvec3);
        Self {
            segments: Vec::with_capacity(32),
            gravity,
            tick: 0,
            ball: Motion {
                position,
                velocity: limited(velocity, MAX_SPEED),
            },
            spin: limited(spin, MAX_SPIN),
            surface: nearest_surface(position),
            last_length: LONGEST_SEGMENT,
            is_asleep: velocity == DVec3::ZERO && spin == DVec3::ZERO,
        }
    }

    /// `tick` is at least 1.
    pub fn at(&mut self, tick: usize) -> Motion {
        while self.tick < tick {
            let is_in_play = self.ball.position.y.abs() <= GOAL_THRESHOLD.into();
            if self.is_asleep || !is_in_play {
                return Motion {
                    velocity: DVec3::ZERO,
                    ..self.ball
                };
            }
            self.add_segment();
        }
        let begun = (self.segments).partition_point(|segment| segment.first_tick < tick);
        let segment = &self.segments[begun - 1];
        (segment.start).after(tick - segment.first_tick, segment.acceleration)
    }

    fn add_segment(&mut self) {
        // Where contacts come quickly, a long first try would be wasted.
        let most = (4 * self.last_length).min(self.longest_segment());
        let Surface { distance, normal } = self.surface;
        let (impact, weight) = (-self.ball.velocity.dot(normal), self.gravity * normal.z);
        let falling = DVec3::new(0.0, 0.0, -self.gravity);
        if distance < CONTACT && weight > 0.0 && impact.abs() < SLOWEST_BOUNCE {
            self.ball.position += normal * (ROLLING_HEIGHT - distance);
            self.ball.velocity += normal * impact;
            // The spin has a limit, so a ball that is too fast to roll goes on sliding.
            let excess = self.ball.velocity.length() - MAX_SPIN * RADIUS;
            let planned = seconds(most);
            let rub = self.friction(self.ball.velocity, weight * planned, excess) / planned;
            self.advance(most, normal * weight + rub + falling, RADIUS);
            self.add_spin(rub * seconds(self.last_length), normal);
            return;
        }
        if distance < CONTACT && impact > 0.0 {
            let push = (1.0 + RESTITUTION) * impact + weight * TICK;
            let rub = self.friction(self.ball.velocity + normal * impact, push.max(0.0), 0.0);
            self.ball.position += normal * (PUSH_OUT * (RADIUS - distance).max(0.0));
            self.ball.velocity = self.ball.velocity + normal * push + rub;
            self.add_spin(rub, normal);
        }
        self.advance(most, falling, CONTACT);
    }

    /// Moves on by `ticks`, or until the ball comes within `clearance` of a surface.
    fn advance(&mut self, mut ticks: usize, acceleration: DVec3, clearance: f64) {
        let start = self.ball;
        loop {
            self.ball = start.after(ticks, acceleration);
            self.surface = nearest_surface(self.ball.position);
            let depth = clearance - self.surface.distance;
            let approach = -self.ball.velocity.dot(self.surface.normal) * TICK;
            if !(ticks > 1 && depth >= approach && approach > 0.0) {
                break;
            }
            ticks -= whole(depth / approach).min(ticks - 1);
        }
        self.segments.push(Segment {
            first_tick: self.tick,
            start,
            acceleration,
        });
        self.tick += ticks;
        self.last_length = ticks;
    }

    fn longest_segment(&self) -> usize {
        let Motion { position, velocity } = self.ball;
        let room = GOAL_AREA - position.y.abs();
        let approach = if position.y > 0.0 { TICK } else { -TICK } * velocity.y;
        if room > approach.max(0.0) * count(LONGEST_SEGMENT) {
            return LONGEST_SEGMENT;
        }
        let until_there = if room > 0.0 { room / approach } else { 0.0 };
        let stride = GOAL_STRIDE / (velocity.length() * TICK + 1.0);
        whole(until_there.max(stride)).clamp(1, LONGEST_SEGMENT)
    }

    /// The change in a velocity `along` the surface, while the surface changes the one across it by `push`.
    fn friction(&self, along: DVec3, push: f64, excess: f64) -> DVec3 {
        let sliding = along + self.surface.normal.cross(self.spin) * RADIUS;
        match sliding.length() {
            0.0 => DVec3::ZERO,
            slip => sliding * (-(GRIP * slip).max(excess).min(FRICTION * push) / slip),
        }
    }

    fn add_spin(&mut self, impulse: DVec3, normal: DVec3) {
        self.spin = limited(
            self.spin + impulse.cross(normal) * SPIN_PER_IMPULSE,
            MAX_SPIN,
        );
    }
}

fn limited(vector: DVec3, most: f64) -> DVec3 {
    match vector.length() {
        length if length <= most => vector,
        length => vector * (most / length),
    }
}

#[expect(clippy::cast_precision_loss, reason = "a segment has few ticks")]
fn count(ticks: usize) -> f64 {
    ticks as f64
}

fn seconds(ticks: usize) -> f64 {
    count(ticks) * TICK
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "it rounds down, and saturates"
)]
fn whole(ticks: f64) -> usize {
    ticks as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kicked(velocity: Vec3A) -> Trajectory {
        let mut ball = Body::at_rest(Vec3A::new(0.0, 3000.0, 93.15), 0.0);
        ball.linear_velocity = velocity;
        Trajectory::new(&ball, 650.0)
    }

    #[test]
    fn a_moment_is_the_same_whatever_was_asked_before() {
        let velocity = Vec3A::new(2900.0, 1100.0, 300.0);
        let mut extended = kicked(velocity);
        for tick in (1..720).rev() {
            assert_eq!(extended.at(tick), kicked(velocity).at(tick));
        }
    }

    #[test]
    fn a_goal_stays_in_the_goal_and_a_miss_comes_back() {
        let goal = kicked(Vec3A::new(400.0, 2000.0, 0.0)).at(360);
        assert!((5215.5..5250.0).contains(&goal.position.y) && goal.velocity == DVec3::ZERO);
        assert!(kicked(Vec3A::new(1400.0, 2000.0, 700.0)).at(360).position.y < 5000.0);
    }
}
