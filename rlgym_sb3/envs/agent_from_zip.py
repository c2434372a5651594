"""Makes an agent of one of SB3's zip files, with the env that it was trained on."""

import re
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack, is_vecenv_wrapped, unwrap_vec_normalize

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.agents.policy.wrappers import read_wrappers, transposed
from rlgym_sb3.agents.storage.models import needs_its_env
from rlgym_sb3.agents.storage.rl_zoo_run import RlZooRun
from rlgym_sb3.agents.storage.sb3_files import SavedModel, sees_alike
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import imports_refused
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.common.trust import is_trusted, require_trust
from rlgym_sb3.envs.agent_capture import training_spec_in
from rlgym_sb3.envs.backend_choice import MatchSource
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.tasks.files import load_task
from rlgym_sb3.tasks.registry import TASKS
from rlgym_sb3.tasks.task import Task

EnvOfZip = VecEnv | MatchSource


def plain_gymnasium(env_id: str, count: int, **kwargs: Any) -> VecEnv:
    try:
        return DummyVecEnv([lambda: gymnasium.make(env_id, **kwargs)] * count)
    except (TypeError, ImportError, gymnasium.error.Error) as error:
        raise UsageError(f"{env_id} cannot be made: {error}") from error


def agent_of_zip(file: Path, env: EnvOfZip | None) -> Agent:
    """:param env: A run of rl-zoo's needs none. There, a Gymnasium id takes the place of the run's own."""
    if env is None and RlZooRun.holding(file) is None:
        raise needs_its_env(file)
    with callers_streams_kept(), torch.random.fork_rng(devices=[]):
        model = SavedModel(file)
        if isinstance(env, VecEnv):
            return _agent_in(env, model)
        with closing(_opened(env, model)) as opened:
            return _agent_in(opened, model)


def _opened(env: MatchSource | None, model: SavedModel) -> VecEnv:
    env_id = env if isinstance(env, str) and env not in TASKS and env in gymnasium.registry else None
    if (run := model.run) is not None:
        if task := task_of(run):
            return one_match(task)
        if env is None or env_id or run.has_wrappers:
            one_frame = _one_frame(model.design.observation_space, run.frame_stack)
            return spaces_only(one_frame, model.design.action_space, env_id or run.env_id)
    assert env is not None
    return plain_gymnasium(env_id, 1) if env_id else one_match(env)


def task_of(run: RlZooRun) -> Task | None:
    """The drill that rl-zoo trained on as a Gymnasium env, if no wrapper stood between it and the model."""
    if run.env_id not in TASKS or run.has_wrappers:
        return None
    changes = {key: value for key, value in run.setting("env_kwargs", {}).items() if key != "render_mode"}
    if not is_trusted():
        try:
            with imports_refused():
                return load_task(run.env_id).replace(**changes)
        except UsageError as error:
            require_trust(f"The env_kwargs of {run.path} make no task without running code ({error})")
    return load_task(run.env_id).replace(**changes)


def spaces_only(observations: spaces.Space[Any], actions: spaces.Space[Any], env_id: str) -> VecEnv:
    """Stands for the env of a run, whose package may be absent and whose wrappers are code. It is never played."""
    if not re.fullmatch(r"([\w-]+/)?[\w.-]+", env_id):
        raise UsageError(f"the run's env, {env_id!r:.200}, is no Gymnasium id")
    env: gymnasium.Env[Any, Any] = gymnasium.Env()
    env.observation_space, env.action_space = observations, actions
    env.spec = gymnasium.envs.registration.EnvSpec(env_id)
    return DummyVecEnv([lambda: env])


def _one_frame(space: spaces.Space[Any], frames: int) -> spaces.Space[Any]:
    """Its images have their channels last, as is usual in Gymnasium."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _one_frame(part, frames)) for key, part in space.items()])
    if not isinstance(space, spaces.Box):
        return space
    bounds = [np.moveaxis(bound, 0, -1) if is_image_space(space) else bound for bound in (space.low, space.high)]
    low, high = (bound[..., ::frames] for bound in bounds)  # VecFrameStack repeats each bound in its place.
    return spaces.Box(low, high, dtype=low.dtype.type)


def one_match(env: MatchSource) -> RLGymVecEnv:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the team sizes that one match leaves out
        return RLGymVecEnv(env[:1] if isinstance(env, list | tuple) else env, 1, n_workers=0)


def _agent_in(env: VecEnv, model: SavedModel) -> Agent:
    design, file = model.design, model.file
    wrapped = _in_wrappers_of(model, env)
    if not sees_alike(wrapped.observation_space, design.observation_space) or env.action_space != design.action_space:
        raise UsageError(
            f"{file} takes {design.observation_space} and gives {design.action_space}, but the env has "
            f"{wrapped.observation_space} and {env.action_space}. Pass the VecEnv that it was trained on, in its "
            "wrappers."
        )
    training_spec = training_spec_in(env, design.is_masked)
    samples = design.is_trained_on_samples and bool(training_spec.game)
    policy = FrozenPolicy(design, model.network, *read_wrappers(wrapped), samples).at_temperature_of(model.stored)
    return Agent(file.stem, policy, training_spec, design.policy_class.__name__, model.steps)


def _in_wrappers_of(model: SavedModel, env: VecEnv) -> VecEnv:
    """Adds those that `env` lacks: what was saved with the model, and SB3's own transposition of images."""
    if unwrap_vec_normalize(env) is None and (saved := model.normalizer()) and saved.norm_obs:
        env = saved.around(env, model.file)
    if model.run and model.run.frame_stack > 1 and not is_vecenv_wrapped(env, VecFrameStack):
        env = VecFrameStack(env, model.run.frame_stack)
    return transposed(env)
