"""Records a run's agent at each evaluation."""

from contextlib import closing
from functools import partial
from pathlib import Path

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.harness import envs
from rlgym_sb3.harness.config.settings import RunSettings
from rlgym_sb3.harness.env_sources import EnvSource
from rlgym_sb3.harness.tracking.logger import Clip
from rlgym_sb3.players.interface import Player
from rlgym_sb3.vec_env.back_ends import open_batch
from rlgym_sb3.vec_env.origin import Origin
from rlgym_sb3.watching.gymnasium_show import GymnasiumShow
from rlgym_sb3.watching.match_show import MatchShow
from rlgym_sb3.watching.screens import record
from rlgym_sb3.watching.show import Show
from rlgym_sb3.watching.staging import Staging


def record_clip(agent: Agent, rival: Player, env: Origin | EnvSource, settings: RunSettings, file: Path) -> Clip:
    """Every clip has the same seed, so that they differ by what has been learned."""
    agent.name = f"{agent.steps:,} steps"
    with closing(_open_show(agent, rival, env, settings)) as show:
        size = show.picture(0).size
        record(show, partial(show.frame_times, seconds=settings.eval_clip), file)
    return Clip(file, size)


def _open_show(agent: Agent, rival: Player, env: Origin | EnvSource, settings: RunSettings) -> Show:
    if not isinstance(env, Origin):
        drawing = {"n_eval_envs": 1, "eval_env_kwargs": settings.eval_env_kwargs | {"render_mode": "rgb_array"}}
        opened = envs.open_gymnasium(str(env), settings.model_copy(update=drawing), for_evaluation=True)
        return GymnasiumShow(envs.with_users_wrappers(opened, settings), agent, 0)
    opponent = rival if env.shape and min(env.shape) else None
    if env.recipe is None:
        return Staging(agent, opponent, env=env.task, seed=0).open()
    recipe = env.recipe
    batch = open_batch(recipe.factory, 1, 0, 0, None, *agent.schooling.spaces, recipe.reward_reducer, recipe.metrics)
    return MatchShow(batch, agent, opponent, 0)
