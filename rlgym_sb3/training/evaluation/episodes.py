"""Plays episodes of a drill, or of any env in which there is nobody to beat."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.agents.policy.frozen_policy import FrozenPolicy
from rlgym_sb3.backends.base import DrivableBackend
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.backends.steps import StepReader
from rlgym_sb3.common.random_state import match_seeds
from rlgym_sb3.envs.opponents.driving import OpponentDrivers
from rlgym_sb3.tasks.ends import Timeout
from rlgym_sb3.tasks.task import Task

MOST_MATCHES_OF_A_TASK = 128

# Nearly two hours of Rocket League, and several times Atari's limit.
_LONGEST_EPISODE = 100_000
# That of RLGym's quick-start env.
_USUAL_TIMEOUT = Timeout(seconds=300)


@dataclass
class EpisodeResults:
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    successes: list[bool] = field(default_factory=list)
    """Empty where the env does not judge success."""

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def success_rate(self) -> float | None:
        return float(np.mean(self.successes)) if self.successes else None

    def figures(self) -> dict[str, float]:
        """By the names that SB3's EvalCallback logs them under."""
        success = {} if self.success_rate is None else {"success_rate": self.success_rate}
        return success | {"mean_reward": self.mean_return, "mean_ep_length": float(np.mean(self.lengths))}


def with_timeout(task: Task) -> Task:
    """A task can train without one, and an evaluation must end."""
    has_one = any(isinstance(end, Timeout) for end in task.ends)
    return task if has_one else task.replace(ends=[*task.ends, _USUAL_TIMEOUT])


class _EpisodeCounter:
    """Counts the first episodes to begin. The first to end would be the short ones."""

    def __init__(self, n_episodes: int, n_rows: int) -> None:
        self._episodes = EpisodeResults()
        # Spread over all rows, since the matches are in order of their team sizes.
        n_counted = min(n_episodes, n_rows)
        self.is_counted = np.isin(np.arange(n_rows), np.arange(n_counted) * n_rows // n_counted)
        self._unbegun = n_episodes - self.is_counted.sum()
        self._returns, self._lengths = np.zeros(n_rows), np.zeros(n_rows, int)
        self._n_cut = 0

    def add_step(self, rewards: Array, has_ended: Array, infos: Sequence[Mapping[str, Any]]) -> None:
        self._returns += rewards
        self._lengths += 1
        for row in np.flatnonzero((has_ended | (self._lengths >= _LONGEST_EPISODE)) & self.is_counted).tolist():
            # A Monitor has the env's own rewards, before any wrapper has clipped them.
            totals = infos[row].get("episode", {"r": self._returns[row], "l": self._lengths[row]})
            self._episodes.returns.append(float(totals["r"]))
            self._episodes.lengths.append(int(totals["l"]))
            if "is_success" in infos[row]:
                self._episodes.successes.append(bool(infos[row]["is_success"]))
            elif not has_ended[row]:
                self._n_cut += 1
            self._returns[row] = self._lengths[row] = 0
            # A row that was cut off is still in its episode, so it cannot begin another.
            self.is_counted[row] = has_ended[row] and self._unbegun > 0
            self._unbegun -= self.is_counted[row]

    def episodes(self) -> EpisodeResults:
        """Where the env judges success, an episode that was cut off has failed."""
        successes = self._episodes.successes
        return replace(self._episodes, successes=successes and successes + [False] * self._n_cut)


def observe_episodes(policy: FrozenPolicy, env: VecEnv, n_episodes: int, rng: np.random.Generator) -> EpisodeResults:
    """The policy acts on the observations of `env`, which has none of the wrappers that the policy brings."""
    counter, rows = _EpisodeCounter(n_episodes, env.num_envs), np.arange(env.num_envs)
    in_play, is_monitored = policy.in_play(env.num_envs, rng), env.env_is_wrapped(Monitor)[0]
    env.seed(int(rng.integers(2**31)))
    observations: Any = env.reset()
    while counter.is_counted.any():
        masks = np.array(env.env_method("action_masks")) if policy.is_masked else None
        observations, rewards, dones, infos = env.step(in_play.act(rows, observations, masks))
        in_play.forget(rows[dones])
        # Atari's wrapper ends an episode at each lost life, and only its Monitor knows when the game is over.
        counter.add_step(rewards, np.array(["episode" in info for info in infos]) if is_monitored else dones, infos)
    return counter.episodes()


def drive_episodes(
    player: Player, backend: DrivableBackend, n_episodes: int, rng: np.random.Generator
) -> EpisodeResults:
    """The player drives every car from the game's state, so it need not have been trained on this env."""
    n_matches, buffers = len(backend.rows_per_match), backend.buffers
    counter, everyone = _EpisodeCounter(n_episodes, len(buffers.rewards)), np.ones(len(buffers.rewards), bool)
    first_rows, reader = backend.first_rows()[:-1], StepReader(backend)
    backend.hold_teams(range(n_matches))
    with closing(OpponentDrivers(backend, {player: range(n_matches)}, rng)) as driving:
        backend.reset(match_seeds(int(rng.integers(2**63)), n_matches), [{}] * n_matches)
        has_ended = everyone
        while counter.is_counted.any():
            driving.begin(has_ended[first_rows], everyone)
            driving.start_step()
            backend.finish_step()
            step = reader.read_all()
            counter.add_step(step.rewards, has_ended := step.dones, step.infos())
    return counter.episodes()
