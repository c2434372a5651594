"""Chooses the best model of a training, and keeps its files."""

import hashlib
import json
import math
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, NonNegativeInt
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.agents.storage.checkpoints import BEST_FILE
from rlgym_sb3.agents.storage.models import open_agent
from rlgym_sb3.agents.storage.writing import SETTINGS_FILE, write_agent
from rlgym_sb3.common.atomic_files import SetAside, replace_patiently
from rlgym_sb3.common.atomic_folders import recover
from rlgym_sb3.common.credentials import masked
from rlgym_sb3.common.errors import UntrustedCodeError, UsageError
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.training.evaluation.duel_game import DuelGame, Pairing
from rlgym_sb3.training.evaluation.episodes import EpisodeResults
from rlgym_sb3.training.evaluation.evaluator import Evaluator
from rlgym_sb3.training.evaluation.intervals import mean_interval
from rlgym_sb3.training.evaluation.json_files import read_json, write_json

_AGENT = "best_model.agent"
_NORMALIZER = "best_model_vecnormalize.pkl"
_RECORD = "best_model.json"

WriteModel = Callable[[Path, Path], None]
"""Takes the places of the model and of its VecNormalize."""
# In fewer, hardly any lead could be clear.
_LEAST_DUELS_OF_A_ROUND = 8
_MOST_ROUNDS = 2
# In standard errors. A model that is no better has such a lead after one round in ten.
_CLEAR_LEAD = 1.28
# An env's own code may change its rewards as a training goes on.
_EVALUATIONS_THAT_A_MERIT_LASTS = 4


class Conditions(BaseModel):
    """What an evaluation's figures depend on, besides the model. Two can be compared only under the same ones."""

    rules: GameRules | None = None
    """Those of duels, whose results depend on nothing else."""
    digests: dict[str, str] = {}
    """For episodes: one for each setting of their env."""

    @classmethod
    def of_episodes(cls, settings: Mapping[str, Any]) -> "Conditions":
        in_use = {name: value for name, value in settings.items() if value or name == "action_delay"}
        return cls(digests={name: _digest(value) for name, value in in_use.items()})

    def changes_since(self, before: "Conditions") -> list[str]:
        if self.rules is not None and before.rules is not None:
            return self.rules.changes_since(before.rules)
        if self.rules != before.rules:
            return ["teams"]
        return [name for name in before.digests | self.digests if self.digests.get(name) != before.digests.get(name)]


def settings_of(env: VecEnv) -> dict[str, Any]:
    """What the env itself tells of how it plays and pays."""
    inner = env.unwrapped
    if not isinstance(inner, RLGymVecEnv):
        spec = env.get_attr("spec", 0)[0] if env.has_attr("spec") else None
        return {"env": spec and [spec.id, spec.kwargs, spec.max_episode_steps]}
    if (task := inner._origin.task) is not None:
        return dict(task)
    # Shares are divided by their sum each time that they are set.
    starts = {label: round(share, 9) for label, share in inner.start_weights().items()}
    return {"rewards": inner.reward_weights(), "starts": starts}


def _digest(setting: Any) -> str:
    """A credential may be renewed, and the order of keys means nothing."""
    return hashlib.sha256(json.dumps(masked(_plain(setting)), sort_keys=True).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    """What is no plain data, such as a hook, counts by its name."""
    if isinstance(value, BaseModel):
        return {type(value).__name__: _plain(dict(value))}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Real):
        return float(value)
    return value if isinstance(value, str | None) else getattr(value, "__name__", type(value).__name__)


class BestModelRecord(BaseModel):
    """best_model.json"""

    format_version: int = 2
    steps: int
    merit: list[float] = []
    """The rating, or any success rate and then the return. Empty where it is not known."""
    margin: float | None = None
    """Half of the return's 95% interval."""
    seed: list[NonNegativeInt] = []
    """That of the episodes that measured the merit."""
    conditions: Conditions | None = None
    training: str | None = None
    """The training that may overwrite it. Any other sets it aside."""


