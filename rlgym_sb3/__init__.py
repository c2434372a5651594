"""Train Rocket League bots with Stable-Baselines3.

Names load on first use, so that worker processes can import this package without loading torch.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import gymnasium

from rlgym_sb3.errors import MatchError, WorkerError

if TYPE_CHECKING:
    from rlgym_sb3.agents.capture import save_agent
    from rlgym_sb3.evaluation.callback import EvaluationCallback
    from rlgym_sb3.hook_check import check_hook
    from rlgym_sb3.hooks.state import BatchState
    from rlgym_sb3.learners.split import split_env
    from rlgym_sb3.learners.together import learn_together
    from rlgym_sb3.opponents.callback import OpponentsCallback
    from rlgym_sb3.players.names import load_agent
    from rlgym_sb3.ppo.algorithm import PPO, MaskablePPO
    from rlgym_sb3.tasks.files import load_task
    from rlgym_sb3.tasks.registry import register_task
    from rlgym_sb3.tasks.task import Task
    from rlgym_sb3.vec_env.reward_terms_callback import RewardTermsCallback
    from rlgym_sb3.vec_env.rlgym_vec_env import RLGymVecEnv

__all__ = [
    "PPO",
    "BatchState",
    "EvaluationCallback",
    "MaskablePPO",
    "MatchError",
    "OpponentsCallback",
    "RLGymVecEnv",
    "RewardTermsCallback",
    "Task",
    "WorkerError",
    "check_hook",
    "learn_together",
    "load_agent",
    "load_task",
    "register_task",
    "save_agent",
    "split_env",
]

_MODULE_OF = {
    "BatchState": "hooks.state",
    "EvaluationCallback": "evaluation.callback",
    "MaskablePPO": "ppo.algorithm",
    "OpponentsCallback": "opponents.callback",
    "PPO": "ppo.algorithm",
    "RLGymVecEnv": "vec_env.rlgym_vec_env",
    "RewardTermsCallback": "vec_env.reward_terms_callback",
    "Task": "tasks.task",
    "check_hook": "hook_check",
    "learn_together": "learners.together",
    "load_agent": "players.names",
    "load_task": "tasks.files",
    "register_task": "tasks.registry",
    "save_agent": "agents.capture",
    "split_env": "learners.split",
}

if find_spec("rlgym_sb3._core") is None:
    raise ImportError(
        f"{__path__[0]} has no compiled core. A checkout hides an installed rlgym_sb3 from programs that start in it: "
        "run `pip install -e .` in the checkout, or start from another folder."
    )

for _drill in ("TouchBall-v0", "Shoot-v0", "Save-v0", "Aerial-v0"):
    gymnasium.register(_drill, "rlgym_sb3.gymnasium_env:GymnasiumEnv", kwargs={"task": _drill})


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
