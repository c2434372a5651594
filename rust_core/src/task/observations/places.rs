//! The places for the other cars, with which several observations end.

use std::iter::repeat_n;

use fastrand::Rng;
use serde::Deserialize;

use crate::state::{Car, GameState, Team};

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Places {
    /// The size to which each team is filled with zeros.
    pub padding: usize,
    #[serde(default)]
    pub shuffle: bool,
}

impl Places {
    pub fn count(self, state: &GameState, observer: usize) -> usize {
        self.by_team(state, observer).iter().sum()
    }

    /// If they are to be shuffled, shuffles each team's places at the end of `features`.
    pub fn arrange(
        self,
        state: &GameState,
        observer: usize,
        seed: u64,
        width: usize,
        features: &mut [f32],
    ) {
        if !self.shuffle {
            return;
        }
        // Each car has a stream of its own, and none is the one that `seed` came from.
        let mut rng = Rng::with_seed(!seed ^ observer as u64).fork();
        let mut end = features.len();
        for count in self.by_team(state, observer).into_iter().rev() {
            let team = &mut features[end - count * width..end];
            end -= team.len();
            for place in 1..count {
                let (earlier, rest) = team.split_at_mut(place * width);
                if let Some(other) = earlier.chunks_mut(width).nth(rng.usize(..=place)) {
                    other.swap_with_slice(&mut rest[..width]);
                }
            }
        }
    }

    /// How many are for team-mates, and how many for opponents.
    fn by_team(self, state: &GameState, observer: usize) -> [usize; 2] {
        let size = |team| state.team_size(team).max(self.padding);
        let team = state.cars[observer].team;
        [size(team) - 1, size(team.other())]
    }
}

/// Team-mates and then opponents, each followed by a `None` for every empty place in that team.
pub fn other_cars(
    state: &GameState,
    observer: usize,
    padding: usize,
) -> impl Iterator<Item = Option<&Car>> {
    let of_team = move |team: Team| {
        let (before, after) = (&state.cars[..observer], &state.cars[observer + 1..]);
        let empty_places = repeat_n(None, padding.saturating_sub(state.team_size(team)));
        (before.iter().chain(after))
            .filter(move |car| car.team == team)
            .map(Some)
            .chain(empty_places)
    };
    let team = state.cars[observer].team;
    of_team(team).chain(of_team(team.other()))
}