class BestModel:
    """The files of the best model so far, which are replaced together or not at all."""

    def __init__(self, folder: os.PathLike[str], training: str) -> None:
        self._folder, self._training = folder, training
        self.agent: Agent | None = None
        self.record = BestModelRecord(steps=0)
        self._arriving: tuple[Agent, BestModelRecord] | None = None

    def open(self, aside: SetAside, last_step: float) -> None:
        """:param last_step: A best model of more steps belongs to a part of the training that was abandoned."""
        self.settle()
        self.agent, record = None, read_json(self._path(_RECORD), BestModelRecord)
        try:
            if not self._path(BEST_FILE).exists():
                raise UsageError(f"there is no {BEST_FILE}")
            # With the weights of the zip file, whatever has become of the files beside it.
            self.agent = open_agent(self._path(BEST_FILE).absolute())
        except UntrustedCodeError:
            raise
        except UsageError as error:
            if self._move(aside, BEST_FILE, _AGENT, _NORMALIZER, _RECORD):
                warnings.warn(f"The best model is kept in {aside.name}, and a new one begins: {error}", stacklevel=2)
            return
        if record is None or record.steps != self.agent.steps:
            if self._move(aside, _RECORD):
                mismatch = f"{_RECORD} does not describe {BEST_FILE}, which will be measured again"
                warnings.warn(f"{mismatch}. It is kept in {aside.name}.", stacklevel=2)
            record = BestModelRecord(steps=self.agent.steps)
        self.record = record
        if record.steps > last_step:
            self.update_record(training=None)

    def update_record(self, **changes: Any) -> None:
        """Changes the record of the model that is there."""
        write_json(self._path(_RECORD), record := self.record.model_copy(update=changes))
        self.record = record

    def set_aside(self, reason: str, aside: SetAside | None = None) -> None:
        self.agent, aside = None, aside or SetAside(self._folder)
        if self._move(aside, BEST_FILE, _AGENT, _NORMALIZER, _RECORD):
            place = Path(self._folder, aside.name or "")
            print(f"The best model of {self.record.steps:,} steps is kept in {place}: {reason}.", file=sys.stderr)

    def replace(self, agent: Agent, write_model: WriteModel, **fields: Any) -> None:
        """The other files wait under hidden names for the agent, whose arrival decides which model is the best."""
        new = BestModelRecord(steps=agent.steps, training=self._training, **fields)
        self._arriving = agent, new
        try:
            write_model(self._next(BEST_FILE), self._next(_NORMALIZER))
            if self.agent is None or self.record.training != self._training or self.record.steps >= new.steps:
                self.set_aside("this training has found a better one")
            write_json(self._next(_RECORD), new)
            write_agent(agent, self._path(_AGENT))
        finally:
            self.settle()

    def settle(self) -> None:
        """Finishes a replacement whose agent has arrived, and drops any other."""
        if self._has_arrived():
            self.agent, self.record = self._arriving or (self.agent, self.record)
            for name in (_NORMALIZER, BEST_FILE, _RECORD):
                if self._next(name).exists():
                    replace_patiently(self._next(name), self._path(name))
        for name in (_RECORD, BEST_FILE, _NORMALIZER):
            self._next(name).unlink(missing_ok=True)
        self._arriving = None

    def _has_arrived(self) -> bool:
        recover(self._path(_AGENT))
        if waiting := read_json(self._next(_RECORD), BestModelRecord):
            with suppress(UsageError, LookupError, TypeError):
                return bool(read_yaml(self._path(_AGENT) / SETTINGS_FILE)["steps"] == waiting.steps)
        return False

    def _move(self, aside: SetAside, *names: str) -> bool:
        """Returns whether there was anything."""
        return bool([aside.move(path) for name in names if (path := self._path(name)).exists()])

    def _path(self, name: str) -> Path:
        return Path(self._folder, name)

    def _next(self, name: str) -> Path:
        return Path(self._folder, f".next.{name}")


def _wins_duels(first_round: Pairing, game: DuelGame, rng: np.random.Generator) -> bool:
    """Head to head, once that round has been played. Only a lead that is not yet clear is worth another."""
    results, most = first_round.results, _MOST_ROUNDS * first_round.count
    while results.wins > results.losses:
        # Less one, as counts are whole. Where most duels are drawn, 2 to 0 is one chance in four.
        if results.wins - results.losses - 1 >= _CLEAR_LEAD * math.sqrt(results.wins + results.losses):
            return True
        if results.duels >= most:
            break
        game.play_all([first_round], rng)
    return False


