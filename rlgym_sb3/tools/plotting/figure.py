"""Lays charts out as one picture, and writes it.

Each legend is measured and then given room of its own, so that none lies on a chart, whatever the names and the size.
"""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from rlgym_sb3.common.printable import shortened
from rlgym_sb3.common.stamped_files import write_stamped
from rlgym_sb3.tools.plotting.charts import Chart, ChartData
from rlgym_sb3.tools.plotting.marks import Mark

Look = dict[str, Any]

# Names are the user's text, in which a $ is only a $.
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
}
_CURVES_STYLE: Any = {
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.borderaxespad": 0,
    "legend.labelspacing": 0.25,
    "legend.columnspacing": 1.2,
    # A user's matplotlibrc must not lay the picture out again.
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": "standard",
}
_MARK_LOOKS: dict[str, Look] = {
    "resume": {"color": "0.45", "linestyle": ":"},
    "edit": {"color": "0.15", "linestyle": "--"},
    "stage": {"color": "0.55", "linestyle": "-"},
}
_NO_LINE: Look = {"linestyle": ""}
_GAINS_AND_LOSSES = "A reward term with two lines has its gains in a step above 0, and its losses below."
_TIME_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_MULTIPLES = {"B": 1e9, "M": 1e6, "k": 1e3}
_DPI, _POINTS_AN_INCH = 110, 72
_MOST_COLUMNS = 5
# In inches: a chart with its margins, those margins, and the room for the plot's title and for the marks' numbers.
_USUAL_CELL, _LEAST_CELL, _USUAL_LEAST_PICTURE = (3.6, 2.3), (2.8, 1.6), (7.0, 3.8)
_LEFT, _RIGHT, _ABOVE, _BELOW = 0.7, 0.2, 0.35, 0.3
_TITLE, _NUMBERS, _X_LABEL = 0.3, 0.14, 0.25
_LETTERS_AN_INCH = 13
_FEW_POINTS = 20
_FEW_CURVES = 4
"""A chart with more is twice as wide."""
_FEW_MARKS = 15
"""More would hide the curves, so they are drawn as ticks, and only so many are listed."""
_LONGEST_NAME, _LONGEST_LABEL = 40, 300


@contextmanager
def chart_style() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class _Cell(NamedTuple):
    axes: Axes
    row: int
    column: int
    span: int
    header: float
    """The inches between its title and its curves."""


def draw(reading: ChartData, is_by_time: bool, file: Path, size: Sequence[float] | None) -> None:
    """:param size: In inches. A picture that needs more is drawn larger, and then scaled down as a whole."""
    is_png = file.suffix.lower() == ".png"
    with chart_style(), mpl.rc_context(_CURVES_STYLE):
        figure = _figure_of(reading, is_by_time, size)
        scale = size[0] / figure.get_figwidth() if size else 1
        # A hundredth of a pixel makes up for rounding, which would cut a whole one off.
        dpi = (_DPI + 0.01 / figure.get_figwidth() / scale) * scale
        figure.savefig(stream := io.BytesIO(), format="png" if is_png else "svg", dpi=dpi)
    picture = stream.getvalue()
    if size and not is_png:
        sides = b'width="%gpt" height="%gpt"' % (size[0] * _POINTS_AN_INCH, size[1] * _POINTS_AN_INCH)
        picture = re.sub(rb'width="[\d.]+pt" height="[\d.]+pt"', sides, picture, count=1)
    write_stamped(file, picture)


