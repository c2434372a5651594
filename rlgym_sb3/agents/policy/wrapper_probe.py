"""Finds out what an unknown wrapper does to observations and actions, by stepping a copy of it over made-up ones."""

import copy
from enum import Enum
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper

from rlgym_sb3.backends.buffers import arrays_of
from rlgym_sb3.common.random_state import callers_streams_kept

_STEPS = 3


class WrapperEffect(Enum):
    NONE = "changes neither observations nor actions"
    OBSERVATIONS = "changes observations"
    ACTIONS = "changes actions"
    UNKNOWN = "may change observations or actions"


_effects: WeakKeyDictionary[VecEnvWrapper, WrapperEffect] = WeakKeyDictionary()


def effect_of(wrapper: VecEnvWrapper) -> WrapperEffect:
    if wrapper not in _effects:
        try:
            with callers_streams_kept(), torch.random.fork_rng(devices=[]):
                _effects[wrapper] = _try_out(wrapper)
        except Exception:  # It cannot be copied, or it needs the real env or its infos.
            _effects[wrapper] = WrapperEffect.UNKNOWN
    return _effects[wrapper]


class _MadeUpEnv(gymnasium.Env[Any, Any]):
    def __init__(self, like: VecEnv) -> None:
        self.observation_space, self.action_space = copy.deepcopy((like.observation_space, like.action_space))
        self.observation_space.seed(0)
        self.action_space.seed(0)

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self.observation_space.sample(), 0.0, False, False, {}


def _try_out(wrapper: VecEnvWrapper) -> WrapperEffect:
    env = _MadeUpEnv(wrapper.venv)
    inner = DummyVecEnv([lambda: gymnasium.Wrapper(copy.copy(env))] * wrapper.num_envs)
    # By hand, since a wrapper that has no `venv` yet recurses when `copy` looks for its methods.
    trial = object.__new__(type(wrapper))
    shared = {id(wrapper): trial, id(wrapper.venv): inner, id(wrapper.class_attributes): wrapper.class_attributes}
    vars(trial).update(copy.deepcopy(vars(wrapper), shared))
    if not _are_equal(trial.reset(), inner._obs_from_buf()):
        return WrapperEffect.OBSERVATIONS
    for _ in range(_STEPS):
        actions = np.array([env.action_space.sample() for _ in range(wrapper.num_envs)])
        if not _are_equal(trial.step(actions.copy())[0], inner._obs_from_buf()):
            return WrapperEffect.OBSERVATIONS
        if not _are_equal(inner.actions, actions):
            return WrapperEffect.ACTIONS
    return WrapperEffect.NONE


def _are_equal(first: Any, second: Any) -> bool:
    return all(np.allclose(*pair) for pair in zip(arrays_of(first), arrays_of(second), strict=True))
