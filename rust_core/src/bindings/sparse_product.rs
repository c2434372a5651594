//! The product that passes over zeros, for Python. It exists only for x86-64.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2};
use pyo3::prelude::*;

#[pyfunction]
pub fn has_sparse_product() -> bool {
    #[cfg(target_arch = "x86_64")]
    return crate::sparse_product::is_supported();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// `out = left @ right + bias`, through a `ReLU` if asked. Each factor may be in C's order or in Fortran's.
#[pyfunction]
pub fn sparse_product(
    py: Python,
    left: PyReadonlyArray2<f32>,
    right: PyReadonlyArray2<f32>,
    bias: Option<PyReadonlyArray1<f32>>,
    relu: bool,
    mut out: PyReadwriteArray2<f32>,
) -> PyResult<()> {
    #[cfg(target_arch = "x86_64")]
    if has_sparse_product() {
        use numpy::PyUntypedArrayMethods;

        use crate::sparse_product::{Finish, Matrix, multiply};

        fn matrix<'a>(array: &'a PyReadonlyArray2<f32>) -> PyResult<Matrix<'a>> {
            Ok(Matrix {
                values: array.as_slice()?,
                rows: array.shape()[0],
                columns: array.shape()[1],
                is_transposed: !array.is_c_contiguous(),
            })
        }
        let bias = bias.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
        let (left, right, out) = (matrix(&left)?, matrix(&right)?, out.as_slice_mut()?);
        py.detach(|| multiply(left, right, Finish { bias, relu }, out));
        return Ok(());
    }
    let _ = (py, left, right, bias, relu, &mut out);
    Err(super::invalid("this processor lacks AVX2"))
}
