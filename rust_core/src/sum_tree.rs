//! Draws slots in proportion to their masses, for prioritised replay.
//!
//! A sum is always recomputed from its two children, never adjusted by a difference, so it depends on the present masses
//! alone and cannot drift. A batch moves through the tree a level at a time, which lets its cache misses overlap.

use std::fmt;

/// So far below `f64::MAX` that no sum can overflow.
const LARGEST_MASS: f64 = 1e200;
const ROOT: usize = 1;

#[derive(Debug, PartialEq)]
pub enum Refusal {
    Lengths { slots: usize, masses: usize },
    Slot { slot: usize, capacity: usize },
    Mass(f64),
    Empty,
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Lengths { slots, masses } => write!(out, "got {slots} slots but {masses} masses"),
            Self::Slot { slot, capacity } => write!(out, "no slot {slot} among {capacity}"),
            Self::Mass(mass) => write!(out, "mass {mass:e} is not from 0 to {LARGEST_MASS:e}"),
            Self::Empty => write!(out, "nothing to draw: every slot is empty"),
        }
    }
}

pub struct SumTree {
    /// Node `n` is the sum of nodes `2n` and `2n + 1`. The second half holds the slots, padded to a power of two.
    nodes: Vec<f64>,
    capacity: usize,
}

impl SumTree {
    pub fn new(capacity: usize) -> Self {
        Self {
            nodes: vec![0.0; 2 * capacity.next_power_of_two()],
            capacity,
        }
    }

    pub fn mass(&self, slot: usize) -> f64 {
        self.nodes[self.first_leaf() + slot]
    }

    /// A slot named twice keeps its last mass. A refused batch changes nothing.
    pub fn set(&mut self, slots: &[usize], masses: &[f64]) -> Result<(), Refusal> {
        self.check(slots, masses)?;
        let mut changed: Vec<_> = slots.iter().map(|slot| self.first_leaf() + slot).collect();
        for (&leaf, &mass) in changed.iter().zip(masses) {
            self.nodes[leaf] = mass;
        }
        for _ in 0..self.depth() {
            for node in &mut changed {
                *node /= 2;
                self.nodes[*node] = self.nodes[2 * *node] + self.nodes[2 * *node + 1];
            }
            changed.dedup();
        }
        Ok(())
    }

    /// Cuts the total mass into as many equal strata as there are `offsets`, and draws one slot from each, at that
    /// offset (from 0 to 1) into it. A slot without mass is never drawn.
    #[expect(clippy::cast_precision_loss, reason = "batches are small")]
    pub fn draw(&self, offsets: &[f64]) -> Result<Vec<usize>, Refusal> {
        if self.nodes[ROOT] == 0.0 {
            return Err(Refusal::Empty);
        }
        let width = self.nodes[ROOT] / offsets.len() as f64;
        let strata = offsets.iter().enumerate();
        let mut walks: Vec<_> = strata
            .map(|(stratum, offset)| (ROOT, (stratum as f64 + offset) * width))
            .collect();
        for _ in 0..self.depth() {
            for (node, to_skip) in &mut walks {
                let (left, right) = (self.nodes[2 * *node], self.nodes[2 * *node + 1]);
                // Rounding can leave more to skip than the node holds, which must not lead into an empty half.
                let goes_right = *to_skip >= left && right > 0.0;
                *to_skip -= left * f64::from(goes_right);
                *node = 2 * *node + usize::from(goes_right);
            }
        }
        let leaves = walks.into_iter().map(|(leaf, _)| leaf);
        Ok(leaves.map(|leaf| leaf - self.first_leaf()).collect())
    }

    fn check(&self, slots: &[usize], masses: &[f64]) -> Result<(), Refusal> {
        if slots.len() != masses.len() {
            let (slots, masses) = (slots.len(), masses.len());
            return Err(Refusal::Lengths { slots, masses });
        }
        let capacity = self.capacity;
        for (&slot, &mass) in slots.iter().zip(masses) {
            if slot >= capacity {
                return Err(Refusal::Slot { slot, capacity });
            }
            if !(0.0..=LARGEST_MASS).contains(&mass) {
                return Err(Refusal::Mass(mass));
            }
        }
        Ok(())
    }

