"""The back end for tasks: Rust threads, and no Python for each match."""
