from .algorithms.multi_learner.learn_together import learn_together
from .algorithms.ppo.algorithm import PPO, MaskablePPO
from .common.errors import MatchError, WorkerError
from .envs.agent_capture import save_agent
from .envs.hook_check import check_hook
from .envs.load_agent import load_agent
from .envs.opponents.callback import OpponentsCallback
from .envs.reward_terms_callback import RewardTermsCallback
from .envs.rlgym_vec_env import RLGymVecEnv
from .envs.split_env import split_env
from .game.batch_state import BatchState
from .tasks.files import load_task
from .tasks.registry import register_task
from .tasks.task import Task
from .training.evaluation.callback import EvaluationCallback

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
