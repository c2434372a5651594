import pytest
from hypothesis import settings

from rlgym_sb3 import RLGymVecEnv

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("repeatable")


@pytest.fixture
def make():
    """RLGymVecEnv, closed when the test ends."""
    envs = []

    def make_env(*args, **kwargs):
        envs.append(RLGymVecEnv(*args, **kwargs))
        return envs[-1]

    yield make_env
    for env in envs:
        env.close()


@pytest.fixture(params=[0, 2], ids=["in-caller", "in-workers"])
def n_workers(request):
    return request.param
