"""An env whose return is known in advance, and that fails in whatever way it is asked to."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.wrappers import TransformReward

DIAL = f"{__name__}:Dial-v0"
DOUBLE_DIAL = f"{__name__}:DoubleDial-v0"


class Dial(gymnasium.Env):
    """An episode is one step, and pays `pay`.

    :param desk: A folder. A trial marks it with its process id, and waits while it has a file named after `hold`.
    :param luck: Paid as well until the desk has a file called `sober`.
    """

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, pay=0.5, fault=None, desk=None, hold="hold", luck=0, api_token=None):
        self.pay, self.fault, self.desk, self.hold, self.luck = pay, fault, desk and Path(desk), hold, luck
        self.steps, self.api_token = 0, api_token

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 2).astype(np.float32), {}

    def step(self, action):
        self.steps += 1
        pay = self.pay + (self.luck if self.luck and not (self.desk / "sober").exists() else 0)
        if self.steps == 10:  # which only a training's env reaches
            print("an env may print")
            while self.desk and (self.desk / self.hold).exists():
                (self.desk / f"{os.getpid()}.pid").touch()
                time.sleep(0.02)
            if self.fault == "raise":
                raise RuntimeError("=the wheel came off")
            if self.fault == "tell":
                raise RuntimeError(f"the server has refused {self.api_token}")
            if self.fault == "die":
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
            if self.fault == "nan":
                pay = float("nan")
        return self.reset()[0], pay, True, False, {}


gymnasium.register("Dial-v0", Dial, disable_env_checker=True)
gymnasium.register("DoubleDial-v0", lambda **kwargs: TransformReward(Dial(**kwargs), lambda pay: 2 * pay))
