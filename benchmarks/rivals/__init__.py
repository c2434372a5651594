"""This package against rlgym-learn, and against SB3 with one process a match."""
