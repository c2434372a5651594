"""A run's folder, and how flags, files and edits become its configuration."""
