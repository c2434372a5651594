"""An exported agent: from RLGym's state to the controls of the next few ticks."""

import json
from collections.abc import Hashable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from rlgym_sb3.agents.code.saved_code import SavedCode
from rlgym_sb3.agents.components.calls import ComponentCalls
from rlgym_sb3.agents.players.scoreboard import Score
from rlgym_sb3.agents.policy.preprocessing import PLAIN, Preprocessor
from rlgym_sb3.agents.runtime.network import Network
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError

DESIGN_FILE = "design.json"
WEIGHTS_FILE = "weights.npz"
COMPONENTS_FOLDER = "components"

_THE_CAR = np.zeros(1, int)


class ExportedAgent:
    """Drives one car."""

    def __init__(self, folder: Path) -> None:
        self.design = design = json.loads((folder / DESIGN_FILE).read_bytes())
        with np.load(folder / WEIGHTS_FILE) as saved:
            weights = dict(saved)
        self.objects = SavedCode.read(folder / COMPONENTS_FOLDER).open()
        self._network = Network(design, weights, np.random.default_rng())
        self._inputs = Preprocessor([SimpleNamespace(**stage) for stage in design["inputs"]], weights, 1)
        self._idle_action = np.array(design["idle_action"], design["action_type"])
        self._calls: ComponentCalls | None = None

    def reset(self) -> None:
        """The next state opens an episode."""
        self._network.forget()
        self._inputs.forget(_THE_CAR)
        if self._calls is not None:
            self._calls.is_new = True

    def decide(self, agent: Hashable, state: Any, score: Score | None = None) -> Array:
        """(ticks, 8). The state's cars are in the order of training: blue's, and then orange's."""
        if self._calls is None or self._calls.agents != list(state.cars):
            self._calls = ComponentCalls(self.objects, tuple(state.cars))
            self.reset()
        calls, car = self._calls, list(state.cars).index(agent)
        only = agent if self.design["observes_alone"] else None
        calls.score = score
        self.observation = calls.observe(state, only)[agent]
        masks = np.ones((len(state.cars), self.design["mask_size"]), bool)
        if masks.size:
            calls.write_masks(masks)
        # The other cars' actions are not known, but a parser may count on having one for each.
        actions = np.array([self._idle_action] * len(state.cars))
        actions[car] = self.act(self.observation, masks[car] if masks.size else None).reshape(actions.shape[1:])
        return np.asarray(calls.parse(actions, only)[agent])

    def act(self, observation: Any, mask: Array | None) -> Array:
        inputs = self._inputs(_THE_CAR, self.rows_of(observation))
        assert isinstance(inputs, dict)
        features = np.concatenate([inputs[key].ravel() for key in self.design["order"]], dtype=np.float32)
        return self._network.act(features, mask, self.design["samples"])

    def rows_of(self, observation: Any) -> dict[str, Array]:
        """As a batch of one, by key."""
        rows = {}
        for key, (shape, dtype) in self.design["observations"].items():
            rows[key] = np.asarray(observation if key == PLAIN else observation[key], dtype)[None]
            if list(rows[key].shape[1:]) != shape:
                raise UsageError(
                    f"This bot was trained on {self.design['team_size']}, and cannot play these teams: its observation "
                    f"has shape {rows[key].shape[1:]}, and should have shape {tuple(shape)}."
                )
        return rows
