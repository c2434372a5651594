"""Makes agents of the checkpoints of rlgym-ppo and rlgym-learn."""
