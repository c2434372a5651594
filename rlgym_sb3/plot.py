"""Draw the learning curves of one run or many."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.cli.flags import SEVERAL, Location, parser_of
from rlgym_sb3.tools.cli.running import run_command

_MOST_POINTS = 100_000
_MOST_INCHES = 100


def plot(
    *runs: Location,
    output: Location = "plot.png",
    x_axis: Literal["steps", "time"] = "steps",
    y_axis: Sequence[str] | str = (),
    algo: str | None = None,
    env: str | None = None,
    labels: Sequence[str] = (),
    each: bool = False,
    max_timesteps: int | None = None,
    points: int = 300,
    figsize: tuple[float, float] | None = None,
) -> Path:
    """Draw the learning curves of one run or many.

    :param runs: Runs, or folders of runs. By default it is `logs`.
    :param output: The picture's file, whose name ends in `.png` or `.svg`.
    :param x_axis: What the curves are drawn against.
    :param y_axis: The charts: `reward`, `success`, `length`, `rating`, `opponents`, `learning`, `play`, `eval_play`,
        `terms`, `metrics`, `speed`, a learning figure such as `entropy`, or keys of the log such as `train/*`.
    :param algo: Only the runs of this algorithm are drawn.
    :param env: Only the runs on this env are drawn.
    :param labels: A label for each run or folder. Those with the same label form a band.
    :param each: Whether each run gets a line, in place of a band for the seeds of one experiment.
    :param max_timesteps: What was logged after this many steps is left out.
    :param points: The points of a curve, each of which is a mean. Fewer make it smoother.
    :param figsize: The picture's width and height, in inches.
    :return: The picture's file.
    """
    # Imported here so that --help and a mistyped flag need not wait for Matplotlib.
    from rlgym_sb3.common import validation
    from rlgym_sb3.tools.plotting.charts import read_charts
    from rlgym_sb3.tools.plotting.figure import draw
    from rlgym_sb3.tools.plotting.runs import Run, grouped, runs_in

    file = Path(output).expanduser()
    if file.suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"a plot's name ends in .png or .svg, unlike {file.name!r}")
    if file.is_dir():
        raise UsageError(f"{file} is a folder")
    if x_axis not in ("steps", "time"):
        raise UsageError(f"the x axis is steps or time, not {x_axis!r}")
    if figsize is not None and (len(figsize) != 2 or not all(1 <= side <= _MOST_INCHES for side in figsize)):
        raise UsageError(f"--figsize is a width and a height, each from 1 to {_MOST_INCHES} inches, not {figsize}")
    if (validation.whole_number("--points", points, least=1) or 0) > _MOST_POINTS:
        raise UsageError(f"--points can be at most {_MOST_POINTS:,}, not {points:,}")
    most_steps = validation.whole_number("--max-timesteps", max_timesteps, least=1) or math.inf
    if labels and (each or len(labels) != len(runs or ["logs"])):
        raise UsageError("--labels takes one for each run or folder that is named, and does not go with --each")

    def chosen_in(folder: Location) -> list[Run]:
        found = [run for run in runs_in(Path(folder).expanduser().resolve()) if run.is_of(algo, env)]
        if not found:
            raise UsageError(f"{folder} has no run of {' on '.join(filter(None, (algo, env)))}")
        return found

    by_folder, groups = [chosen_in(folder) for folder in runs or ["logs"]], dict[str, list[Run]]()
    for label, found in zip(labels, by_folder, strict=False):
        groups.setdefault(label, []).extend(found)
    groups = groups or grouped(list({run.path: run for found in by_folder for run in found}.values()), each)
    topics = [y_axis] if isinstance(y_axis, str) else y_axis
    draw(read_charts(groups, topics, x_axis == "time", most_steps, points), x_axis == "time", file, figsize)
    return file


def _run(runs: Sequence[str] = (), exp_folder: Sequence[str] = (), **arguments: Any) -> None:
    print(f"Wrote {plot(*runs, *exp_folder, **arguments)}")


def main(argv: Sequence[str] | None = None) -> None:
    aliases = {"algo": "-a", "env": "-e", "output": "-o", "x_axis": "-x", "y_axis": "-y", "labels": "-l"}
    parser = parser_of(plot, "plot", **aliases, max_timesteps="-max")
    parser.add_argument("-f", "--exp-folder", "--exp-folders", **SEVERAL, help="More runs, as rl-zoo names them.")
    run_command(parser, _run, argv)


if __name__ == "__main__":
    main()
