import numpy as np
import pytest
from rlgym.api import RLGym
from stable_baselines3 import PPO

from examples.quickstart_env import build_env
from rlgym_sb3 import load_agent, save_agent
from rlgym_sb3.common.errors import UsageError

pytestmark = pytest.mark.usefixtures("short_probe")


class Halving(RLGym):
    def step(self, actions):
        observations, *rest = super().step(actions)
        return {agent: own / 2 for agent, own in observations.items()}, *rest


class Idling(RLGym):
    def step(self, actions):
        return super().step(dict.fromkeys(actions, np.array([8])))


class Generous(RLGym):
    def step(self, actions):
        observations, rewards, *ends = super().step(actions)
        return observations, {agent: own + 1 for agent, own in rewards.items()}, *ends


def model_in(make, kind):
    def build():
        env = build_env()
        env.__class__ = kind
        return env

    return PPO("MlpPolicy", make(build, 1, n_workers=0), policy_kwargs={"net_arch": [4]})


@pytest.mark.parametrize(("kind", "cause"), [(Halving, "changes the observations"), (Idling, "changes or repeats")])
def test_an_env_whose_own_step_an_agent_would_leave_out_gives_no_agent(make, tmp_path, kind, cause):
    with pytest.raises(UsageError, match=f"{kind.__name__} {cause}"):
        save_agent(model_in(make, kind), tmp_path / "agent")


def test_one_that_changes_only_the_rewards_does(make, tmp_path):
    save_agent(model_in(make, Generous), tmp_path / "agent")
    assert load_agent(tmp_path / "agent").tick_skip == 8
