"""Plays one match or episode after another for people to look at: live or into a video."""
