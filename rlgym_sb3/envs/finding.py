"""Finds the agent in a run, in an agent's folder, or in one of SB3's zip files."""

import dataclasses
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, unwrap_vec_normalize

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.agents.policy.spec import require_finite
from rlgym_sb3.agents.policy.wrappers import read_normalizer, read_wrappers
from rlgym_sb3.agents.storage.checkpoints import agent_within, latest_checkpoint
from rlgym_sb3.agents.storage.reading import read_agent
from rlgym_sb3.agents.storage.sb3_files import SavedModel, weights_in
from rlgym_sb3.agents.storage.writing import SETTINGS_FILE
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.envs.agent_capture import training_spec_in
from rlgym_sb3.envs.backend_choice import MatchSource
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.tasks.registry import TASKS

EnvOfZip = VecEnv | MatchSource


def agent_beside(zip_file: Path) -> Path:
    return zip_file.with_suffix(".agent")


def open_agent(path: Path, name: str, deterministic: bool | None, seed: int | None, env: EnvOfZip | None) -> Agent:
    if path.is_dir() and not (path / SETTINGS_FILE).exists():
        path = _model_of_run(path)
    if path.is_dir():
        agent = read_agent(path)
    elif path.suffix == ".zip" and (within := agent_within(path)):
        agent = within
    elif agent_beside(path).is_dir():
        agent = _with_weights_of(path, read_agent(agent_beside(path)))
    else:
        agent = _read_zip(path, env)
    samples = agent.policy.samples if deterministic is None else not deterministic
    return Agent(
        name, dataclasses.replace(agent.policy, samples=samples), agent.training_spec, agent.algo, agent.steps, seed
    )


def plain_gymnasium(env_id: str, count: int, **kwargs: Any) -> VecEnv:
    try:
        return DummyVecEnv([lambda: gymnasium.make(env_id, **kwargs)] * count)
    except (TypeError, ImportError, gymnasium.error.Error) as error:
        raise UsageError(f"{env_id} cannot be made: {error}") from error


def _model_of_run(folder: Path) -> Path:
    if (record := next(folder.glob("*/run.yml"), None)) is None:
        raise UsageError(f"{folder} is neither an agent, which has {SETTINGS_FILE}, nor a run")
    if checkpoint := latest_checkpoint(folder):
        return checkpoint
    saved = (folder / f"{record.parent.name}.agent", folder / "best_model.agent")
    if (path := next((path for path in saved if path.exists()), None)) is None:
        raise UsageError(f"the run {folder} has not saved a model yet")
    return path


def _with_weights_of(file: Path, agent: Agent) -> Agent:
    """The zip file may have been written again. Its weights alone are read, which runs no code."""
    own_weights = agent.policy.network.parameters_to_vector()
    try:
        agent.policy.network.load_state_dict(weights := weights_in(file))
    except Exception as error:
        raise UsageError(f"{file} has no weights that fit {agent_beside(file).name}: {error!s:.500}") from error
    require_finite(weights, f"the training of {file} has diverged")
    if agent.policy.statistics and (own_weights != agent.policy.network.parameters_to_vector()).any():
        raise UsageError(
            f"{file} has other weights than {agent_beside(file).name}, whose normalisation does not fit them. "
            "Write that agent again with save_agent, or name it in place of the zip file."
        )
    return agent


def _read_zip(file: Path, env: EnvOfZip | None) -> Agent:
    if file.suffix != ".zip":
        raise UsageError(f"{file} is neither a run, an agent's folder nor a zip file")
    if env is None:
        raise UsageError(
            f"{file} does not say what its model observes. Name what it was trained on with env= or --env, or write "
            "it as an agent with save_agent(model, folder)."
        )
    with callers_streams_kept(), torch.random.fork_rng(devices=[]):
        if isinstance(env, VecEnv):
            return _agent_in_zip(file, env)
        is_gymnasium = isinstance(env, str) and env not in TASKS and env in gymnasium.registry
        opened = plain_gymnasium(str(env), 1) if is_gymnasium else one_match(env)
        with closing(opened):
            return _agent_in_zip(file, opened)


def one_match(env: MatchSource) -> RLGymVecEnv:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the team sizes that one match leaves out
        return RLGymVecEnv(env[:1] if isinstance(env, list | tuple) else env, 1, n_workers=0)


def _agent_in_zip(file: Path, env: VecEnv) -> Agent:
    model = SavedModel(file)
    design, (stages, statistics) = model.design, read_wrappers(env)
    if unwrap_vec_normalize(env) is None and (normalizer := model.normalizer()) and normalizer.norm_obs:
        if stages:
            raise UsageError(f"{file} was trained behind VecNormalize. Pass env=VecNormalize.load(its file, the env).")
        stages.append(read_normalizer(normalizer, 0, statistics))
    if (env.observation_space.shape, env.action_space) != (design.observation_space.shape, design.action_space):
        raise UsageError(
            f"{file} takes {design.observation_space} and gives {design.action_space}, but the env has "
            f"{env.observation_space} and {env.action_space}. Pass the VecEnv that it was trained on, in its wrappers."
        )
    training_spec = training_spec_in(env, design.is_masked)
    samples = design.is_trained_on_samples and bool(training_spec.game)
    policy = FrozenPolicy(design, model.network, stages, statistics, samples)
    return Agent(file.stem, policy, training_spec, design.policy_class.__name__, model.steps)
