"""Prints the figures as Markdown tables, and says which targets they bear on."""

import statistics
from collections.abc import Iterator
from typing import Any

from benchmarks.measuring import Target, median_ratio
from benchmarks.rivals.contenders import CONTENDERS, RIVAL, STOCK_ALIKE
from benchmarks.rivals.jobs import Settings
from benchmarks.rivals.learning import Curves

_TIMES_THE_RIVAL: dict[str, float] = {"python": 2, "drop-ins": 3, "task-stock": 5, "task": 7}
_TIMES_STOCK_PPO = 1.4
_SHARE_OF_THE_CEILING = 0.85
_TIMES_THE_WORKERS = 10
_MOST_CORES_WHILE_PAUSED = 0.02


def print_job(name: str, figures: dict[str, Any]) -> None:
    print(f"\n## {name}: {figures['machine']}, device {figures['job']['device']}")
    if "speed" in figures or "memory" in figures:
        _print_contenders(figures.get("speed", {}), figures.get("memory", {}))
    if bound := figures.get("bound"):
        flop = bound["flop_a_step"]
        rows = [[kind, f"{rate:,.0f}", f"{rate * 1e9 / flop:,.0f}"] for kind, rate in bound["gflops"].items()]
        _print_table(["matrix product", "GFLOP/s", f"bound in steps a second, at {flop / 1e6:.2f} MFLOP"], rows)
    if collection := figures.get("collection"):
        rows = [[kind, _with_spread(speeds, ",.0f")] for kind, speeds in collection.items()]
        _print_table(["collection alone", "steps a second"], rows)


def print_learning(curves: Curves) -> None:
    print("\n## learning: a step's mean reward / touches in 1,000 steps")
    columns = {
        f"{name}, seed {seed}": {int(stretch["steps"]): stretch for stretch in stretches}
        for name, seeds in curves.items()
        for seed, stretches in seeds.items()
    }
    rows = [
        [f"{end:,}"]
        + [
            f"{own[end]['reward']:.4f} / {1000 * own[end]['touches']:.2f}" if end in own else ""
            for own in columns.values()
        ]
        for end in sorted(set().union(*columns.values()))
    ]
    _print_table(["up to step", *columns], rows)


def targets_of(name: str, figures: dict[str, Any]) -> Iterator[Target]:
    """Ratios have targets on the reference job only, and only where both sides have run."""
    entries = figures.get("speed", {})
    speeds = {key: entry["speeds"] for key, entry in entries.items()}
    if figures["job"]["env"] == "quickstart":
        pairs = [(key, RIVAL, times) for key, times in _TIMES_THE_RIVAL.items()]
        for stock in ("task-stock", STOCK_ALIKE):
            if {"task", stock} <= entries.keys() and entries["task"]["settings"] == entries[stock]["settings"]:
                pairs.append(("task", stock, _TIMES_STOCK_PPO))
        for ours, other, times in pairs:
            if {ours, other} <= speeds.keys():
                yield Target(f"{name}: {ours} / {other}", median_ratio(speeds[ours], speeds[other]), ">=", times)
        if collection := figures.get("collection"):
            ratio = median_ratio(collection["native"], collection["workers"])
            yield Target(f"{name}: native collection / workers", ratio, ">=", _TIMES_THE_WORKERS)
            if "task" in speeds and (bound := figures.get("bound")):
                rate = max(rate for kind, rate in bound["gflops"].items() if "float32" in kind)
                seconds = bound["flop_a_step"] / rate / 1e9 + 1 / statistics.median(collection["native"])
                ratio = statistics.median(speeds["task"]) * seconds
                yield Target(f"{name}: task / the ceiling of products and env", ratio, ">=", _SHARE_OF_THE_CEILING)
    if entries:
        busiest = max(entry["cores_while_paused"] for entry in entries.values())
        yield Target(f"{name}: most cores used by a paused contender", busiest, "<", _MOST_CORES_WHILE_PAUSED)


def _print_contenders(speed: dict[str, Any], memory: dict[str, Any]) -> None:
    rows = []
    for name, contender in CONTENDERS.items():
        if not (entry := speed.get(name) or memory.get(name)):
            continue
        speeds = ratios = megabytes = ""
        if name in speed:
            speeds = _with_spread(entry["speeds"], ",.0f")
            if RIVAL in speed and name != RIVAL:
                ratios = _with_spread([a / b for a, b in zip(entry["speeds"], speed[RIVAL]["speeds"], strict=True)])
        if name in memory and memory[name]["settings"] == entry["settings"]:
            megabytes = f"{memory[name]['megabytes']:,.0f}"
        rows.append([contender.label, speeds, ratios, megabytes, _described(Settings(**entry["settings"]))])
    _print_table(["contender", "steps a second (least to most)", f"times {RIVAL}", "peak MB", "settings"], rows)


def _described(settings: Settings) -> str:
    usual = Settings._field_defaults
    return ", ".join(f"{key}={value}" for key, value in settings._asdict().items() if value != usual.get(key))


def _with_spread(values: list[float], form: str = ".2f") -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def _print_table(heads: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    print()
    for row in (heads, ["-" * width for width in widths], *rows):
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|")
