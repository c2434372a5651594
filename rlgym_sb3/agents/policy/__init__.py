"""A trained network with its normalisation and frame stack, ready to act."""
