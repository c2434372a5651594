"""Moves transitions into a new replay buffer, which may be of another kind, or have other rows or another size."""

import inspect
import warnings
import zipfile
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer

from rlgym_sb3.agents.storage.safe_pickle import attributes_of
from rlgym_sb3.algorithms.q_learning.replay_buffers import PrioritisedReplayBuffer
from rlgym_sb3.algorithms.q_learning.transitions import end_unfinished_episodes
from rlgym_sb3.backends.buffers import map_arrays
from rlgym_sb3.training.checkpoints.saved_buffer import SavedBuffer

_LAYOUT = ("buffer_size", "n_envs", "optimize_memory_usage", "handle_timeout_termination")


def write_replay_buffer(checkpoint: zipfile.ZipFile, buffer: Any) -> None:
    SavedBuffer.of(buffer).write(checkpoint)


def load_replay_buffer(model: Any, checkpoint: Path) -> bool:
    """Returns whether the checkpoint has one."""
    with zipfile.ZipFile(checkpoint) as archive:
        if (saved := SavedBuffer.read(archive, getattr(model, "replay_buffer", None))) is not None:
            carry_over(saved, model)
    return saved is not None


def carry_over(old: Any, model: Any) -> None:
    """The episodes that were under way do not go on, so they count as truncated.

    :param old: A replay buffer, or a SavedBuffer.
    """
    new = model.replay_buffer
    saved, empty = old if isinstance(old, SavedBuffer) else SavedBuffer.of(old), SavedBuffer.of(new)
    if saved.spaces != empty.spaces:
        warnings.warn(
            "The saved transitions are of an env with other observation or action spaces, so they would teach what is "
            "not true of this one. The replay buffer starts empty.",
            stacklevel=2,
        )
    elif _has_layout_of(saved, empty):
        _take_over(saved, new)
    else:
        _refill(SimpleNamespace(**saved.attributes), new)


def _has_layout_of(saved: SavedBuffer, empty: SavedBuffer) -> bool:
    old, new = saved.attributes, empty.attributes
    arrays = [name for name in old.keys() & new.keys() if isinstance(new[name], np.ndarray) and new[name].size]
    return (
        saved.class_name == empty.class_name
        and all(old.get(name) == new.get(name) for name in _LAYOUT)
        and all(np.shape(old[name]) == new[name].shape for name in arrays)
    )


def _take_over(saved: SavedBuffer, new: Any) -> None:
    """An attribute that is named as an argument of the constructor is a setting, and keeps its new value."""
    constructors = (vars(kind)["__init__"] for kind in type(new).__mro__ if "__init__" in vars(kind))
    arguments = {name for constructor in constructors for name in inspect.signature(constructor).parameters}
    settings = {name: value for name, value in vars(new).items() if name in arguments}
    state = attributes_of(new) | saved.attributes_for(new)
    if isinstance(new, PrioritisedReplayBuffer):
        new.priorities.restore(**state["priorities"])
        state["priorities"] = new.priorities
    getattr(new, "__setstate__", vars(new).update)(state)
    vars(new).update(settings)
    if isinstance(new, HerReplayBuffer):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The last trajectory")
            new.truncate_last_trajectory()
    else:
        end_unfinished_episodes(new)


def _refill(old: Any, new: Any) -> None:
    """Each row's latest transitions are laid end to end and cut into the new rows, so that n-step returns hold."""
    # With optimize_memory_usage, the oldest transition's observation has made way for the newest one's next.
    size = old.buffer_size - old.optimize_memory_usage if old.full else old.pos
    length = min(size, new.buffer_size * new.n_envs // old.n_envs)
    if (new_length := length * old.n_envs // new.n_envs) == 0:
        return
    positions = np.arange(old.pos - length, old.pos) % old.buffer_size
    order = np.arange(new_length * new.n_envs).reshape(new.n_envs, new_length).T
    marks_cuts = new.handle_timeout_termination or isinstance(new, HerReplayBuffer)
    for step, index in enumerate(order, 1):
        places, rows = positions[index % length], index // length
        pick = itemgetter((places, rows))
        if old.optimize_memory_usage:
            following = old.observations[(places + 1) % old.buffer_size, rows]
        else:
            following = map_arrays(pick, old.next_observations)
        is_done = pick(old.dones) > 0
        is_cut = ((places == positions[-1]) | (step == new_length)) & ~is_done & marks_cuts
        timeouts = (pick(old.timeouts) > 0) | is_cut
        infos = pick(old.infos) if getattr(old, "copy_info_dict", False) else [{}] * new.n_envs
        infos = [{**info, "TimeLimit.truncated": bool(timeout)} for info, timeout in zip(infos, timeouts, strict=True)]
        observations = map_arrays(pick, old.observations)
        new.add(observations, following, pick(old.actions), pick(old.rewards), is_done | is_cut, infos)