def _figure_of(reading: ChartData, is_by_time: bool, size: Sequence[float] | None) -> Figure:
    charts, seeds, marks = reading
    last = max(curve.x[-1] for chart in charts for curve in chart.curves.values())
    time_unit = next((name for name, seconds in _TIME_UNITS.items() if last >= 3 * seconds), "seconds")
    unit = time_unit if is_by_time else "steps"
    looks = _looks(list(seeds)) if len(seeds) > 1 else None
    spans = [2 if not looks and len(chart.curves) > _FEW_CURVES else 1 for chart in charts]
    columns = min(math.ceil(math.sqrt(sum(spans))), _MOST_COLUMNS)
    usual_width = max(_USUAL_LEAST_PICTURE[0], columns * _USUAL_CELL[0])
    width = max(size[0], columns * _LEAST_CELL[0]) if size else usual_width

    FigureCanvasAgg(figure := Figure(figsize=(width, 1), dpi=_DPI))
    cells: list[_Cell] = []
    has_numbers = any(mark.text for mark in marks)
    for chart, span, (row, column) in zip(charts, spans, _places(spans, columns), strict=True):
        axes = figure.add_axes((0, 0, 1, 1), sharex=cells[0].axes if cells else None)
        room = span * width / columns - _LEFT - _RIGHT
        _draw_chart(axes, chart, looks, _TIME_UNITS.get(unit, 1))
        header = _NUMBERS * has_numbers + (0 if looks else _name_curves(axes, list(chart.curves), room))
        title = shortened(chart.title, int(room * _LETTERS_AN_INCH))
        axes.set_title(title, y=1, pad=4 + header * _POINTS_AN_INCH, fontsize=9.5)
        cells.append(_Cell(axes, row, column, span, header))
    marks = [mark._replace(x=mark.x / _TIME_UNITS.get(unit, 1)) for mark in marks]
    for cell in cells:
        _draw_marks(cell.axes, marks, looks)
        if not any(other.row > cell.row and 0 <= cell.column - other.column < other.span for other in cells):
            cell.axes.set_xlabel(f"{unit} of training" if is_by_time else unit)
    _number_marks([cell.axes for cell in cells], marks, width / columns - _LEFT - _RIGHT)

    names = [label + (f" ({count} runs: mean and range)" * (count > 1)) for label, count in seeds.items()]
    entries = list(zip(looks.values(), names, strict=True)) if looks else []
    entries += _marks_in_words(marks, looks, unit)
    entries += [(_NO_LINE, _GAINS_AND_LOSSES)] * any(chart.losses for chart in charts)
    key = _add_key(figure, entries)
    title = "" if looks else shortened(names[0], int(width * _LETTERS_AN_INCH * 0.8))
    _arrange(figure, cells, columns, title, key, size)
    for cell in cells:
        if (legend := cell.axes.get_legend()) is not None:
            height = cell.axes.get_position().height * figure.get_figheight()
            legend.set_bbox_to_anchor((0.5, 1 + _NUMBERS * has_numbers / height))
    return figure


def _places(spans: Sequence[int], columns: int) -> Iterator[tuple[int, int]]:
    """The row and the column of each chart, in the first row that has room for it."""
    used: list[int] = []
    for span in spans:
        row = next((row for row, taken in enumerate(used) if taken + span <= columns), len(used))
        used += [0] * (row == len(used))
        yield row, used[row]
        used[row] += span


def _arrange(
    figure: Figure, cells: Sequence[_Cell], columns: int, title: str, key: Legend | None, size: Sequence[float] | None
) -> None:
    """Gives the figure its size, and each chart its place."""
    rows = max(cell.row for cell in cells) + 1
    headers = [max(cell.header for cell in cells if cell.row == row) for row in range(rows)]
    top, bottom = _TITLE * bool(title), _X_LABEL + (0 if key is None else _inches(key)[1])
    fixed, width = top + bottom + sum(headers), figure.get_figwidth()
    if size:
        scale = max(width / size[0], (fixed + rows * _LEAST_CELL[1]) / size[1])
        width, height = size[0] * scale, size[1] * scale
    else:
        height = fixed + max(_USUAL_LEAST_PICTURE[1], rows * _USUAL_CELL[1])
    figure.set_size_inches(width, height)
    cell_width, cell_height = width / columns, (height - fixed) / rows
    for axes, row, column, span, header in cells:
        low = height - top - sum(headers[: row + 1]) - (row + 1) * cell_height + _BELOW
        tall = cell_height + headers[row] - header - _ABOVE - _BELOW
        left, wide = column * cell_width + _LEFT, span * cell_width - _LEFT - _RIGHT
        axes.set_position((left / width, low / height, wide / width, tall / height))
    if title:
        figure.suptitle(title, y=1 - 0.1 / height, fontweight="bold")


def _inches(legend: Legend) -> tuple[float, float]:
    box = legend.get_window_extent()
    return box.width / _DPI, box.height / _DPI


def _draw_chart(axes: Axes, chart: Chart, looks: Mapping[str, Look] | None, unit: float) -> None:
    line_looks = looks or _looks(list(chart.curves))
    for label, (x, mean, low, high) in (*chart.curves.items(), *chart.losses.items()):
        axes.plot(x / unit, mean, linewidth=1.3, marker="." if len(x) <= _FEW_POINTS else "", **line_looks[label])
        if (high > low).any():
            axes.fill_between(x / unit, low, high, color=line_looks[label]["color"], alpha=0.2, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(_tick))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    y_ticks = FuncFormatter(partial(_tick, span=float(np.ptp(axes.get_ylim()))))
    axes.yaxis.set_major_formatter(PercentFormatter(1) if chart.is_share else y_ticks)


def _name_curves(axes: Axes, names: Sequence[str], room: float) -> float:
    """Adds a legend above the chart, in as many columns as `room` inches hold, and returns its height."""
    if not any(names):
        return 0
    texts = [shortened(name, min(_LONGEST_NAME, int((room - 0.4) * _LETTERS_AN_INCH))) for name in names]
    for columns in range(min(len(texts), _MOST_COLUMNS), 0, -1):
        legend = axes.legend(axes.lines[: len(texts)], texts, loc="lower center", ncols=columns, fontsize=7.5)
        width, height = _inches(legend)
        if width <= room + _RIGHT:
            break
    return height


