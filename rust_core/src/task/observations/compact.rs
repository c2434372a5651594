//! The `compact` observation: what a small network needs to aim, with one size for any teams.
//! `further_cars` goes on with the cars that it leaves out.

use std::{cmp::Ordering, f32::consts::FRAC_1_PI};

use glam::{Mat3A, Vec2, Vec3A, Vec3Swizzles};

use super::{LINEAR, features::Features};
use crate::{
    field::{
        BACK_WALL_Y, BALL_RESTING_HEIGHT, BIG_PADS, GRAVITY, HALF_TURN, ORANGE_GOAL, SIDE_WALL_X,
        pad_position,
    },
    state::{Body, Car, GameState, Team},
    task::symmetry,
};

const FIRST_FEATURES: usize = 63;
const OTHER_CAR_FEATURES: usize = 15;

/// Within this distance along each axis, the ball's offset is seen magnified.
pub const CLOSE: f32 = 400.0;
/// The ball is forecast for as long as a car at this speed would take to reach it.
const USUAL_SPEED: f32 = 1800.0;
const LONGEST_FORECAST: f32 = 2.0;
const BOUNCINESS: f32 = 0.6;
const BALL_BOUNDS: Vec2 = Vec2::new(
    SIDE_WALL_X - BALL_RESTING_HEIGHT,
    BACK_WALL_Y - BALL_RESTING_HEIGHT,
);

pub fn size(others: usize) -> usize {
    FIRST_FEATURES + 2 * others * OTHER_CAR_FEATURES
}

pub fn write(
    state: &GameState,
    observer: usize,
    others: usize,
    symmetric: bool,
    features: &mut Features,
) {
    let car = &state.cars[observer];
    let view = View::new(state, car, symmetric);
    view.write_car(car, features);
    view.write_ball(GRAVITY * state.config.gravity, features);
    view.write_pad(state, features);
    for team in [car.team, car.team.other()] {
        let cars = nearest_to_ball(state, observer, team);
        for place in 0..others {
            view.write_other(cars.get(place).copied(), features);
        }
    }
}

pub fn further_size(padding: usize) -> usize {
    further_places(padding) * OTHER_CAR_FEATURES
}

/// Opponents and team-mates take turns, so that a larger `padding` only adds to the end.
pub fn write_further(state: &GameState, observer: usize, padding: usize, features: &mut Features) {
    let car = &state.cars[observer];
    let view = View::new(state, car, false);
    let teams = [car.team.other(), car.team].map(|team| nearest_to_ball(state, observer, team));
    for place in 0..further_places(padding) {
        view.write_other(teams[place % 2].get(1 + place / 2).copied(), features);
    }
}

/// All cars but the observer, and the nearest of each team.
fn further_places(padding: usize) -> usize {
    (2 * padding).saturating_sub(3)
}

/// The team's cars that the observer sees, beginning with the nearest to the ball.
pub fn nearest_to_ball(state: &GameState, observer: usize, team: Team) -> Vec<&Car> {
    let mut cars: Vec<_> = (state.cars.iter().enumerate())
        .filter(|&(index, other)| index != observer && other.team == team && !other.is_demoed())
        .map(|(_, other)| other)
        .collect();
    let to_ball = |other: &Car| whole_distance(other.physics.position, state.ball.position);
    cars.sort_by(|a, b| to_ball(a).total_cmp(&to_ball(b)));
    cars
}

pub fn magnified(offset: Vec3A) -> Vec3A {
    (offset / CLOSE).clamp(Vec3A::NEG_ONE, Vec3A::ONE)
}

/// Rounded, so that the last bits do not choose between two that are equally near.
pub fn whole_distance(from: Vec3A, to: Vec3A) -> f32 {
    from.distance(to).floor()
}

#[derive(Clone, Copy)]
struct Side {
    team: Team,
    is_reflected: bool,
}

impl Side {
    fn sees(self, body: &Body) -> Body {
        let turned = body.seen_by(self.team);
        if self.is_reflected {
            symmetry::reflected_body(&turned)
        } else {
            turned
        }
    }
}

/// A car and the ball, as its side sees them.
struct View {
    side: Side,
    body: Body,
    to_local: Mat3A,
    ball: Body,
}

impl View {
    fn new(state: &GameState, car: &Car, symmetric: bool) -> Self {
        let side = Side {
            team: car.team,
            is_reflected: symmetric && symmetry::is_reflected(car),
        };
        let body = side.sees(&car.physics);
        Self {
            side,
            to_local: body.rotation_mtx.transpose(),
            body,
            ball: side.sees(&state.ball),
        }
    }

