"""Play agents and bots against each other, or play an agent's drill."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, Literal

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.cli.flags import parser_of
from rlgym_sb3.tools.cli.running import run_command

_MOST_PLAYERS = 100


def evaluate(
    *players: Any,
    duels: int = 200,
    team_size: str | int | list[str] | dict[str, float] | None = None,
    env: Any = None,
    physics: Literal["rust", "rlgym"] = "rust",
    deterministic: bool | None = None,
    seed: int = 0,
    trust: bool = False,
) -> dict[str, Any]:
    """Play agents and bots against each other, or play an agent's drill.

    :param players: Each is a built-in bot, a zoo name, a run, an agent, a zip file, `file.py:bot` or, in Python, a bot.
    :param duels: The number of duels for each pair, or of episodes for each player.
    :param team_size: The teams, such as `2` or `2v1`. By default they are those of the first agent's training, or 1v1.
    :param env: The game, drill or Gymnasium env to play, or the env that a bare zip file was trained on.
    :param physics: The engine that plays the duels.
    :param deterministic: Whether an agent takes its best action or samples one. By default it does as it was saved.
    :param seed: The random seed. By default it is 0.
    :param trust: Whether an agent from elsewhere may run the code that it brings.
    :return: The report that the command prints with `--json`.
    """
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


def _print(players: Sequence[str] = (), as_json: bool = False, **arguments: Any) -> None:
    with redirect_stdout(sys.stderr):  # What a bot prints must not spoil the JSON.
        report = evaluate(*players, **arguments)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        from rlgym_sb3.training.evaluation.tournament import print_tables

        print_tables(report)


def main(argv: Sequence[str] | None = None) -> None:
    parser = parser_of(evaluate, "evaluate", duels="-n --episodes")
    parser.add_argument("--json", action="store_true", dest="as_json", help="Print JSON in place of tables.")
    run_command(parser, _print, argv)


if __name__ == "__main__":
    main()
