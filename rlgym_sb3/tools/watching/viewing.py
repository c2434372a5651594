"""One `enjoy`, from its checked arguments to its summary."""

import csv
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.loading import find_player, path_of
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.common.atomic_files import write_whole, writing
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.set_aside import SetAside
from rlgym_sb3.envs.playback.base import Episode, Playback
from rlgym_sb3.envs.playback.screens import record, show_in_a_window
from rlgym_sb3.tools.watching.env_choice import EnvChoice
from rlgym_sb3.tools.watching.names import CheckpointWatcher, checkpoint_of
from rlgym_sb3.tools.watching.rlviser import show_in_rlviser
from rlgym_sb3.training.env_names import EnvSource
from rlgym_sb3.training.runs.folder import RunFolder

_LOG_FILE = "enjoy.monitor.csv"


@dataclass(frozen=True)
class Viewing:
    staging: EnvChoice
    newest: CheckpointWatcher | None

    @classmethod
    def of(
        cls,
        given: Sequence[Any],
        env: EnvSource | None,
        checkpoint: int | str | None,
        follow: bool,
        deterministic: bool | None,
        **staging: Any,
    ) -> "Viewing":
        """:param given: The player, and its opponent or None."""
        name, opponent = given

        def load(own: Any) -> Player:
            player = find_player(own, env=env, deterministic=deterministic)
            if isinstance(player, Agent) and (path := _path(own)):
                run = RunFolder.holding(path)
                # The scoreboard has no room for nine digits beside a run's name.
                steps = f"{player.steps:,}" if player.steps < 1e6 else f"{player.steps / 1e6:,.1f}M"
                player.name = f"{run.path.name if run else path.stem}, {steps} steps"
            return player

        path, newest = _path(name), None
        if checkpoint is not None:
            if path is None:
                find_player(name)  # which names a misspelling
                raise UsageError(f"only a run has checkpoints to choose from, and {name} is none")
            name = path = checkpoint_of(path, checkpoint)
        player = load(name)
        if follow:
            if (run := RunFolder.holding(path) if path else None) is None:
                raise UsageError(f"--follow takes a run, and {player.name} is none")
            newest = CheckpointWatcher(run.path, load)
        rival = None if opponent is None else load(opponent)
        return cls(EnvChoice(player, rival, path, env, **staging), newest)

    def play(
        self, screen: Path | str | None, seconds: float, steps: float, say: Callable[[str], None], log: Path | None
    ) -> dict[str, Any]:
        """:param screen: A video's file, "window", "rlviser", or None."""
        with closing(self.staging.open()) as show:

            def frame_times(rate: float) -> Iterator[float]:
                for time_of_frame in show.frame_times(rate, seconds, steps):
                    yield time_of_frame
                    self._follow(show, say)

            if log is not None:
                _begin_log(log, say)
            if isinstance(screen, Path):
                record(show, frame_times, screen, ended_by=(KeyboardInterrupt,))
            with suppress(KeyboardInterrupt):
                if screen == "window":
                    show_in_a_window(show, frame_times, self.staging.player.name)
                elif screen == "rlviser":
                    show_in_rlviser(show, frame_times)
                elif screen is None:
                    for _ in frame_times(1):
                        pass
            if log is not None:
                _write_log(log, show.episodes)
            return show.summary()

    def _follow(self, show: Playback, say: Callable[[str], None]) -> None:
        if self.newest is not None and isinstance(agent := self.newest.news(), Agent):
            show.recast(agent)
            say(f"Now playing {agent.name}")


def _path(name: Any) -> Path | None:
    return path_of(name) if isinstance(name, str | os.PathLike) else None


def _begin_log(folder: Path, say: Callable[[str], None]) -> None:
    """An empty one, so that a folder that cannot be written shows before the play."""
    with writing(f"in {folder}"):
        if (earlier := folder / _LOG_FILE).is_file():
            say(f"The earlier {_LOG_FILE} is kept as {SetAside(folder).move(earlier)}")
    _write_log(folder, [])


def _write_log(folder: Path, episodes: Sequence[Episode]) -> None:
    """In the form of SB3's Monitor."""
    log = folder / _LOG_FILE
    with writing(f"in {folder}"), write_whole(log) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.write(f"#{json.dumps({'t_start': time.time()})}\n")
        csv.writer(file, lineterminator="\n").writerows([("r", "l", "t"), *(own[:3] for own in episodes)])
