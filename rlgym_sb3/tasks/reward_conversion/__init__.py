"""Turns an RLGym env's reward functions into a task's terms."""
