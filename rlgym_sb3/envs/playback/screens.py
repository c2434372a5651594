"""Records a playback as a video, or shows it in a window."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from rlgym_sb3.envs.playback.base import Playback
from rlgym_sb3.game.rendering.video import frames_a_second, recording
from rlgym_sb3.game.rendering.window import Window

FrameTimes = Callable[[float], Iterable[float]]
"""Plays at that many frames a second."""

_FRAMES_IN_A_WINDOW = 60
_LONGEST_CATCH_UP = 0.25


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
