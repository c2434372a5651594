"""Train Rocket League bots with Stable-Baselines3.

Names load on first use, so that worker processes can import this package without loading torch.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from rlgym_sb3.errors import MatchError, WorkerError

if TYPE_CHECKING:
    from rlgym_sb3.tasks.task import Task
    from rlgym_sb3.vec_env.rlgym_vec_env import RLGymVecEnv

__all__ = ["MatchError", "RLGymVecEnv", "Task", "WorkerError"]

_MODULE_OF = {"RLGymVecEnv": "rlgym_sb3.vec_env.rlgym_vec_env", "Task": "rlgym_sb3.tasks.task"}

if find_spec("rlgym_sb3._core") is None:
    raise ImportError(
        f"{__path__[0]} has no compiled core. A checkout hides an installed rlgym_sb3 from programs that start in it: "
        "run `pip install -e .` in the checkout, or start from another folder."
    )


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
