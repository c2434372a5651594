"""Play agents and bots against each other, or play an agent's drill."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Literal

from rlgym_sb3.common.defaults import USUAL_START, DuelStart
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.validation import flag
from rlgym_sb3.tools.cli.flags import Location, parser_of
from rlgym_sb3.tools.cli.running import run_command

_MOST_PLAYERS = 100
_USUAL_DUELS = 200


def evaluate(
    *players: Any,
    duels: int | None = None,
    games: int | None = None,
    start: DuelStart | None = None,
    stop_early: bool = False,
    rate: bool = False,
    report: Location | None = None,
    team_size: str | int | list[str] | dict[str, float] | None = None,
    env: Any = None,
    physics: Literal["rust", "rlgym"] = "rust",
    device: str = "cpu",
    deterministic: bool | None = None,
    seed: int = 0,
    trust: bool = False,
) -> dict[str, Any]:
    """Play agents and bots against each other, or play an agent's drill.

    :param players: Each is a built-in bot, a public bot such as `nexto`, a zoo name, a run, an agent, a zip file,
        `file.py:bot` or, in Python, a bot.
    :param duels: The number of duels for each pair, or of episodes for each player. By default it is 200.
    :param games: The number of five-minute games for each pair, to be played in place of duels.
    :param start: Where the duels begin. By default they are `mixed`: half from `exact` kickoffs, and half from `open`
        play.
    :param stop_early: Whether a pair stops as soon as the better of the two is clear.
    :param rate: Whether each player is rated on the fixed scale, against the scale's players in place of the others.
    :param report: An HTML file to write, with the statistics, heat maps and goals.
    :param team_size: The teams, such as `2` or `2v1`. By default they are those of the first agent's training, or 1v1.
    :param env: The game, drill or Gymnasium env to play, or the env that a bare zip file was trained on.
    :param physics: The engine that plays the duels.
    :param device: Where the networks run: `cpu`, `cuda` or `auto`.
    :param deterministic: Whether an agent takes its best action or samples one. By default it does as it was saved.
    :param seed: The random seed. By default it is 0.
    :param trust: Whether an agent from elsewhere may run the code that it brings.
    :return: The report that the command prints with `--json`.
    """
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.agents.agent import Agent
    from rlgym_sb3.agents.name_resolution import find_player, path_of
    from rlgym_sb3.common.console import counting
    from rlgym_sb3.common.devices import torch_device
    from rlgym_sb3.common.hub import SCHEME
    from rlgym_sb3.common.trust import trusting
    from rlgym_sb3.tools.html_report.page import check_destination, write_report
    from rlgym_sb3.training.env_kwargs import source_of
    from rlgym_sb3.training.evaluation.duels import DuelFormat
    from rlgym_sb3.training.evaluation.report import without_details
    from rlgym_sb3.training.evaluation.tournament import Tournament
    from rlgym_sb3.training.rl_zoo_env import gymnasium_opener, playing_zip_reader
    from rlgym_sb3.training.runs.folder import RunFolder
    from rlgym_sb3.training.runs.run_envs import env_of_run

    if not 1 <= len(players) <= _MOST_PLAYERS:
        raise UsageError(f"name from 1 to {_MOST_PLAYERS} players, not {len(players)}")
    options = _duel_options(duels, games, start, flag("stop_early", stop_early), flag("rate", rate))
    shapes, count = _duel_shapes(team_size), next(each for each in (games, duels, _USUAL_DUELS) if each is not None)
    if report is not None:
        if not isinstance(report, str | os.PathLike):
            raise UsageError(f"the report is the path of an HTML file, not {report!r:.200}")
        check_destination(Path(report))
    with trusting(trust), counting("duels" if games is None else "games") as count_one:
        source = source_of(env)
        read_zip = playing_zip_reader(source)
        found = [find_player(player, deterministic=deterministic, read_zip=read_zip) for player in players]
        usual_start = USUAL_START if games is None else "exact"
        form = DuelFormat(usual_start if start is None else start, games is not None, report is not None, count_one)
        tournament = Tournament(found, count, physics, seed, form, torch_device(device), stop_early, rate, options)
        opener = []
        # An agent on the Hub has no run, and looking for one would download it again.
        if isinstance(found[0], Agent) and not found[0].name.startswith(SCHEME) and (path := path_of(players[0])):
            game, env_id = found[0].training_spec.game, found[0].training_spec.gymnasium_id
            if env_id:
                opener.append(gymnasium_opener(path, env_id))
            elif source is None and not rate and game and game.rules.own_engine and (run := RunFolder.holding(path)):
                source = env_of_run(run, None)
        results = tournament.play(source, shapes, *opener)
    if report is not None:
        write_report(Path(report), results)
    return without_details(results)


def _duel_options(
    duels: int | None, games: int | None, start: str | None, stop_early: bool | None, rate: bool | None
) -> list[str]:
    """The flags that were given and that only two teams can follow."""
    if games is not None and duels is not None:
        raise UsageError("give --duels or --games, and not both")
    if games is not None and start is not None:
        raise UsageError("--start is for duels: a whole game has the game's own kickoffs")
    if rate and stop_early:
        raise UsageError("a rating needs all its duels, so --rate cannot --stop-early")
    given = {"--games": games is not None, "--start": start is not None, "--stop-early": stop_early, "--rate": rate}
    return [name for name, is_given in given.items() if is_given]


def _duel_shapes(team_size: Any) -> dict[tuple[int, int], float] | None:
    from rlgym_sb3.game.team_sizes import read_shapes

    try:
        shapes = None if team_size is None else read_shapes(team_size)
    except ValueError as error:
        raise UsageError(f"the team size {error}") from None
    if shapes is not None and not all(map(min, shapes)):
        raise UsageError(f"a duel needs two teams, not {team_size}. For a drill, name it as the env.")
    return shapes


def _print(players: Sequence[str] = (), as_json: bool = False, **arguments: Any) -> None:
    with redirect_stdout(sys.stderr):  # What a bot prints must not spoil the JSON.
        report = evaluate(*players, **arguments)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        from rlgym_sb3.training.evaluation.tables import print_tables

        print_tables(report)


def main(argv: Sequence[str] | None = None) -> None:
    parser = parser_of(evaluate, "evaluate", duels="-n --episodes")
    parser.add_argument("--json", action="store_true", dest="as_json", help="Print JSON in place of tables.")
    run_command(parser, _print, argv)


if __name__ == "__main__":
    main()
