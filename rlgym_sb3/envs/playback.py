"""Plays one match or env at its own speed, into a window or a video."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from PIL import Image
from rlgym.rocket_league.api import GameState
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy, PolicyRunner
from rlgym_sb3.backends import attributes
from rlgym_sb3.backends.base import DrivableBackend
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.backends.steps import StepReader
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.random_state import match_seeds
from rlgym_sb3.envs.opponents.driving import OpponentDrivers
from rlgym_sb3.game.rendering.painter import Captions, FrameState, paint
from rlgym_sb3.game.rendering.panel import Panel
from rlgym_sb3.game.rendering.video import frames_a_second, recording
from rlgym_sb3.game.rendering.window import Window
from rlgym_sb3.game.team_sizes import main_shape, name_of
from rlgym_sb3.tasks.ends import Game
from rlgym_sb3.tasks.task import Task

_SECONDS_OF_A_GOALS_CAPTION = 1.5
_THE_MATCH = np.ones(1, bool)
_USUAL_STEPS_A_SECOND = 30
_ATARI_FRAMES_A_SECOND = 60
_THE_ROW = np.zeros(1, int)
FrameTimes = Callable[[float], Iterable[float]]
"""Plays at that many frames a second."""

_FRAMES_IN_A_WINDOW = 60
_LONGEST_CATCH_UP = 0.25


class PlayedEpisode(NamedTuple):
    """That of the first car or env."""

    reward: float
    length: int
    seconds: float
    """The playback's clock at its end."""
    is_success: bool | None


class Playback(ABC):
    """What can be watched, and the loop that plays it at its own speed."""

    def __init__(self) -> None:
        self.seconds = 0.0
        """Of the game's time."""
        self.steps = 0
        self.episodes: list[PlayedEpisode] = []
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
        for now in (frame / rate for frame in count()):
            while self.seconds < min(now, seconds) and self.steps < steps:
                self.step()
            if now >= seconds or (self.steps >= steps and now >= self.seconds):
                return
            yield now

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
            self.episodes.append(PlayedEpisode(self._reward, self.steps - self._first_step, self.seconds, is_success))
            self._reward, self._first_step = 0.0, self.steps


def as_a_game(task: Task) -> Task:
    """One with two teams gets kickoffs and goals in place of its starts and ends, at its main team size.

    A timed game stays one.
    """
    if not min(shape := main_shape(task.shapes())):
        return task
    timed_game = [end for end in task.ends if isinstance(end, Game)]
    ends: list[Any] = timed_game or ["goal", {"no_touch": 30}]
    return task.replace(starts="kickoff", ends=ends, observation=task.padded_observation(), team_size=name_of(shape))


class MatchPlayback(Playback):
    """One match of Rocket League, with a player for each team. Without `orange`, blue's player drives both."""

    def __init__(
        self,
        backend: DrivableBackend,
        blue: Player,
        orange: Player | None,
        seed: int | None,
        shows_values: bool = False,
        shows_rewards: bool = False,
    ) -> None:
        super().__init__()
        self._backend, self._orange, self._rng = backend, orange, np.random.default_rng(seed)
        self._reader = StepReader(backend)
        self._shows_values, self._shows_rewards = shows_values, shows_rewards
        self._panel = Panel() if shows_values or shows_rewards else None
        try:
            if (shape := backend.shapes[0]) is None:
                raise UsageError("this env is not Rocket League, so there is no pitch to draw")
            if orange is not None and not min(shape):
                raise UsageError(f"this env has one team, so there is no car for {orange.name}")
            self._is_orange = np.arange(sum(shape)) >= shape[0]
            self._first_cars = [0 if shape[0] else None, shape[0] if shape[1] else None]
            backend.hold_teams([0])
            backend.reset(match_seeds(int(self._rng.integers(2**63)), 1), [{}])
            self.switch_to(blue)
        except BaseException:
            backend.close()
            raise
        self._before = self._now = self._frame_state()
        self._has_ended, self._scorer, self._scored_at = False, 0, -math.inf
        self._chart(has_played=False)

    def switch_to(self, agent: Player) -> None:
        self._values = np.full(len(self._is_orange), np.nan)
        opponent = self._orange or agent
        self._names = [agent.name, opponent.name]
        cars_of = {agent: np.ones_like(self._is_orange)}
        if opponent is not agent:
            cars_of = {agent: ~self._is_orange, opponent: self._is_orange}
        if self._shows_values:
            cars_of = {with_values(player, self._values): cars for player, cars in cars_of.items()}
        self._cars_of = cars_of
        self._driving = OpponentDrivers(self._backend, {player: [0] for player in cars_of}, self._rng)
        self._driving.begin(_THE_MATCH, cars_of)
        self._values[:] = np.nan  # Each player has been tried out on every car.

    def step(self) -> None:
        buffers = self._backend.buffers
        self._driving.start_step()
        self._backend.finish_step()
        self._before, self._now = self._now, self._frame_state()
        if self._now.seconds <= self._before.seconds:
            raise UsageError("the env's tick_count does not rise with a step, so its play has no speed to be shown at")
        self.seconds, self._has_ended = self._now.seconds, bool(buffers.terminated[0] or buffers.truncated[0])
        self._count_step(float(buffers.rewards[0]), self._has_ended, self._reader.read_all().infos()[0])
        if self._now.score != self._before.score:
            self._scorer, self._scored_at = int(self._now.score[1] > self._before.score[1]), self.seconds
        self._chart(has_played=True)
        if self._has_ended:
            self._driving.begin(_THE_MATCH, self._cars_of)

    def picture(self, seconds: float) -> Image.Image:
        has_just_scored = 0 <= seconds - self._scored_at < _SECONDS_OF_A_GOALS_CAPTION
        names = [
            self._progress() if car is None else name for name, car in zip(self._names, self._first_cars, strict=True)
        ]
        moment = self._before.towards(self._now, seconds, not self._has_ended)
        picture = paint(moment, Captions(names[0], names[1], self._scorer if has_just_scored else None))
        return picture if self._panel is None else self._panel.beside(picture)

    def summary(self) -> dict[str, Any]:
        has_two_teams = None not in self._first_cars
        return super().summary() | ({"players": self._names, "goals": list(self._now.score)} if has_two_teams else {})

    def close(self) -> None:
        self._backend.close()

    def _frame_state(self) -> FrameState:
        [state] = self._backend.call(partial(attributes.get, "state"), [0])
        self.state: GameState = state
        return FrameState.of(state, self._backend.game_counts()[0].tolist())

    def _progress(self) -> str:
        judged = self._successes()
        return f"{sum(judged)} of {len(judged)} succeeded" if judged else ""

    def _chart(self, has_played: bool) -> None:
        if self._panel is None:
            return
        buffers, figures = self._backend.buffers, {}
        if self._shows_values:
            figures["critic's value"] = self._values
        if self._shows_rewards:
            figures["whole reward"] = buffers.rewards
            figures |= dict(zip(self._backend.term_names, buffers.reward_terms.T, strict=False))
        cars = self._first_cars if has_played else [None, None]
        shown = {name: [math.nan if car is None else float(row[car]) for car in cars] for name, row in figures.items()}
        self._panel.add_step(shown)


