"""From a command's arguments to a trained model in a run folder."""
