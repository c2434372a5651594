//! What a term remembers between the steps of one match.

use bytemuck::{Pod, cast_slice_mut};

/// Plain numbers, so that an RLGym twin can keep them in Python. Each reward reads them as its own
/// types, for which all zeros must mean that nothing has happened yet.
///
/// A match forgets them whenever it is moved: at a new episode, a kickoff or a state that is set.
#[derive(Clone, Debug, Default)]
pub struct Memory(pub Vec<u32>);

impl Memory {
    pub fn forget(&mut self) {
        self.0.clear();
    }

    /// One `M` for the match, and a `C` for each car.
    pub fn parts<M: Pod, C: Pod>(&mut self, cars: usize) -> (&mut M, &mut [C]) {
        let [of_match, of_car] = [size_of::<M>(), size_of::<C>()].map(|size| size / 4);
        self.0.resize(of_match + cars * of_car, 0);
        let (first, rest) = self.0.split_at_mut(of_match);
        (&mut cast_slice_mut(first)[0], cast_slice_mut(rest))
    }

    pub fn of_cars<C: Pod>(&mut self, cars: usize) -> &mut [C] {
        self.0.resize(cars * size_of::<C>() / 4, 0);
        cast_slice_mut(&mut self.0)
    }

    pub fn of_match<M: Pod>(&mut self) -> &mut M {
        &mut self.of_cars(1)[0]
    }
}
