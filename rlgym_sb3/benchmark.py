"""Play a zoo's agents, and write their cards and its leaderboard."""

import argparse
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.installation import is_checkout, shipped_folder
from rlgym_sb3.common.trust import trusting
from rlgym_sb3.tools.cli.running import run_command, whole_number
from rlgym_sb3.tools.cli.training_flags import SEVERAL, Location


def benchmark(
    *names: str,
    add: Sequence[Location] | Location = (),
    replace: bool = False,
    log_dir: Location | None = None,
    duels: int = 400,
    episodes: int = 1000,
    physics: str = "rlgym",
    seed: int = 0,
    trust: bool = False,
) -> Path:
    """Play as the command does, and return the leaderboard's file. The arguments are the command's flags."""
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.tools.zoo.card import names_in
    from rlgym_sb3.tools.zoo.evaluation import judge
    from rlgym_sb3.tools.zoo.folder import LEADERBOARD_FILE, ZooFolder

    if log_dir is None and not is_checkout():
        raise UsageError("the installed zoo is not yours to change: name a folder for your own with --log-dir")
    zoo = shipped_folder("zoo") if log_dir is None else Path(log_dir).expanduser()
    sources, known = [add] if isinstance(add, str | PathLike) else add, names_in(zoo)
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"{zoo}: {unknown_name('agent', unknown[0], known)}")
    if not known and not sources:
        raise UsageError(f"{zoo} has no agent with a card. Give it one with --add RUN.")
    keeper = ZooFolder(zoo, partial(judge, duels=duels, episodes=episodes, physics=physics, seed=seed))
    with trusting(trust):
        for name, notice in keeper.add([Path(source).expanduser() for source in sources], replace):
            print(f"Added {name}. {notice}")
        for name in names if names or sources else known:
            keeper.judge_again(name)
            print(f"Played {name}")
    return zoo / LEADERBOARD_FILE


def _run(names: Sequence[str] = (), **arguments: Any) -> None:
    print(f"The leaderboard is {benchmark(*names, **arguments)}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3 benchmark", description=__doc__, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("names", nargs="*", help="the agents to play again (default: all, or none with --add)")
    add("--add", **SEVERAL, metavar="RUN", help="runs whose agents join the zoo; a checkpoint joins as a snapshot")
    add("--replace", action="store_true", help="let --add set aside an agent of the same name")
    add("--log-dir", help="the zoo's folder (default: the checkout's zoo/)")
    add("--duels", type=whole_number, help="against each scripted bot (default: 400)")
    add("--episodes", type=whole_number, help="of a drill or a Gymnasium env (default: 1000)")
    add("--physics", choices=("rust", "rlgym"), help="whose engine plays the duels (default: rlgym)")
    add("--seed", type=whole_number, help="the random seed (default: 0)")
    add("--trust", action="store_true", help="let agents from elsewhere run the code that they bring")
    run_command(parser, _run, argv)


if __name__ == "__main__":
    main()
