//! How an episode begins. Python's `tasks/starts.py` describes each start.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, FRAC_PI_6, PI};

use fastrand::Rng;
use glam::{Vec2, Vec3A};
use serde::Deserialize;

use crate::{
    field::{BACK_WALL_Y, BALL_RESTING_HEIGHT, CAR_RESTING_HEIGHT, GRAVITY},
    state::{Body, GameState, Team},
};

/// Blue's x, y and yaw.
const KICKOFF_SPOTS: [(f32, f32, f32); 5] = [
    (-2048.0, -2560.0, FRAC_PI_4),
    (2048.0, -2560.0, 3.0 * FRAC_PI_4),
    (-256.0, -3840.0, FRAC_PI_2),
    (256.0, -3840.0, FRAC_PI_2),
    (0.0, -4608.0, FRAC_PI_2),
];
const KICKOFF_BOOST: f32 = 33.3;

/// Half the width and length of the floor that is clear of ramps and corners.
const OPEN_FLOOR: Vec2 = Vec2::new(3200.0, 4200.0);
/// Bodies this far apart do not overlap, whichever way they face.
const CLEARANCE: f32 = 300.0;
const ORANGE_GOAL_LINE: Vec2 = Vec2::new(0.0, BACK_WALL_Y);

/// The least and the most, between which values are drawn evenly.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Span(f32, f32);

impl Span {
    fn around(size: f32) -> Self {
        Self(-size, size)
    }

