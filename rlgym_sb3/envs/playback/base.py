"""What can be watched, and the loop that plays it at its own speed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from PIL import Image

from rlgym_sb3.agents.agent import Agent


class Episode(NamedTuple):
    """That of the first car or env."""

    reward: float
    length: int
    seconds: float
    """The playback's clock at its end."""
    is_success: bool | None


class Playback(ABC):
    def __init__(self) -> None:
        self.seconds = 0.0
        """Of the game's time."""
        self.steps = 0
        self.episodes: list[Episode] = []
        self._reward, self._first_step = 0.0, 0

    @abstractmethod
    def step(self) -> None: ...

    @abstractmethod
    def picture(self, seconds: float) -> Image.Image:
        """At a time within the last step."""

    @abstractmethod
    def switch_to(self, agent: Agent) -> None:
        """Go on with a later version of the agent."""

    @abstractmethod
    def close(self) -> None: ...

    def frame_times(self, rate: float, seconds: float = math.inf, steps: float = math.inf) -> Iterator[float]:
        """Plays up to each frame's time, and gives that, until either limit."""
        for time in (frame / rate for frame in count()):
            while self.seconds < min(time, seconds) and self.steps < steps:
                self.step()
            if time >= seconds or (self.steps >= steps and time >= self.seconds):
                return
            yield time

    def summary(self) -> dict[str, Any]:
        judged = self._successes()
        rewards = [episode.reward for episode in self.episodes]
        return {
            "seconds": self.seconds,
            "steps": self.steps,
            "episodes": len(rewards),
            "mean_return": sum(rewards) / len(rewards) if rewards else None,
            "success_rate": sum(judged) / len(judged) if judged else None,
        }

    def _successes(self) -> list[bool]:
        return [episode.is_success for episode in self.episodes if episode.is_success is not None]

    def _count_step(self, reward: float, has_ended: bool, info: dict[str, Any]) -> None:
        self.steps += 1
        self._reward += reward
        if has_ended:
            is_success = bool(info["is_success"]) if "is_success" in info else None
            self.episodes.append(Episode(self._reward, self.steps - self._first_step, self.seconds, is_success))
            self._reward, self._first_step = 0.0, self.steps