    fn first_leaf(&self) -> usize {
        self.nodes.len() / 2
    }

    fn depth(&self) -> u32 {
        self.first_leaf().ilog2()
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn tree_of(masses: &[f64]) -> SumTree {
        let mut tree = SumTree::new(masses.len());
        let slots: Vec<_> = (0..masses.len()).collect();
        tree.set(&slots, masses).unwrap();
        tree
    }

    #[test]
    fn each_stratum_gives_the_slot_that_covers_it() {
        let drawn = tree_of(&[1.0, 0.0, 3.0, 0.0, 2.0]).draw(&[0.5; 6]);
        assert_eq!(drawn.unwrap(), [0, 2, 2, 2, 4, 4]);
        assert_eq!(tree_of(&[0.1]).draw(&[0.0, 0.9]).unwrap(), [0, 0]);
    }

    #[test]
    fn draws_follow_the_masses() {
        let masses = [5.0, 1.0, 0.5, 20.0, 0.25, 8.0, 3.0];
        let (tree, mut rng) = (tree_of(&masses), Rng::with_seed(0));
        let mut counts = [0.0; 7];
        for _ in 0..100_000 {
            counts[tree.draw(&[rng.f64()]).unwrap()[0]] += 1.0;
        }
        let expected = masses.map(|mass| 100_000.0 * mass / masses.iter().sum::<f64>());
        let pairs = counts.iter().zip(expected);
        let chi_square: f64 = pairs.map(|(seen, due)| (seen - due).powi(2) / due).sum();
        // The 99.9th percentile for six degrees of freedom.
        assert!(chi_square < 22.46, "{chi_square}");
    }

    #[test]
    fn the_edges_of_a_stratum_never_give_an_empty_slot() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..2000 {
            let mut masses: Vec<_> = (0..11)
                .map(|_| f64::from(rng.bool()) * 10_f64.powi(rng.i32(-20..20)))
                .collect();
            masses[rng.usize(..11)] = 0.1;
            let tree = tree_of(&masses);
            for offset in [0.0, 1.0 - f64::EPSILON / 2.0, 1.0] {
                let drawn = tree.draw(&[offset; 3]).unwrap();
                assert!(drawn.iter().all(|&slot| masses[slot] > 0.0));
            }
        }
    }

    #[test]
    fn sums_keep_no_trace_of_earlier_masses() {
        let (mut tree, mut rng) = (SumTree::new(37), Rng::with_seed(2));
        let mut latest = [0.0; 37];
        for _ in 0..20_000 {
            let slots = [(); 8].map(|()| rng.usize(..37));
            let masses = [(); 8].map(|()| rng.f64() * 10_f64.powi(rng.i32(-30..30)));
            tree.set(&slots, &masses).unwrap();
            for (slot, mass) in slots.into_iter().zip(masses) {
                latest[slot] = mass;
            }
        }
        assert_eq!(tree.nodes, tree_of(&latest).nodes);
    }

    #[test]
    fn a_refused_batch_changes_nothing() {
        let mut tree = tree_of(&[1.0, 2.0, 3.0]);
        for mass in [f64::NAN, f64::INFINITY, f64::MAX, -1.0] {
            let refusal = tree.set(&[0, 1], &[9.0, mass]);
            assert!(matches!(refusal, Err(Refusal::Mass(_))));
        }
        let refusal = tree.set(&[0, 3], &[9.0, 9.0]);
        assert!(matches!(refusal, Err(Refusal::Slot { slot: 3, .. })));
        let refusal = tree.set(&[0, 1], &[9.0]);
        assert!(matches!(refusal, Err(Refusal::Lengths { .. })));
        assert_eq!(tree.nodes, tree_of(&[1.0, 2.0, 3.0]).nodes);
    }

    #[test]
    fn an_empty_tree_refuses_to_draw() {
        assert_eq!(SumTree::new(4).draw(&[0.5]), Err(Refusal::Empty));
    }
}