class Measurement(NamedTuple):
    """What best_model.json says of some episodes."""

    merit: list[float]
    margin: float
    seed: list[int]

    @classmethod
    def of(cls, episodes: EpisodeResults, seed: Sequence[int]) -> "Measurement":
        merit = [figure for figure in (episodes.success_rate, episodes.mean_return) if figure is not None]
        low, high = mean_interval(episodes.returns) or (0, 0)
        return cls(merit, (high - low) / 2, list(seed))

    def contradicts(self, merit: Sequence[float], margin: float | None) -> bool:
        """Whether the same model's earlier return is further off than chance explains."""
        allowed = self.margin + (self.margin if margin is None else margin)
        return bool(merit) and not math.isclose(self.merit[-1], merit[-1], rel_tol=1e-4, abs_tol=allowed)


class BestSelection:
    """Decides whether a model is better than the best so far, on games that played no part in choosing either.

    At each evaluation, `follow` comes first, and then one of the two tests.

    :param n_duels: The duels of a round.
    """

    def __init__(self, best: BestModel, n_duels: int, write_model: WriteModel) -> None:
        self._best, self._n_duels, self._write_model = best, n_duels, write_model
        self._conditions: Conditions | None = None
        self._merit_lasts = 0
        """The evaluations until the best model's episodes are played again."""
        self._was_drifting = False
        """Whether they gave another return the last time. A second such change in a row is a slide."""

    def follow(self, conditions: Conditions, may_slide: bool, aside: SetAside) -> list[str]:
        """Returns what has changed since the best model was last judged."""
        best, self._conditions = self._best, conditions
        best.settle()  # The last replacement may have met a full disk.
        if best.agent is None:
            return []
        before = best.record.conditions
        changes = conditions.changes_since(before) if before else []
        if changes and not may_slide:
            best.set_aside(f"a new one begins with the change of {' and '.join(changes)}", aside)
        elif changes:
            best.update_record(conditions=conditions, merit=[])
        elif before is None:
            best.update_record(conditions=conditions)
        return changes

    def first_round(self, agent: Agent, game: DuelGame) -> Pairing | None:
        """The duels that must be played before `by_duels`. None if there is no best model to beat."""
        best = self._best
        if best.agent is not None:
            try:
                game.try_out(best.agent)
            except UsageError:
                best.set_aside("it cannot play this game")
        return Pairing(agent, best.agent, max(self._n_duels, _LEAST_DUELS_OF_A_ROUND)) if best.agent else None

    def by_duels(
        self, agent: Agent, rating: float, first_round: Pairing | None, game: DuelGame, rng: np.random.Generator
    ) -> None:
        """Ratings play no part: they are too noisy, and the best model may be older than the ladder."""
        if first_round is None or _wins_duels(first_round, game, rng):
            self._best.replace(agent, self._write_model, merit=[rating], conditions=self._conditions)

    def by_episodes(self, agent: Agent, new: Measurement, evaluator: Evaluator) -> None:
        best = self._best
        if best.agent is not None and best.agent.training_spec.spaces != agent.training_spec.spaces:
            best.set_aside("it cannot play this env")
        self._merit_lasts -= 1
        if best.agent is not None and (self._merit_lasts <= 0 or not best.record.merit):
            self._measure_again(best.agent, evaluator, new.seed[0])
        if best.agent is not None:
            if new.merit <= best.record.merit:
                return
            # Both from the same fresh starts, since either figure so far may be a lucky one.
            seed = [*new.seed, 1]
            new, old = [Measurement.of(evaluator.episodes(who, seed), seed) for who in (agent, best.agent)]
            if new.merit <= old.merit:
                best.update_record(**old._asdict())
                return
        best.replace(agent, self._write_model, conditions=self._conditions, **new._asdict())
        self._merit_lasts = _EVALUATIONS_THAT_A_MERIT_LASTS

    def _measure_again(self, holder: Agent, evaluator: Evaluator, runs_seed: int) -> None:
        """From the same starts. A change in the env's code shows only in what the same model earns there."""
        record = self._best.record
        seed = record.seed or [runs_seed, record.steps]
        again = Measurement.of(evaluator.episodes(holder, seed), seed)
        has_drifted = again.contradicts(record.merit, record.margin)
        if has_drifted and not self._was_drifting:
            self._best.set_aside(f"its return was {record.merit[-1]:.4g}, and has become {again.merit[-1]:.4g}")
        else:
            self._best.update_record(**again._asdict())
        self._merit_lasts, self._was_drifting = _EVALUATIONS_THAT_A_MERIT_LASTS, has_drifted
