"""One match of Rocket League, with a player for each team."""

import math
from functools import partial
from typing import Any

import numpy as np
from PIL import Image
from rlgym.rocket_league.api import GameState

from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.backends import attributes
from rlgym_sb3.backends.base import DrivableBackend
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.random_state import match_seeds
from rlgym_sb3.envs.opponents.driving import OpponentDrivers
from rlgym_sb3.envs.playback.base import Playback
from rlgym_sb3.envs.playback.critic import appraised
from rlgym_sb3.game.rendering.painter import Captions, FrameState, paint
from rlgym_sb3.game.rendering.panel import Panel
from rlgym_sb3.game.team_sizes import main_shape, name_of
from rlgym_sb3.tasks.task import Task

_SECONDS_OF_CHEERING = 1.5
_THE_MATCH = np.ones(1, bool)


def as_a_game(task: Task) -> Task:
    """One with two teams gets kickoffs and goals in place of its starts and ends, at its main team size."""
    if not min(shape := main_shape(task.shapes())):
        return task
    ends: list[Any] = ["goal", {"no_touch": 30}]
    return task.replace(starts="kickoff", ends=ends, observation=task.padded_observation(), team_size=name_of(shape))


class MatchPlayback(Playback):
    """:param orange: None is blue's player again."""

    def __init__(
        self,
        backend: DrivableBackend,
        blue: Player,
        orange: Player | None,
        seed: int | None,
        with_values: bool = False,
        with_rewards: bool = False,
    ) -> None:
        super().__init__()
        self._backend, self._orange, self._rng = backend, orange, np.random.default_rng(seed)
        self._with_values, self._with_rewards = with_values, with_rewards
        self._panel = Panel() if with_values or with_rewards else None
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
        self._before = self._now = self._look()
        self._has_ended, self._scorer, self._scored_at = False, 0, -math.inf
        self._chart(has_played=False)

    def switch_to(self, agent: Player) -> None:
        self._values = np.full(len(self._is_orange), np.nan)
        opponent = self._orange or agent
        self._names = [agent.name, opponent.name]
        cars_of = {agent: np.ones_like(self._is_orange)}
        if opponent is not agent:
            cars_of = {agent: ~self._is_orange, opponent: self._is_orange}
        if self._with_values:
            cars_of = {appraised(player, self._values): cars for player, cars in cars_of.items()}
        self._cars_of = cars_of
        self._driving = OpponentDrivers(self._backend, {player: [0] for player in cars_of}, self._rng)
        self._driving.begin(_THE_MATCH, cars_of)
        self._values[:] = np.nan  # Each player has been tried out on every car.

    def step(self) -> None:
        buffers = self._backend.buffers
        self._driving.start_step()
        self._backend.finish_step()
        self._before, self._now = self._now, self._look()
        if self._now.seconds <= self._before.seconds:
            raise UsageError("the env's tick_count does not rise with a step, so its play has no speed to be shown at")
        self.seconds, self._has_ended = self._now.seconds, bool(buffers.terminated[0] or buffers.truncated[0])
        self._count_step(float(buffers.rewards[0]), self._has_ended, self._backend.infos()[0])
        if self._now.score != self._before.score:
            self._scorer, self._scored_at = int(self._now.score[1] > self._before.score[1]), self.seconds
        self._chart(has_played=True)
        if self._has_ended:
            self._driving.begin(_THE_MATCH, self._cars_of)

    def picture(self, seconds: float) -> Image.Image:
        is_cheering = 0 <= seconds - self._scored_at < _SECONDS_OF_CHEERING
        names = [
            self._progress() if car is None else name for name, car in zip(self._names, self._first_cars, strict=True)
        ]
        moment = self._before.towards(self._now, seconds, not self._has_ended)
        picture = paint(moment, Captions(names[0], names[1], self._scorer if is_cheering else None))
        return picture if self._panel is None else self._panel.beside(picture)

    def summary(self) -> dict[str, Any]:
        has_two_teams = None not in self._first_cars
        return super().summary() | ({"players": self._names, "goals": list(self._now.score)} if has_two_teams else {})

    def close(self) -> None:
        self._backend.close()

    def _look(self) -> FrameState:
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
        if self._with_values:
            figures["critic's value"] = self._values
        if self._with_rewards:
            figures["whole reward"] = buffers.rewards
            figures |= dict(zip(self._backend.term_names, buffers.reward_terms.T, strict=False))
        cars = self._first_cars if has_played else [None, None]
        self._panel.add_step(
            {
                name: [math.nan if car is None else float(values[car]) for car in cars]
                for name, values in figures.items()
            }
        )
