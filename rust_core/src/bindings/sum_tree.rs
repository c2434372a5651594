//! The sum tree of prioritised replay, a batch at a time. A slot's mass is its priority to the power of `alpha`.
//!
//! The powers are taken here because, for a small batch, each NumPy call costs about as much as a walk of the tree.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::invalid;
use crate::sum_tree;

type Column<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(module = "rlgym_sb3._core")]
pub struct SumTree {
    tree: sum_tree::SumTree,
    alpha: f64,
}

#[pymethods]
impl SumTree {
    #[new]
    fn new(capacity: usize, alpha: f64) -> Self {
        let tree = sum_tree::SumTree::new(capacity);
        Self { tree, alpha }
    }

    /// Returns the highest of `priorities`.
    fn set(
        &mut self,
        slots: PyReadonlyArray1<isize>,
        priorities: PyReadonlyArray1<f64>,
    ) -> PyResult<f64> {
        let priorities = priorities.as_slice()?;
        let masses = priorities.iter().map(|&priority| self.mass_of(priority));
        let masses = masses.collect::<PyResult<Vec<_>>>()?;
        // A negative slot becomes a huge one, which the tree refuses.
        let slots = bytemuck::cast_slice(slots.as_slice()?);
        self.tree.set(slots, &masses).map_err(invalid)?;
        Ok(priorities.iter().copied().fold(0.0, f64::max))
    }

    /// A slot for each of `offsets`, which are uniform from 0 to 1, and importance weights of which the largest is 1.
    #[expect(clippy::cast_possible_truncation, reason = "the loss is in f32")]
    fn draw<'py>(
        &self,
        offsets: PyReadonlyArray1<'py, f64>,
        beta: f64,
    ) -> PyResult<(Column<'py, isize>, Column<'py, f32>)> {
        let slots = self.tree.draw(offsets.as_slice()?).map_err(invalid)?;
        let masses = slots.iter().map(|&slot| self.tree.mass(slot));
        let least = masses.clone().fold(f64::INFINITY, f64::min);
        let weights = masses.map(|mass| (least / mass).powf(beta) as f32);
        Ok((
            PyArray1::from_slice(offsets.py(), bytemuck::cast_slice(&slots)),
            PyArray1::from_iter(offsets.py(), weights),
        ))
    }
}

impl SumTree {
    fn mass_of(&self, priority: f64) -> PyResult<f64> {
        if !(0.0..f64::INFINITY).contains(&priority) {
            return Err(invalid(format!(
                "a priority must be finite and 0 or more, not {priority}. If it came from training, check that \
                 observations and rewards are finite, or lower the learning rate"
            )));
        }
        // 0 to the power of 0 would be 1.
        Ok(if priority > 0.0 {
            priority.powf(self.alpha)
        } else {
            0.0
        })
    }
}
