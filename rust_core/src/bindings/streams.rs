//! Swaps a match's state into Python's and NumPy's global generators, and out again.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::{intern, prelude::*, types::PyList};

/// Python's `_Globals`.
#[derive(FromPyObject)]
struct Globals {
    generator: Py<PyAny>,
    /// A live view of `generator`'s state.
    state: Py<PyArray1<u8>>,
    set_bit_generator: Py<PyAny>,
    /// Its one item is the `owner` of the streams that were last entered.
    running: Py<PyList>,
}

#[pyclass(module = "rlgym_sb3._core")]
pub struct Streams {
    globals: Globals,
    state: Vec<u8>,
    spare_gaussian: Py<PyAny>,
    bit_generator: Py<PyAny>,
    owner: Py<PyAny>,
}

#[pymethods]
impl Streams {
    #[new]
    fn new(
        py: Python,
        globals: Globals,
        state: Vec<u8>,
        bit_generator: Py<PyAny>,
        owner: Py<PyAny>,
    ) -> Self {
        Self {
            globals,
            state,
            spare_gaussian: py.None(),
            bit_generator,
            owner,
        }
    }

    #[pyo3(name = "__enter__")]
    pub fn enter(&self, py: Python) -> PyResult<()> {
        let globals = &self.globals;
        globals.running.bind(py).set_item(0, &self.owner)?;
        globals
            .set_bit_generator
            .call1(py, (&self.bit_generator,))?;
        let mut state = globals.state.bind(py).try_readwrite()?;
        state.as_slice_mut()?.copy_from_slice(&self.state);
        (globals.generator).setattr(py, intern!(py, "gauss_next"), &self.spare_gaussian)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&mut self, py: Python, _exception: &Bound<PyAny>) -> PyResult<()> {
        self.leave(py)
    }
}

impl Streams {
    pub fn leave(&mut self, py: Python) -> PyResult<()> {
        let state = self.globals.state.bind(py).try_readonly()?;
        self.state.copy_from_slice(state.as_slice()?);
        self.spare_gaussian = (self.globals.generator).getattr(py, intern!(py, "gauss_next"))?;
        Ok(())
    }
}
