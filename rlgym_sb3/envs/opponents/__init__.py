"""Cars without rows: who plays them, in which matches, and how they are kept from the learner."""
