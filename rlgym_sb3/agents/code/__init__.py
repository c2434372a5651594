"""The user's own code that an agent carries."""
