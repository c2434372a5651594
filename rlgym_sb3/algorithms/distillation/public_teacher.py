"""Element, Necto or Nexto as a teacher. Its network teaches, and its kickoff script does not."""

from dataclasses import dataclass

import numpy as np
import torch

from rlgym_sb3 import _core
from rlgym_sb3.agents.agent import GameSpec
from rlgym_sb3.agents.components.base import ComponentRunner, Components, Spaces
from rlgym_sb3.agents.public_bots.player import PublicBot
from rlgym_sb3.algorithms.distillation.action_matching import ActionMatcher, Translation
from rlgym_sb3.algorithms.distillation.teacher import Teacher, TeacherInput
from rlgym_sb3.backends.buffers import Array, Observations
from rlgym_sb3.game.records import fields_of
from rlgym_sb3.game.team_sizes import TeamSize


class PublicTeacher(Teacher):
    """The probability of each of its actions goes to the student's nearest action."""

    def __init__(self, bot: PublicBot, student: GameSpec) -> None:
        super().__init__(bot.name, _PublicComponents(student.components.spaces, bot), is_masked=False)
        self._bot = bot
        self._to_student = Translation(False, ActionMatcher(student), bot.actions.controls)

    def _advice_on(self, group: TeacherInput) -> torch.Tensor:
        assert isinstance(group.observations, np.ndarray)
        assert group.situations is not None
        probabilities = self._bot.actions.probabilities(
            self._bot.logits(group.observations), self._bot.temperature or 1
        )
        return self._to_student.spread(torch.from_numpy(probabilities), group.situations)


@dataclass(frozen=True)
class _PublicComponents(Components):
    spaces: Spaces
    bot: PublicBot

    def in_play(self, shape: TeamSize, n_matches: int, rng: np.random.Generator) -> ComponentRunner:
        return _InPlay(self.bot.in_matches(shape, n_matches))


class _InPlay(ComponentRunner):
    """The bot sees the controls that a car was really given as its own previous action."""

    def __init__(self, matches: _core.PublicBotMatches) -> None:
        self._matches = matches

    def begin(self, matches: Array) -> None:
        self._matches.begin(matches.tolist())

    def observe(self, matches: Array, records: Array, cars: Array) -> Observations:
        controls = fields_of(records, cars.shape[1])["cars"]["controls"][cars]
        return self._matches.observe(matches.astype(np.int64), records, cars, controls)

    def masks(self, matches: Array, records: Array, cars: Array) -> Array:
        raise NotImplementedError("A public bot has no masks.")

    def parse(self, matches: Array, cars: Array, actions: Array) -> Array:
        """The actions are the student's, and the next records tell what they meant."""
        return np.zeros((len(actions), 1, 8), np.float32)
