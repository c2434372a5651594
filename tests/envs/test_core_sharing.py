import os
import sys
import threading

import numpy as np
import pytest
import torch

from rlgym_sb3 import RLGymVecEnv

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="only there do torch's threads spin"
)


@pytest.fixture
def crowded_env():
    before, cores = torch.get_num_threads(), len(os.sched_getaffinity(0))
    torch.set_num_threads(cores)
    others = set(threading.enumerate())
    with RLGymVecEnv("TouchBall-v0", cores, n_workers=cores) as env:
        env.reset()
        yield env, lambda: [thread for thread in set(threading.enumerate()) - others if thread.name == "rlgym-sb3-idle"]
    torch.set_num_threads(before)


def test_threads_may_spin_between_rollouts_and_never_during_a_step(crowded_env):
    env, sleepers = crowded_env
    assert not sleepers()
    for _ in range(3):
        env.step_async(np.zeros(env.num_envs, int))
        (sleeper,) = sleepers()
        sleeper.join(0.15)
        assert sleeper.is_alive()
        env.step_wait()
        sleeper.join(30)
        assert not sleepers()


def test_closing_during_a_step_leaves_no_sleeper(crowded_env):
    env, sleepers = crowded_env
    env.step_async(np.zeros(env.num_envs, int))
    assert sleepers()
    env.close()
    assert not sleepers()
