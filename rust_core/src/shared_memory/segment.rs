//! A region of memory that several processes map.

use std::{fs::File, io};

use memmap2::{MmapOptions, MmapRaw};

/// Rust never reads or writes it: each side does so through NumPy, when the signals give it the turn.
pub struct Segment(MmapRaw);

impl Segment {
    /// Maps the first `size` bytes of `file`, which grows with zeros if it is shorter.
    pub fn map(file: &File, size: usize) -> io::Result<Self> {
        if file.metadata()?.len() < size as u64 {
            file.set_len(size as u64)?;
        }
        MmapOptions::new().len(size).map_raw(file).map(Self)
    }

    pub fn address(&self) -> usize {
        self.0.as_mut_ptr().expose_provenance()
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[expect(unsafe_code)]
    fn two_mappings_see_the_same_bytes_after_the_file_closes() {
        let file = tempfile::tempfile().unwrap();
        let [writer, reader] = [(); 2].map(|()| Segment::map(&file, 10_000).unwrap());
        drop(file);
        assert_ne!(writer.address(), reader.address());
        // SAFETY: both mappings are 10,000 bytes long, and only this thread uses them.
        let seen = unsafe {
            writer.0.as_mut_ptr().add(9_999).write_volatile(42);
            reader.0.as_ptr().add(9_999).read_volatile()
        };
        assert_eq!(seen, 42);
    }
}
