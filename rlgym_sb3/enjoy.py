"""Watch an agent or a bot play, or record it."""

import argparse
import math
import os
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.cli.running import add_sampling_flags, number, run_command, whole_number
from rlgym_sb3.tools.cli.training_flags import (
    PAIRS,
    USUAL_ALGO,
    USUAL_ENV,
    Location,
    add_gym_packages_flag,
    as_arguments,
)

_USUAL_SECONDS = 60


def enjoy(
    agent: Any = None,
    opponent: Any = None,
    *,
    algo: str | None = None,
    env: Any = None,
    folder: Location | None = None,
    exp_id: int = 0,
    load_best: bool = False,
    load_checkpoint: int | None = None,
    load_last_checkpoint: bool = False,
    follow: bool = False,
    env_kwargs: Mapping[str, Any] | None = None,
    as_trained: bool = False,
    gym_packages: Sequence[str] = (),
    seconds: float | None = None,
    n_timesteps: int | None = None,
    video: Location | None = None,
    rlviser: bool = False,
    no_render: bool = False,
    panel: bool = False,
    reward_log: Location | None = None,
    deterministic: bool | None = None,
    seed: int | None = None,
    trust: bool = False,
    verbose: int = 1,
) -> dict[str, Any]:
    """Play as the command does, and return what it sums up. The arguments are the command's flags."""
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.common import validation
    from rlgym_sb3.game.rendering.video import frames_a_second
    from rlgym_sb3.game.rendering.window import require_display

    if video is not None and rlviser:
        raise UsageError("--video records the built-in renderer, and --rlviser shows another: give only one")
    screen = (
        Path(video).expanduser() if video is not None else "rlviser" if rlviser else None if no_render else "window"
    )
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

    from rlgym_sb3.agents.name_resolution import numbered_run
    from rlgym_sb3.common.trust import trusting
    from rlgym_sb3.tools.watching.viewing import Viewing
    from rlgym_sb3.training.env_names import import_packages, resolve_env

    import_packages(list(gym_packages))
    named = resolve_env(os.fspath(env)) if isinstance(env, str | os.PathLike) else None
    source = named.source if named else env
    if agent is None:
        agent = numbered_run(
            Path(folder) if folder else None,
            algo or USUAL_ALGO,
            named.env_id if named else USUAL_ENV,
            exp_id,
            or_in_the_zoo=not (folder or exp_id or follow) and checkpoint is None,
        )
    say = print if verbose else lambda _: None
    with trusting(trust):
        viewing = Viewing.of(
            agent,
            opponent,
            source,
            checkpoint,
            follow,
            deterministic,
            env_id=named and named.env_id,
            env_kwargs=env_kwargs or {},
            as_trained=as_trained,
            has_panel=panel,
            is_drawn=screen is not None,
            seed=seed,
        )
        summary = viewing.play(screen, seconds, steps, say, Path(reward_log).expanduser() if reward_log else None)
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
    # A few cars' decisions gain nothing from more, and torch's ignored threads would spin on ffmpeg's core.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, num_threads)))
    ignored = ("n_envs", "custom_objects", "device", "norm_reward")
    enjoy(**{key: value for key, value in as_arguments(arguments).items() if key not in ignored})


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3 enjoy", description=__doc__, argument_default=argparse.SUPPRESS)
    add = parser.add_argument_group("who plays").add_argument
    add("agent", nargs="?", help="a zoo name, run, checkpoint, agent, built-in bot or file.py:bot; it plays blue")
    add("against", nargs="?", metavar="opponent", help="likewise, for orange (default: the agent again)")
    add("--opponent", help="the same, where the flags below find the agent")
    add("--algo", help=f"with --env and no agent: finds a run, as in rl-zoo (default: {USUAL_ALGO})")
    add("-f", "--folder", help="where those runs are (default: logs, and then the zoo)")
    add("--exp-id", type=whole_number, help="the run's number (default: the latest)")
    add("--load-best", action="store_true", help="the run's best model")
    add("--load-checkpoint", type=whole_number, metavar="STEPS", help="its checkpoint at these steps")
    add("--load-last-checkpoint", action="store_true", help="its latest checkpoint")
    add("--follow", action="store_true", help="change to each new checkpoint of a run that is training")
    add_sampling_flags(parser)
    add("--trust", action="store_true", help="let an agent, and its run's env, run their code")

    add = parser.add_argument_group("what is played").add_argument
    add("--env", help="a task, file.py:factory or Gymnasium id (default: the agent's own)")
    add("--env-kwargs", **PAIRS, help="changes to it, such as team_size:2")
    add("--as-trained", action="store_true", help="keep a task's own starts and ends, in place of kickoffs and goals")
    add_gym_packages_flag(add)
    add("--seconds", type=number, help=f"of play (default: until closed, or {_USUAL_SECONDS} without a viewer)")
    add("-n", "--n-timesteps", type=whole_number, metavar="STEPS", help="the steps of each car, as a limit")
    add("--seed", type=whole_number, help="the random seed (default: a new one)")

    add = parser.add_argument_group("how it is shown (default: in a window)").add_argument
    add("--video", metavar="FILE", help="record an .mp4 or a .gif")
    add("--rlviser", action="store_true", help="in RLViser")
    add("--no-render", action="store_true", help="only sum it up")
    add("--panel", action="store_true", help="chart the critic's value and each reward term beside the pitch")
    add("--reward-log", metavar="FOLDER", help="write each episode's return there")
    add("--verbose", type=whole_number, help="0 prints only warnings and errors")
    for name in ("--n-envs", "--num-threads"):
        add(name, type=whole_number, help=argparse.SUPPRESS)
    for names in (["--custom-objects"], ["--norm-reward"], ["-P", "--progress"]):
        add(*names, action="store_true", help=argparse.SUPPRESS)
    add("--device", help=argparse.SUPPRESS)
    run_command(parser, _run, argv)


if __name__ == "__main__":
    main()
