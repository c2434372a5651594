"""NumPy functions over all matches at once: what they see, and how they are called."""
