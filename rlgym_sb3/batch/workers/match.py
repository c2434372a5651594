"""One of the user's RLGym envs, and its rows."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from rlgym_sb3.batch.buffers import Array, Buffers
from rlgym_sb3.batch.workers import observations
from rlgym_sb3.batch.workers.allotment import Allotment
from rlgym_sb3.batch.workers.game_counter import GameCounter
from rlgym_sb3.batch.workers.metrics import MetricColumns
from rlgym_sb3.batch.workers.observations import BadValueError
from rlgym_sb3.batch.workers.recipe import Recipe
from rlgym_sb3.errors import MatchError


class RLGymMatch:
    """Built first, and given its rows once every match has been surveyed."""

    rows: slice

    def __init__(self, number: int, recipe: Recipe) -> None:
        built = recipe.factory()
        # rlgym-ppo's wrapper merges the agents' flags, so it is the env inside that is stepped.
        self.env = getattr(built, "rlgym_env", built)
        if not hasattr(self.env, "transition_engine"):
            raise MatchError(number, f"the factory must return an rlgym.api.RLGym, not {built!r:.200}")
        self.number = number
        self.agents: list[Hashable] = []
        self._recipe = recipe
        self._counter = GameCounter()

    def take_rows(self, first_row: int, allotment: Allotment, buffers: Buffers, columns: MetricColumns) -> None:
        self.rows = slice(first_row, first_row + allotment.n_agents)
        self._allotment = allotment
        self._buffers = buffers
        self._columns = columns

    def reset(self, options: dict[str, Any] | None = None) -> None:
        n_agents, max_draws = self._allotment
        with _options_in_shared_info(self.env, options):
            for _ in range(max_draws):
                first_observations = self.env.reset()
                if len(self.env.agents) == n_agents:
                    break
            else:
                self.fail(
                    f"{max_draws:,} resets in a row did not give the {n_agents} agents that this match has rows for. "
                    "To change team sizes, make a new RLGymVecEnv."
                )
        self.agents = list(self.env.agents)
        self._counter.jump_to(self.env.state)
        self._write_observations(first_observations)

    def step(self, actions: Array) -> bool:
        """Play this match's `actions` and write the results. Returns whether the episode is over."""
        agents, buffers = self.agents, self._buffers
        new_observations, rewards, terminated, truncated = self.env.step(dict(zip(agents, actions, strict=True)))
        self._write_observations(new_observations)
        is_over = False
        for row, agent in enumerate(agents, self.rows.start):
            try:
                reward, is_terminated, is_truncated = rewards[agent], terminated[agent], truncated[agent]
            except KeyError:
                self.fail(f"the reward function or a done condition gave nothing for agent {agent!r}")
            buffers.rewards[row] = (
                reward
                if type(reward) is float and not self._recipe.reward_reducer
                else (self._one_number(reward, agent))
            )
            if is_terminated or is_truncated:
                is_over = True
                buffers.terminated[row] = is_terminated
        if is_over:
            buffers.truncated[self.rows] = ~buffers.terminated[self.rows]
        self._measure()
        return is_over

    def notice_outside_change(self) -> None:
        """Catch up after a method, such as `set_state`, may have changed the env between steps."""
        agents = list(self.env.agents)
        if self.agents and len(agents) != len(self.agents):
            self.fail(f"it has {len(self.agents)} rows, and now has the agents {agents}. Call reset().")
        # A row keeps its agent, even if the env now lists the same agents in another order.
        if self.agents and set(agents) != set(self.agents):
            self.agents = agents
        self._counter.jump_to(self.env.state)

    def fail(self, cause: str) -> NoReturn:
        raise MatchError(self.number, cause) from None

    def _write_observations(self, by_agent: dict[Hashable, Any]) -> None:
        if len(by_agent) != len(self.agents) or not all(map(by_agent.__contains__, self.agents)):
            self.fail(
                f"the episode began with the agents {self.agents}, and there are observations for {list(by_agent)}. "
                "Agents can change only at a reset."
            )
        for row, agent in enumerate(self.agents, self.rows.start):
            try:
                observations.write(by_agent[agent], self._buffers.observations, row)
            except BadValueError as error:
                self.fail(f"the observation of agent {agent!r} {error}")

    def _one_number(self, reward: Any, agent: Hashable) -> float:
        reducer = self._recipe.reward_reducer
        if reducer is not None:
            reward = reducer(reward)
        try:
            return float(reward.item() if isinstance(reward, np.ndarray) else reward)
        except (TypeError, ValueError):
            advice = "reward_reducer= must return one" if reducer else "For vector rewards, pass reward_reducer="
            self.fail(f"the reward of agent {agent!r} is {reward!r:.200}, not one number. {advice}.")

    def _measure(self) -> None:
        counter, state = self._counter, self.env.state
        counter.count_step(state)
        self._buffers.game_counts[self.number] = counter.ticks, counter.touches, counter.goals
        if self._recipe.metrics is not None:
            metrics = self._recipe.metrics(state, self.env.shared_info)
            try:
                self._columns.write(metrics, self.agents, self._buffers.metrics[self.rows])
            except BadValueError as error:
                self.fail(f"the metrics function {error}")


class _MutatorWithOptions:
    """Adds the options just before the mutator runs, as a provider may replace `shared_info` at each reset."""

    def __init__(self, mutator: Any, options: dict[str, Any]) -> None:
        self._mutator = mutator
        self._options = options

    def apply(self, state: Any, shared_info: dict[str, Any]) -> None:
        shared_info["reset_options"] = self._options
        self._mutator.apply(state, shared_info)


@contextmanager
def _options_in_shared_info(env: Any, options: dict[str, Any] | None) -> Iterator[None]:
    if not options:
        yield
        return
    mutator = env.state_mutator
    env.state_mutator = _MutatorWithOptions(mutator, options)
    try:
        yield
    finally:
        env.state_mutator = mutator
        env.shared_info.pop("reset_options", None)