    fn write_car(&self, car: &Car, features: &mut Features) {
        features.vector(self.body.position * LINEAR);
        features.vector(self.body.forward());
        features.vector(self.body.up());
        features.vector(self.to_local * self.body.linear_velocity * LINEAR);
        features.vector(self.to_local * self.body.angular_velocity * FRAC_1_PI);
        features.push([
            car.boost_amount / 100.0,
            car.on_ground().into(),
            car.can_flip().into(),
            car.is_jumping.into(),
            car.is_flipping().into(),
        ]);
        features.vector(self.direction(ORANGE_GOAL));
        features.vector(self.direction(ORANGE_GOAL * HALF_TURN));
    }

    fn write_ball(&self, gravity: f32, features: &mut Features) {
        let (ball, body) = (&self.ball, &self.body);
        let offset = ball.position - body.position;
        features.vector(ball.linear_velocity * LINEAR);
        features.vector(self.to_local * (ball.linear_velocity - body.linear_velocity) * LINEAR);
        features.vector(magnified(self.to_local * offset));
        features.vector(self.to_local * (ORANGE_GOAL - ball.position).normalize_or_zero());
        let seconds = (offset.length() / USUAL_SPEED).min(LONGEST_FORECAST);
        for place in [ball.position, forecast(ball, gravity, seconds)] {
            features.vector(place * LINEAR);
            self.write_way_to(place, features);
            let approach = (place - body.position).xy().normalize_or_zero();
            let to_goal = (ORANGE_GOAL - place).xy().normalize_or_zero();
            let from_own_goal = (place - ORANGE_GOAL * HALF_TURN).xy().normalize_or_zero();
            for line in [to_goal, from_own_goal] {
                features.push([approach.dot(line), approach.perp_dot(line)]);
            }
        }
    }

    /// The nearest big pad that is there to take.
    fn write_pad(&self, state: &GameState, features: &mut Features) {
        let pads = BIG_PADS.into_iter();
        let there = pads.filter(|&pad| state.boost_pad_timers[pad] <= 0.0);
        let places = there.map(|pad| {
            self.side
                .sees(&Body::at_rest(pad_position(pad), 0.0))
                .position
        });
        // Among equals, both sides take the same one as they see it.
        let order = |place: &Vec3A| [whole_distance(*place, self.body.position), place.x, place.y];
        match places.min_by(|a, b| order(a).partial_cmp(&order(b)).unwrap_or(Ordering::Equal)) {
            Some(place) => {
                let (direction, distance) =
                    (self.direction(place), place.distance(self.body.position));
                features.push([direction.x, direction.y, distance * LINEAR]);
            }
            None => features.zeros(3),
        }
    }

    fn write_other(&self, car: Option<&Car>, features: &mut Features) {
        let Some(car) = car else {
            return features.zeros(OTHER_CAR_FEATURES);
        };
        let body = self.side.sees(&car.physics);
        let to_ball = self.ball.position - body.position;
        features.vector(body.position * LINEAR);
        features.vector(body.linear_velocity * LINEAR);
        self.write_way_to(body.position, features);
        features.push([
            to_ball.length() * LINEAR,
            body.forward().dot(to_ball.normalize_or_zero()),
            car.boost_amount / 100.0,
            car.on_ground().into(),
            1.0,
        ]);
    }

    fn write_way_to(&self, place: Vec3A, features: &mut Features) {
        features.vector(self.direction(place));
        features.push([place.distance(self.body.position) * LINEAR]);
    }

    fn direction(&self, place: Vec3A) -> Vec3A {
        self.to_local * (place - self.body.position).normalize_or_zero()
    }
}

/// Roughly where the ball will be, in a box with no goals and with one bounce off each side.
fn forecast(ball: &Body, gravity: f32, seconds: f32) -> Vec3A {
    let mut place = ball.position + ball.linear_velocity * seconds;
    place.z -= gravity * seconds * seconds / 2.0;
    let low = Vec3A::from((-BALL_BOUNDS, BALL_RESTING_HEIGHT));
    let inside = place.clamp(low, Vec3A::from((BALL_BOUNDS, f32::MAX)));
    let mut rebound = (inside - place) * BOUNCINESS;
    // Gravity has brought the ball to the floor, and goes on acting after the bounce.
    let (height, rise) = (
        ball.position.z - BALL_RESTING_HEIGHT,
        ball.linear_velocity.z,
    );
    if rebound.z > 0.0 && gravity > 0.0 {
        let impact = (rise * rise + 2.0 * gravity * height.max(0.0)).sqrt();
        let since = (seconds - (rise + impact) / gravity).max(0.0);
        rebound.z = (since * (BOUNCINESS * impact - gravity * since / 2.0)).max(0.0);
    }
    inside + rebound
}
