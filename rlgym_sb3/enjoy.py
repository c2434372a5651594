"""Watch an agent or a bot play, or record it."""

import argparse
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Annotated, Any

from rlgym_sb3.common import validation
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.trust import trusting
from rlgym_sb3.tools.cli.flags import USUAL_ALGO, USUAL_ENV, Location, as_arguments, parser_of
from rlgym_sb3.tools.cli.running import run_command, whole_number
from rlgym_sb3.training.config.values import Flag, Section

_USUAL_SECONDS = 60


def enjoy(
    agent: Any = None,
    opponent: Any = None,
    *,
    algo: Annotated[str | None, Flag(Section.PLAYERS)] = None,
    env: Annotated[Any, Flag(Section.GAME)] = None,
    folder: Annotated[Location | None, Flag(Section.PLAYERS, alias="-f")] = None,
    exp_id: Annotated[int, Flag(Section.PLAYERS)] = 0,
    load_best: Annotated[bool, Flag(Section.PLAYERS)] = False,
    load_checkpoint: Annotated[int | None, Flag(Section.PLAYERS, "STEPS")] = None,
    load_last_checkpoint: Annotated[bool, Flag(Section.PLAYERS)] = False,
    follow: Annotated[bool, Flag(Section.PLAYERS)] = False,
    env_kwargs: Annotated[Mapping[str, Any] | None, Flag(Section.GAME)] = None,
    as_trained: Annotated[bool, Flag(Section.GAME)] = False,
    gym_packages: Annotated[Sequence[str], Flag(Section.GAME, "MODULE")] = (),
    seconds: Annotated[float | None, Flag(Section.GAME)] = None,
    n_timesteps: Annotated[int | None, Flag(Section.GAME, "STEPS", "-n")] = None,
    video: Annotated[Location | None, Flag(Section.DISPLAY, "FILE")] = None,
    rlviser: Annotated[bool, Flag(Section.DISPLAY)] = False,
    no_render: Annotated[bool, Flag(Section.DISPLAY)] = False,
    panel: Annotated[bool, Flag(Section.DISPLAY)] = False,
    reward_log: Annotated[Location | None, Flag(Section.DISPLAY, "FOLDER")] = None,
    deterministic: Annotated[bool | None, Flag(Section.PLAYERS)] = None,
    seed: Annotated[int | None, Flag(Section.GAME)] = None,
    trust: Annotated[bool, Flag(Section.PLAYERS)] = False,
    verbose: Annotated[int, Flag(Section.DISPLAY)] = 1,
) -> dict[str, Any]:
    """Watch an agent or a bot play in a window, or record it.

    :param agent: The blue player: a zoo name, run, checkpoint, agent, built-in or public bot, `file.py:bot` or, in
        Python, a bot.
    :param opponent: The orange player. By default it is the agent again.
    :param algo: With `env` and no agent, this finds a run as rl-zoo does. By default it is `ppo`.
    :param env: A task, `file.py:factory` or a Gymnasium id. By default it is the agent's own.
    :param folder: The folder in which to find the run. By default it is `logs`, and then the zoo.
    :param exp_id: The number of the run to find. By default it is the latest.
    :param load_best: Whether to play the run's best model.
    :param load_checkpoint: The step count of the run's checkpoint to play.
    :param load_last_checkpoint: Whether to play the run's latest checkpoint.
    :param follow: Whether to change to each new checkpoint of a run that is training.
    :param env_kwargs: Changes to the env, such as its `team_size`.
    :param as_trained: Whether a task keeps its own starts and ends, in place of kickoffs and goals.
    :param gym_packages: Modules to import, which register Gymnasium envs.
    :param seconds: The length of the play. By default it lasts until the viewer is closed, or 60 without a viewer.
    :param n_timesteps: The most steps that each car plays.
    :param video: An `.mp4` or `.gif` file to record into, in place of the window.
    :param rlviser: Whether to show the play in RLViser, in place of the window.
    :param no_render: Whether to show nothing, and only sum the play up.
    :param panel: Whether to chart the critic's value and each reward term beside the pitch.
    :param reward_log: A folder in which to write each episode's return.
    :param deterministic: Whether an agent takes its best action or samples one. By default it does as it was saved.
    :param seed: The random seed. By default it is a new one.
    :param trust: Whether an agent from elsewhere, and its run's env, may run their code.
    :param verbose: With 0, only warnings and errors are printed.
    :return: The `seconds`, `steps`, `episodes`, `mean_return` and `success_rate` of the play and, with two teams, the
        `players` and their `goals`.
    """
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.game.rendering.video import frames_a_second
    from rlgym_sb3.game.rendering.window import require_display

    if video is not None and rlviser:
        raise UsageError("--video records the built-in renderer, and --rlviser shows another: give only one")
    viewer = "rlviser" if rlviser else None if no_render else "window"
    screen = viewer if video is None else Path(video).expanduser()
    if isinstance(screen, Path):
        frames_a_second(screen)
    elif screen == "window":
        require_display("A window")
    if panel and screen in (None, "rlviser"):
        raise UsageError("--panel needs the built-in window or --video")
    steps = validation.whole_number("-n", n_timesteps, least=1) or math.inf
    if seconds is None:
        seconds = math.inf if isinstance(screen, str) or n_timesteps else _USUAL_SECONDS
    elif not isinstance(seconds, Real) or not float(seconds) > 0:
        raise UsageError(f"--seconds must be above 0, not {seconds!r}")
    asked = ["best"] * bool(load_best) + ["last"] * bool(load_last_checkpoint)
    checkpoint, *others = [*asked, *[load_checkpoint] * (load_checkpoint is not None)] or [None]
    if others or (follow and checkpoint not in (None, "last")):
        raise UsageError("give only one of --load-best, --load-checkpoint, --load-last-checkpoint and --follow")
    if agent is not None and (algo or folder or exp_id):
        raise UsageError("--algo, --folder and --exp-id find a run, and one is named already")
    seed = validation.whole_number("the seed", None if seed == -1 else seed, least=0)

    from rlgym_sb3.agents.name_resolution import numbered_run, path_of, resolve
    from rlgym_sb3.tools.watching import CheckpointWatcher, EnvChoice, load_with_caption, logging_returns, show
    from rlgym_sb3.training.env_names import import_packages, resolve_env

    import_packages(list(gym_packages))
    named = resolve_env(os.fspath(env)) if isinstance(env, str | os.PathLike) else None
    source, env_id = (named.source, named.env_id) if named else (env, None)
    if agent is None:
        parent = Path(folder) if folder else None
        needs_a_run = folder or exp_id or follow or checkpoint is not None
        agent = numbered_run(parent, algo or USUAL_ALGO, env_id or USUAL_ENV, exp_id, or_in_the_zoo=not needs_a_run)
    if checkpoint is not None and (model := resolve(agent, checkpoint)):
        agent = model.path
    say = print if verbose else lambda _: None
    load = partial(load_with_caption, deterministic=deterministic, env=source)
    with trusting(trust):
        blue, orange, path = load(agent), None if opponent is None else load(opponent), path_of(agent)
        watcher = CheckpointWatcher(blue, path, load, say) if follow else None
        choice = EnvChoice(blue, orange, path, source, env_id, env_kwargs or {}, as_trained, panel, seed)
        with closing(choice.open(is_drawn=screen is not None)) as playback:
            frame_times = partial(playback.frame_times, seconds=seconds, steps=steps)
            times = partial(watcher.follow, playback, frame_times) if watcher else frame_times
            with logging_returns(playback, Path(reward_log).expanduser(), say) if reward_log else nullcontext():
                show(playback, times, screen, blue.name)
            summary = playback.summary()
    say(_in_words(summary) + (f"\nWrote {screen}" if video else ""))
    return summary


