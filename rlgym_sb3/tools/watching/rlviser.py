"""Shows a match in RLViser, whose own client would play on into nothing if the viewer were missing or had closed."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

from rlgym_sb3.common.errors import UsageError, missing_extra
from rlgym_sb3.envs.playback.base import Playback
from rlgym_sb3.envs.playback.match import MatchPlayback
from rlgym_sb3.envs.playback.screens import FrameTimes, in_real_time
from rlgym_sb3.game.rendering.window import require_display

_PROGRAM = "rlviser.exe" if sys.platform == "win32" else "rlviser"
_STATES_A_SECOND = 15
_SECONDS_TO_START = 3


def show_in_rlviser(playback: Playback, frame_times: FrameTimes) -> None:
    if not isinstance(playback, MatchPlayback):
        raise UsageError("RLViser shows only Rocket League")
    try:
        from rlgym.rocket_league.rlviser import RLViserRenderer
    except ImportError:
        raise missing_extra("RLViser", "rlviser") from None
    was_open = _viewer() is not None
    if not was_open:
        require_display("RLViser")
        if not Path(_PROGRAM).is_file():
            raise UsageError(
                f"RLViser is not running, and there is no {_PROGRAM} in {Path.cwd()}. Put the program there, from "
                "https://github.com/VirxEC/rlviser/releases, or leave --rlviser out for the built-in window."
            )
    renderer = RLViserRenderer(_STATES_A_SECOND)
    try:
        renderer.render(playback.state, {})
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # a panic in its Rust, as when another program has its port
        raise UsageError(f"RLViser's client does not start: {error}") from None
    viewer = _viewer()
    try:
        for seconds in in_real_time(frame_times(_STATES_A_SECOND), _STATES_A_SECOND):
            if not _is_alive(viewer):
                if seconds < _SECONDS_TO_START and not was_open:
                    raise UsageError(f"{_PROGRAM} did not start, or ended at once. Run it by itself to see why.")
                return
            renderer.render(playback.state, {})
    finally:
        if not was_open:
            renderer.close()


def _viewer() -> psutil.Process | None:
    named = (process for process in psutil.process_iter(["name"]) if process.info["name"] == _PROGRAM)
    return next(filter(_is_alive, named), None)


def _is_alive(process: psutil.Process | None) -> bool:
    with suppress(psutil.Error):
        return process is not None and process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
