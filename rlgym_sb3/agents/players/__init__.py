"""Whatever drives cars from the game's state: built-in bots, a user's bots, and the interface that agents share."""
