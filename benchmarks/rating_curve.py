"""Rates a 1v1 run at each doubling of its steps, and draws the ratings against CPU hours beside the public bots'."""

import argparse
import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.figures import save_figure
from benchmarks.trainings import trained_agent
from rlgym_sb3.agents.public_bots.names import PUBLIC_BOTS
from rlgym_sb3.agents.storage.checkpoints import checkpoints_in
from rlgym_sb3.envs.load_agent import load_agent
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.tools.zoo.folder import origin_of
from rlgym_sb3.training.evaluation.scale import rungs

# A checkpoint comes a little after its round number of steps.
NEARLY_DOUBLE = 1.95


class Point(NamedTuple):
    steps: int
    cpu_hours: float
    rating: float
    interval: tuple[float, float]


def doublings(run: Path) -> list[Path]:
    """Of the run's milestones. Its last checkpoint follows them."""
    chosen, (last_steps, last) = dict[int, Path](), checkpoints_in(run)[-1]
    for steps, file in checkpoints_in(run / "milestones"):
        if NEARLY_DOUBLE * max(chosen, default=0) < steps < last_steps:
            chosen[steps] = file
    return [*chosen.values(), last]


def measure(checkpoint: Path, temperature: float, cores: int) -> Point:
    agent = trained_agent(checkpoint)
    agent.policy = dataclasses.replace(agent.policy, temperature=temperature)
    rating = evaluate(agent, rate=True)["ratings"][agent.name]
    seconds = origin_of(checkpoint, agent)[1].seconds
    assert seconds is not None
    return Point(agent.steps, cores * seconds / 3600, rating["mu"], rating["interval"])


def draw(points: list[Point], path: Path) -> None:
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    _, hours, ratings, intervals = map(np.array, zip(*points, strict=True))
    axes.errorbar(hours, ratings, abs(intervals.T - ratings), marker="o", markersize=4, color="#14477d")
    for bot in PUBLIC_BOTS:
        axes.axhline(level := rungs()[bot].rating, color="#e08214", linewidth=1, linestyle="--")
        place = ("axes fraction", "data")
        axes.annotate(bot.title(), (0.01, level), (0, 3), xycoords=place, textcoords="offset points")
    axes.set(xscale="log", xlabel="CPU hours of training", ylabel="rating")
    axes.set_xticks(hours, [f"{each:.2g}" for each in hours])
    axes.minorticks_off()
    save_figure(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--cores", type=int, default=2, help="those that the run had")
    parser.add_argument("--output", type=Path, default=Path("docs/time_to_skill.svg"))
    arguments = parser.parse_args()
    load_agent("nexto")  # Without the public bots, a high rating would be rough.
    checkpoints = doublings(arguments.run)
    temperature = trained_agent(checkpoints[-1]).policy.temperature  # It has no part in training, so all can share it.
    print("| Steps | CPU hours | Rating |\n" + "| --- " * 3 + "|")
    points = []
    for checkpoint in checkpoints:
        points.append(point := measure(checkpoint, temperature, arguments.cores))
        rated = "{:.0f} ({:.0f} to {:.0f})".format(point.rating, *point.interval)
        print(f"| {point.steps / 1e6:.0f} million | {point.cpu_hours:.2f} | {rated} |", flush=True)
    draw(points, arguments.output)


if __name__ == "__main__":
    main()
