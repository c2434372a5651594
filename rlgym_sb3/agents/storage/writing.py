"""Writes an agent's folder. docs/reference/files.md describes the format, and `reading.py` reads it."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import yaml

from rlgym_sb3.agents.agent import Agent, GameSpec
from rlgym_sb3.agents.code.pickler import keep, write_signed
from rlgym_sb3.agents.code.saved_code import SavedCode
from rlgym_sb3.agents.components.from_task import TaskComponents
from rlgym_sb3.agents.policy.spec import require_finite
from rlgym_sb3.agents.storage.readme import page_of
from rlgym_sb3.agents.storage.schema import (
    FORMAT_VERSIONS,
    AgentSettings,
    GameSettings,
    NetworkSettings,
    ObservationSettings,
    SpaceSettings,
)
from rlgym_sb3.agents.storage.training_state import TrainingState
from rlgym_sb3.common.atomic_files import writing
from rlgym_sb3.common.atomic_folders import FolderLayout, recover, write_folder
from rlgym_sb3.common.errors import CannotWriteError, UsageError
from rlgym_sb3.common.hub import AGENTS_FILES
from rlgym_sb3.common.installation import package_versions
from rlgym_sb3.common.yaml_file import Dumper
from rlgym_sb3.game.team_sizes import name_of
from rlgym_sb3.tasks.observations import Hook
from rlgym_sb3.tasks.saving import record_agents_task

SETTINGS_FILE = "agent.yml"
WEIGHTS_FILE = "weights.safetensors"
TASK_FILE = "task.yml"
CODE_FOLDER = "code"
PAGE_FILE = "README.md"
LAYOUT = FolderLayout(SETTINGS_FILE, WEIGHTS_FILE, replaced=tuple(AGENTS_FILES))

Keeper = Callable[[Any], SavedCode]


def write_agent(agent: Agent, folder: Path, state: TrainingState | None = None) -> None:
    """Takes the place of an agent that is there. Files that a user added stay, and edited ones are set aside.

    :param state: That of an import. This is no later save of the agent that is there, so that one is set aside.
    """
    if state is not None:
        require_place_for_an_agent(folder)
    with writing(f"the agent {folder}"), write_folder(folder, LAYOUT, keeps_model=state is not None) as draft:
        fill(agent, draft)
        if state is not None:
            state.write(draft)


def require_place_for_an_agent(folder: Path) -> None:
    """For a folder that a user has named."""
    with writing(f"the agent {folder}"):
        recover(folder := folder.resolve())
        if folder.exists() and not LAYOUT.describes(folder) and any(folder.iterdir()):
            raise UsageError(f"{folder} holds something other than an agent: choose a new or empty folder")


def fill(agent: Agent, folder: Path, keepers: Mapping[str, Keeper] | None = None) -> None:
    """:param folder: Empty, and beside the agent's place, since the task's paths are relative.
    :param keepers: Other ways to keep `components` or `network`, even where they are kept already.
    """
    policy, training_spec = agent.policy, agent.training_spec
    network, code = NetworkSettings.of(policy.design, agent.algo), dict[str, tuple[Any, str]]()
    if network.policy is None:
        code["network"] = (policy.design.policy_class, policy.design.kwargs), "the policy's class or arguments"
    game = _game_settings(training_spec.game, code) if training_spec.game else None
    settings = AgentSettings(
        format_version=FORMAT_VERSIONS[-1],
        algo=agent.algo,
        steps=agent.steps,
        samples=policy.samples,
        temperature=policy.temperature,
        observations=ObservationSettings.of(training_spec.spaces.observation),
        actions=SpaceSettings.of(training_spec.spaces.action),
        inputs=list(policy.stages),
        network=network,
        game=game,
        gymnasium_id=training_spec.gymnasium_id,
        public_teacher=training_spec.public_teacher,
        versions=package_versions(),
    )
    (folder / WEIGHTS_FILE).write_bytes(safetensors.torch.save(_tensors(agent)))
    for name, (content, title) in code.items():
        write_signed(_kept(content, title, (keepers or {}).get(name)), folder / CODE_FOLDER / name)
    if training_spec.task is not None:
        try:
            record_agents_task(training_spec.task, folder / TASK_FILE)
        except CannotWriteError:
            raise
        except UsageError:
            pass  # A reward hook's arguments may be no plain data. The agent plays without them.
    text = yaml.dump(settings.model_dump(exclude_none=True), Dumper=Dumper, sort_keys=False, default_flow_style=None)
    (folder / SETTINGS_FILE).write_text(text, "utf-8")
    (folder / PAGE_FILE).write_text(page_of(agent, bool(code)), "utf-8")


def _game_settings(game: GameSpec, code: dict[str, tuple[Any, str]]) -> GameSettings:
    """Also adds to `code` what must be kept, with its title."""
    settings = GameSettings(team_size=name_of(game.shape), tick_skip=game.tick_skip, **game.engine._asdict())
    if game.rules != settings.usual_rules():
        settings = settings.replace(rules=game.rules)
    if not isinstance(game.components, TaskComponents):
        assert game.code is not None
        code["components"] = game.code, "its components"
        return settings
    parts = game.components.observation
    if hooks := [partial(part.function, **part.kwargs) for part in parts if isinstance(part, Hook)]:
        code["components"] = hooks, "an observation hook"
    observation = [{"type": "hook"} if isinstance(part, Hook) else part.stored() for part in parts]
    return settings.replace(
        observation=observation,
        action=game.components.action.stored(),
        action_delay=game.action_delay if game.parser_delay else None,
        game_seconds=game.components.game_seconds,
    )


def _kept(content: Any, title: str, keeper: Keeper | None) -> SavedCode:
    if keeper is None and isinstance(content, SavedCode):
        return content
    try:
        return (keeper or keep)(content)
    except Exception as error:
        raise UsageError(f"An agent cannot take along {title}: {type(error).__name__}: {error}") from error


def _tensors(agent: Agent) -> dict[str, torch.Tensor]:
    tensors = {f"policy.{name}": weight for name, weight in agent.policy.network.state_dict().items()}
    tensors |= {f"inputs.{name}": torch.from_numpy(array) for name, array in agent.policy.statistics.items()}
    require_finite(tensors, "The model cannot be an agent, as its training has diverged")
    if game := agent.training_spec.game:
        prints = game.fingerprint._asdict().items()
        tensors |= {f"fingerprint.{name}": torch.from_numpy(np.array(array)) for name, array in prints}
    # SB3 has one features extractor under three names, and safetensors refuses shared memory.
    return {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}
