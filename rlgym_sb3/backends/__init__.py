"""Many matches behind one small interface over flat arrays. Nothing here imports torch or SB3."""
