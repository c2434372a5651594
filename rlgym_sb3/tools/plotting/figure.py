"""Lays charts out as one picture, and writes it."""

import hashlib
import io
import math
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rlgym_sb3.common.atomic_files import SetAside, writing
from rlgym_sb3.common.atomic_folders import rewrite
from rlgym_sb3.tools.plotting.charts import Chart, ChartData

# Names are the user's text, in which a $ is only a $.
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
}
_TIME_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_MULTIPLES = {"B": 1e9, "M": 1e6, "k": 1e3}
_INCHES_A_CHART = (4.2, 2.9)
_FEW_POINTS = 20
_LONGEST_LABEL = 110
_PNG_END_BYTES = 12


@contextmanager
def chart_style() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def draw(reading: ChartData, is_by_time: bool, file: Path, size: Sequence[float] | None) -> None:
    charts, seeds = reading
    columns = min(len(charts), math.ceil(math.sqrt(len(charts))), 5)
    rows = math.ceil(len(charts) / columns)
    usual = (max(7.0, columns * _INCHES_A_CHART[0]), max(3.8, rows * _INCHES_A_CHART[1]) + 0.25 * len(seeds))
    last = max(curve.x[-1] for chart in charts for curve in chart.curves.values())
    time_unit = next((name for name, seconds in _TIME_UNITS.items() if last >= 3 * seconds), "seconds")
    unit = time_unit if is_by_time else "steps"
    with chart_style(), mpl.rc_context({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure(figsize=(size[0], size[1]) if size else usual, layout="constrained")
        looks = _looks(list(seeds)) if len(seeds) > 1 else None
        first = None
        for index, chart in enumerate(charts):
            axes = figure.add_subplot(rows, columns, index + 1, sharex=first)
            first = first or axes
            _draw_chart(axes, chart, looks, _TIME_UNITS.get(unit, 1))
            if index >= len(charts) - columns:
                axes.set_xlabel(f"{unit} of training" if is_by_time else unit)
        names = [_cut(label) + (f" ({count} runs: mean and range)" * (count > 1)) for label, count in seeds.items()]
        if looks:
            lines = [Line2D([], [], **look) for look in looks.values()]
            figure.legend(lines, names, loc="outside lower center", frameon=False)
        else:
            figure.suptitle(names[0], fontweight="bold")
        figure.savefig(picture := io.BytesIO(), format=file.suffix[1:].lower(), dpi=110)
    _write_picture(file, picture.getvalue())


def _draw_chart(axes: Axes, chart: Chart, looks: Mapping[str, dict[str, Any]] | None, unit: float) -> None:
    line_looks = looks or _looks(list(chart.curves))
    for label, (x, mean, low, high) in chart.curves.items():
        axes.plot(x / unit, mean, linewidth=1.4, marker="." if len(x) <= _FEW_POINTS else "", **line_looks[label])
        if (high > low).any():
            axes.fill_between(x / unit, low, high, color=line_looks[label]["color"], alpha=0.2, linewidth=0)
    if not looks and any(chart.curves):
        axes.legend(axes.lines, [_cut(name, 30) for name in chart.curves], fontsize=7.5, framealpha=0.6)
    axes.set_title(_cut(chart.title, 50))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(FuncFormatter(_short_number))
    if max(map(abs, axes.get_ylim())) >= 1e4:
        axes.yaxis.set_major_formatter(FuncFormatter(_short_number))


def _looks(labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    dashes = ("-", "--", ":", "-.")
    return {label: {"color": f"C{n % 10}", "linestyle": dashes[n // 10 % 4]} for n, label in enumerate(labels)}


def _short_number(value: float, _position: int) -> str:
    letter = next((letter for letter, multiple in _MULTIPLES.items() if abs(value) >= multiple), "")
    return f"{value / _MULTIPLES.get(letter, 1):g}{letter}"


def _cut(text: str, length: int = _LONGEST_LABEL) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _write_picture(file: Path, picture: bytes) -> None:
    """Replaces an earlier plot, and sets aside any other file of its name.

    A plot holds a digest of the rest of itself, so one that has been edited is told apart without a second file.
    """
    is_png = file.suffix.lower() == ".png"
    with writing(file):
        former = file.read_bytes() if file.is_file() else b""
        is_as_drawn = former == _stamped(_unstamped(former, is_png), is_png)
        rewrite({file: _stamped(picture, is_png)}, SetAside(file.parent), [former] * is_as_drawn)


def _stamp(picture: bytes, is_png: bool) -> bytes:
    digest = hashlib.sha256(picture).hexdigest().encode()
    if not is_png:
        return b"<!-- sha256 %s -->\n" % digest
    chunk = b"tEXtsha256\0" + digest
    return (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")


def _stamped(picture: bytes, is_png: bool) -> bytes:
    at = len(picture) - _PNG_END_BYTES * is_png
    return picture[:at] + _stamp(picture, is_png) + picture[at:]


def _unstamped(content: bytes, is_png: bool) -> bytes:
    at = len(content) - _PNG_END_BYTES * is_png
    return content[: at - len(_stamp(b"", is_png))] + content[at:]
