"""Reads an agent's folder, and makes sure that it still sees what it saw in training."""

import reprlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from rlgym_sb3.agents.agent import Agent, GameSpec, TrainingSpec
from rlgym_sb3.agents.code.pickler import keep, read_trusted
from rlgym_sb3.agents.code.saved_code import SavedCode
from rlgym_sb3.agents.components.base import Components, EngineSpec, Spaces
from rlgym_sb3.agents.components.fingerprint import Fingerprint
from rlgym_sb3.agents.components.from_env import EnvComponents
from rlgym_sb3.agents.components.from_task import TaskComponents
from rlgym_sb3.agents.components.initial_state import renewed
from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.agents.players.base import PlayerError
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.agents.policy.spec import PolicySpec, require_finite
from rlgym_sb3.agents.storage.schema import FORMAT_VERSIONS, AgentSettings, GameSettings
from rlgym_sb3.agents.storage.writing import CODE_FOLDER, SETTINGS_FILE, TASK_FILE, WEIGHTS_FILE
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import imports_refused
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.game.team_sizes import TeamSize, read_shapes
from rlgym_sb3.tasks.actions import Action
from rlgym_sb3.tasks.files import load_task
from rlgym_sb3.tasks.observations import Hook, Observation
from rlgym_sb3.tasks.reading import read_parts
from rlgym_sb3.tasks.task import Task


def read_agent(folder: Path) -> Agent:
    place = f"the agent {folder}"
    try:
        with callers_streams_kept(), torch.random.fork_rng(devices=[]):
            return _AgentReader(folder).agent()
    except UsageError as error:
        raise type(error)(str(error), place=place) from error.__cause__
    except PlayerError as error:
        raise UsageError(f"it {error}", place=f"{place} can no longer play") from error.__cause__
    except Exception as error:  # whatever torch, safetensors or pickle make of a damaged file
        raise UsageError(f"{type(error).__name__}: {error!s:.500}", place=f"{place} cannot be loaded") from error


class _AgentReader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        content = read_yaml(folder / SETTINGS_FILE)
        version = content.get("format_version") if isinstance(content, dict) else None
        if version not in FORMAT_VERSIONS:
            raise UsageError(
                f"this release reads format_version 1 to {FORMAT_VERSIONS[-1]}, not {reprlib.repr(version)}"
            )
        self._settings = AgentSettings(**{str(key): value for key, value in content.items()})
        self._spaces = Spaces(self._settings.observations.build(), self._settings.actions.build())
        try:
            # Not mapped, so that the file can be replaced while the agent plays.
            self._tensors = safetensors.torch.load((folder / WEIGHTS_FILE).read_bytes())
        except (OSError, safetensors.SafetensorError) as error:
            raise UsageError(f"{WEIGHTS_FILE} is missing or damaged: {error}") from None

    def agent(self) -> Agent:
        settings, design = self._settings, self._design()
        weights, statistics = self._group("policy"), self._group("inputs")
        require_finite(weights | statistics, f"{WEIGHTS_FILE} is damaged")
        arrays = {name: tensor.numpy() for name, tensor in statistics.items()}
        network = design.build(weights)
        policy = FrozenPolicy(design, network, settings.inputs, arrays, settings.samples, settings.temperature)
        policy.check(self._spaces.observation)
        game = self._game(settings.game, design.is_masked) if settings.game else None
        training_spec = TrainingSpec(self._spaces, game, self._task(), settings.gymnasium_id, settings.public_teacher)
        return Agent(self._folder.name, policy, training_spec, settings.algo, settings.steps)

    def _design(self) -> PolicySpec:
        network = self._settings.network
        if network.policy is not None:
            return network.stock_design(self._spaces.action)
        policy_class, kwargs = self._code("network").open()
        return PolicySpec(policy_class, kwargs, network.observations.build(), self._spaces.action)

    def _game(self, settings: GameSettings, is_masked: bool) -> GameSpec:
        [shape] = read_shapes(settings.team_size)
        code = self._code("components") if settings.observation is None else None
        components = EnvComponents(self._spaces, code.open()) if code else self._task_components(settings)
        saved = Fingerprint(**{name: tensor.numpy() for name, tensor in self._group("fingerprint").items()})
        if change := saved.change_in(Fingerprint.of(components, shape, is_masked)):
            versions = ", ".join(f"{name} {version}" for name, version in self._settings.versions.items())
            raise UsageError(
                f"it would not play as it was trained to: {change}. Something that its components use has changed, "
                f"such as a library, a data file, a module that a method imports, or a credential that stayed on "
                f"another machine. It was saved with {versions}."
            )
        if isinstance(components, EnvComponents) and self._settings.format_version == 1:
            components, saved = _begun_afresh(components, saved, shape, is_masked)
            code = keep(components.objects)
        engine, rules = EngineSpec(settings.physics, settings.rlbot_delay), settings.rules or self._rules_of_task()
        return GameSpec(components, settings.tick_skip, shape, saved, engine, code, rules or settings.usual_rules())

    def _rules_of_task(self) -> GameRules | None:
        """Read apart from the rest of the task, which may have hooks."""
        with suppress(UsageError, LookupError, TypeError):
            content = read_yaml(self._folder / TASK_FILE)
            return GameRules.of_task(Task(**{key: content[key] for key in ("team_size", "hitbox", "mutators")}))
        return None

    def _task_components(self, settings: GameSettings) -> Components:
        written: list[Any] = settings.observation or []
        if {"type": "hook"} in written:
            hooks = iter(self._code("components").open())
            written = [Hook(function=next(hooks)) if part == {"type": "hook"} else part for part in written]
        with imports_refused():
            [action] = read_parts(Action, settings.action)
            observation = read_parts(Observation, written)
        if action.space() != self._spaces.action:
            raise UsageError(f"its action parser takes {action.space()}, and its policy gives {self._spaces.action}")
        return TaskComponents(self._spaces, observation, action, settings.parser_delay(), settings.game_seconds)

    def _task(self) -> Task | None:
        with suppress(UsageError), imports_refused():
            return load_task(self._folder / TASK_FILE)
        return None

    def _code(self, name: str) -> SavedCode:
        return read_trusted(self._folder / CODE_FOLDER / name)

    def _group(self, prefix: str) -> dict[str, torch.Tensor]:
        named = ((name.partition("."), tensor) for name, tensor in self._tensors.items())
        return {name: tensor for (group, _, name), tensor in named if group == prefix}


def _begun_afresh(
    components: EnvComponents, saved: Fingerprint, shape: TeamSize, is_masked: bool
) -> tuple[EnvComponents, Fingerprint]:
    """Version 1 has the `shared_info` of the middle of a training, which its fingerprint depends on."""
    with suppress(Exception):  # A provider that cannot start from nothing goes on as it was stored.
        fresh = EnvComponents(components.spaces, renewed(components.objects))
        return fresh, Fingerprint.of(fresh, shape, is_masked)
    return components, saved
