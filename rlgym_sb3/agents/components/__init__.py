"""What stands between a policy and the game: observations, masks and the action parser."""
