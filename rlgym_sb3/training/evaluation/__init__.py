"""Judges players by playing them: duels, ratings, and episodes of a drill."""
