"""Envs for these tests. Workers import this, so it imports no torch."""

import random

import numpy as np
from rlgym.rocket_league.done_conditions import TimeoutCondition
from rlgym.rocket_league.reward_functions import CombinedReward
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence
from rlgym_tools.rocket_league.state_mutators.augment_mutator import AugmentMutator

from examples.quickstart_env import build_env
from tests.toys import PerAgent, walk_env


def random_walk(agents=("a", "b"), **parts):
    """No two rows see the same, and episodes end both ways at odd times."""
    return walk_env(
        agents,
        start=lambda index, shared_info: random.random() + index,
        terminate=lambda agent, state: random.random() < 0.1,
        **parts,
    )


def guessing_game():
    """Each agent is shown one of three signs. "a" is paid for naming it, and "b" for naming the next."""
    signs = {}

    def observe(agent, state):
        signs[agent, state.time] = random.randrange(3)
        return np.eye(3)[signs[agent, state.time]]

    def reward(agent, state):
        return float(state.last_actions[agent][0] == (signs[agent, state.time - 1] + (agent == "b")) % 3)

    return walk_env(observe=observe, reward=reward)


def swapping_sides(blue=1, orange=1):
    """Rocket League, with sides drawn for each short episode. A car sees its team and is paid 1 + its team."""
    env = build_env()
    env.state_mutator = MutatorSequence(FixedTeamSizeMutator(blue, orange), KickoffMutator(), AugmentMutator())
    env.obs_builder = PerAgent(lambda agent, state: np.array([state.cars[agent].team_num, agent == "blue-0"], float))
    env.reward_fn = CombinedReward((PerAgent(lambda agent, state: 1.0 + state.cars[agent].team_num), 1.0))
    env.truncation_cond = TimeoutCondition(0.2)
    return env
