"""The VecEnv and the Gymnasium env, with opponents, splitting and playback."""
