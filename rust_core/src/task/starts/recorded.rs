//! The starts that draw from a table: a frame of a replay, or a shot of a training pack.

use fastrand::Rng;
use glam::{Vec2, Vec3A};

use super::{
    placement::{OPEN_FLOOR, Span, first_valid, level, scatter},
    table::{Table, team_size_of},
};
use crate::{
    field::{BACK_WALL_Y, CAR_RESTING_HEIGHT},
    physics::{BoostRules, Physics},
    state::{Body, Car, Controls, GameState, Team},
    state_check::check,
};

/// No other car begins nearer than this to a shot's ball, so that the shot is left to its car.
const ROOM_FOR_A_SHOT: f32 = 1000.0;
/// A car whose origin is nearer than this to the ball's centre is inside the ball.
const INSIDE_THE_BALL: f32 = 80.0;

/// Whether an episode can begin from a state from outside.
pub fn is_playable(state: &GameState) -> bool {
    let ball = state.ball.position;
    check(state, |_| String::new()).is_ok()
        && state.scoring_team().is_none()
        && (state.cars.iter()).all(|car| car.physics.position.distance(ball) > INSIDE_THE_BALL)
}

/// An arena with one car, in which the physics works out what a recording leaves out.
pub struct LoneCar(Physics);

impl Default for LoneCar {
    fn default() -> Self {
        let rules = BoostRules {
            boost_strength: 1.0,
            boost_recharge: 0.0,
            boost_pads: false,
        };
        Self(Physics::new(rules, 0))
    }
}

impl LoneCar {
    /// Whether a state is playable. If it is, this sets the contact of its wheels.
    pub fn admit(&mut self, state: &mut GameState) -> bool {
        let is_admitted = is_playable(state);
        for car in state.cars.iter_mut().filter(|_| is_admitted) {
            car.wheels_with_contact = self.at(car.physics).wheels_with_contact;
        }
        is_admitted
    }

    pub fn is_on_ground(&mut self, body: Body) -> bool {
        self.at(body).on_ground()
    }

    /// The car after some ticks with these controls, or as it is if the physics would refuse it.
    pub fn played(&mut self, car: &Car, ticks: u32, controls: Controls) -> Car {
        let mut state = GameState::with_teams(1, 0);
        state.cars[0] = Car {
            team: Team::Blue,
            ..*car
        };
        let in_the_other_half = -car.physics.position.y.signum() * OPEN_FLOOR.y;
        state.ball.position = Vec3A::new(0.0, in_the_other_half, 1000.0);
        if check(&state, |_| String::new()).is_ok() {
            self.0.set_state(&state);
            self.0.choose(&mut state, 0, controls, 0);
            self.0.play(&mut state, ticks);
        }
        state.cars[0]
    }

    /// A tick begins by finding the wheels' contact, so it tells that of the place where the car was put.
    fn at(&mut self, physics: Body) -> Car {
        self.played(
            &Car {
                physics,
                ..Car::default()
            },
            1,
            Controls::default(),
        )
    }
}

/// Any row, with each team's cars in any order.
pub fn frame(tables: &[Table], state: &mut GameState, rng: &mut Rng) {
    let team_size = team_size_of(state);
    let table = tables.iter().find(|table| table.team_size == team_size);
    let table = table.expect("a start is drawn only for matches that it serves");
    let mut cars: Vec<_> = (0..state.cars.len()).collect();
    let (blue, orange) = cars.split_at_mut(team_size.0);
    rng.shuffle(blue);
    rng.shuffle(orange);
    table.place(rng.usize(..table.row_count()), state, &cars);
}

/// Any shot of any pack, for any one car. Each pack's rows end at one of `pack_ends`.
pub fn shot(table: &Table, pack_ends: &[usize], state: &mut GameState, rng: &mut Rng) {
    let pack = rng.usize(..pack_ends.len());
    let first = pack.checked_sub(1).map_or(0, |before| pack_ends[before]);
    let (row, shooter) = (
        rng.usize(first..pack_ends[pack]),
        rng.usize(..state.cars.len()),
    );
    table.place(row, state, &[shooter]);
    let car = &mut state.cars[shooter];
    car.physics = car.physics.seen_by(car.team);
    state.ball = state.ball.seen_by(car.team);
    take_positions(state, shooter, rng);
}

/// Puts an opponent in goal, and the other cars in their own halves. All of them face the ball.
fn take_positions(state: &mut GameState, shooter: usize, rng: &mut Rng) {
    const GOAL_LINE: f32 = -BACK_WALL_Y;
    let teams: Vec<Team> = state.teams().collect();
    let opponents = (0..teams.len()).filter(|&car| teams[car] != teams[shooter]);
    let mut keeper = rng.choice(opponents.collect::<Vec<_>>());
    let ball = state.ball;
    scatter(state, Some(shooter), rng, |car, rng| {
        let ball = ball.seen_by(teams[car]).position;
        first_valid(|| {
            // A keeper for whom the goal has no room is placed as the others are.
            let spans = match keeper.take_if(|keeper| *keeper == car) {
                Some(_) => [Span::around(600.0), Span(GOAL_LINE, GOAL_LINE + 300.0)],
                None => [Span::around(OPEN_FLOOR.x), Span(-OPEN_FLOOR.y, 0.0)],
            };
            let spot = Vec2::from(spans.map(|span| span.draw(rng)));
            let body = level(
                spot,
                CAR_RESTING_HEIGHT,
                (ball.truncate() - spot).to_angle(),
                0.0,
            );
            (body.position.distance(ball) > ROOM_FOR_A_SHOT).then(|| body.seen_by(teams[car]))
        })
    });
}
