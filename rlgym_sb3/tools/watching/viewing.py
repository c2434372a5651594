"""One `enjoy`, from its checked arguments to its summary."""

import csv
import json
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.name_resolution import find_player, path_of, resolve
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.storage.checkpoints import checkpoints_in
from rlgym_sb3.common.atomic_files import SetAside, write_whole, writing
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.load_agent import zip_reader
from rlgym_sb3.envs.playback.base import Episode, Playback
from rlgym_sb3.envs.playback.screens import record, show_in_a_window
from rlgym_sb3.tools.watching.env_choice import EnvChoice
from rlgym_sb3.tools.watching.rlviser import show_in_rlviser
from rlgym_sb3.training.env_names import EnvSource
from rlgym_sb3.training.runs.folder import RunFolder

_LOG_FILE = "enjoy.monitor.csv"
_SECONDS_BETWEEN_LOOKS = 1.0


class CheckpointWatcher:
    """Loads each new checkpoint of a run that is training."""

    def __init__(self, run: Path, load: Callable[[Path], Player]) -> None:
        self._run, self._load = run, load
        self._seen, self._looked_at = self._latest(), time.monotonic()

    def poll(self) -> Player | None:
        if time.monotonic() - self._looked_at < _SECONDS_BETWEEN_LOOKS:
            return None
        seen, self._seen, self._looked_at = self._seen, self._latest(), time.monotonic()
        if self._seen is None or self._seen == seen:
            return None
        try:
            return self._load(self._seen)
        except UsageError as error:
            warnings.warn(f"The agent before it plays on, as {error}", stacklevel=1)
            return None

    def _latest(self) -> Path | None:
        return next((file for _, file in reversed(checkpoints_in(self._run))), None)


@dataclass(frozen=True)
class Viewing:
    env_choice: EnvChoice
    watcher: CheckpointWatcher | None

    @classmethod
    def of(
        cls,
        name: Any,
        opponent: Any,
        env: EnvSource | None,
        checkpoint: int | str | None,
        follow: bool,
        deterministic: bool | None,
        **choices: Any,
    ) -> "Viewing":
        """:param choices: The other fields of `EnvChoice`."""

        def load(given: Any) -> Player:
            player = find_player(given, deterministic=deterministic, read_zip=zip_reader(env))
            if isinstance(player, Agent) and (path := path_of(given)):
                run = RunFolder.holding(path)
                # The scoreboard has no room for nine digits beside a run's name.
                steps = f"{player.steps:,}" if player.steps < 1e6 else f"{player.steps / 1e6:,.1f}M"
                player.name = f"{run.path.name if run else path.stem}, {steps} steps"
            return player

        if checkpoint is not None and (model := resolve(name, checkpoint)):
            name = model.path
        player, path, watcher = load(name), path_of(name), None
        if follow:
            if (run := RunFolder.holding(path) if path else None) is None:
                raise UsageError(f"--follow takes a run, and {player.name} is none")
            watcher = CheckpointWatcher(run.path, load)
        return cls(EnvChoice(player, None if opponent is None else load(opponent), path, env, **choices), watcher)

    def play(
        self, screen: Path | str | None, seconds: float, steps: float, say: Callable[[str], None], log: Path | None
    ) -> dict[str, Any]:
        """:param screen: A video's file, "window", "rlviser", or None."""
        with closing(self.env_choice.open()) as playback:

            def frame_times(rate: float) -> Iterator[float]:
                for time_of_frame in playback.frame_times(rate, seconds, steps):
                    yield time_of_frame
                    self._follow(playback, say)

            if log is not None:
                _begin_log(log, say)
            if isinstance(screen, Path):
                record(playback, frame_times, screen, ended_by=(KeyboardInterrupt,))
            with suppress(KeyboardInterrupt):
                if screen == "window":
                    show_in_a_window(playback, frame_times, self.env_choice.player.name)
                elif screen == "rlviser":
                    show_in_rlviser(playback, frame_times)
                elif screen is None:
                    for _ in frame_times(1):
                        pass
            if log is not None:
                _write_log(log, playback.episodes)
            return playback.summary()

    def _follow(self, playback: Playback, say: Callable[[str], None]) -> None:
        if self.watcher is not None and isinstance(agent := self.watcher.poll(), Agent):
            playback.switch_to(agent)
            say(f"Now playing {agent.name}")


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
        csv.writer(file, lineterminator="\n").writerows([("r", "l", "t"), *(episode[:3] for episode in episodes)])
