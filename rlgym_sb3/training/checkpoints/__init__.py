"""Saving a training so that it can go on, and going on from what was saved."""
