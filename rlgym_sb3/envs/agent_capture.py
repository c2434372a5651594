"""Makes an agent of a model and the env that it trains on."""

import copy
import dataclasses
import os
from functools import partial
from pathlib import Path

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.agent import Agent, GameSpec, TrainingSpec
from rlgym_sb3.agents.components.base import EngineSpec, Spaces
from rlgym_sb3.agents.components.extraction import keep_components
from rlgym_sb3.agents.components.fingerprint import Fingerprint
from rlgym_sb3.agents.components.from_env import EnvComponents
from rlgym_sb3.agents.components.from_task import TaskComponents
from rlgym_sb3.agents.players.base import PlayerError
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.agents.policy.wrappers import layers_of
from rlgym_sb3.agents.storage.writing import require_place_for_an_agent, write_agent
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.common.validation import flag
from rlgym_sb3.envs.origin import EnvOrigin
from rlgym_sb3.envs.rules_probe import rules_in
from rlgym_sb3.game.team_sizes import TeamSize
from rlgym_sb3.tasks.task import Task, task_of_components
from rlgym_sb3.twins.actions import MultiDiscreteAction, TableAction, lookup_masks


def save_agent(
    model: BaseAlgorithm | Agent, folder: str | os.PathLike[str], *, deterministic: bool | None = None
) -> None:
    """Write the model, with its env's components and wrappers, as a folder that `load_agent` reads.

    :param model: A model of any SB3 or sb3-contrib algorithm. It must still have its env, which may be closed.
        An agent from `load_agent` serves too, such as one of a zip file that today's SB3 cannot load.
    :param folder: The agent's folder. An agent that is there already is replaced.
    :param deterministic: Whether the agent takes its best action or samples one. By default an on-policy model samples
        its actions in Rocket League, and others do not.
    """
    if not isinstance(model, BaseAlgorithm | Agent):
        raise UsageError(f"save_agent takes an SB3 model and then a folder, not {model!r:.200}")
    require_place_for_an_agent(place := Path(folder).expanduser())
    deterministic = flag("deterministic", deterministic)
    agent = copy.copy(model) if isinstance(model, Agent) else agent_of(model, deterministic)
    if deterministic is not None:
        agent.policy = dataclasses.replace(agent.policy, samples=not deterministic)
    write_agent(agent, place)


def agent_of(
    model: BaseAlgorithm, deterministic: bool | None = None, training_spec: TrainingSpec | None = None
) -> Agent:
    """:param training_spec: Spares reading it from the env."""
    policy = FrozenPolicy.of(model).at_temperature_of(vars(model))
    assert model.env is not None
    training_spec = training_spec or training_spec_in(model.env, policy.is_masked)
    samples = policy.samples and training_spec.game is not None if deterministic is None else not deterministic
    policy = dataclasses.replace(policy, samples=samples)
    return Agent("the learner", policy, training_spec, type(model).__name__, int(model.num_timesteps))


def training_spec_in(env: VecEnv, is_masked: bool) -> TrainingSpec:
    env = layers_of(env)[0]
    spaces, origin = Spaces(env.observation_space, env.action_space), getattr(env, "_origin", None)
    if not isinstance(origin, EnvOrigin):
        spec = env.get_attr("spec", 0)[0] if env.has_attr("spec") else None
        return TrainingSpec(spaces, gymnasium_id=spec and spec.id)
    if origin.shape is None:
        return TrainingSpec(spaces)
    if origin.task is None:
        game = _game_of_env(origin, spaces, origin.shape, is_masked)
    else:
        try:
            game = _game_of_task(origin.task, spaces, origin.shape, is_masked)
        except PlayerError as error:
            raise UsageError(f"An agent cannot take along the task's observation: on a test state it {error}") from None
    return TrainingSpec(spaces, dataclasses.replace(game, rules=rules_in(origin)), origin.task)


def _game_of_task(task: Task, spaces: Spaces, shape: TeamSize, is_masked: bool) -> GameSpec:
    engine = EngineSpec("rust", rlbot_delay=task.action_delay > 0)
    components = TaskComponents(spaces, task.padded_observation(), task.action, task.action_delay - engine.rlbot_delay)
    if components.may_read_clock:
        components = dataclasses.replace(components, game_seconds=task.game_seconds())
    return GameSpec(components, task.tick_skip, shape, Fingerprint.of(components, shape, is_masked), engine)


def _game_of_env(origin: EnvOrigin, spaces: Spaces, shape: TeamSize, is_masked: bool) -> GameSpec:
    result = origin.inspect_match(partial(keep_components, spaces, shape, is_masked))
    if isinstance(result, str):
        raise UsageError(f"An agent cannot take along this env's observation builder and action parser: {result}")
    code, fingerprint, engine = result
    with callers_streams_kept():
        objects = code.open()
    # Stock components have a task's equivalents, which are quicker, and need no code.
    parts = (objects.get(name) for name in ("obs_builder", "action_parser", "shared_info_provider"))
    masks = getattr(objects["action_masks"], "__func__", objects["action_masks"])
    has_stock_masks = not is_masked or masks in (
        lookup_masks,
        MultiDiscreteAction.action_masks,
        TableAction.action_masks,
    )
    if has_stock_masks and (task := task_of_components(*parts)):
        game = _game_of_task(task, spaces, shape, is_masked)
        if fingerprint.change_in(game.fingerprint) is None:
            return dataclasses.replace(game, engine=engine)
    return GameSpec(EnvComponents(spaces, objects), fingerprint.controls.shape[1], shape, fingerprint, engine, code)
