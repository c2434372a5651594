//! What a car sees. docs/reference/observations.md lists every index.

mod advanced;
mod ball_prediction;
mod compact;
mod default;
mod default_v1;
mod details;
mod entities;
mod features;
mod places;
mod relative;
mod scoreboard;

use serde::Deserialize;

use self::{ball_prediction::BallPrediction, features::Features, places::Places};
use super::symmetry;
use crate::{
    field::{CAR_MAX_SPEED, GRAVITY, PAD_COUNT},
    state::{Controls, GameState, Team},
    trajectory::Trajectory,
};

const LINEAR: f32 = 1.0 / CAR_MAX_SPEED;

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Observation {
    Default {
        #[serde(flatten)]
        places: Places,
        #[serde(default)]
        frame: default::Frame,
        #[serde(flatten)]
        scales: default::Scales,
    },
    DefaultV1 {
        #[serde(flatten)]
        places: Places,
        #[serde(flatten)]
        scales: default_v1::Scales,
    },
    Relative(Places),
    Advanced {
        #[serde(flatten)]
        places: Places,
        opposite_pad_timers: bool,
    },
    Entities {
        #[serde(flatten)]
        places: Places,
        pads: bool,
    },
    Compact {
        others: usize,
        symmetric: bool,
    },
    Details,
    FurtherCars {
        padding: usize,
    },
    BallPrediction(BallPrediction),
    PreviousAction,
    Scoreboard,
    Hook {
        size: usize,
    },
}

impl Observation {
    pub fn is_symmetric(&self) -> bool {
        matches!(
            self,
            Self::Compact {
                symmetric: true,
                ..
            }
        )
    }

    pub fn size(&self, state: &GameState, car: usize) -> usize {
        let before_places = match *self {
            Self::Default { .. } => default::FIRST_FEATURES,
            Self::DefaultV1 { .. } => default_v1::FIRST_FEATURES,
            Self::Relative(_) => relative::FIRST_FEATURES,
            Self::Advanced { .. } => advanced::FIRST_FEATURES,
            Self::Entities { pads, .. } => entities::first_features(pads),
            Self::Compact { others, .. } => compact::size(others),
            Self::Details => details::SIZE,
            Self::FurtherCars { padding } => compact::further_size(padding),
            Self::BallPrediction(ref prediction) => prediction.size(),
            Self::PreviousAction => Controls::default().len(),
            Self::Scoreboard => scoreboard::SIZE,
            Self::Hook { size } => size,
        };
        let of_places = |(places, width): (Places, usize)| width * places.count(state, car);
        before_places + self.places().map_or(0, of_places)
    }

    /// Fills `row` with this part alone, with the other cars in their order.
    pub fn write(&self, state: &GameState, car: usize, row: &mut [f32]) {
        Observer::new(state, false, None).write(std::slice::from_ref(self), car, row);
    }

    /// Of a part that ends with places for the other cars: those, and the width of each.
    fn places(&self) -> Option<(Places, usize)> {
        match *self {
            Self::Default { places, .. } => Some((places, default::CAR_FEATURES)),
            Self::DefaultV1 { places, .. } => Some((places, default_v1::CAR_FEATURES)),
            Self::Relative(places) => Some((places, relative::CAR_FEATURES)),
            Self::Advanced { places, .. } => Some((places, advanced::CAR_FEATURES)),
            Self::Entities { places, .. } => Some((places, entities::WIDTH)),
            _ => None,
        }
    }
}

/// Observes one state, and works out once what its cars have in common.
pub struct Observer<'a> {
    state: &'a GameState,
    reflects_all_parts: bool,
    shuffle_seed: Option<u64>,
    reflection: Option<GameState>,
    trajectory: Option<Trajectory>,
}

impl<'a> Observer<'a> {
    /// The same `shuffle_seed` gives the same order of places, and none shuffles nothing.
    pub fn new(state: &'a GameState, reflects_all_parts: bool, shuffle_seed: Option<u64>) -> Self {
        Self {
            state,
            reflects_all_parts,
            shuffle_seed,
            reflection: None,
            trajectory: None,
        }
    }

    /// Fills `row` with `parts`, end to end.
    pub fn write(&mut self, parts: &[Observation], car: usize, row: &mut [f32]) {
        let real = self.state;
        let is_reflected = self.reflects_all_parts && symmetry::is_reflected(&real.cars[car]);
        let state = if is_reflected {
            (self.reflection).get_or_insert_with(|| symmetry::reflected_state(real))
        } else {
            real
        };
        let mut end = 0;
        for part in parts {
            let features = &mut Features(&mut row[end..]);
            match *part {
                Observation::Default {
                    places,
                    frame,
                    ref scales,
                } => default::write(state, car, places.padding, frame, scales, features),
                Observation::DefaultV1 { places, ref scales } => {
                    default_v1::write(state, car, places.padding, scales, features);
                }
                Observation::Relative(places) => {
                    relative::write(state, car, places.padding, features);
                }
                Observation::Advanced {
                    places,
                    opposite_pad_timers,
                } => advanced::write(state, car, places.padding, opposite_pad_timers, features),
                Observation::Entities { places, pads } => {
                    entities::write(state, car, places.padding, pads, features);
                }
                Observation::Compact { others, symmetric } => {
                    compact::write(state, car, others, symmetric, features);
                }
                Observation::Details => details::write(state, car, features),
                Observation::FurtherCars { padding } => {
                    compact::write_further(state, car, padding, features);
                }
                Observation::BallPrediction(ref prediction) => {
                    let gravity = f64::from(GRAVITY) * f64::from(real.config.gravity);
                    let trajectory = (self.trajectory)
                        .get_or_insert_with(|| Trajectory::new(&real.ball, gravity));
                    prediction.write(trajectory, is_reflected, &state.cars[car], features);
                }
                Observation::PreviousAction => features.push(state.cars[car].controls),
                Observation::Scoreboard => {
                    scoreboard::write(&state.scoreboard, state.cars[car].team, features);
                }
                Observation::Hook { size } => features.zeros(size),
            }
            let unwritten = features.0.len();
            end = row.len() - unwritten;
            if let (Some((places, width)), Some(seed)) = (part.places(), self.shuffle_seed) {
                places.arrange(state, car, seed, width, &mut row[..end]);
            }
        }
        assert_eq!(end, row.len(), "the observation fills its row");
    }
}

/// In the order in which a team sees the pads.
fn pad_timers(state: &GameState, team: Team) -> [f32; PAD_COUNT] {
    let mut timers = state.boost_pad_timers;
    if team == Team::Orange {
        timers.reverse();
    }
    timers
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::starts::Start;

    #[test]
    fn both_teams_see_the_same_kickoff_in_a_row_of_one_size() {
        let observation = Observation::Relative(Places {
            padding: 3,
            shuffle: false,
        });
        for team_size in 1..=3 {
            let mut state = GameState::with_teams(team_size, team_size);
            Start::Kickoff { shift: 0.0 }.arrange(&mut state, &mut fastrand::Rng::with_seed(1));
            let [blue, orange] = [0, team_size].map(|car| {
                let mut row = vec![f32::NAN; observation.size(&state, car)];
                observation.write(&state, car, &mut row);
                row
            });
            assert_eq!(blue.len(), 177);
            assert!(blue.iter().zip(orange).all(|(a, b)| (a - b).abs() < 1e-6));
        }
    }
}
