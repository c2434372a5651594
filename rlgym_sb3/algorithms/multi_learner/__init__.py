"""Several SB3 models that act and learn in the same matches."""
