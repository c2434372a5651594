//! The flat arrays that a batch shares with Python, and how they divide between matches.

/// The rows of a run of matches.
pub struct Rows<'a> {
    pub actions: &'a [i64],
    pub observations: &'a mut [f32],
    /// Written only for rows whose episode has just ended.
    pub terminal_observations: &'a mut [f32],
    pub rewards: &'a mut [f32],
    pub terminated: &'a mut [bool],
    pub truncated: &'a mut [bool],
}

impl Rows<'_> {
    /// Takes the first match's rows away.
    #[must_use]
    pub fn split_off_match(&mut self, rows: usize, observation_size: usize) -> Self {
        self.try_split(rows, rows * observation_size)
            .expect("the arrays have room for every match")
    }

    fn try_split(&mut self, rows: usize, features: usize) -> Option<Self> {
        Some(Self {
            actions: self.actions.split_off(..rows)?,
            observations: self.observations.split_off_mut(..features)?,
            terminal_observations: self.terminal_observations.split_off_mut(..features)?,
            rewards: self.rewards.split_off_mut(..rows)?,
            terminated: self.terminated.split_off_mut(..rows)?,
            truncated: self.truncated.split_off_mut(..rows)?,
        })
    }
}
