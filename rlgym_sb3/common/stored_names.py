"""Finds what stored pickles and settings name by its place in an earlier release."""

_PACKAGE = "rlgym_sb3."
# Each module of commit 5ee92fc that has a public name, or something that a public object holds.
_MOVED = {
    "agents.capture": "envs.agent_capture",
    "errors": "common.errors",
    "evaluation.callback": "training.evaluation.callback",
    "gymnasium_env": "envs.gymnasium_env",
    "hook_check": "envs.hook_check",
    "hooks.bodies": "game.bodies",
    "hooks.memory": "game.hook_memory",
    "hooks.running": "game.hooks",
    "hooks.state": "game.batch_state",
    "learners.split": "envs.split_env",
    "learners.together": "algorithms.multi_learner.learn_together",
    "opponents.callback": "envs.opponents.callback",
    "players.names": "envs.load_agent",
    "ppo.algorithm": "algorithms.ppo.algorithm",
    "published_info": "backends.workers.published_info",
    "q_learning.priorities": "algorithms.q_learning.replay_buffers",
    "q_learning.replay_buffers": "algorithms.q_learning.replay_buffers",
    "vec_env.reward_terms_callback": "envs.reward_terms_callback",
    "vec_env.rlgym_vec_env": "envs.rlgym_vec_env",
}


def present_module(module: str) -> str:
    moved = _MOVED.get(module.removeprefix(_PACKAGE)) if module.startswith(_PACKAGE) else None
    return f"{_PACKAGE}{moved}" if moved else module
