//! Takes hold of a file or pipe that Python has open.

use std::{fs::File, io};

/// A file descriptor on Unix; a `HANDLE` on Windows.
pub type RawHandle = usize;

/// Our own copy of `handle`, which programs started later do not inherit.
#[cfg(unix)]
#[expect(unsafe_code)]
pub fn duplicate(handle: RawHandle) -> io::Result<File> {
    let descriptor = i32::try_from(handle).map_err(io::Error::other)?;
    // SAFETY: the caller keeps the descriptor open during this call, which the borrow does not outlive.
    let borrowed = unsafe { std::os::fd::BorrowedFd::borrow_raw(descriptor) };
    borrowed.try_clone_to_owned().map(File::from)
}

/// Our own copy of `handle`, which programs started later do not inherit.
#[cfg(windows)]
#[expect(unsafe_code)]
pub fn duplicate(handle: RawHandle) -> io::Result<File> {
    let pointer = std::ptr::without_provenance_mut(handle);
    // SAFETY: the caller keeps the handle open during this call, which the borrow does not outlive.
    let borrowed = unsafe { std::os::windows::io::BorrowedHandle::borrow_raw(pointer) };
    borrowed.try_clone_to_owned().map(File::from)
}
