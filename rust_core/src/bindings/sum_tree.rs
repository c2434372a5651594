//! The sum tree of prioritised replay, a batch at a time.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::invalid;
use crate::sum_tree;

type Column<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(module = "rlgym_sb3._core")]
pub struct SumTree(sum_tree::SumTree);

#[pymethods]
impl SumTree {
    #[new]
    fn new(capacity: usize) -> Self {
        Self(sum_tree::SumTree::new(capacity))
    }

    fn set(
        &mut self,
        slots: PyReadonlyArray1<isize>,
        masses: PyReadonlyArray1<f64>,
    ) -> PyResult<()> {
        // A negative slot becomes a huge one, which the tree refuses.
        let slots = bytemuck::cast_slice(slots.as_slice()?);
        self.0.set(slots, masses.as_slice()?).map_err(invalid)
    }

    /// A slot for each of `offsets`, which are uniform from 0 to 1, and those slots' masses.
    fn draw<'py>(
        &self,
        offsets: PyReadonlyArray1<'py, f64>,
    ) -> PyResult<(Column<'py, isize>, Column<'py, f64>)> {
        let slots = self.0.draw(offsets.as_slice()?).map_err(invalid)?;
        let masses = slots.iter().map(|&slot| self.0.mass(slot));
        Ok((
            PyArray1::from_slice(offsets.py(), bytemuck::cast_slice(&slots)),
            PyArray1::from_iter(offsets.py(), masses),
        ))
    }
}
