"""Element, Necto or Nexto as a teacher. Its network teaches, and its kickoff script does not."""

from dataclasses import dataclass

import numpy as np
import torch

from rlgym_sb3 import _core
from rlgym_sb3.agents.agent import GameSpec
from rlgym_sb3.agents.components.base import ComponentRunner, Components, Spaces
from rlgym_sb3.agents.policy.distributions import Categorical, distribution_over
from rlgym_sb3.agents.public_bots.player import PublicBot
from rlgym_sb3.algorithms.distillation.action_matching import ActionMatcher
from rlgym_sb3.algorithms.distillation.teacher import Teacher, TeacherInput
from rlgym_sb3.backends.buffers import Array, Observations
from rlgym_sb3.game.records import fields_of
from rlgym_sb3.game.reflection import SIDEWAYS, sees_reflection
from rlgym_sb3.game.team_sizes import TeamSize

_LEAST_PROBABILITY = 1e-30
_WHEELS_ON_GROUND = 3


class PublicTeacher(Teacher):
    """The probability of each of its actions goes to the student's nearest action.

    Which one that is depends on the car's situation: 1 if it is on the ground, plus 2 if the student sees a reflection.
    """

    def __init__(self, bot: PublicBot, student: GameSpec) -> None:
        components, matcher, controls = student.components, ActionMatcher(student), bot.actions.controls
        super().__init__(bot.name, _PublicComponents(components.spaces, bot, components.is_symmetric), is_masked=False)
        self._bot = bot
        self._distribution = distribution = distribution_over(components.spaces.action)
        nearest = [
            matcher.nearest(seen, is_on_ground) - getattr(components.spaces.action, "start", 0)
            for seen in (controls, controls * SIDEWAYS)
            for is_on_ground in (False, True)
        ]
        self._certain = torch.stack([distribution.certain(actions) for actions in nearest])
        """(situations, its actions, the student's parameters)."""
        self._is_nearest = (self._certain == 0).float()

    def _advice_on(self, group: TeacherInput) -> torch.Tensor:
        assert isinstance(group.observations, dict)
        logits, situations = self._bot.logits(group.observations["features"]), group.observations["situations"]
        probabilities = torch.from_numpy(self._bot.actions.probabilities(logits, self._bot.temperature or 1))
        if not isinstance(self._distribution, Categorical):
            return self._certain[torch.from_numpy(situations), probabilities.argmax(dim=1)]
        matched = (probabilities @ self._is_nearest)[torch.from_numpy(situations), torch.arange(len(situations))]
        return matched.clamp(min=_LEAST_PROBABILITY).log()


@dataclass(frozen=True)
class _PublicComponents(Components):
    spaces: Spaces
    bot: PublicBot
    is_student_symmetric: bool

    def in_play(self, shape: TeamSize, n_matches: int, rng: np.random.Generator) -> ComponentRunner:
        return _InPlay(self.bot.in_matches(shape, n_matches), self.is_student_symmetric)


class _InPlay(ComponentRunner):
    """The bot sees the controls that a car was really given as its own previous action."""

    def __init__(self, matches: _core.PublicBotMatches, is_student_symmetric: bool) -> None:
        self._matches = matches
        self._is_student_symmetric = is_student_symmetric

    def begin(self, matches: Array) -> None:
        self._matches.begin(matches.tolist())

    def observe(self, matches: Array, records: Array, cars: Array) -> Observations:
        driven = fields_of(records, cars.shape[1])["cars"][cars]
        situations = (driven["wheels_with_contact"].sum(axis=1) >= _WHEELS_ON_GROUND).astype(np.int64)
        if self._is_student_symmetric:
            situations += 2 * sees_reflection(records, cars.shape[1])[cars]
        features = self._matches.observe(matches.astype(np.int64), records, cars, driven["controls"].copy())
        return {"features": features, "situations": situations}

    def masks(self, matches: Array, records: Array, cars: Array) -> Array:
        raise NotImplementedError("A public bot has no masks.")

    def parse(self, matches: Array, cars: Array, actions: Array) -> Array:
        """The actions are the student's, and the next records tell what they meant."""
        return np.zeros((len(actions), 1, 8), np.float32)
