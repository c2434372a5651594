"""Play a zoo's agents, and write their cards and its leaderboard."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.installation import is_checkout, shipped_folder
from rlgym_sb3.common.trust import trusting
from rlgym_sb3.tools.cli.flags import Location, parser_of
from rlgym_sb3.tools.cli.running import run_command


def benchmark(
    *names: str,
    add: Sequence[Location] | Location = (),
    replace: bool = False,
    log_dir: Location | None = None,
    duels: int = 400,
    episodes: int = 1000,
    physics: Literal["rust", "rlgym"] = "rlgym",
    seed: int = 0,
    trust: bool = False,
) -> Path:
    """Play a zoo's agents, and write their cards and its leaderboard.

    :param names: The agents to play again. By default they are all of them, or none with `add`.
    :param add: Runs whose agents join the zoo. A checkpoint joins as a snapshot.
    :param replace: Whether `add` may set aside an agent of the same name.
    :param log_dir: The zoo's folder. By default it is the checkout's `zoo/`.
    :param duels: The number of duels against each scripted bot, and each public bot that this machine has.
    :param episodes: The number of episodes of a drill or a Gymnasium env.
    :param physics: The engine that plays the duels.
    :param seed: The random seed. By default it is 0.
    :param trust: Whether an agent from elsewhere may run the code that it brings.
    :return: The leaderboard's file.
    """
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.agents.name_resolution import refuse_public_bot
    from rlgym_sb3.tools.zoo.card import names_in
    from rlgym_sb3.tools.zoo.folder import LEADERBOARD_FILE, ZooFolder, judge

    if log_dir is None and not is_checkout():
        raise UsageError("the installed zoo is not yours to change: name a folder for your own with --log-dir")
    zoo = shipped_folder("zoo") if log_dir is None else Path(log_dir).expanduser()
    sources, known = [add] if isinstance(add, str | PathLike) else add, names_in(zoo)
    for source in sources:
        refuse_public_bot(str(source), "added to a zoo")
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"{zoo}: {unknown_name('agent', unknown[0], known)}")
    if not known and not sources:
        raise UsageError(f"{zoo} has no agent with a card. Give it one with --add RUN.")
    folder = ZooFolder(zoo, partial(judge, duels=duels, episodes=episodes, physics=physics, seed=seed))
    with trusting(trust):
        for name, notice in folder.add([Path(source).expanduser() for source in sources], replace):
            print(f"Added {name}. {notice}")
        for name in names if names or sources else known:
            folder.judge_again(name)
            print(f"Played {name}")
    return zoo / LEADERBOARD_FILE


def _run(names: Sequence[str] = (), **arguments: Any) -> None:
    print(f"The leaderboard is {benchmark(*names, **arguments)}")


def main(argv: Sequence[str] | None = None) -> None:
    run_command(parser_of(benchmark, "benchmark"), _run, argv)


if __name__ == "__main__":
    main()
