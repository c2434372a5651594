import numpy as np
import pytest

from rlgym_sb3.algorithms.q_learning.algorithm import DQN, QRDQN


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


@pytest.fixture(params=[DQN, QRDQN])
def algorithm(request):
    return request.param
