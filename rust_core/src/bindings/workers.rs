//! Shared memory and signals, for Python. Every wait releases the GIL.

use std::{
    fs::File,
    io,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use pyo3::{
    prelude::*,
    pybacked::PyBackedBytes,
    types::{PyBytes, PyDict},
};

use crate::shared_memory::{
    handle::{RawHandle, duplicate},
    lifeline, segment, signals,
};

#[pyclass(module = "rlgym_sb3._core", frozen)]
pub struct Segment(segment::Segment);

#[pymethods]
impl Segment {
    #[new]
    fn new(file: RawHandle, size: usize) -> io::Result<Self> {
        segment::Segment::map(&duplicate(file)?, size).map(Self)
    }

    /// An array made from this keeps the segment as its base, so it cannot outlive the mapping.
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("shape", (self.0.size(),))?;
        interface.set_item("data", (self.0.address(), false))?;
        Ok(interface)
    }
}

#[pyclass(module = "rlgym_sb3._core", frozen)]
pub struct Switchboard(Mutex<signals::Switchboard<File>>);

impl Switchboard {
    fn board(&self) -> MutexGuard<'_, signals::Switchboard<File>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Switchboard {
    #[new]
    fn new(pipes: Vec<(RawHandle, RawHandle)>) -> io::Result<Self> {
        let pipes = pipes
            .into_iter()
            .map(|(requests, replies)| Ok((duplicate(requests)?, duplicate(replies)?)))
            .collect::<io::Result<_>>()?;
        signals::Switchboard::new(pipes).map(Mutex::new).map(Self)
    }

    fn send(&self, py: Python, requests: Vec<Option<PyBackedBytes>>) {
        let requests: Vec<_> = requests.iter().map(Option::as_deref).collect();
        py.detach(|| self.board().send(&requests));
    }

    #[pyo3(signature = (seconds, left = 0))]
    fn wait(&self, py: Python, seconds: f64, left: usize) -> bool {
        py.detach(|| self.board().wait(Duration::from_secs_f64(seconds), left))
    }

    fn busy(&self, left: usize) -> Vec<usize> {
        self.board().busy(left)
    }

    fn gone(&self) -> Vec<usize> {
        self.board().gone()
    }

    fn replies<'py>(&self, py: Python<'py>) -> Vec<Option<Bound<'py, PyBytes>>> {
        let to_python = |reply: Option<&[u8]>| reply.map(|bytes| PyBytes::new(py, bytes));
        self.board().replies().map(to_python).collect()
    }
}

/// A worker's end of its pipes. Making one also ties the process to its parent's life.
#[pyclass(module = "rlgym_sb3._core", frozen)]
pub struct WorkerLine {
    requests: File,
    replies: File,
}

#[pymethods]
impl WorkerLine {
    #[new]
    fn new(
        requests: RawHandle,
        replies: RawHandle,
        lifeline: RawHandle,
        grace: f64,
    ) -> io::Result<Self> {
        lifeline::exit_when_closed(duplicate(lifeline)?, Duration::from_secs_f64(grace))?;
        Ok(Self {
            requests: duplicate(requests)?,
            replies: duplicate(replies)?,
        })
    }

    fn receive<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyBytes>> {
        let request = py.detach(|| signals::receive(&mut &self.requests))?;
        Some(PyBytes::new(py, &request))
    }

    /// Returns whether the parent was still there.
    fn reply(&self, py: Python, message: &[u8]) -> bool {
        py.detach(|| signals::send(&mut &self.replies, message).is_ok())
    }
}
