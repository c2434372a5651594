//! The link between a learner and its worker processes: one mapping for the data, and pipes to say
//! whose turn it is. Nothing has a name, so nothing can outlive the processes that hold it.

pub mod handle;
pub mod lifeline;
pub mod segment;
#[cfg(feature = "python")]
pub mod shared_rows;
pub mod signals;
