//! The flat arrays that a batch shares with Python.

use crate::state::Controls;

/// How many numbers one row has in each array that has more than one.
#[derive(Clone, Copy, Debug)]
pub struct Widths {
    pub action: usize,
    pub observation: usize,
    pub mask: usize,
    pub terms: usize,
}

/// The rows of one match.
pub struct Rows<'a> {
    pub widths: Widths,
    pub actions: &'a [f32],
    /// Take the place of the actions of the cars whose hold is above 0.
    pub controls: &'a [Controls],
    /// The ticks for which each car's `controls` still stand.
    pub holds: &'a mut [u32],
    /// The ticks by which each car's `controls` act late. Below 0 it is RLBot's one.
    pub delays: &'a [i32],
    pub observations: &'a mut [f32],
    /// Written only for rows whose episode has just ended.
    pub terminal_observations: &'a mut [f32],
    pub action_masks: &'a mut [bool],
    /// A column for each of the task's terms.
    pub reward_terms: &'a mut [f32],
    pub rewards: &'a mut [f32],
    pub terminated: &'a mut [bool],
    pub truncated: &'a mut [bool],
    /// Blue's goals less orange's. Written only for rows whose episode has just ended.
    pub leads: &'a mut [i32],
}

/// One car's part of a match's array, which may have no columns at all.
pub fn row_of<T>(array: &mut [T], width: usize, car: usize) -> &mut [T] {
    &mut array[car * width..][..width]
}
