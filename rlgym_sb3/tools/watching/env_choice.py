"""Chooses the env in which a player is watched."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.storage.writing import TASK_FILE
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.trust import is_trusted
from rlgym_sb3.envs.backend_choice import open_backend
from rlgym_sb3.envs.playback.base import Playback
from rlgym_sb3.envs.playback.gymnasium_env import GymnasiumPlayback
from rlgym_sb3.envs.playback.match import MatchPlayback, as_a_game
from rlgym_sb3.game.factories import Factory
from rlgym_sb3.game.team_sizes import name_of
from rlgym_sb3.tasks.files import load_task
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.env_building import configured
from rlgym_sb3.training.env_names import EnvSource
from rlgym_sb3.training.runs.folder import RunFolder
from rlgym_sb3.training.runs.run_envs import env_of_run, open_as_trained, opener_for
from rlgym_sb3.training.runs.trust import is_users_run
from rlgym_sb3.twins.rewards import success_metrics


@dataclass(frozen=True)
class EnvChoice:
    player: Player
    opponent: Player | None = None
    path: Path | None = None
    """The player's."""
    env: EnvSource | None = None
    """By default the player's own, as far as that is known."""
    env_id: str | None = None
    """That of `env`. If it is the one of the player's run, the run's settings for it hold."""
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    as_trained: bool = False
    has_panel: bool = False
    is_drawn: bool = True
    seed: int | None = None

    def open(self) -> Playback:
        run = self._run_of_the_env()
        env = self._players_env(run) if self.env is None or run else self.env
        if isinstance(env, str):
            return self._gymnasium_playback(env)
        if env is None and self.has_panel:
            remedy = "Name it with --env, or add --trust to import it." if self.path else "Name one with --env."
            warnings.warn(
                f"No rewards are shown, as the env of {self.player.name} is not at hand. {remedy}", stacklevel=1
            )
        matches = self._adapted(env or self._plain_game())
        if run is not None and self.path is not None and not isinstance(matches, Task):
            backend = open_as_trained(matches, run, self.path, self.seed)
        else:
            backend = open_backend(
                matches, 1, 0, self.seed, metrics=None if isinstance(matches, Task) else success_metrics
            )
        with_values = self.has_panel and any(isinstance(side, Agent) for side in (self.player, self.opponent))
        return MatchPlayback(backend, self.player, self.opponent, self.seed, with_values, self.has_panel and bool(env))

    def _run_of_the_env(self) -> RunFolder | None:
        run = RunFolder.holding(self.path) if self.path else None
        return run if run is not None and (self.env is None or self.env_id == run.env_id) else None

    def _players_env(self, run: RunFolder | None) -> EnvSource | None:
        if not isinstance(self.player, Agent):
            return self.env
        training_spec = self.player.training_spec
        if training_spec.game is not None and not min(training_spec.game.shape) and self.opponent is not None:
            return None
        if needs_no_code := training_spec.task or training_spec.gymnasium_id:
            return needs_no_code
        if run is not None:
            return env_of_run(run, self.env) if self.env or is_users_run(run) else None
        has_a_task = self.path is not None and (self.path / TASK_FILE).exists()
        return load_task(self.path / TASK_FILE) if self.path and has_a_task and is_trusted() else None

    def _plain_game(self) -> Task:
        game = self.player.training_spec.game if isinstance(self.player, Agent) else None
        is_kept = game is not None and (min(game.shape) or self.opponent is None)
        return Task(team_size=name_of(game.shape) if game and is_kept else 1)

    def _adapted(self, env: Task | Factory) -> Task | Factory:
        changed = configured(as_a_game(env) if isinstance(env, Task) and not self.as_trained else env, self.env_kwargs)
        assert not isinstance(changed, str)
        return changed

    def _gymnasium_playback(self, env_id: str) -> Playback:
        if not isinstance(self.player, Agent):
            raise UsageError(f"{self.player.name} drives cars, and {env_id} is not Rocket League")
        if self.opponent is not None or self.has_panel:
            raise UsageError(f"an opponent and --panel are for Rocket League, and this is {env_id}")
        changes = {**self.env_kwargs, **({"render_mode": "rgb_array"} if self.is_drawn else {})}
        return GymnasiumPlayback(opener_for(self.path, env_id, **changes)(env_id, 1), self.player, self.seed)
