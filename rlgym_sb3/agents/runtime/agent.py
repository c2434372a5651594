"""An exported agent: from RLGym's state to the controls of the next few ticks."""

import json
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlgym_sb3.agents.code.saved_code import SavedCode
from rlgym_sb3.agents.components.calls import ComponentCalls
from rlgym_sb3.agents.runtime.onnx_policy import MASK, NOISE, OnnxPolicy
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.scoreboard import Score

DESIGN_FILE = "design.json"
POLICY_FILE = "policy.onnx"
COMPONENTS_FOLDER = "components"


class ExportedAgent:
    """Drives one car."""

    def __init__(self, folder: Path) -> None:
        self.design = design = json.loads((folder / DESIGN_FILE).read_bytes())
        self.objects = SavedCode.read(folder / COMPONENTS_FOLDER).open()
        self._policy = OnnxPolicy((folder / POLICY_FILE).read_bytes(), n_rows=1)
        self._rng = np.random.default_rng()
        self._idle_action = np.array(design["idle_action"], design["action_type"])
        self._calls: ComponentCalls | None = None

    def reset(self) -> None:
        """The next state opens an episode."""
        self._policy.forget()
        if self._calls is not None:
            self._calls.is_new = True

    def decide(
        self, agent: Hashable, state: Any, score: Score | None = None, controls: Mapping[str, Array] | None = None
    ) -> Array:
        """(ticks, 8). The state's cars are in the order of training: blue's, and then orange's."""
        if self._calls is None or self._calls.agents != list(state.cars):
            self._calls = ComponentCalls(self.objects, tuple(state.cars))
            self.reset()
        calls, car = self._calls, list(state.cars).index(agent)
        only = [agent] if self.design["observes_alone"] else None
        calls.score = score
        calls.others_controls = {name: held for name, held in (controls or {}).items() if name != agent}
        self.observation = calls.observe(state, only)[agent]
        masks = np.ones((len(state.cars), self.design["mask_size"]), bool)
        if masks.size:
            calls.write_masks(masks)
        # The other cars' actions are not known, but a parser may count on having one for each.
        actions = np.array([self._idle_action] * len(state.cars))
        actions[car] = self.act(self.observation, masks[car] if masks.size else None)
        return np.asarray(calls.parse(actions, only)[agent])

    def act(self, observation: Any, mask: Array | None) -> Array:
        inputs = self.rows_of(observation)
        if mask is not None:
            inputs[MASK] = mask[None]
        if noise := self.design["noise"]:
            inputs[NOISE] = getattr(self._rng, noise["method"])((1, noise["size"]))
        outputs = self._policy.step(inputs)
        return np.asarray(outputs["sampled_action" if self.design["samples"] else "action"][0])

    def rows_of(self, observation: Any) -> dict[str, Array]:
        """As a batch of one, by the names of the graph's inputs."""
        rows = {}
        for name, (key, shape, dtype) in self.design["observations"].items():
            rows[name] = np.asarray(observation[key] if key else observation, dtype)[None]
            if list(rows[name].shape[1:]) != shape:
                raise UsageError(
                    f"This bot was trained on {self.design['team_size']}, and cannot play these teams: its "
                    f"observation has shape {rows[name].shape[1:]}, and should have shape {tuple(shape)}."
                )
        return rows
