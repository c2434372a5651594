"""Chooses the charts of a plot, and turns the points of one or several seeds into a line and a band for each."""

import warnings
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.game.records import Array
from rlgym_sb3.tools.plotting.runs import ProgressLog, Run

# The titles and patterns of each name that -y takes. The first three names are rl-zoo's.
TOPICS = {
    "reward": {"episode reward": "rollout/ep_rew_mean", "evaluated reward": "eval/mean_reward"},
    "success": {"success in training": "game/success_rate", "evaluated success": "eval/success_rate"},
    "length": {"episode length": "rollout/ep_len_mean"},
    "rating": {"rating": "eval/rating", "score": "eval/vs_*"},
    "play": {"touches a game-minute": "game/touches_per_minute", "goals a game-minute": "game/goals_per_minute"},
    "terms": {"reward terms": "reward/*"},
    "speed": {"steps a second": "time/*_steps_per_second"},
}
USUAL_TOPICS = ("reward", "success", "rating", "play", "terms", "speed")
_MOST_CHARTS = 48


class Curve(NamedTuple):
    x: Array
    mean: Array
    low: Array
    high: Array


def curve_of(seeds: Sequence[tuple[Array, Array]], n_points: int) -> Curve | None:
    """At each x, it takes the seeds that have got that far. None if no seed has a number."""
    lines = [line for line in (_thinned(x, y, n_points) for x, y in seeds) if len(line[0])]
    if not lines:
        return None
    if all(len(line_x) == 1 for line_x, _ in lines):  # such as each seed's first evaluation, at its own second
        x, y = np.array(lines).swapaxes(0, 1)
        return Curve(x.mean(axis=0), y.mean(axis=0), y.min(axis=0), y.max(axis=0))
    x = np.unique(np.concatenate([line_x for line_x, _ in lines]))
    x = x[np.linspace(0, len(x) - 1, min(len(x), 2 * n_points)).round().astype(int)]
    table = np.array([np.interp(x, *line, left=np.nan, right=np.nan) for line in lines])
    # Seeds begin within a point of each other, and the first alone would put a kink in the mean.
    for row, (line_x, line_y) in zip(table, lines, strict=True):
        gap = line_x[1] - line_x[0] if len(line_x) > 1 else 0
        row[(x < line_x[0]) & (x >= line_x[0] - gap)] = line_y[0]
        row[(x > line_x[-1]) & (x <= line_x[-1] + gap / 2)] = line_y[-1]
    return Curve(x, np.nanmean(table, axis=0), np.nanmin(table, axis=0), np.nanmax(table, axis=0))


def _thinned(x: Array, y: Array, n_points: int) -> tuple[Array, Array]:
    """The means within `n_points` even stretches of x."""
    is_known = np.isfinite(y)
    x, y = x[is_known], y[is_known]
    if not len(x):
        return x, y
    if len(x) > n_points:
        stretch = ((x - x.min()) / (np.ptp(x) or 1) * n_points).astype(int).clip(max=n_points - 1)
    else:
        stretch = np.unique(x, return_inverse=True)[1]
    counts = np.bincount(stretch)
    means = (np.bincount(stretch, values)[counts > 0] / counts[counts > 0] for values in (x, y))
    return next(means), next(means)


class Chart(NamedTuple):
    title: str
    curves: dict[str, Curve]
    """By group, or by key where there is one group."""


class ChartData(NamedTuple):
    charts: list[Chart]
    seeds: dict[str, int]
    """How many runs of each group have been drawn."""


def read_charts(
    groups: Mapping[str, Sequence[Run]], topics: Sequence[str], is_by_time: bool, most_steps: float, n_points: int
) -> ChartData:
    """:param topics: Names of `TOPICS`, or keys of the log, or patterns of them."""
    by_topic = {topic: TOPICS.get(topic, {topic: topic}) for topic in topics or USUAL_TOPICS}
    patterns = {title: pattern for titled in by_topic.values() for title, pattern in titled.items()}
    logs = {
        label: [ProgressLog.read(run.path, lambda key: _matches(key, *patterns.values())) for run in runs]
        for label, runs in groups.items()
    }
    if not any(len(log.steps) for group in logs.values() for log in group):
        first, *others = (run.path for runs in groups.values() for run in runs)
        raise UsageError(f"{first} has logged nothing yet" + (", nor have the others" if others else ""))
    lines: dict[str, list[tuple[Array, dict[str, Array]]]] = {}
    for label, runs in groups.items():
        for run, log in zip(runs, logs[label], strict=True):
            first_step = run.record.first_step if run.record else 0
            x = log.seconds(first_step) if is_by_time else log.steps
            if x is None or not len(x):
                lack = "no speed to tell the time by" if len(log.steps) else "nothing yet"
                warnings.warn(f"{run.path} has logged {lack}, and is left out.", stacklevel=1)
                continue
            kept = log.steps <= most_steps
            columns = {key: column[kept] for key, column in log.without_stubs(first_step).items()}
            lines.setdefault(label, []).append((x[kept], columns))
    keys = list(dict.fromkeys(key for group in logs.values() for log in group for key in log.keys))
    for topic in topics:
        if not any(_matches(key, *by_topic[topic].values()) for key in keys):
            unknown = unknown_name("key", topic, [*keys, *TOPICS])
            raise UsageError(f"these runs have logged no {topic}" if topic in TOPICS else unknown)

    def curves(key: str) -> dict[str, Curve]:
        found = {
            label: curve_of([(x, columns[key]) for x, columns in seeds if key in columns], n_points)
            for label, seeds in lines.items()
        }
        return {label: curve for label, curve in found.items() if curve}

    charts = []
    for title, pattern in patterns.items():
        by_key = {_name(key, pattern): curves(key) for key in keys if _matches(key, pattern)}
        if len(lines) == 1:
            charts.append(
                Chart(title, {name: curve for name, by_group in by_key.items() for curve in by_group.values()})
            )
        else:
            charts += [Chart(f"{title}: {name}" if name else title, by_group) for name, by_group in by_key.items()]
    if not (charts := [chart for chart in charts if chart.curves]):
        raise UsageError("these runs have no numbers to draw yet, within the steps and keys that were asked for")
    if len(charts) > _MOST_CHARTS:
        raise UsageError(f"that makes {len(charts)} charts, and a plot holds {_MOST_CHARTS}: choose some with -y")
    return ChartData(charts, {label: len(seeds) for label, seeds in lines.items()})


def _matches(key: str, *patterns: str) -> bool:
    return any(key == pattern or fnmatchcase(key, pattern) for pattern in patterns)


def _name(key: str, pattern: str) -> str:
    """What the pattern's star stands for."""
    before, _, after = pattern.partition("*")
    return "" if key == pattern else key.removeprefix(before).removesuffix(after.rpartition("*")[2])
