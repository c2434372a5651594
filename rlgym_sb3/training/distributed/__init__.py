"""One training in several processes, as torchrun starts them. Rank 0 runs the experiment, and the others obey it."""
