//! Python's `Buffers`, which threads go on writing to after the call that started them has returned.
//!
//! As with a worker's segment, the two sides take turns: Python leaves a match's rows alone from
//! the start of a job on that match until it has waited for the job.

use std::{ptr::NonNull, slice, sync::Mutex};

use numpy::{Element, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{
    batch::RowSource,
    rows::{Rows, Widths},
};

/// An array with `width` values for each row.
struct Table<T> {
    start: NonNull<T>,
    width: usize,
    /// Keeps the memory, and NumPy refuses to resize an array that is referred to.
    _array: Py<PyArrayDyn<T>>,
}

// SAFETY: the pointer stays valid in any thread for as long as `_array` is held.
#[expect(unsafe_code)]
unsafe impl<T: Send> Send for Table<T> {}
// SAFETY: `SharedRows` gives each row to one thread at a time.
#[expect(unsafe_code)]
unsafe impl<T: Send> Sync for Table<T> {}

impl<T: Element> Table<T> {
    fn new(buffers: &Bound<PyAny>, name: &str, rows: usize, width: usize) -> PyResult<Self> {
        let array = buffers.getattr(name)?.cast_into::<PyArrayDyn<T>>()?;
        if array.try_readwrite()?.as_slice_mut()?.len() != rows * width {
            let shape = array.shape();
            let cause = format!("{name} needs {rows} rows of {width}, and has shape {shape:?}");
            return Err(PyValueError::new_err(cause));
        }
        Ok(Self {
            start: NonNull::new(array.data()).unwrap_or(NonNull::dangling()),
            width,
            _array: array.unbind(),
        })
    }

    /// # Safety
    /// The rows must exist, and nothing else may use them while the result lasts.
    #[expect(unsafe_code, clippy::mut_from_ref)]
    unsafe fn rows(&self, first: usize, count: usize) -> &mut [T] {
        // SAFETY: `new` has checked that the array is whole, contiguous and writable.
        unsafe {
            let start = self.start.add(first * self.width);
            slice::from_raw_parts_mut(start.as_ptr(), count * self.width)
        }
    }
}

pub struct SharedRows {
    widths: Widths,
    /// The first row and the number of rows of each match, under the lock for using them.
    places: Vec<Mutex<(usize, usize)>>,
    actions: Table<f32>,
    controls: Table<f32>,
    holds: Table<u32>,
    delays: Table<i32>,
    observations: Table<f32>,
    terminal_observations: Table<f32>,
    action_masks: Table<bool>,
    reward_terms: Table<f32>,
    rewards: Table<f32>,
    terminated: Table<bool>,
    truncated: Table<bool>,
    leads: Table<i32>,
}

impl SharedRows {
    /// `buffers` has separate arrays, with a row for each of the `cars` of each match in turn.
    pub fn new(buffers: &Bound<PyAny>, widths: Widths, cars: &[usize]) -> PyResult<Self> {
        let mut rows = 0;
        let place = |&count: &usize| {
            rows += count;
            Mutex::new((rows - count, count))
        };
        let places = cars.iter().map(place).collect();
        let features = widths.observation;
        Ok(Self {
            widths,
            places,
            actions: Table::new(buffers, "actions", rows, widths.action)?,
            controls: Table::new(buffers, "controls", rows, 8)?,
            holds: Table::new(buffers, "holds", rows, 1)?,
            delays: Table::new(buffers, "delays", rows, 1)?,
            observations: Table::new(buffers, "observations", rows, features)?,
            terminal_observations: Table::new(buffers, "terminal_observations", rows, features)?,
            action_masks: Table::new(buffers, "action_masks", rows, widths.mask)?,
            reward_terms: Table::new(buffers, "reward_terms", rows, widths.terms)?,
            rewards: Table::new(buffers, "rewards", rows, 1)?,
            terminated: Table::new(buffers, "terminated", rows, 1)?,
            truncated: Table::new(buffers, "truncated", rows, 1)?,
            leads: Table::new(buffers, "leads", rows, 1)?,
        })
    }
}

impl RowSource for SharedRows {
    #[expect(unsafe_code)]
    fn with_rows<T>(&self, number: usize, job: impl FnOnce(&mut Rows) -> T) -> T {
        let place = crate::batch::locked(&self.places[number]);
        let (first, count) = *place;
        // SAFETY: the places do not overlap, this one's lock is held, and it is not Python's turn.
        let mut rows = unsafe {
            Rows {
                widths: self.widths,
                actions: self.actions.rows(first, count),
                controls: self.controls.rows(first, count).as_chunks().0,
                holds: self.holds.rows(first, count),
                delays: self.delays.rows(first, count),
                observations: self.observations.rows(first, count),
                terminal_observations: self.terminal_observations.rows(first, count),
                action_masks: self.action_masks.rows(first, count),
                reward_terms: self.reward_terms.rows(first, count),
                rewards: self.rewards.rows(first, count),
                terminated: self.terminated.rows(first, count),
                truncated: self.truncated.rows(first, count),
                leads: self.leads.rows(first, count),
            }
        };
        job(&mut rows)
    }
}
