//! How an episode begins. Python's `tasks/starts.py` describes each start.

mod air;
mod dribble;
mod kickoff;
pub mod mirror;
pub mod placement;
pub mod recorded;
mod set_pieces;
pub mod table;
mod walls;

use fastrand::Rng;
use serde::Deserialize;

use self::{
    mirror::Mirror,
    placement::{ROAMING_SPEED, Span, roaming, roaming_car, scatter},
    table::{Table, TeamSize, team_size_of},
};
use crate::{
    field::{BALL_RESTING_HEIGHT, GRAVITY},
    state::{Body, GameState},
};

#[derive(Clone, Debug, Deserialize)]
pub struct WeightedStart {
    /// For a hook, the start that it then edits.
    #[serde(flatten)]
    pub start: Start,
    #[serde(default)]
    pub weight: f64,
    /// The only number of cars that it serves, if there is one.
    pub cars: Option<usize>,
    #[serde(default)]
    pub mirror: Mirror,
}

impl WeightedStart {
    pub fn serves(&self, team_size: TeamSize) -> bool {
        match &self.start {
            Start::Replays { tables } => tables.iter().any(|table| table.team_size == team_size),
            _ => self
                .cars
                .is_none_or(|cars| cars == team_size.0 + team_size.1),
        }
    }

    pub fn arrange(&self, state: &mut GameState, rng: &mut Rng) {
        self.start.arrange(state, rng);
        self.mirror.apply(state, rng);
    }
}

/// Arranges a blank state by one of the `starts`, and returns that one's index.
pub fn draw(starts: &[WeightedStart], state: &mut GameState, rng: &mut Rng) -> usize {
    let index = choose(starts, team_size_of(state), rng);
    starts[index].arrange(state, rng);
    index
}

/// Moves the tables to the same starts with other weights.
pub fn pass_on_tables(from: &mut [WeightedStart], to: &mut [WeightedStart]) {
    for (from, to) in from.iter_mut().zip(to) {
        if let (Some(from), Some(to)) = (from.start.tables_mut(), to.start.tables_mut()) {
            to.append(from);
        }
    }
}

/// The index of one of the `starts` that serve these teams, drawn in proportion to their weights.
fn choose(starts: &[WeightedStart], team_size: TeamSize, rng: &mut Rng) -> usize {
    let serves = |start: &WeightedStart| start.weight > 0.0 && start.serves(team_size);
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

#[derive(Clone, Debug, Deserialize)]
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
    Air(air::Air),
    Wall {
        ball_speed: Span,
        car_speed: Span,
        car_distance: Span,
        others_on_walls: f32,
    },
    Dribble(dribble::Dribble),
    Replays {
        /// One for each team size that it serves.
        #[serde(skip)]
        tables: Vec<Table>,
    },
    TrainingPack {
        pack_ends: Vec<usize>,
        /// One, for a lone blue car.
        #[serde(skip)]
        tables: Vec<Table>,
    },
}

impl Start {
    /// Tables are too large for JSON, so they are handed over beside it.
    pub fn tables_mut(&mut self) -> Option<&mut Vec<Table>> {
        match self {
            Self::Replays { tables } | Self::TrainingPack { tables, .. } => Some(tables),
            _ => None,
        }
    }

    /// Places the ball and the cars of a blank state.
    pub fn arrange(&self, state: &mut GameState, rng: &mut Rng) {
        let gravity = GRAVITY * state.config.gravity;
        match *self {
            Self::Kickoff { shift } => {
                kickoff::line_up(state, rng);
                kickoff::displace(state, shift, rng);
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
                scatter(state, None, rng, |_, rng| roaming_car(car_speed, rng));
            }
            Self::Shot {
                goal_distance,
                car_distance,
            } => {
                let piece = set_pieces::shot(goal_distance, car_distance, rng);
                give_to_any_car(piece, state, rng);
            }
            Self::Save {
                goal_distance,
                seconds,
                height,
            } => {
                let piece = set_pieces::save(goal_distance, seconds, height, gravity, rng);
                give_to_any_car(piece, state, rng);
            }
            Self::Aerial {
                height,
                car_distance,
            } => {
                let piece = set_pieces::aerial(height, car_distance, gravity, rng);
                give_to_any_car(piece, state, rng);
            }
            Self::Air(ref air) => air.arrange(state, rng),
            Self::Wall {
                ball_speed,
                car_speed,
                car_distance,
                others_on_walls,
            } => {
                let featured = rng.usize(..state.cars.len());
                give(
                    walls::chase(ball_speed, car_speed, car_distance, rng),
                    featured,
                    state,
                );
                scatter(state, Some(featured), rng, |_, rng| {
                    if rng.f32() < others_on_walls {
                        walls::any_car(car_speed, rng)
                    } else {
                        roaming_car(ROAMING_SPEED, rng)
                    }
                });
            }
            Self::Dribble(dribble) => dribble.arrange(state, rng),
            Self::Replays { ref tables } => recorded::frame(tables, state, rng),
            Self::TrainingPack {
                ref pack_ends,
                ref tables,
            } => recorded::shot(&tables[0], pack_ends, state, rng),
        }
    }
}

