"""What a user's settings name. Every rank must find it."""

import os
import random

import numpy as np
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence

from examples.quickstart_env import build_env


def rank_number(state):
    return {"rank": np.full(len(state.matches), int(os.environ["RANK"]))}


def boost_by_rank(state):
    state.cars.boost_amount = 80 * int(os.environ["RANK"])


def near_ball(state):
    return np.exp(-np.linalg.norm(state.ball.position[:, None] - state.cars.position, axis=-1) / 1000)


class DrawnSize(FixedTeamSizeMutator):
    def apply(self, state, shared_info):
        self.blue_size = self.orange_size = random.randint(1, 2)
        super().apply(state, shared_info)


def build_mixed():
    env = build_env(2)
    env.state_mutator = MutatorSequence(DrawnSize(), KickoffMutator())
    return env


def build_uneven():
    env, size = build_env(2), 1 + int(os.environ["RANK"])
    env.state_mutator = MutatorSequence(FixedTeamSizeMutator(size, size), KickoffMutator())
    return env
