"""Reads chosen transitions out of SB3's replay buffers, whose own sampling insists on drawing the rows itself.

A slot names one transition: its position in the ring times the number of rows, plus its row.
"""

from typing import Any

import numpy as np
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from rlgym_sb3.backends.buffers import Array

Transitions = ReplayBufferSamples | DictReplayBufferSamples


def read_transitions(buffer: ReplayBuffer, slots: Array, normaliser: VecNormalize | None) -> Transitions:
    """What `buffer.sample` would return if it drew `slots`."""
    if isinstance(buffer, NStepReplayBuffer):
        last_slots, rewards, discounts = _follow_episodes(buffer, slots, normaliser)
    else:
        last_slots, discounts = slots, None
        rewards = buffer._normalize_reward(_take(buffer.rewards, slots[:, None]), normaliser)
    terminated = _take(buffer.dones, last_slots) * (1 - _take(buffer.timeouts, last_slots))
    columns = {
        "observations": buffer._normalize_obs(_take(buffer.observations, slots), normaliser),
        "actions": _take(buffer.actions, slots),
        "next_observations": buffer._normalize_obs(_take(buffer.next_observations, last_slots), normaliser),
        "dones": terminated[:, None],
        "rewards": rewards,
        "discounts": discounts,
    }
    kind = DictReplayBufferSamples if isinstance(buffer.observations, dict) else ReplayBufferSamples
    return kind(**{name: _to_torch(buffer, column) for name, column in columns.items() if column is not None})


def end_unfinished_episodes(buffer: ReplayBuffer) -> None:
    """Mark them as timed out, so that no n-step return runs on into whatever is stored next."""
    if buffer.handle_timeout_termination and buffer.size():
        newest = buffer.pos - 1
        unfinished = buffer.dones[newest] == 0
        buffer.dones[newest, unfinished] = buffer.timeouts[newest, unfinished] = 1


def _follow_episodes(
    buffer: NStepReplayBuffer, slots: Array, normaliser: VecNormalize | None
) -> tuple[Array, Array, Array]:
    """The slot at which each n-step return stops, the return, and the discount of what comes after it."""
    rows, ahead = buffer.n_envs, np.arange(buffer.n_steps)
    paths = (slots[:, None] + rows * ahead) % (buffer.buffer_size * rows)
    is_newest = paths // rows == (buffer.pos - 1) % buffer.buffer_size
    stops = is_newest | (_take(buffer.dones, paths) > 0)
    stops[:, -1] = True
    last = stops.argmax(axis=1)
    powers = (buffer.gamma ** np.arange(buffer.n_steps + 1)).astype(np.float32)
    rewards = buffer._normalize_reward(_take(buffer.rewards, paths), normaliser)
    returns = np.where(ahead <= last[:, None], rewards * powers[:-1], 0).sum(axis=1, keepdims=True)
    return paths[np.arange(len(slots)), last], returns, powers[last + 1, None]


def _take(stored: Array | dict[str, Array], slots: Array) -> Any:
    if isinstance(stored, dict):
        return {key: _take(part, slots) for key, part in stored.items()}
    return stored.reshape(-1, *stored.shape[2:]).take(slots, axis=0)


def _to_torch(buffer: ReplayBuffer, column: Any) -> Any:
    if isinstance(column, dict):
        return {key: _to_torch(buffer, part) for key, part in column.items()}
    # `take` has made the copy.
    return buffer.to_torch(column, copy=False)
