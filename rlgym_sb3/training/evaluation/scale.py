"""The fixed rating scale: players whose ratings in 1v1 Soccar are published, against whom any other is rated."""

from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.name_resolution import load_bot
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.players.bot import Bot
from rlgym_sb3.agents.players.built_in import BUILT_IN_BOTS
from rlgym_sb3.agents.public_bots.names import has_public_form, parse_name
from rlgym_sb3.agents.public_bots.pack import has_weights
from rlgym_sb3.agents.public_bots.player import PublicBot
from rlgym_sb3.common.installation import shipped_folder
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.training.evaluation.ratings import Rating

SCALE_FILE = Path(__file__).with_name("scale.yml")


class Rung(BaseModel):
    """One of the scale's players."""

    rating: float
    sigma: float
    steps: int | None = None
    """Those of one of the zoo's agents."""


class Scale(BaseModel):
    """scale.yml"""

    format_version: Literal[1] = 1
    players: dict[str, Rung]


@cache
def rungs() -> dict[str, Rung]:
    return Scale.model_validate(read_yaml(SCALE_FILE)).players


def applies_to(game: DuelGame) -> bool:
    """Whether it is the game in which the scale was measured."""
    is_soccar = list(game.rules.duel_shapes()) == [(1, 1)] and not game.rules.departures()
    return is_soccar and game.start == "mixed" and not game.form.is_whole_game


def published_rating(player: Player) -> Rating | None:
    """None for any other player, even one of the same name."""
    if not isinstance(player, Bot) or (rung := rungs().get(player.name)) is None:
        return None
    if isinstance(player, Agent) and not (player.steps == rung.steps and player.policy.samples):
        return None
    return Rating(rung.rating, rung.sigma)


def shipped_rungs() -> dict[str, float]:
    """The ratings of those that every installation has."""
    return {name: rung.rating for name, rung in rungs().items() if rung.steps or name in BUILT_IN_BOTS}


def available_rungs() -> dict[str, float]:
    """With the public bots that this machine has."""
    shipped = shipped_rungs()
    return {name: rung.rating for name, rung in rungs().items() if name in shipped or has_weights(parse_name(name).bot)}


def load_rung(name: str) -> Bot:
    """The scale's own player, whatever the working folder holds."""
    if has_public_form(name):
        return PublicBot(name)
    player = load_bot(shipped_folder("zoo") / name if rungs()[name].steps else name)
    player.name = name
    return player