fn give_to_any_car(piece: (Body, Body), state: &mut GameState, rng: &mut Rng) {
    let featured = rng.usize(..state.cars.len());
    give(piece, featured, state);
    scatter_around(featured, state, rng);
}

/// A set piece is a ball and a car, drawn up for blue.
fn give((ball, body): (Body, Body), featured: usize, state: &mut GameState) {
    let car = &mut state.cars[featured];
    state.ball = ball.seen_by(car.team);
    car.physics = body.seen_by(car.team);
    car.boost_amount = 100.0;
}

fn scatter_around(featured: usize, state: &mut GameState, rng: &mut Rng) {
    scatter(state, Some(featured), rng, |_, rng| {
        roaming_car(ROAMING_SPEED, rng)
    });
}

#[cfg(test)]
mod tests {
    use super::{placement::CLEARANCE, *};
    use crate::state_check::check;

    #[test]
    fn every_start_is_legal_and_has_no_overlap_over_all_that_python_allows() {
        let (speed, goal_distance, car_distance) =
            (Span(0.0, 6000.0), Span(1500.0, 5000.0), Span(350.0, 3000.0));
        let air = |height, car_distance| {
            Start::Air(air::Air {
                height,
                ball_speed: speed,
                car_speed: speed,
                spin: Span(0.0, 5.5),
                boost: Span(0.0, 100.0),
                aimed: 0.5,
                car_distance,
            })
        };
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
            Start::Wall {
                ball_speed: speed,
                car_speed: speed,
                car_distance,
                others_on_walls: 1.0,
            },
            Start::Wall {
                ball_speed: speed,
                car_speed: speed,
                car_distance: Span(3000.0, 3000.0),
                others_on_walls: 0.5,
            },
            air(Span(100.0, 1944.0), car_distance),
            air(Span(100.0, 100.0), Span(350.0, 350.0)),
            air(Span(1944.0, 1944.0), Span(3000.0, 3000.0)),
        ];
        let mut rng = Rng::with_seed(0);
        for round in 0..40_000 {
            let mut state = GameState::with_teams(rng.usize(..=5), rng.usize(1..=5));
            state.config.gravity = [1.0, 0.0, -1.0, 10.0][rng.usize(..4)];
            starts[round % starts.len()].arrange(&mut state, &mut rng);
            assert_eq!(check(&state, |car| state.name_of(car)), Ok(()));
            let mut seen = vec![state.ball.position];
            for position in state.cars.iter().map(|car| car.physics.position) {
                assert!(seen.iter().all(|p| p.distance(position) > CLEARANCE));
                seen.push(position);
            }
        }
    }

    #[test]
    fn a_falling_dribble_is_legal_over_all_that_python_allows() {
        let start = Start::Dribble(dribble::Dribble {
            speed: Span(0.0, 2300.0),
            offset: 40.0,
            fall_seconds: Span(0.0, 2.0),
            drift: 1000.0,
            defended: 0.5,
        });
        let mut rng = Rng::with_seed(0);
        for _ in 0..4000 {
            let mut state = GameState::with_teams(rng.usize(..=5), rng.usize(1..=5));
            start.arrange(&mut state, &mut rng);
            assert_eq!(check(&state, |car| state.name_of(car)), Ok(()));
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
                        mirror: Mirror::None,
                    }
                });
            (0..10_000)
                .filter(|_| choose(&starts, (1, 1), &mut rng) == 0)
                .count()
        };
        assert!((2300..2700).contains(&firsts(1.0, 3.0)));
        assert_eq!(firsts(0.0, 3.0), 0);
        assert_eq!(firsts(0.1, 0.0), 10_000);
    }
}
