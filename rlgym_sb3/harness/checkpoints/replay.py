"""Moves transitions into a new replay buffer, which may have other rows or another size."""

import pickle
import warnings
import zipfile
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer

from rlgym_sb3.batch.buffers import map_arrays
from rlgym_sb3.q_learning.replay_buffers import PrioritisedReplayBuffer
from rlgym_sb3.q_learning.transitions import end_unfinished_episodes

_REPLAY_BUFFER = "rlgym_sb3/replay_buffer.pkl"
_SETTINGS_OF_HER = ("env", "n_sampled_goal", "her_ratio", "goal_selection_strategy")


def write_replay_buffer(checkpoint: zipfile.ZipFile, buffer: Any) -> None:
    with checkpoint.open(_REPLAY_BUFFER, "w", force_zip64=True) as stream:
        pickle.dump(buffer, stream, protocol=5)


def load_replay_buffer(model: Any, checkpoint: Path) -> bool:
    """Returns whether the checkpoint has one."""
    with zipfile.ZipFile(checkpoint) as archive:
        if _REPLAY_BUFFER not in archive.namelist():
            return False
        with archive.open(_REPLAY_BUFFER) as stream:
            carry_over(pickle.load(stream), model)
    return True


def carry_over(old: Any, model: Any) -> None:
    """The episodes that were under way do not go on, so they count as truncated."""
    new = model.replay_buffer
    if (old.observation_space, old.action_space) != (new.observation_space, new.action_space):
        warnings.warn("The saved replay buffer is of other spaces, so an empty one is used.", stacklevel=2)
    elif _layout(old) == _layout(new):
        old.device = new.device
        if isinstance(old, HerReplayBuffer):
            vars(old).update({name: getattr(new, name) for name in _SETTINGS_OF_HER})
            old.truncate_last_trajectory()
        else:
            end_unfinished_episodes(old)
        if isinstance(old, PrioritisedReplayBuffer):
            old.priorities.set_alpha(new.priorities.alpha)
        model.replay_buffer = old
    elif any(isinstance(own, HerReplayBuffer) or own.optimize_memory_usage for own in (old, new)):
        warnings.warn("This kind of replay buffer cannot change its shape, so an empty one is used.", stacklevel=2)
    else:
        _refill(old, new)


def _layout(buffer: Any) -> tuple[Any, ...]:
    settings = ("buffer_size", "n_envs", "optimize_memory_usage", "handle_timeout_termination", "n_steps")
    return type(buffer), *(getattr(buffer, name, None) for name in settings)


def _refill(old: Any, new: Any) -> None:
    """Each row's latest transitions are laid end to end and cut into the new rows, so that n-step returns hold."""
    length = min(old.size(), new.buffer_size * new.n_envs // old.n_envs)
    if (new_length := length * old.n_envs // new.n_envs) == 0:
        return
    end_unfinished_episodes(old)
    positions = np.arange(old.pos - length, old.pos) % old.buffer_size
    order = np.arange(new_length * new.n_envs).reshape(new.n_envs, new_length).T
    for index in order:
        pick = itemgetter((positions[index % length], index // length))
        infos = [{"TimeLimit.truncated": bool(timeout)} for timeout in pick(old.timeouts)]
        observations = (map_arrays(pick, own) for own in (old.observations, old.next_observations))
        new.add(*observations, pick(old.actions), pick(old.rewards), pick(old.dones), infos)
    end_unfinished_episodes(new)
