"""Takes the place of the Rust drop-ins, with the parts of RLGym that they copy."""

from typing import Any

from rlgym.rocket_league.obs_builders import DefaultObs

__all__ = ["DefaultObs", "RocketSimEngine"]


class RocketSimEngine:
    """For an agent that has kept its env's factory. The game is the engine, so this one is never used."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        pass
