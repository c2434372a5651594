"""Rocket League's state for many matches at once, the hooks that read it, and pictures of it."""