    fn draw(self, rng: &mut Rng) -> f32 {
        self.0 + (self.1 - self.0) * rng.f32()
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct WeightedStart {
    /// For a hook, the start that it then edits.
    #[serde(flatten)]
    pub start: Start,
    pub weight: f64,
    /// The only number of cars that it serves, if there is one.
    pub cars: Option<usize>,
}

/// The index of one of the `starts` that serve this many cars, drawn in proportion to their weights.
pub fn choose(starts: &[WeightedStart], cars: usize, rng: &mut Rng) -> usize {
    let serves =
        |start: &WeightedStart| start.weight > 0.0 && start.cars.is_none_or(|own| own == cars);
    let candidates = starts.iter().enumerate().filter(|(_, start)| serves(start));
    let mut remaining = rng.f64()
        * candidates
            .clone()
            .map(|(_, start)| start.weight)
            .sum::<f64>();
    let mut chosen = None;
    for (index, start) in candidates {
        chosen = Some(index);
        remaining -= start.weight;
        if remaining < 0.0 {
            break;
        }
    }
    chosen.expect("a task has a start for every team size")
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Start {
    Kickoff {
        #[serde(default)]
        shift: f32,
    },
    Random {
        ball_speed: Span,
        car_speed: Span,
        airborne_ball: f32,
    },
    Shot {
        goal_distance: Span,
        car_distance: Span,
    },
    Save {
        goal_distance: Span,
        seconds: Span,
        height: Span,
    },
    Aerial {
        height: Span,
        car_distance: Span,
    },
}

impl Start {
    /// Places the ball and the cars of a blank state.
    pub fn arrange(self, state: &mut GameState, rng: &mut Rng) {
        let gravity = GRAVITY * state.config.gravity;
        let (ball, car) = match self {
            Self::Kickoff { shift } => {
                line_up(state, rng);
                return displace(state, shift, rng);
            }
            Self::Random {
                ball_speed,
                car_speed,
                airborne_ball,
            } => {
                let top = if rng.f32() < airborne_ball {
                    1000.0
                } else {
                    BALL_RESTING_HEIGHT
                };
                state.ball = roaming(Span(BALL_RESTING_HEIGHT, top).draw(rng), ball_speed, rng);
                return scatter(state, None, car_speed, rng);
            }
            Self::Shot {
                goal_distance,
                car_distance,
            } => shot(goal_distance, car_distance, rng),
            Self::Save {
                goal_distance,
                seconds,
                height,
            } => save(goal_distance, seconds, height, gravity, rng),
            Self::Aerial {
                height,
                car_distance,
            } => aerial(height, car_distance, gravity, rng),
        };
        // A set piece is drawn up for blue, and given to any one car.
        let featured = rng.usize(..state.cars.len());
        let own = &mut state.cars[featured];
        state.ball = ball.seen_by(own.team);
        own.physics = car.seen_by(own.team);
        own.boost_amount = 100.0;
        scatter(state, Some(featured), Span(0.0, 1400.0), rng);
    }
}

fn line_up(state: &mut GameState, rng: &mut Rng) {
    let mut spots = KICKOFF_SPOTS;
    rng.shuffle(&mut spots);
    for team in [Team::Blue, Team::Orange] {
        let cars = state.cars.iter_mut().filter(|car| car.team == team);
        for (car, (x, y, yaw)) in cars.zip(spots) {
            car.physics = Body::at_rest(Vec3A::new(x, y, CAR_RESTING_HEIGHT), yaw).seen_by(team);
            car.boost_amount = KICKOFF_BOOST;
        }
    }
}

/// Moves the ball and each car by up to `shift` along both axes of the floor.
fn displace(state: &mut GameState, shift: f32, rng: &mut Rng) {
    if shift == 0.0 {
        return;
    }
    let span = Span::around(shift);
    let mut taken: Vec<Vec3A> = Vec::new();
    let cars = state.cars.iter_mut().map(|car| &mut car.physics);
    for body in cars.chain([&mut state.ball]) {
        body.position = loop {
            let place = body.position + Vec3A::new(span.draw(rng), span.draw(rng), 0.0);
            if taken.iter().all(|p| p.distance(place) > CLEARANCE) {
                break place;
            }
        };
        taken.push(body.position);
    }
}

/// Puts every car but `placed` somewhere that is free.
fn scatter(state: &mut GameState, placed: Option<usize>, speed: Span, rng: &mut Rng) {
    let mut taken = vec![state.ball.position];
    taken.extend(placed.map(|index| state.cars[index].physics.position));
    for (index, car) in state.cars.iter_mut().enumerate() {
        if Some(index) == placed {
            continue;
        }
        car.physics = loop {
            let body = roaming(CAR_RESTING_HEIGHT, speed, rng);
            if taken.iter().all(|&p| p.distance(body.position) > CLEARANCE) {
                break body;
            }
        };
        car.boost_amount = Span(0.0, 100.0).draw(rng);
        taken.push(car.physics.position);
    }
}

/// A resting ball before the goal, and a car behind it that is not quite lined up.
fn shot(goal_distance: Span, car_distance: Span, rng: &mut Rng) -> (Body, Body) {
    let ball = before_goal(goal_distance, rng);
    let approach = (ORANGE_GOAL_LINE - ball).to_angle() + Span::around(FRAC_PI_6).draw(rng);
    let car = on_open_floor(ball - Vec2::from_angle(approach) * car_distance.draw(rng));
    let heading = approach + Span::around(FRAC_PI_4).draw(rng);
    (
        level(ball, BALL_RESTING_HEIGHT, 0.0, 0.0),
        level(car, CAR_RESTING_HEIGHT, heading, Span(0.0, 500.0).draw(rng)),
    )
}

/// A ball that will cross blue's goal line, and a car on the other side of the goal.
fn save(
    goal_distance: Span,
    seconds: Span,
    height: Span,
    gravity: f32,
    rng: &mut Rng,
) -> (Body, Body) {
    let side = if rng.bool() { 1.0 } else { -1.0 };
    let aim = Vec3A::new(
        side * Span(0.0, 650.0).draw(rng),
        -BACK_WALL_Y,
        height.draw(rng),
    );
    let seconds = seconds.draw(rng);
    let mut ball = level(
        -before_goal(goal_distance, rng),
        BALL_RESTING_HEIGHT + 10.0,
        0.0,
        0.0,
    );
    ball.linear_velocity = (aim - ball.position) / seconds + Vec3A::Z * gravity * seconds / 2.0;

    let spot = Vec2::new(
        -side * Span(700.0, 1500.0).draw(rng),
        Span(-4850.0, -4600.0).draw(rng),
    );
    let heading = FRAC_PI_2 - side * Span(FRAC_PI_4, FRAC_PI_2).draw(rng);
    (ball, level(spot, CAR_RESTING_HEIGHT, heading, 0.0))
}

/// A ball that rises to `height` in orange's half, and a car that drives towards it.
fn aerial(height: Span, car_distance: Span, gravity: f32, rng: &mut Rng) -> (Body, Body) {
    const SECONDS_TO_THE_TOP: f32 = 0.8;
    let spot = Vec2::new(Span::around(1500.0).draw(rng), Span(0.0, 3000.0).draw(rng));
    let top = height.draw(rng);
    let rise = (gravity.max(0.0) * SECONDS_TO_THE_TOP.powi(2) / 2.0).min(top / 2.0);
    let mut ball = level(
        spot,
        top - rise,
        Span::around(PI).draw(rng),
        Span(0.0, 150.0).draw(rng),
    );
    ball.linear_velocity.z = (2.0 * gravity * rise).sqrt();

    let approach = FRAC_PI_2 + Span::around(FRAC_PI_6).draw(rng);
    let car = on_open_floor(spot - Vec2::from_angle(approach) * car_distance.draw(rng));
    let heading = approach + Span::around(FRAC_PI_6).draw(rng);
    (
        ball,
        level(
            car,
            CAR_RESTING_HEIGHT,
            heading,
            Span(300.0, 900.0).draw(rng),
        ),
    )
}

/// A spot from which orange's goal is in plain view.
fn before_goal(distance: Span, rng: &mut Rng) -> Vec2 {
    let bearing = FRAC_PI_2 + Span::around(FRAC_PI_6).draw(rng);
    ORANGE_GOAL_LINE - Vec2::from_angle(bearing) * distance.draw(rng)
}

fn on_open_floor(spot: Vec2) -> Vec2 {
    spot.clamp(-OPEN_FLOOR, OPEN_FLOOR)
}

fn roaming(height: f32, speed: Span, rng: &mut Rng) -> Body {
    let spot = OPEN_FLOOR * (2.0 * Vec2::new(rng.f32(), rng.f32()) - 1.0);
    level(spot, height, Span::around(PI).draw(rng), speed.draw(rng))
}

/// A level body that moves the way that it faces.
fn level(spot: Vec2, height: f32, yaw: f32, speed: f32) -> Body {
    let mut body = Body::at_rest(spot.extend(height).into(), yaw);
    body.linear_velocity = body.forward() * speed;
    body
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state_check::check;

    #[test]
    fn every_start_is_legal_and_has_no_overlap_over_all_that_python_allows() {
        let (speed, goal_distance, car_distance) =
            (Span(0.0, 6000.0), Span(1500.0, 5000.0), Span(350.0, 3000.0));
        let starts = [
            Start::Kickoff { shift: 400.0 },
            Start::Random {
                ball_speed: speed,
                car_speed: speed,
                airborne_ball: 0.5,
            },
            Start::Shot {
                goal_distance,
                car_distance,
            },
            Start::Save {
                goal_distance,
                seconds: Span(0.9, 3.5),
                height: Span(100.0, 550.0),
            },
            Start::Aerial {
                height: Span(300.0, 1900.0),
                car_distance,
            },
        ];
        let mut rng = Rng::with_seed(0);
        for round in 0..20_000 {
            let mut state = GameState::with_teams(rng.usize(..=5), rng.usize(1..=5));
            state.config.gravity = [1.0, 0.0, -1.0, 10.0][round % 4];
            starts[round % 5].arrange(&mut state, &mut rng);
            assert_eq!(check(&state, |car| state.name_of(car)), Ok(()));
            let mut seen = vec![state.ball.position];
            for position in state.cars.iter().map(|car| car.physics.position) {
                assert!(seen.iter().all(|p| p.distance(position) > CLEARANCE));
                seen.push(position);
            }
        }
    }

    #[test]
    fn starts_follow_their_weights_among_those_that_serve_the_match() {
        let mut rng = Rng::with_seed(0);
        let mut firsts = |first, second| {
            let starts =
                [(first, None), (9.0, Some(4)), (second, Some(2))].map(|(weight, cars)| {
                    WeightedStart {
                        start: Start::Kickoff { shift: 0.0 },
                        weight,
                        cars,
                    }
                });
            (0..10_000)
                .filter(|_| choose(&starts, 2, &mut rng) == 0)
                .count()
        };
        assert!((2300..2700).contains(&firsts(1.0, 3.0)));
        assert_eq!(firsts(0.0, 3.0), 0);
        assert_eq!(firsts(0.1, 0.0), 10_000);
    }
}
