"""Charts of the last few seconds of some figures, to stand beside the pitch."""

import math
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from rlgym_sb3.game.rendering.style import BACKDROP, CARD, GREY, TEAMS, WHITE, mixed, write

_WIDTH = 304
_STEPS_SHOWN = 140
_MARGIN = 12
_LEAST_ROW, _MOST_ROW = 34, 96
_TEXT = 18


class Panel:
    def __init__(self) -> None:
        self._history: dict[str, deque[Sequence[float]]] = {}
        self._image: Image.Image | None = None

    def add_step(self, figures: Mapping[str, Sequence[float]]) -> None:
        """Each has a value for blue and one for orange, or NaN."""
        for name, values in figures.items():
            self._history.setdefault(name, deque(maxlen=_STEPS_SHOWN)).append(values)
        self._image = None

    def beside(self, picture: Image.Image) -> Image.Image:
        if self._image is None:
            self._image = self._draw(picture.height)
        whole = Image.new("RGB", (picture.width + self._image.width, picture.height))
        whole.paste(picture)
        whole.paste(self._image, (picture.width, 0))
        return whole

    def _draw(self, height: int) -> Image.Image:
        """In as many columns as the figures need."""
        room, count = height - 2 * _MARGIN, max(1, len(self._history))
        columns = math.ceil(count / (room // _LEAST_ROW))
        rows = math.ceil(count / columns)
        image, row_height = Image.new("RGB", (columns * _WIDTH, height), BACKDROP), min(_MOST_ROW, room // rows)
        for index, (name, history) in enumerate(self._history.items()):
            left, top = index // rows * _WIDTH, _MARGIN + index % rows * row_height
            _draw_chart(image, (left, top, left + _WIDTH - _MARGIN, top + row_height - 4), name, history)
        return image


def _draw_chart(
    image: Image.Image, box: tuple[int, int, int, int], name: str, history: Sequence[Sequence[float]]
) -> None:
    left, top, right, bottom = box
    image.paste(CARD, box)
    write(image, left + 6, top + _TEXT / 2 + 1, name, 11, WHITE, room=160)
    values = np.array(history, float)
    known = values[np.isfinite(values)]
    low, high = known.min(initial=0), known.max(initial=0)
    scale = (bottom - top - _TEXT - 6) / (high - low or 1)
    zero, pen = bottom - 4 + low * scale, ImageDraw.Draw(image)
    pen.line([(left + 6, zero), (right - 6, zero)], mixed(CARD, GREY, 0.35))
    across = right - 6 - 2 * np.arange(len(values))[::-1]
    for team in (1, 0):
        is_known = np.isfinite(values[:, team])
        pen.line(np.column_stack([across, zero - values[:, team] * scale])[is_known].ravel().tolist(), TEAMS[team], 2)
        if is_known[-1]:
            write(image, right - 66 + 60 * team, top + _TEXT / 2 + 1, f"{values[-1, team]:.3f}", 11, TEAMS[team], 1, 58)
