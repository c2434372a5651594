import numpy as np
import pytest
import torch

from rlgym_sb3.q_learning.dqn import DQN
from rlgym_sb3.q_learning.qrdqn import QRDQN


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    np.random.seed(0)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=[DQN, QRDQN])
def algorithm(request):
    return request.param
