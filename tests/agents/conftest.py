import shutil

import pytest

from rlgym_sb3 import RLGymVecEnv, save_agent
from tests.agents.envs import delayed_env, soccar
from tests.agents.models import lively


@pytest.fixture(scope="package")
def stock_env():
    with RLGymVecEnv(soccar, 1, n_workers=0) as env:
        yield env


@pytest.fixture(scope="package")
def own_env():
    with RLGymVecEnv(delayed_env, 1, n_workers=0) as env:
        yield env


@pytest.fixture(scope="package")
def saved(stock_env, own_env, tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents")
    save_agent(lively(stock_env), folder / "plain")
    save_agent(lively(own_env), folder / "with_code")
    return folder


@pytest.fixture
def plain(saved, tmp_path):
    return shutil.copytree(saved / "plain", tmp_path / "plain")


@pytest.fixture
def with_code(saved, tmp_path):
    return shutil.copytree(saved / "with_code", tmp_path / "with_code")
