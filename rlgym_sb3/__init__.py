"""Train Rocket League bots with Stable-Baselines3.

`__init__.pyi` lists the public names. They load on first use, so that a worker process does not load torch.
"""

from importlib.util import find_spec

import gymnasium
import lazy_loader

if find_spec("rlgym_sb3._core") is None:
    raise ImportError(
        f"{__path__[0]} has no compiled core. A checkout hides an installed rlgym_sb3 from programs that start in it: "
        "run `pip install -e .` in the checkout, or start from another folder."
    )

for _drill in ("TouchBall-v0", "Shoot-v0", "Save-v0", "Aerial-v0"):
    gymnasium.register(_drill, "rlgym_sb3.envs.gymnasium_env:GymnasiumEnv", kwargs={"task": _drill})

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
