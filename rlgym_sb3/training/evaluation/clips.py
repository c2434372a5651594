"""Records a run's agent at each evaluation."""

from contextlib import closing
from functools import partial
from pathlib import Path

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.envs.backend_choice import open_batch
from rlgym_sb3.envs.origin import EnvOrigin
from rlgym_sb3.envs.playback.base import Playback
from rlgym_sb3.envs.playback.gymnasium_env import GymnasiumPlayback
from rlgym_sb3.envs.playback.match import MatchPlayback
from rlgym_sb3.envs.playback.screens import record
from rlgym_sb3.tools.watching.env_choice import EnvChoice
from rlgym_sb3.training import env_building
from rlgym_sb3.training.config.settings import RunSettings
from rlgym_sb3.training.env_names import EnvSource
from rlgym_sb3.training.logs.logger import Clip


def record_clip(agent: Agent, rival: Player, env: EnvOrigin | EnvSource, settings: RunSettings, file: Path) -> Clip:
    """Every clip has the same seed, so that they differ by what has been learned."""
    agent.name = f"{agent.steps:,} steps"
    with closing(_open_show(agent, rival, env, settings)) as show:
        size = show.picture(0).size
        record(show, partial(show.frame_times, seconds=settings.eval_clip), file)
    return Clip(file, size)


def _open_show(agent: Agent, rival: Player, env: EnvOrigin | EnvSource, settings: RunSettings) -> Playback:
    if not isinstance(env, EnvOrigin):
        drawing = {"n_eval_envs": 1, "eval_env_kwargs": settings.eval_env_kwargs | {"render_mode": "rgb_array"}}
        opened = env_building.open_gymnasium(str(env), settings.model_copy(update=drawing), for_evaluation=True)
        return GymnasiumPlayback(env_building.with_users_wrappers(opened, settings), agent, 0)
    opponent = rival if env.shape and min(env.shape) else None
    if env.env_spec is None:
        return EnvChoice(agent, opponent, env=env.task, seed=0).open()
    env_spec = env.env_spec
    batch = open_batch(
        env_spec.factory, 1, 0, 0, None, *agent.training_spec.spaces, env_spec.reward_reducer, env_spec.metrics
    )
    return MatchPlayback(batch, agent, opponent, 0)
