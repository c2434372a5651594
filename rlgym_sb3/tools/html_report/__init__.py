"""Writes the report of `evaluate` as one HTML page, which needs no script and no network. It loads no torch."""
