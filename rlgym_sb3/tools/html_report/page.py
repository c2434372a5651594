"""Chooses what the page shows of a report, fills its templates, and writes it."""

import os
import secrets
import shutil
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
from rlgym.rocket_league import common_values

from rlgym_sb3.common.atomic_files import write_whole, writing
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.printable import printable, shortened
from rlgym_sb3.common.privacy import for_others
from rlgym_sb3.common.stamped_files import write_stamped
from rlgym_sb3.common.unique_names import numbered
from rlgym_sb3.game.play_statistics import STATISTICS
from rlgym_sb3.tools.html_report import drawings

# A hundred players make 4,950 pairs. The page says where one of these limits leaves something out.
MOST_PAIRS_IN_FULL = 15
MOST_PAIRS_LISTED = 200
_LONGEST_NAME = 120


def check_destination(file: Path) -> None:
    """Refuses a file that the page could not be written to, before hours of play depend on it. It leaves no trace."""
    if file.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"a report's name ends in .html, unlike {file.name!r}")
    with writing(file):
        if (place := Path(os.path.realpath(file.expanduser()))).is_dir():
            raise UsageError(f"{file} is a folder")
        # Only a trial shows whether the system takes these names, and lets us write there.
        existing = next((folder for folder in place.parents if folder.exists()), place.parent)
        (trial := existing / f".{secrets.token_hex(4)}").mkdir()
        try:
            with write_whole(trial / place.relative_to(existing)) as draft:
                draft.touch()
        finally:
            shutil.rmtree(trial, ignore_errors=True)


def write_report(file: Path, report: Mapping[str, Any]) -> None:
    """Replaces an earlier page, and sets aside any other file of its name.

    :param report: As `evaluate` returns it, with `heat_maps` and `goals` in the results of each pair.
    """
    write_stamped(file.expanduser(), _render(report).encode())


def _render(report: Mapping[str, Any]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rlgym_sb3.tools.html_report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"formatted": format, "clock": _clock, "printable": printable}
    templates.globals |= {
        "report": report,
        "names": _shown_names(report["players"]),
        "drawings": drawings,
        "field": common_values,
        "STATISTICS": STATISTICS,
        "MOST_PAIRS_IN_FULL": MOST_PAIRS_IN_FULL,
        "MOST_PAIRS_LISTED": MOST_PAIRS_LISTED,
        "version": version("rlgym-sb3"),
    }
    if "team_size" not in report:
        return templates.get_template("episodes.html").render()
    unit = "game" if "games" in report["results"][0] else "duel"
    judged = list(dict.fromkeys(pair["player"] for pair in report["results"]))
    page = templates.get_template("pairs.html")
    return page.render(unit=unit, judged=judged, ranked=_ranked(report), scores=_scores(report))


def _ranked(report: Mapping[str, Any]) -> list[str]:
    """The best first, and those without a rating last."""
    ratings = report.get("ratings") or {}
    rated = sorted(ratings, key=lambda name: -ratings[name]["mu"])
    return rated + [name for name in report["players"] if name not in ratings]


def _scores(report: Mapping[str, Any]) -> dict[tuple[str, str], float]:
    """Each player's score against each that it has played."""
    scores = {(pair["player"], pair["opponent"]): pair["score"] for pair in report["results"]}
    return scores | {(opponent, player): 1 - score for (player, opponent), score in scores.items()}


def _shown_names(names: Sequence[str]) -> dict[str, str]:
    """A page is made to be passed on, so it shows neither the user's folders nor a credential."""
    shown = (shortened(for_others(name), _LONGEST_NAME) for name in names)
    return dict(zip(names, numbered(shown), strict=True))


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))
