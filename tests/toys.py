"""A small game that is not Rocket League, built from RLGym's real classes. It imports no torch."""

import random
from dataclasses import dataclass, field

import numpy as np
from rlgym.api import (
    ActionParser,
    DoneCondition,
    ObsBuilder,
    Renderer,
    RewardFunction,
    RLGym,
    SharedInfoProvider,
    StateMutator,
    TransitionEngine,
)


@dataclass
class Walk:
    """Each agent walks along a line by the sum of its action."""

    positions: dict = field(default_factory=dict)
    time: int = 0
    last_actions: dict = field(default_factory=dict)


class WalkEngine(TransitionEngine):
    state = None
    on_close = None

    @property
    def agents(self):
        return list(self.state.positions) if self.state else []

    def create_base_state(self):
        return Walk()

    def set_state(self, desired_state, shared_info):
        self.state = desired_state
        return self.state

    def step(self, actions, shared_info):
        positions = {agent: place + float(np.sum(actions[agent])) for agent, place in self.state.positions.items()}
        self.state = Walk(positions, self.state.time + 1, actions)
        return self.state

    def close(self):
        if self.on_close:
            self.on_close()


class Start(StateMutator):
    def __init__(self, agents, start):
        self.agents, self.start = agents, start

    def apply(self, state, shared_info):
        for index, agent in enumerate(self.agents() if callable(self.agents) else self.agents):
            state.positions[agent] = self.start(index, shared_info)


class PerAgent(ObsBuilder, RewardFunction, DoneCondition):
    """Any of the three parts, from a function of (agent, state)."""

    def __init__(self, function, space=None):
        self.function, self.space = function, space

    def reset(self, agents, initial_state, shared_info):
        pass

    def get_obs_space(self, agent):
        return self.space

    def build_obs(self, agents, state, *rest):
        return {agent: self.function(agent, state) for agent in agents}

    get_rewards = is_done = build_obs


class PassActions(ActionParser):
    def __init__(self, space):
        self.space = space

    def get_action_space(self, agent):
        return self.space

    def reset(self, agents, initial_state, shared_info):
        pass

    def parse_actions(self, actions, state, shared_info):
        return actions


class FreshInfo(SharedInfoProvider):
    """Starts every episode with a new dict, as many real providers do."""

    def create(self, shared_info):
        return {}

    def set_state(self, agents, state, shared_info):
        return shared_info

    step = set_state


class TimeRenderer(Renderer):
    def render(self, state, shared_info):
        shared_info["frames"] = shared_info.get("frames", 0) + 1
        return np.full((4, 6, 3), state.time, np.uint8)

    def close(self):
        pass


def place_and_time(agent, state):
    return np.array([state.positions[agent], state.time], dtype=float)


def walk_env(
    agents=("a", "b"),
    *,
    start=lambda index, shared_info: 100.0 * index,
    observe=place_and_time,
    reward=lambda agent, state: state.positions[agent],
    terminate=lambda agent, state: False,
    truncate=lambda agent, state: state.time >= 5,
    observation_space=None,
    action_space=("discrete", 3),
    on_close=None,
    **parts,
):
    engine = WalkEngine()
    engine.on_close = on_close
    return RLGym(
        Start(agents, start),
        PerAgent(observe, observation_space),
        PassActions(action_space),
        PerAgent(reward),
        engine,
        PerAgent(terminate),
        PerAgent(truncate),
        **parts,
    )


def noisy_env():
    """Draws from both global generators, at resets and at steps."""
    return walk_env(
        start=lambda index, shared_info: random.random() + np.random.rand(),
        reward=lambda agent, state: random.gauss(0, 1) if agent == "a" else np.random.randn(),
        terminate=lambda agent, state: random.random() < 0.1,
    )


def at_time(time, agent, bad, good=place_and_time):
    """A part that gives `bad()` to one agent at one time."""
    return lambda own, state: bad() if (state.time, own) == (time, agent) else good(own, state)
