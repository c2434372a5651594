//! The flat arrays that a batch shares with Python, and how they divide between matches.

use crate::{record, state::Controls};

/// How many numbers one row has in each array that has more than one.
#[derive(Clone, Copy, Debug)]
pub struct Widths {
    pub action: usize,
    pub observation: usize,
    pub mask: usize,
    pub terms: usize,
}

/// The rows of a run of matches.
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
    /// Where hooks want them: the record of each match's state, and of the one before.
    pub records: Option<&'a mut [u8]>,
}

impl Rows<'_> {
    /// Takes the first match's rows away.
    #[must_use]
    pub fn split_off_match(&mut self, cars: usize) -> Self {
        self.try_split(cars)
            .expect("the arrays have room for every match")
    }

    fn try_split(&mut self, rows: usize) -> Option<Self> {
        let widths = self.widths;
        let features = ..rows * widths.observation;
        Some(Self {
            widths,
            actions: self.actions.split_off(..rows * widths.action)?,
            controls: self.controls.split_off(..rows)?,
            holds: self.holds.split_off_mut(..rows)?,
            delays: self.delays.split_off(..rows)?,
            observations: self.observations.split_off_mut(features)?,
            terminal_observations: self.terminal_observations.split_off_mut(features)?,
            action_masks: self.action_masks.split_off_mut(..rows * widths.mask)?,
            reward_terms: self.reward_terms.split_off_mut(..rows * widths.terms)?,
            rewards: self.rewards.split_off_mut(..rows)?,
            terminated: self.terminated.split_off_mut(..rows)?,
            truncated: self.truncated.split_off_mut(..rows)?,
            leads: self.leads.split_off_mut(..rows)?,
            records: match &mut self.records {
                Some(records) => Some(records.split_off_mut(..2 * record::size(rows))?),
                None => None,
            },
        })
    }
}

/// One car's part of a match's array, which may have no columns at all.
pub fn row_of<T>(array: &mut [T], width: usize, car: usize) -> &mut [T] {
    &mut array[car * width..][..width]
}
