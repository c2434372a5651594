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

    fn __enter__(&self, py: Python) -> PyResult<()> {
        let mut live = self.globals.state.bind(py).try_readwrite()?;
        self.enter_through(py, live.as_slice_mut()?)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&mut self, py: Python, _exception: &Bound<PyAny>) -> PyResult<()> {
        let live = self.globals.state.bind(py).try_readonly()?;
        self.leave_through(py, live.as_slice()?)
    }
}

/// `live` is a view of the global generator's state, which a loop can borrow once for all its matches.
impl Streams {
    pub fn enter_through(&self, py: Python, live: &mut [u8]) -> PyResult<()> {
        let globals = &self.globals;
        live.copy_from_slice(&self.state);
        globals.running.bind(py).set_item(0, &self.owner)?;
        globals
            .set_bit_generator
            .call1(py, (&self.bit_generator,))?;
        (globals.generator).setattr(py, intern!(py, "gauss_next"), &self.spare_gaussian)
    }

    pub fn leave_through(&mut self, py: Python, live: &[u8]) -> PyResult<()> {
        self.state.copy_from_slice(live);
        self.spare_gaussian = (self.globals.generator).getattr(py, intern!(py, "gauss_next"))?;
        Ok(())
    }
}
