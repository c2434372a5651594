"""Play agents and bots against each other, or play an agent's drill."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.cli.running import add_sampling_flags, run_command, whole_number

_MOST_PLAYERS = 100


def evaluate(
    *players: Any,
    duels: int = 200,
    team_size: int | str | list[str] | dict[str, float] | None = None,
    env: Any = None,
    physics: str = "rust",
    deterministic: bool | None = None,
    seed: int = 0,
    trust: bool = False,
) -> dict[str, Any]:
    """Play as the command does, and return what it prints with --json. A player may also be a bot itself."""
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.agents.agent import Agent
    from rlgym_sb3.agents.name_resolution import find_player, path_of
    from rlgym_sb3.common.trust import trusting
    from rlgym_sb3.envs.load_agent import zip_reader
    from rlgym_sb3.game.team_sizes import read_shapes
    from rlgym_sb3.training.env_names import resolve_env
    from rlgym_sb3.training.evaluation.tournament import Tournament
    from rlgym_sb3.training.runs.folder import RunFolder
    from rlgym_sb3.training.runs.run_envs import env_of_run, opener_for

    if not 1 <= len(players) <= _MOST_PLAYERS:
        raise UsageError(f"name from 1 to {_MOST_PLAYERS} players, not {len(players)}")
    try:
        shapes = None if team_size is None else read_shapes(team_size)
    except ValueError as error:
        raise UsageError(f"the team size {error}") from None
    if shapes is not None and not all(map(min, shapes)):
        raise UsageError(f"a duel needs two teams, not {team_size}. For a drill, name it as the env.")
    with trusting(trust):
        source = resolve_env(os.fspath(env)).source if isinstance(env, str | os.PathLike) else env
        found = [find_player(player, deterministic=deterministic, read_zip=zip_reader(source)) for player in players]
        tournament = Tournament(found, duels, physics, seed)
        if isinstance(found[0], Agent) and (path := path_of(players[0])):
            game, env_id = found[0].training_spec.game, found[0].training_spec.gymnasium_id
            if env_id:
                return tournament.play(source, shapes, opener_for(path, env_id))
            if source is None and game and game.rules.own_engine and (run := RunFolder.holding(path)):
                source = env_of_run(run, None)
        return tournament.play(source, shapes)


def _print(players: Sequence[str], as_json: bool = False, **arguments: Any) -> None:
    with redirect_stdout(sys.stderr):  # What a bot prints must not spoil the JSON.
        report = evaluate(*players, **arguments)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        from rlgym_sb3.training.evaluation.tables import show

        show(report)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3 evaluate", description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("players", nargs="+", help="a built-in bot, zoo name, run, agent, zip file, or file.py:bot")
    parser.add_argument("-n", "--duels", "--episodes", type=whole_number, help="for each pair or player (default: 200)")
    parser.add_argument("--team-size", help="such as 2 or 2v1 (default: those of the first agent's training, or 1)")
    parser.add_argument(
        "--env", help="the game, drill or Gymnasium env to play, or what a bare zip file was trained on"
    )
    parser.add_argument("--physics", choices=("rust", "rlgym"), help="whose engine plays (default: rust)")
    add_sampling_flags(parser)
    parser.add_argument("--seed", type=whole_number, help="the random seed (default: 0)")
    parser.add_argument("--trust", action="store_true", help="let agents from elsewhere run the code that they bring")
    parser.add_argument("--json", action="store_true", dest="as_json", help="print JSON in place of tables")
    run_command(parser, _print, argv)


if __name__ == "__main__":
    main()
