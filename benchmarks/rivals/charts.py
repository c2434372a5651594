"""Draws the figures for the docs."""

import statistics
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.figures import save_figure
from benchmarks.measuring import median_ratio
from benchmarks.rivals.contenders import CONTENDERS, RIVAL, STOCK_ALIKE
from benchmarks.rivals.learning import Curves

_COLOURS = {"pipes": "#9e9e9e", RIVAL: "#e08214", "python": "#4393c3", "drop-ins": "#4393c3"}
_NATIVE_COLOUR = "#14477d"


def draw_speeds(speeds: dict[str, dict[str, Any]], path: Path) -> None:
    """A panel for each job, and a bar for each contender: its median, with a line from its least to its most."""
    names = [name for name in CONTENDERS if name != STOCK_ALIKE and any(name in own for own in speeds.values())]
    figure = Figure((2.2 + 2.8 * len(speeds), 0.9 + 0.33 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(speeds), sharey=True, squeeze=False)[0]
    for axes, (job, entries) in zip(panels, speeds.items(), strict=True):
        for row, name in enumerate(names):
            if name not in entries:
                continue
            own = [speed / 1000 for speed in entries[name]["speeds"]]
            axes.barh(row, statistics.median(own), 0.7, color=_COLOURS.get(name, _NATIVE_COLOUR))
            axes.plot([min(own), max(own)], [row, row], color="black", linewidth=1)
            text = f"{statistics.median(own):.1f}"
            if RIVAL in entries and name != RIVAL:
                text += f" ({median_ratio(entries[name]['speeds'], entries[RIVAL]['speeds']):.2f}x)"
            axes.annotate(text, (max(own), row), (4, 0), textcoords="offset points", va="center", fontsize=9)
        axes.set(title=job, xlabel="thousand steps a second", xlim=(0, 1.5 * axes.get_xlim()[1]))
        axes.set_yticks(range(len(names)), [CONTENDERS[name].label for name in names])
    panels[0].invert_yaxis()
    save_figure(figure, path)


def draw_learning(curves: Curves, path: Path) -> None:
    figure = Figure((8, 2.8), layout="constrained")
    measures = [("reward", 1, "a step's mean reward"), ("touches", 1000, "touches in 1,000 steps")]
    for axes, (key, scale, title) in zip(figure.subplots(1, 2), measures, strict=True):
        for name, seeds in curves.items():
            for index, stretches in enumerate(seeds.values()):
                steps, means = zip(*((own["steps"] / 1e6, scale * own[key]) for own in stretches), strict=True)
                label = None if index else RIVAL if name == RIVAL else "rlgym_sb3.PPO"
                axes.plot(steps, means, marker=".", color=_COLOURS[name], label=label)
        axes.set(title=title, xlabel="million steps")
    figure.axes[0].legend(frameon=False)
    save_figure(figure, path)