def with_values(player: Player, values: Array) -> Player:
    """The same player of one match, which also writes the value of each of its cars, if it has a critic."""
    if not isinstance(player, Agent):
        return player
    policy = _PolicyWithValues(**vars(player.policy), values=values)
    return Agent(player.name, policy, player.training_spec, player.algo, player.steps)


@dataclass(frozen=True, kw_only=True)
class _PolicyWithValues(FrozenPolicy):
    values: Array

    def in_play(self, n_slots: int, rng: np.random.Generator) -> PolicyRunner:
        return PolicyRunner(self, n_slots, rng, self.values)


class GymnasiumPlayback(Playback):
    """An agent in one Gymnasium env, which draws itself. The env has none of the wrappers that the agent brings."""

    def __init__(self, env: VecEnv, agent: Agent, seed: int | None) -> None:
        super().__init__()
        self._env, self._rng = env, np.random.default_rng(seed)
        if agent.training_spec.spaces != (env.observation_space, env.action_space):
            env.close()
            raise UsageError(
                f"{agent.name} was trained on other spaces than {env.observation_space}, {env.action_space}"
            )
        self._rate = env.get_attr("metadata")[0].get("render_fps") or _USUAL_STEPS_A_SECOND
        self._is_monitored = env.env_is_wrapped(Monitor)[0]
        self.switch_to(agent)
        env.seed(int(self._rng.integers(2**31)))
        self._observations: Any = env.reset()

    def switch_to(self, agent: Agent) -> None:
        self._is_masked, self._policy = agent.policy.is_masked, agent.policy.in_play(1, self._rng)

    def step(self) -> None:
        masks = np.array(self._env.env_method("action_masks")) if self._is_masked else None
        self._observations, rewards, dones, infos = self._env.step(
            self._policy.act(_THE_ROW, self._observations, masks)
        )
        self._policy.forget(_THE_ROW[dones])
        [info] = infos
        before, self.seconds = self.seconds, (self.steps + 1) / self._rate
        if "frame_number" in info:  # Atari's, whose wrapper plays several frames a step
            self.seconds = max(before + 1 / _ATARI_FRAMES_A_SECOND, info["frame_number"] / _ATARI_FRAMES_A_SECOND)
        if not self._is_monitored:
            self._count_step(float(rewards[0]), bool(dones[0]), info)
        else:  # Only a Monitor knows the env's own rewards and ends, before any wrapper has changed them.
            self._count_step(float(info["episode"]["r"]) if "episode" in info else 0.0, "episode" in info, info)

    def picture(self, seconds: float) -> Image.Image:
        try:
            [pixels] = self._env.get_images()
        except gymnasium.error.DependencyNotInstalled as error:
            raise UsageError(f"the env cannot draw itself: {error}") from None
        if pixels is None:
            raise UsageError("the env gives no pictures with render_mode='rgb_array'")
        return Image.fromarray(pixels).convert("RGB")

    def close(self) -> None:
        self._env.close()


def record(
    playback: Playback, frame_times: FrameTimes, file: Path, ended_by: tuple[type[BaseException], ...] = ()
) -> None:
    """:param ended_by: The exceptions after which the video so far is kept."""
    with recording(file) as add, suppress(*ended_by):
        for seconds in frame_times(frames_a_second(file)):
            add(playback.picture(seconds))


def show_in_a_window(playback: Playback, frame_times: FrameTimes, title: str) -> None:
    with closing(Window(title)) as window:
        for seconds in in_real_time(frame_times(_FRAMES_IN_A_WINDOW), _FRAMES_IN_A_WINDOW):
            window.show(playback.picture(seconds))
            if not window.is_open:
                return


def in_real_time(times: Iterable[float], rate: float) -> Iterator[float]:
    """Waits for each, and drops those that are late. After a long hold-up it goes on from where it was."""
    start = time.monotonic()
    for seconds in times:
        lateness = time.monotonic() - start - seconds
        if lateness > _LONGEST_CATCH_UP:
            start += lateness
        elif lateness > 1 / rate:
            continue
        time.sleep(max(0.0, -lateness))
        yield seconds
