"""Lays the figures of the log out as a table for the console. It is plain ASCII, which every code page has."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len, set_cell_size

from rlgym_sb3.common.printable import printable
from rlgym_sb3.game.play_statistics import STATISTICS
from rlgym_sb3.training.logs.log_files import COLLECTED_KEY, OVERALL_KEY, TIME_KEYS
from rlgym_sb3.training.logs.watched_figures import (
    LEARNING,
    MAIN_STATISTICS,
    TERM_PREFIX,
    TERM_SIZE_PREFIX,
    gained_and_lost,
    learning_figures,
    statistic_label,
)

Figures = Mapping[str, float]

_PROGRESS = {
    COLLECTED_KEY: ("collected steps/s", ",.0f"),
    OVERALL_KEY: ("overall steps/s", ",.0f"),
    "rollout/ep_rew_mean": ("episode reward", ",.2f"),
    "rollout/ep_len_mean": ("episode length", ",.0f"),
    "game/success_rate": ("success", ".0%"),
}
_RESULTS = {
    "eval/success_rate": ("success", ".0%"),
    "eval/mean_reward": ("episode reward", ",.2f"),
    "eval/mean_ep_length": ("episode length", ",.0f"),
    "eval/touches": ("touches a duel", ".1f"),
    "eval/own_goals": ("own goals a duel", ".2f"),
    "eval/champions": ("champions", ".0f"),
}
_RATING, _MARGIN, _SCORE_PREFIX = "eval/rating", "eval/rating_margin", "eval/vs_"
_EVALUATED_STATISTICS = ("possession", "kickoffs_won", *MAIN_STATISTICS)
_USUAL_WIDTH = 24
"""Three such sections fit in 80 columns. Having a least width also keeps them in place from one table to the next."""
_GAP = 3
_USUAL_TABLE_WIDTH = 3 * _USUAL_WIDTH + 2 * _GAP
_MOST_ROWS = 16
_SHORTEST_NAME = 9
_TERM_DECIMALS = 5


class Section(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]]
    """Each is a name and its values."""
    headings: Sequence[str] = ()
    """Of the values, where a row has several."""


def training_sections(figures: Figures) -> list[Section]:
    learning = [
        (LEARNING[name].label, _number(value, LEARNING[name].form)) for name, value in learning_figures(figures).items()
    ]
    return _with_rows(
        Section("Progress", _rows(figures, _PROGRESS)),
        Section("Learning", learning),
        _play("game", MAIN_STATISTICS, figures),
        Section("Reward a step", _term_rows(figures), ("mean", "gained", "lost")),
        Section("Time", _time_rows(figures)),
        _scores("opponents/", figures),
        Section("Metrics", [(name, _number(value)) for name, value in _under("metrics/", figures).items()]),
    )


def evaluation_sections(figures: Figures) -> list[Section]:
    rows = _rows(figures, _RESULTS)
    if _RATING in figures:
        margin = f" +/- {figures[_MARGIN]:,.0f}" if _MARGIN in figures else ""
        rows.insert(0, ("rating", f"{figures[_RATING]:.0f}{margin}"))
    known = {*_RESULTS, _RATING, _MARGIN}
    others = {key: value for key, value in figures.items() if key not in known and not key.startswith(_SCORE_PREFIX)}
    rows += [(name, _number(value)) for name, value in _under("eval/", others).items()]
    scores, play = _scores(_SCORE_PREFIX, figures), _play("eval_game", _EVALUATED_STATISTICS, figures)
    if scores.rows:  # The statistics are those against the last opponent alone.
        play = play._replace(title=f"Play against {scores.rows[-1][0]}")
    return _with_rows(Section("Result", rows), scores, play)


def table(title: str, sections: Sequence[Section], width: int, encoding: str) -> str:
    """The sections side by side, each in the first band of the table that has room for it."""
    bands: list[list[list[str]]] = []
    for section in sections:
        for start in range(0, len(section.rows), _MOST_ROWS):
            rows = [(printable(name, encoding), *values) for name, *values in section.rows[start : start + _MOST_ROWS]]
            block = _block(Section(printable(section.title, encoding), rows, section.headings), width)
            if (band := next((band for band in bands if _width([*band, block]) <= width), None)) is None:
                bands.append(band := [])
            band.append(block)
    heading = f"== {title} ".ljust(min(width, max(_USUAL_TABLE_WIDTH, *map(_width, bands))), "=")
    return "\n".join([heading, *(line for band in bands for line in (*_side_by_side(band), ""))])


def _width(band: Sequence[Sequence[str]]) -> int:
    return sum(cell_len(block[0]) + _GAP for block in band) - _GAP


def _side_by_side(band: Sequence[Sequence[str]]) -> Iterator[str]:
    for row in range(max(map(len, band))):
        cells = (block[row] if row < len(block) else " " * cell_len(block[0]) for block in band)
        yield (" " * _GAP).join(cells).rstrip()


def _block(section: Section, most_width: int) -> list[str]:
    """Lines of one width. Only a name is ever cut short."""
    title, rows, headings = section
    if headings:
        widths = [max(map(len, column)) + 2 for column in zip(headings, *(row[1:] for row in rows), strict=True)]
        values = ["".join(map(str.rjust, row[1:], widths)) for row in rows]
        heading = " ".join(f" {text}".rjust(width - 1, "-") for text, width in zip(headings, widths, strict=True))
    else:
        values, heading = [f" {row[1]}" for row in rows], ""
    names = [_cut(row[0], most_width - len(value)) for row, value in zip(rows, values, strict=True)]
    lines = list(zip(names, values, strict=True))
    title = f"{_cut(title, most_width - 1)} "
    width = max(_USUAL_WIDTH, cell_len(title + heading), *(cell_len(name) + len(value) for name, value in lines))
    return [
        title + "-" * (width - cell_len(title + heading)) + heading,
        *(set_cell_size(name, width - len(value)) + value for name, value in lines),
    ]


def _cut(name: str, width: int) -> str:
    """In the middle, since names such as `Wrapper.Reward_2` can differ at either end."""
    if cell_len(name) <= (width := max(width, _SHORTEST_NAME)):
        return name
    half = (width - 3) // 2
    return f"{set_cell_size(name, half)}...{set_cell_size(name[::-1], half)[::-1]}"


def _time_rows(figures: Figures) -> list[tuple[str, str]]:
    parts = {name: figures[key] for name, key in TIME_KEYS.items() if key in figures}
    return [(name, f"{part / sum(parts.values()):.0%}") for name, part in parts.items()]


def _with_rows(*sections: Section) -> list[Section]:
    return [section for section in sections if section.rows]


def _under(prefix: str, figures: Figures) -> dict[str, float]:
    return {key.removeprefix(prefix): value for key, value in figures.items() if key.startswith(prefix)}


def _rows(figures: Figures, forms: Mapping[str, tuple[str, str]]) -> list[tuple[str, str]]:
    return [(label, format(figures[key], form)) for key, (label, form) in forms.items() if key in figures]


def _play(group: str, names: Sequence[str], figures: Figures) -> Section:
    forms = {f"{group}/{name}": (statistic_label(group, name), STATISTICS[name].form) for name in names}
    return Section("Play", _rows(figures, forms))


def _scores(prefix: str, figures: Figures) -> Section:
    return Section("Score against", [(name, f"{score:.2f}") for name, score in _under(prefix, figures).items()])


def _number(value: float, form: str = ".3g") -> str:
    return format(value, form if abs(value) < 100 else ",.0f" if abs(value) < 1e6 else ".3g")


def _term_rows(figures: Figures) -> list[tuple[str, ...]]:
    means = _under(TERM_PREFIX, figures)
    sizes = [figures.get(TERM_SIZE_PREFIX + name, math.nan) for name in means]
    gained, lost = gained_and_lost(np.array(list(means.values())), np.array(sizes))
    # All have the same decimals, so that a larger term looks larger.
    largest = max(filter(math.isfinite, [1, *gained, *-lost]))
    decimals = max(0, _TERM_DECIMALS - int(math.log10(largest)))
    return [
        (
            name,
            *(_signed(value, decimals) for value in (0 if math.isclose(up, -down, rel_tol=1e-6) else mean, up, down)),
        )
        for (name, mean), up, down in zip(means.items(), gained, lost, strict=True)
    ]


def _signed(value: float, decimals: int) -> str:
    if value == 0:
        return "0"
    return format(value, f"+.{decimals}f" if 10**-decimals <= abs(value) < 1e9 else "+.1e")
