"""Plays one match or env at its own speed, for a window or a video."""