def _look_of(mark: Mark, looks: Mapping[str, Look] | None) -> Look:
    """What happened in one group alone has that group's colour."""
    colour = {"color": looks[mark.groups[0]]["color"]} if looks and len(mark.groups) == 1 else {}
    return _MARK_LOOKS[mark.kind] | colour | {"linewidth": 0.8}


def _draw_marks(axes: Axes, marks: Sequence[Mark], looks: Mapping[str, Look] | None) -> None:
    if not marks:
        return
    low, mark_looks = 0 if len(marks) <= _FEW_MARKS else 0.92, [_look_of(mark, looks) for mark in marks]
    styles = {f"{name}s": [look[name] for look in mark_looks] for name in mark_looks[0]}
    lines = LineCollection([[(mark.x, low), (mark.x, 1)] for mark in marks], zorder=1.8, **styles)
    lines.set_transform(axes.get_xaxis_transform())
    axes.add_collection(lines, autolim=False)
    axes.update_datalim([(mark.x, 0) for mark in marks], updatey=False)


def _listed(marks: Sequence[Mark]) -> list[Mark]:
    """The marks that get a number, which are the latest of those that have a text."""
    return [mark for mark in marks if mark.text][-_FEW_MARKS:]


def _number_marks(all_axes: Sequence[Axes], marks: Sequence[Mark], room: float) -> None:
    """Above each chart. Marks that are too close for a number each share a range, such as 2-4."""
    all_axes[0].autoscale_view(scaley=False)
    least_gap = float(np.ptp(all_axes[0].get_xlim())) * 0.25 / room
    crowds: list[tuple[float, list[int]]] = []
    for number, mark in enumerate(_listed(marks), 1):
        if not crowds or mark.x - crowds[-1][0] >= least_gap:
            crowds.append((mark.x, []))
        crowds[-1][1].append(number)
    for axes in all_axes:
        for x, (first, *others) in crowds:
            text = f"{first}-{others[-1]}" if others else str(first)
            axes.text(x, 1, text, transform=axes.get_xaxis_transform(), ha="center", va="bottom", fontsize=7)


def _marks_in_words(marks: Sequence[Mark], looks: Mapping[str, Look] | None, unit: str) -> list[tuple[Look, str]]:
    entries = [(_MARK_LOOKS["resume"] | {"linewidth": 0.8}, "resumed")] * any(not mark.text for mark in marks)
    listed = _listed(marks)
    if earlier := sum(bool(mark.text) for mark in marks) - len(listed):
        entries.append((_NO_LINE, f"Earlier edits and stages, which have no number: {earlier:,}"))
    for number, mark in enumerate(listed, 1):
        when = f"{'Changed at' if mark.kind == 'edit' else 'From'} {_short_number(mark.x, 3)} {unit}"
        entries.append((_look_of(mark, looks), f"{number}. {when}: {mark.text}"))
    return entries


def _add_key(figure: Figure, entries: Sequence[tuple[Look, str]]) -> Legend | None:
    """The legend of the whole plot, below its charts."""
    if not entries:
        return None
    lines = [Line2D([], [], **look) for look, _ in entries]
    room = figure.get_figwidth() - 0.2
    letters = int((room - 0.6) * _LETTERS_AN_INCH * 1.2)
    while True:  # Some letters are much wider than others.
        texts = [textwrap.fill(shortened(text, _LONGEST_LABEL), letters) for _, text in entries]
        legend = figure.legend(lines, texts, loc="lower center", borderaxespad=0.3)
        if _inches(legend)[0] <= room or letters <= _LETTERS_AN_INCH:
            return legend
        legend.remove()
        letters = int(letters * 0.8)


def _looks(labels: Sequence[str]) -> dict[str, Look]:
    dashes = ("-", "--", ":", "-.")
    return {label: {"color": f"C{n % 10}", "linestyle": dashes[n // 10 % 4]} for n, label in enumerate(labels)}


def _tick(value: float, _position: int, span: float = 0) -> str:
    """:param span: That of the axis, beside which the tick at 0 may have a rounding error."""
    if abs(value) < 1e-9 * span:
        return "0"
    return f"{value:g}" if span and max(span, abs(value)) < 1e4 else _short_number(value, 6)


def _short_number(value: float, digits: int) -> str:
    value = float(f"{value:.{digits}g}")
    letter = next((letter for letter, multiple in _MULTIPLES.items() if abs(value) >= multiple), "")
    return f"{value / _MULTIPLES.get(letter, 1):g}{letter}"
