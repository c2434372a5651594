"""A trained policy with all that it needs to play, and the folder that holds it."""
