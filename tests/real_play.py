"""States from real play, in which everything that a part can react to happens."""

from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np

from rlgym_sb3 import RLGymVecEnv, Task
from tests.playing import IDLE, STRAIGHT_BOOST, chase, same_action

RARE_MOMENTS = ("is_demoed", "is_flipping", "has_double_jumped", "is_supersonic", "is_boosting", "ball_touches")
ALL_STARTS = ["kickoff", "random", "shot", "save", "aerial"]


class Step(NamedTuple):
    """One match's step. The first of a history is the state that play began from."""

    state: object
    observations: np.ndarray
    terms: dict
    masks: np.ndarray
    actions: np.ndarray
    """Those that led to the state."""


def rows(by_agent):
    return np.array(list(by_agent.values()))


def note_moments(state, seen):
    seen.update(name for car in state.cars.values() for name in RARE_MOMENTS if getattr(car, name))
    seen.update(["pad"] * int(state.boost_pad_timers.any()) + ["goal"] * int(state.goal_scored))


def ram(state, attacker="blue-0", victim="orange-0"):
    """Aim one supersonic car at another."""
    for agent, y, speed in ((attacker, -500, 2300), (victim, 0, 0)):
        physics = state.cars[agent].physics
        physics.position[:], physics.linear_velocity[:] = (2500, y, 17), (0, speed, 0)
        physics.euler_angles = np.array([0, np.pi / 2, 0])
    return state


def histories(n_matches=12, steps=250, seed=0, observation=(), **settings):
    """Each match's steps. There are no ends, so the state after a goal can be read too.

    The observations are those of `observation`: `default` comes before it only to steer by.
    """
    task = Task(observation=["default", *observation], **{"starts": ALL_STARTS, "ends": [], **settings})
    with RLGymVecEnv(task, n_matches, seed=seed) as env:
        observations, rng = env.reset(), np.random.default_rng(seed)
        skipped = 52 + 40 * max(map(max, task.shapes()))
        matches = [env.rows_of(match) for match in range(n_matches)]
        for own, cars in zip(matches[::5], (("blue-0", "orange-0"), ("orange-0", "blue-0")), strict=False):
            [state] = env.get_attr("state", own[0])
            if set(cars) <= state.cars.keys():
                observations[own] = rows(env.env_method("set_state", ram(state, *cars), indices=own[0])[0])
        played, actions = [[] for _ in matches], same_action(env, IDLE)
        for step in range(steps):
            terms, masks = env.reward_terms(), env.action_masks()
            for history, own in zip(played, matches, strict=True):
                earned = {label: values[own] for label, values in terms.items()}
                [state] = env.get_attr("state", own[0])
                history.append(Step(state, observations[own, skipped:], earned, masks[own], actions[own]))
            actions = chase(observations, rng) if step > 5 else same_action(env, STRAIGHT_BOOST)
            observations = env.step(actions)[0]
    return played


def moments_in(played):
    seen = Counter()
    for history in played:
        for step in history:
            note_moments(step.state, seen)
    return set(seen)


@cache
def states():
    return [step.state for history in histories(team_size=2) for step in history]
