"""The cars and the ball as small pictures, each drawn once. Both are larger than life, to be seen at this scale."""

from functools import lru_cache

from PIL import Image, ImageDraw

from rlgym_sb3.game.rendering.style import BACKDROP, GOLD, GREY, TEAMS, WHITE, mixed

_FINE = 4
# With the nose to the right, in halves of the car's length.
_BODY = [(1, 0.3), (0.55, 0.56), (-0.85, 0.6), (-1, 0.45)]
_WINDSCREEN = [(0.45, 0.26), (0.05, 0.42)]
_ROOF = [(0.05, 0.42), (-0.6, 0.38)]
_FLAME = [(-1, 0.36), (-1.5, 0.4), (-2.5, 0)]


class _Sheet:
    """A clear square, with its origin in the middle. Lengths are in `unit` pixels."""

    def __init__(self, unit: float, reach: float) -> None:
        self._middle, self._unit = (int(unit * reach) + 1) * _FINE, unit * _FINE
        self._image = Image.new("RGBA", (2 * self._middle,) * 2)
        self._pen = ImageDraw.Draw(self._image)

    def symmetric(self, half: list[tuple[float, float]], color: tuple[int, ...]) -> None:
        self._pen.polygon([self._at(x, y) for x, y in (*half, *((x, -y) for x, y in reversed(half)))], color)

    def disc(self, radius: float, color: tuple[int, ...], x: float = 0, y: float = 0) -> None:
        self._pen.ellipse([self._at(x - radius, y - radius), self._at(x + radius, y + radius)], color)

    def finished(self, degrees: int = 0) -> Image.Image:
        return self._image.rotate(degrees).reduce(_FINE)

    def _at(self, x: float, y: float) -> tuple[float, float]:
        return self._middle + x * self._unit, self._middle + y * self._unit


@lru_cache(maxsize=2048)
def car(is_orange: bool, degrees: int, half_length: int, is_boosting: bool) -> Image.Image:
    sheet, color = _Sheet(half_length, 2.5 if is_boosting else 1.4), TEAMS[is_orange]
    if is_boosting:
        sheet.symmetric(_FLAME, (*GOLD, 220))
        sheet.symmetric([(x * 0.72, y * 0.55) for x, y in _FLAME], WHITE)
    sheet.symmetric([(x * 1.12, y * 1.2) for x, y in _BODY], BACKDROP)
    sheet.symmetric(_BODY, color)
    sheet.symmetric(_WINDSCREEN, BACKDROP)
    sheet.symmetric(_ROOF, mixed(color, WHITE, 0.45))
    return sheet.finished(degrees)


@lru_cache(maxsize=16)
def wreck(is_orange: bool) -> Image.Image:
    sheet = _Sheet(10, 1.1)
    for bar in ([(1.0, 0.16), (-1.0, 0.16)], [(0.16, 1.0), (-0.16, 1.0)]):
        sheet.symmetric(bar, (*TEAMS[is_orange], 170))
    return sheet.finished(45)


@lru_cache(maxsize=64)
def ball(radius: float) -> Image.Image:
    sheet = _Sheet(radius, 1.2)
    sheet.disc(1.14, BACKDROP)
    sheet.disc(1, mixed(WHITE, GREY, 0.55))
    sheet.disc(0.8, WHITE, -0.13, -0.13)
    return sheet.finished()


@lru_cache(maxsize=1024)
def trail(degrees: int, length: int) -> Image.Image:
    sheet = _Sheet(1, length)
    for share, opacity in ((1, 40), (0.6, 75)):
        sheet.symmetric([(0, 6), (-length * share, 0)], (*WHITE, opacity))
    return sheet.finished(degrees)


@lru_cache(maxsize=1)
def shadow() -> Image.Image:
    sheet = _Sheet(8, 1)
    sheet.disc(1, (0, 0, 0, 120))
    return sheet.finished()
