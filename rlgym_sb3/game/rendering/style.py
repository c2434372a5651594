"""The colours and the lettering."""

from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

Color = tuple[int, int, int]

BACKDROP = (13, 18, 27)
CARD = (24, 32, 45)
GRASS = ((27, 66, 52), (30, 73, 57))
CHALK = (150, 186, 168)
TEAMS = ((64, 156, 255), (255, 143, 46))
WHITE = (240, 244, 248)
GREY = (139, 152, 170)
GOLD = (255, 214, 82)
ALL_COLORS = (BACKDROP, CARD, *GRASS, CHALK, *TEAMS, WHITE, GREY, GOLD)


def mixed(first: Color, second: Color, share: float) -> Color:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(first, second, strict=True))
    return red, green, blue


def write(
    image: Image.Image, x: float, y: float, text: str, size: int, color: Color, align: float = 0, room: int = 1000
) -> None:
    """`y` is the middle of the line, and `align` runs from 0 for left to 1 for right. Text past `room` is cut short."""
    mask = _lettering(text, size, room)
    image.paste(color, (round(x - align * mask.width), round(y - mask.height / 2)), mask)


@lru_cache(maxsize=512)
def _lettering(text: str, size: int, room: int) -> Image.Image:
    font, text = _font(size), " ".join(text.split())[-200:]
    while len(text) > 2 and font.getlength(text) > room:
        text = f"…{text[2:]}"  # The end of a path says the most.
    mask = Image.new("L", (round(font.getlength(text)) + 2, 2 * size))
    ImageDraw.Draw(mask).text((1, size), text, 255, font, "lm")
    return mask


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has far more letters than Pillow's own. Importing Matplotlib would take a second."""
    spec = find_spec("matplotlib")
    assert spec is not None
    file = Path(str(spec.origin)).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans-Bold.ttf"
    return ImageFont.truetype(str(file), size, layout_engine=ImageFont.Layout.BASIC)
