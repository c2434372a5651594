"""Plays one match or episode after another for people to look at: live, into a video, or as a training's clips."""
