"""Streams pictures through ffmpeg into an MP4 or a GIF, so that memory does not grow with their number."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import combinations
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import numpy as np
from PIL import Image

from rlgym_sb3.common.atomic_files import write_whole, writing
from rlgym_sb3.common.errors import CannotWriteError, UsageError
from rlgym_sb3.common.processes import inheriting
from rlgym_sb3.game.rendering.style import ALL_COLORS, mixed

# A GIF counts in hundredths of a second.
FRAMES_A_SECOND = {".mp4": 30, ".gif": 25}

_ENCODING = {
    ".mp4": [
        *("-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p"),
        *("-c:v", "libx264", "-preset", "ultrafast", "-crf", "20", "-movflags", "+faststart"),
    ],
    # A palette of the whole video would hold every frame in memory. It comes from an extra first frame instead.
    ".gif": [
        "-vf",
        "split[a][b];[a]trim=end_frame=1,palettegen[palette];[b]trim=start_frame=1,setpts=PTS-STARTPTS[frames];"
        "[frames][palette]paletteuse=dither=none:diff_mode=rectangle",
    ],
}


def frames_a_second(file: Path) -> int:
    if file.suffix.lower() not in FRAMES_A_SECOND:
        raise UsageError(f"a video's name ends in {' or '.join(FRAMES_A_SECOND)}, unlike {file.name!r}")
    return FRAMES_A_SECOND[file.suffix.lower()]


@contextmanager
def recording(file: Path) -> Iterator[Callable[[Image.Image], None]]:
    """A file that is there is replaced once the new one is whole. All pictures take the first one's size."""
    rate, kind = frames_a_second(file), file.suffix.lower()
    with ExitStack() as stack:
        with writing(file):
            if file.is_dir():
                raise IsADirectoryError(0, "it is a folder")
            if file.exists():
                file.open("r+b").close()  # Windows refuses while a player has it open, and would at the end too.
            draft = stack.enter_context(write_whole(file))
            draft.touch()
        encoder = _Encoder(draft, kind, rate, file, stack.enter_context(tempfile.TemporaryFile()))
        try:
            yield encoder.add
        except BaseException:
            encoder.abandon()
            raise
        encoder.finish()
        with writing(file):
            stack.close()


class _Encoder:
    def __init__(self, draft: Path, kind: str, rate: int, file: Path, messages: Any) -> None:
        self._draft, self._kind, self._rate, self._file, self._messages = draft, kind, rate, file, messages
        self._process: subprocess.Popen[bytes] | None = None

    def add(self, picture: Image.Image) -> None:
        if self._process is None:
            self._size, self._process = picture.size, self._start(picture.size)
            if self._kind == ".gif":
                self.add(_with_swatches(picture))
        assert self._process.stdin is not None
        try:
            fitted = picture if picture.size == self._size else picture.resize(self._size)
            self._process.stdin.write(fitted.tobytes("raw", "RGBX"))
        except OSError:
            self.finish()
            raise

    def finish(self) -> None:
        if self._process is None:
            raise UsageError(f"nothing was played, so {self._file} was not written")
        self._process.communicate()
        if self._process.returncode:
            self._messages.seek(0)
            reason = self._messages.read().decode(errors="replace").strip()[-500:]
            raise CannotWriteError(f"ffmpeg cannot write {self._file}: {reason or 'it was stopped'}")

    def abandon(self) -> None:
        if self._process is not None and self._process.returncode is None:
            self._process.kill()
            with suppress(OSError):
                self._process.communicate()

    def _start(self, size: tuple[int, int]) -> "subprocess.Popen[bytes]":
        source = ["-f", "rawvideo", "-pix_fmt", "rgb0", "-s", "{}x{}".format(*size), "-r", str(self._rate), "-i", "-"]
        # Without its scheme, a colon in the name would choose a protocol.
        arguments = ["-v", "error", "-y", *source, *_ENCODING[self._kind], f"file:{self._draft.absolute()}"]
        try:
            command = [imageio_ffmpeg.get_ffmpeg_exe(), *arguments]
            # Ctrl-C does not reach ffmpeg, which finishes the file when its input ends.
            return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=self._messages, **inheriting([]))
        except (OSError, RuntimeError) as error:
            raise UsageError(f"recording needs ffmpeg, which does not start: {error}") from None


def _with_swatches(picture: Image.Image) -> Image.Image:
    """With the colours that later pictures may have and this one lacks, along its top."""
    shades = [mixed(a, b, share / 4) for a, b in combinations(ALL_COLORS, 2) for share in range(5)]
    pixels = np.array(picture)
    pixels[: len(pixels) // 16] = np.resize(np.array(shades, np.uint8), pixels.shape[1:])
    return Image.fromarray(pixels)
