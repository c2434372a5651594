"""Ways to drive an env in tests."""

import numpy as np

IDLE = 8
STRAIGHT_BOOST = 18


def same_action(env, action):
    return np.full(env.num_envs, action)


def record(env, steps):
    """Observations, rewards and dones of seeded random play from a reset, as one array of (step, row, value)."""
    rng = np.random.default_rng(0)
    frames = [np.column_stack([env.reset(), np.zeros((env.num_envs, 2))])]
    for _ in range(steps):
        frames.append(np.column_stack(env.step(rng.integers(env.action_space.n, size=env.num_envs))[:3]))
    return np.stack(frames)


def chase(observations, rng, randomness=0.15):
    """Lookup actions that drive at the ball in DefaultObs, with random ones mixed in for jumps and flips."""
    offset, forward = observations[:, 0:2] - observations[:, 52:54], observations[:, 55:57]
    angle = np.arctan2(np.cross(forward, offset), np.sum(forward * offset, axis=1))
    actions = np.where(angle > 0.15, 20, np.where(angle < -0.15, 12, STRAIGHT_BOOST))
    return np.where(rng.random(len(actions)) < randomness, rng.integers(90, size=len(actions)), actions)
