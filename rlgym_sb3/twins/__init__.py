"""A task's parts as stock RLGym components."""
