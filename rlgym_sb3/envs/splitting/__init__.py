"""Divides a VecEnv's rows among several models."""
