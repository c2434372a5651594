"""What a user's settings name. Every rank must find it."""

import os

import numpy as np
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence

from examples.quickstart_env import build_env


def rank_number(state):
    return {"rank": np.full(len(state.matches), int(os.environ["RANK"]))}


def near_ball(state):
    return np.exp(-np.linalg.norm(state.ball.position[:, None] - state.cars.position, axis=-1) / 1000)


def build_uneven():
    env, size = build_env(2), 1 + int(os.environ["RANK"])
    env.state_mutator = MutatorSequence(FixedTeamSizeMutator(size, size), KickoffMutator())
    return env
