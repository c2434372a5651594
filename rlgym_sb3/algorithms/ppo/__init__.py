"""SB3's PPO, made fast."""