def _in_words(summary: Mapping[str, Any]) -> str:
    parts = [f"{summary['seconds']:,.0f} seconds of play"]
    if "goals" in summary:
        parts.append("{0} {2} - {3} {1}".format(*(f"[{name}]" for name in summary["players"]), *summary["goals"]))
    elif summary["episodes"]:
        parts.append(f"{summary['episodes']:,} episodes with a mean return of {summary['mean_return']:,.2f}")
    if summary["success_rate"] is not None:
        parts.append(f"{summary['success_rate']:.0%} success")
    return "; ".join(parts)


def _run(against: str | None = None, num_threads: int = 1, **arguments: Any) -> None:
    if against is not None and arguments.setdefault("opponent", against) != against:
        raise UsageError("there are two opponents: give only one")
    # A few cars' decisions gain nothing from more, and torch's idle threads would spin on ffmpeg's core.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, num_threads)))
    ignored = ("n_envs", "custom_objects", "device", "norm_reward")
    enjoy(**{key: value for key, value in as_arguments(arguments).items() if key not in ignored})


def main(argv: Sequence[str] | None = None) -> None:
    parser = parser_of(enjoy, "enjoy")
    add = parser.add_argument
    add("--opponent", dest="against", metavar="OPPONENT", help="The orange player, where flags find the agent.")
    for name in ("--n-envs", "--num-threads"):
        add(name, type=whole_number, help=argparse.SUPPRESS)
    for names in (["--custom-objects"], ["--norm-reward"], ["-P", "--progress"]):
        add(*names, action="store_true", help=argparse.SUPPRESS)
    add("--device", help=argparse.SUPPRESS)
    run_command(parser, _run, argv)


if __name__ == "__main__":
    main()
