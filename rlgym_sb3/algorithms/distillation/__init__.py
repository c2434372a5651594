"""Teaches a new model to play as a trained agent does, whatever its observation and network."""
