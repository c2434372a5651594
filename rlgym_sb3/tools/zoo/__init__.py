"""A zoo's cards: how each agent was trained and how it plays, and the pages that are written from them."""
