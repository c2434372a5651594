import threading

import pytest
import torch


@pytest.fixture(autouse=True)
def one_torch_thread():
    """The networks here are far too small to gain from more."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    assert not [thread.name for thread in threading.enumerate() if thread.name.startswith("rlgym-sb3-learner")]
