"""A frozen policy behind its own components: a player, and a bot."""

import copy
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from rlgym_sb3.agents.code.saved_code import SavedCode
from rlgym_sb3.agents.components.base import ComponentRunner, Components, EngineSpec, Spaces
from rlgym_sb3.agents.components.fingerprint import Fingerprint, stride_of
from rlgym_sb3.agents.components.from_env import EnvComponents, fitted
from rlgym_sb3.agents.components.from_task import TaskComponents
from rlgym_sb3.agents.components.in_workers import ShardedRunner
from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.agents.players.base import USUAL_TICK_SKIP, Driver, PlayerError
from rlgym_sb3.agents.players.bot import Bot
from rlgym_sb3.agents.players.random_isolation import RandomIsolation
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.backends.workers.shards import MATCHES_WORTH_WORKERS
from rlgym_sb3.game.team_sizes import TeamSize
from rlgym_sb3.tasks.task import Task


@dataclass(frozen=True)
class GameSpec:
    """How an agent plays Rocket League."""

    components: Components
    tick_skip: int
    shape: TeamSize
    """The teams of most of its training, and of its fingerprint."""
    fingerprint: Fingerprint
    engine: EngineSpec
    code: SavedCode | None = None
    """That of `EnvComponents`."""
    rules: GameRules = field(default_factory=GameRules)
    """Those that it was trained under, and is judged by."""

    @property
    def parser_delay(self) -> int:
        """The ticks by which a task's parser holds controls back. Any other parser does that within its own plans."""
        return self.components.delay_ticks if isinstance(self.components, TaskComponents) else 0

    @property
    def action_delay(self) -> int:
        """The ticks from a decision until its controls act."""
        return self.parser_delay + self.engine.rlbot_delay

    @cached_property
    def stride(self) -> int:
        return stride_of(self.components, self.shape, self.tick_skip, self.fingerprint)


@dataclass(frozen=True)
class TrainingSpec:
    """What an agent was trained on."""

    spaces: Spaces
    game: GameSpec | None = None
    task: Task | None = None
    """None if it had none, or if loading it would run code."""
    gymnasium_id: str | None = None
    public_teacher: str | None = None
    """The public bot that taught it or a model that it came from, and whose licence it therefore has."""


class Agent(Bot):
    """Its `tick_skip` is below that of its training where a delay or its parser changes the controls within a step."""

    def __init__(
        self,
        name: str,
        policy: FrozenPolicy,
        training_spec: TrainingSpec,
        algo: str,
        steps: int,
        seed: int | None = None,
    ) -> None:
        game = training_spec.game
        super().__init__(name, game.stride if game else USUAL_TICK_SKIP, seed)
        self.algo = algo
        self.steps = steps
        self.policy = policy
        self.training_spec = training_spec

    def driver(self, shape: TeamSize, n_matches: int, rng: np.random.Generator) -> Driver:
        if (game := self.training_spec.game) is None:
            raise PlayerError(
                f"was trained on {self.training_spec.gymnasium_id or 'another game'}, and cannot drive a car"
            )
        if isinstance(game.components, EnvComponents) and game.code and n_matches >= MATCHES_WORTH_WORKERS:
            sharded = ShardedRunner(game.components.spaces, game.code, shape, n_matches, rng)
            return _AgentDriver(self.policy, game, sharded, shape, n_matches, rng)

        def make_driver() -> Driver:
            runner = game.components.in_play(shape, n_matches, rng)
            return _AgentDriver(self.policy, game, runner, shape, n_matches, rng)

        return RandomIsolation(make_driver, rng) if game.components.runs_users_code else make_driver()

    def to(self, device: torch.device) -> "Agent":
        if (policy := self.policy.to(device, self.training_spec.spaces.observation)) is self.policy:
            return self
        moved = copy.copy(self)
        moved.policy, moved._cars = policy, {}
        return moved


class _AgentDriver(Driver):
    def __init__(
        self,
        policy: FrozenPolicy,
        game: GameSpec,
        components: ComponentRunner,
        shape: TeamSize,
        n_matches: int,
        rng: np.random.Generator,
    ) -> None:
        self.tick_skip, self.action_delay = game.tick_skip, game.action_delay
        self._is_steady = isinstance(game.components, TaskComponents)
        self._is_masked, self._observation_space = policy.is_masked, game.components.spaces.observation
        self.components = components
        self._slots = np.arange(n_matches * sum(shape)).reshape(n_matches, -1)
        self._policy = policy.in_play(self._slots.size, rng)

    def begin(self, matches: Array) -> None:
        self.components.begin(matches)
        self._policy.forget(self._slots[matches].ravel())

    def decide(self, matches: Array, records: Array, cars: Array) -> Array:
        observations = self.components.observe(matches, records, cars)
        masks = self.components.masks(matches, records, cars) if self._is_masked else None
        actions = self._policy.act(self._slots.take(matches, axis=0)[cars], observations, masks)
        if actions.dtype.kind == "f" and not np.isfinite(actions).all():
            raise PlayerError("chose an action that is not finite", matches[0])
        plans = self.components.parse(matches, cars, actions)
        return plans[:, -1] if self._is_steady else fitted(plans, self.tick_skip)

    def move_to(self, device: torch.device) -> None:
        self._policy.move_to(device, self._observation_space)

    def close(self) -> None:
        self.components.close()
