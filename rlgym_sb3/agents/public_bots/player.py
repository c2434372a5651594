"""Element, Necto and Nexto as players, which play as they do in RLBot."""

import copy
import json
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from rlgym_sb3 import _core
from rlgym_sb3.agents.players.base import USUAL_TICK_SKIP, Driver, PlayerError
from rlgym_sb3.agents.players.bot import Bot
from rlgym_sb3.agents.policy.transfer import to_device
from rlgym_sb3.agents.public_bots.actions import action_table
from rlgym_sb3.agents.public_bots.names import parse_name
from rlgym_sb3.agents.public_bots.networks import network_of
from rlgym_sb3.agents.public_bots.pack import weights_file
from rlgym_sb3.common.torch_threads import torch_threads
from rlgym_sb3.game.meshes import load_meshes
from rlgym_sb3.game.records import Array
from rlgym_sb3.game.team_sizes import TeamSize

# Nexto's controls change only on even ticks.
_TICKS_BETWEEN_CHANGES = {"element": 1, "necto": 1, "nexto": 2}
# Torch shares even one row among its threads, and on a busy machine each layer then waits for a free core.
_ROWS_WORTH_THREADS = 16
_TICKS = np.arange(USUAL_TICK_SKIP)


class PublicBot(Bot):
    """It decides once in 8 ticks. Its `tick_skip` is less, since its controls change between those decisions.

    :param name: Such as `necto` or `nexto@0.5`.
    """

    def __init__(self, name: str, seed: int | None = None) -> None:
        self.bot, self.temperature = parsed = parse_name(name)
        super().__init__(str(parsed), _TICKS_BETWEEN_CHANGES[self.bot], seed)
        self.actions = action_table(self.bot)
        self._file, self._device = weights_file(self.bot), torch.device("cpu")
        self._network = network_of(self.bot, self._file, self._device)

    def __getstate__(self) -> dict[str, Any]:
        """A copy begins a new episode, since Rust holds what the bot remembers of this one."""
        return vars(self) | {"_cars": {}}

    def to(self, device: torch.device) -> "PublicBot":
        if device == self._device:
            return self
        moved = copy.copy(self)
        moved._device, moved._network = device, network_of(self.bot, self._file, device)
        return moved

    def driver(self, shape: TeamSize, n_matches: int, rng: np.random.Generator) -> Driver:
        return _PublicDriver(self, shape, n_matches, rng)

    def in_matches(self, shape: TeamSize, n_matches: int) -> _core.PublicBotMatches:
        """What builds its observations and follows its kickoff script."""
        if self.bot == "element":
            if not all(shape):
                raise PlayerError("needs an opponent, since its observation always has one. Necto and Nexto do not.")
            load_meshes()  # Its script is rehearsed in an arena.
        return _core.PublicBotMatches(json.dumps(self.bot), n_matches, sum(shape))

    def logits(self, observations: Array) -> Array:
        """Those of all its heads, side by side."""
        with torch.inference_mode(), torch_threads(1) if len(observations) < _ROWS_WORTH_THREADS else nullcontext():
            logits: torch.Tensor = self._network(to_device(torch.from_numpy(observations), self._device))
        return logits.cpu().numpy()


class _PublicDriver(Driver):
    """Its plans are what the bot hands to RLBot on each tick.

    The bot itself holds a decision back until the end of the step, and a script's controls not at all.
    """

    action_delay = 1

    def __init__(self, bot: PublicBot, shape: TeamSize, n_matches: int, rng: np.random.Generator) -> None:
        self._bot = bot
        self._rng = rng
        self._matches = bot.in_matches(shape, n_matches)
        self._held = np.zeros((n_matches, sum(shape), 8), np.float32)
        """The controls of each car's last tick."""
        self._previous = np.zeros_like(self._held)
        """Its last action, as it observes that."""

    def begin(self, matches: Array) -> None:
        self._matches.begin(matches.tolist())
        self._held[matches] = self._previous[matches] = 0

    def move_to(self, device: torch.device) -> None:
        self._bot = self._bot.to(device)

    def decide(self, matches: Array, records: Array, cars: Array) -> Array:
        batch = np.ascontiguousarray(matches, np.int64), np.ascontiguousarray(records), np.ascontiguousarray(cars)
        rows, columns = cars.nonzero()
        slots, table = (matches[rows], columns), self._bot.actions
        observations = self._matches.observe(*batch, self._previous[slots])
        scripts, lengths = self._matches.follow_scripts(*batch, self._held[slots])
        lengths = lengths.astype(int)
        held = np.where(lengths[:, None] > 0, scripts[np.arange(len(rows)), lengths - 1], self._held[slots])
        chosen, observed = held.copy(), held.copy()
        if (is_free := lengths < USUAL_TICK_SKIP).any():
            logits = self._bot.logits(observations if is_free.all() else observations[is_free])
            actions = table.choose(logits, self._bot.temperature, self._rng)
            chosen[is_free], observed[is_free] = table.controls[actions], table.observed[actions]
        self._held[slots], self._previous[slots] = chosen, observed
        is_handed_over = table.delay - self.action_delay <= _TICKS
        plans = np.where(is_handed_over[:, None], chosen[:, None], held[:, None])
        return np.where((lengths[:, None] > _TICKS)[:, :, None], scripts, plans)
