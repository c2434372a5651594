"""What we add to SB3's algorithms."""
