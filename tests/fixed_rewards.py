"""Reward functions whose values are known. It imports no torch."""

from rlgym.api import RewardFunction

from examples.quickstart_env import build_env


class Level(RewardFunction):
    def __init__(self, level=1):
        self.level = level

    def reset(self, agents, initial_state, shared_info):
        pass

    def get_rewards(self, agents, state, *rest):
        return dict.fromkeys(agents, self.level)


class ByTeam(Level):
    def get_rewards(self, agents, state, *rest):
        return {agent: 1 if state.cars[agent].is_blue else -1 for agent in agents}


def env_with(reward_fn, **parts):
    env = build_env()
    vars(env).update(reward_fn=reward_fn, **parts)
    return env
