"""Finds what stored pickles and settings name by its place in an earlier release."""

import pickle
from typing import Any

_PACKAGE = "rlgym_sb3."
# Each module of 0.1.0 that has a public name, or something that a public object holds.
_MOVED = {
    "agents.capture": "envs.agent_capture",
    "batch.workers.reward_terms": "backends.workers.reward_terms",
    "errors": "common.errors",
    "evaluation.callback": "training.evaluation.callback",
    "gymnasium_env": "envs.gymnasium_env",
    "hook_check": "envs.hook_check",
    "hooks.bodies": "game.bodies",
    "hooks.memory": "game.hook_memory",
    "hooks.records": "game.records",
    "hooks.rotations": "game.rotations",
    "hooks.running": "game.hooks",
    "hooks.state": "game.batch_state",
    "hooks.views": "game.state_fields",
    "learners.split": "envs.split_env",
    "learners.together": "algorithms.multi_learner.learn_together",
    "opponents.callback": "envs.opponents.callback",
    "players.names": "envs.load_agent",
    "ppo.algorithm": "algorithms.ppo.algorithm",
    "published_info": "backends.workers.published_info",
    "q_learning.dqn": "algorithms.q_learning.algorithm",
    "q_learning.priorities": "algorithms.q_learning.replay_buffers",
    "q_learning.qrdqn": "algorithms.q_learning.algorithm",
    "q_learning.replay_buffers": "algorithms.q_learning.replay_buffers",
    "vec_env.reward_terms_callback": "envs.reward_terms_callback",
    "vec_env.rlgym_vec_env": "envs.rlgym_vec_env",
}
_RENAMED = {("hooks.state", "Config"): "GameConfigs", ("hooks.views", "View"): "StateView"}


def present_name(module: str, name: str) -> tuple[str, str]:
    """Today's module and qualified name of a stored class or function."""
    if not module.startswith(_PACKAGE):
        return module, name
    former, (first, dot, rest) = module.removeprefix(_PACKAGE), name.partition(".")
    return _PACKAGE + _MOVED.get(former, former), _RENAMED.get((former, first), first) + dot + rest


class MigratingUnpickler(pickle.Unpickler):
    """Opens a pickle of this release or an earlier one, in this package or in an exported bot's renamed copy of it."""

    def find_class(self, module: str, name: str) -> Any:
        module, name = present_name(module, name)
        package, dot, rest = module.partition(".")
        return super().find_class(__name__.partition(".")[0] + dot + rest if package == "rlgym_sb3" else module, name)
