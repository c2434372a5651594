//! Writes an observation from its first feature to its last.

use glam::Vec3A;

/// The part of a row that is still to be written.
pub struct Features<'a>(pub &'a mut [f32]);

impl Features<'_> {
    fn next(&mut self, count: usize) -> &mut [f32] {
        self.0.split_off_mut(..count).expect("the row has room")
    }

    pub fn push<const N: usize>(&mut self, values: [f32; N]) {
        self.next(N).copy_from_slice(&values);
    }

    pub fn vector(&mut self, vector: Vec3A) {
        self.push(vector.to_array());
    }

    pub fn zeros(&mut self, count: usize) {
        self.next(count).fill(0.0);
    }
}
