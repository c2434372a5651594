//! Draws from categorical distributions. torch would first write out all their cumulative sums.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

/// Added up apart from the running sum, each of whose additions must wait for the last.
const BLOCK: usize = 8;

type Picks<'py> = (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<f32>>);

/// The column that each row's number in `uniform` picks, which is never one without a chance, and
/// the logarithm of its probability.
#[pyfunction]
pub fn pick_choices<'py>(
    py: Python<'py>,
    probabilities: PyReadonlyArray2<f32>,
    uniform: PyReadonlyArray1<f32>,
) -> PyResult<Picks<'py>> {
    let rows = probabilities.as_slice()?.chunks(probabilities.shape()[1]);
    let uniform = uniform.as_array();
    let picked = |(row, &left): (&[f32], &f32)| {
        let choice = pick(row, left);
        (choice.cast_signed() as i64, row[choice].ln())
    };
    let (choices, log_probs) = py.detach(|| rows.zip(uniform).map(picked).unzip());
    Ok((
        PyArray1::from_vec(py, choices),
        PyArray1::from_vec(py, log_probs),
    ))
}

fn pick(probabilities: &[f32], mut left: f32) -> usize {
    let mut start = 0;
    for block in probabilities.as_chunks::<BLOCK>().0 {
        let sum: f32 = block.iter().sum();
        if left < sum {
            break;
        }
        (left, start) = (left - sum, start + BLOCK);
    }
    let passed = probabilities[start..].iter().position(|probability| {
        left -= probability;
        left < 0.0
    });
    // Rounding may leave the sum just below the highest numbers.
    let last = || {
        probabilities
            .iter()
            .rposition(|&probability| probability > 0.0)
    };
    passed.map(|at| start + at).or_else(last).unwrap_or(0)
}
