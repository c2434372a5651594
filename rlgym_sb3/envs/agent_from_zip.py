"""Makes an agent of one of SB3's zip files, with the env that it was trained on."""

import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, unwrap_vec_normalize

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.agents.policy.wrappers import read_normalizer, read_wrappers
from rlgym_sb3.agents.storage.sb3_files import SavedModel
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.envs.agent_capture import training_spec_in
from rlgym_sb3.envs.backend_choice import MatchSource
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.tasks.registry import TASKS

EnvOfZip = VecEnv | MatchSource


def plain_gymnasium(env_id: str, count: int, **kwargs: Any) -> VecEnv:
    try:
        return DummyVecEnv([lambda: gymnasium.make(env_id, **kwargs)] * count)
    except (TypeError, ImportError, gymnasium.error.Error) as error:
        raise UsageError(f"{env_id} cannot be made: {error}") from error


def agent_of_zip(file: Path, env: EnvOfZip) -> Agent:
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
