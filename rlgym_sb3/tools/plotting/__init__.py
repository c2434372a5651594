"""Draws runs from their logs. It loads no torch."""
