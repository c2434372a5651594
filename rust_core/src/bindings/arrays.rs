//! Copies numbers out of the small arrays that an env makes at every step.

use numpy::{PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

/// Fills `to` from a float array of this shape in C order, and is `None` for anything else.
///
/// It copies twice, because registering a borrow with the `numpy` crate costs more than that.
pub fn copy_floats(from: &Bound<PyAny>, shape: &[usize], to: &mut [f32]) -> Option<()> {
    let array = from.cast::<PyUntypedArray>().ok()?;
    (array.shape() == shape && array.is_c_contiguous()).then_some(())?;
    if let Ok(doubles) = array.cast::<PyArrayDyn<f64>>() {
        #[expect(clippy::cast_possible_truncation, reason = "the core is float32")]
        for (to, from) in to.iter_mut().zip(doubles.to_vec().ok()?) {
            *to = from as f32;
        }
    } else {
        to.copy_from_slice(&array.cast::<PyArrayDyn<f32>>().ok()?.to_vec().ok()?);
    }
    Some(())
}
