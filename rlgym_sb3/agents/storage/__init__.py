"""Reading and writing agents, and reading SB3's files without running them."""
