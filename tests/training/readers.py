"""An env that reads what a training publishes. Apart from the tests, so that workers load no torch."""

from rlgym.api import SharedInfoProvider

from examples.quickstart_env import build_env


class Forgetful(SharedInfoProvider):
    def create(self, shared_info):
        return {}

    def set_state(self, agents, state, shared_info):
        return shared_info

    def step(self, agents, state, shared_info):
        return {"mine": 1}


def build_reader(has_provider):
    env = build_env()
    env.shared_info_provider = Forgetful() if has_provider else None
    apply = env.state_mutator.apply
    env.state_mutator.apply = lambda state, shared_info: shared_info["spirit"] is None or apply(state, shared_info)
    return env


def read_shared_info(state, shared_info):
    touch, rate = shared_info["reward_weights"]["TouchReward"], shared_info["hyperparams"]["learning_rate"]
    return {"steps": shared_info["num_timesteps"], "spirit": shared_info["spirit"], "touch": touch, "rate": rate}
