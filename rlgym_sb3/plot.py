"""Draw the learning curves of one run or many."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.cli.running import number, run_command, whole_number
from rlgym_sb3.tools.cli.training_flags import SEVERAL, Location

_USUAL_POINTS = 300
_MOST_POINTS = 100_000
_MOST_INCHES = 100


def plot(
    *runs: Location,
    output: Location = "plot.png",
    x_axis: str = "steps",
    y_axis: str | Sequence[str] = (),
    algo: str | None = None,
    env: str | None = None,
    labels: Sequence[str] = (),
    each: bool = False,
    max_timesteps: int | None = None,
    points: int = _USUAL_POINTS,
    figsize: Sequence[float] | None = None,
) -> Path:
    """Draw as the command does, and return the picture's file. The arguments are the command's flags."""
    # Imported here so that --help and a mistyped flag need not wait for Matplotlib.
    from rlgym_sb3.common import validation
    from rlgym_sb3.tools.plotting.charts import read_charts
    from rlgym_sb3.tools.plotting.figure import draw
    from rlgym_sb3.tools.plotting.groups import Run, grouped, runs_in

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
    for label, runs in zip(labels, by_folder, strict=False):
        groups.setdefault(label, []).extend(runs)
    groups = groups or grouped(list({run.path: run for runs in by_folder for run in runs}.values()), each)
    topics = [y_axis] if isinstance(y_axis, str) else y_axis
    draw(read_charts(groups, topics, x_axis == "time", most_steps, points), x_axis == "time", file, figsize)
    return file


def _run(runs: Sequence[str] = (), exp_folder: Sequence[str] = (), **arguments: object) -> None:
    print(f"Wrote {plot(*runs, *exp_folder, **arguments)}")  # type: ignore[arg-type]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3 plot", description=__doc__, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("runs", nargs="*", help="runs, or folders of runs (default: logs)")
    add("-f", "--exp-folder", "--exp-folders", **SEVERAL, metavar="FOLDER", help="the same, as rl-zoo has it")
    add("-a", "--algo", help="only the runs of this algorithm")
    add("-e", "--env", help="only the runs on this env")
    add("-o", "--output", metavar="FILE", help="a .png or an .svg (default: plot.png)")
    add("-x", "--x-axis", choices=("steps", "time"), help="default: steps")
    topics = "reward, success, length, rating, play, terms, speed"
    add("-y", "--y-axis", **SEVERAL, metavar="KEY", help=f"{topics}, or keys of the log, such as 'train/*'")
    add("-l", "--labels", **SEVERAL, help="one for each run or folder; those with the same label form a band")
    add("--each", action="store_true", help="a line for each run, in place of a band for the seeds of one experiment")
    add("-max", "--max-timesteps", type=whole_number, metavar="STEPS", help="leave out what came later")
    add("--points", type=whole_number, help=f"of a curve, each a mean; fewer are smoother (default: {_USUAL_POINTS})")
    add("--figsize", nargs=2, type=number, metavar=("WIDTH", "HEIGHT"), help="in inches")
    run_command(parser, _run, argv)


if __name__ == "__main__":
    main()
