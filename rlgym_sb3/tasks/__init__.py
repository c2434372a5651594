"""Descriptions of matches that the Rust core plays by itself."""
