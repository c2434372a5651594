"""Pictures of a match, and the files and windows that they go to. It needs no game, display or torch."""
