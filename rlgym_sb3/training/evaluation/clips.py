"""Records a run's agent at each evaluation."""

from contextlib import closing
from functools import partial
from pathlib import Path

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.players.base import Player
from rlgym_sb3.envs.backend_choice import open_backend
from rlgym_sb3.envs.origin import EnvOrigin
from rlgym_sb3.envs.playback.base import Playback
from rlgym_sb3.envs.playback.gymnasium_env import GymnasiumPlayback
from rlgym_sb3.envs.playback.match import MatchPlayback, as_a_game
from rlgym_sb3.envs.playback.screens import record
from rlgym_sb3.training import env_building
from rlgym_sb3.training.config.settings import RunSettings
from rlgym_sb3.training.env_names import EnvSource
from rlgym_sb3.training.logs.log_files import Clip


def record_clip(agent: Agent, opponent: Player, env: EnvOrigin | EnvSource, settings: RunSettings, file: Path) -> Clip:
    """Every clip has the same seed, so that they differ by what has been learned."""
    agent.name = f"{agent.steps:,} steps"
    with closing(_open_playback(agent, opponent, env, settings)) as playback:
        size = playback.picture(0).size
        record(playback, partial(playback.frame_times, seconds=settings.eval_clip), file)
    return Clip(file, size)


def _open_playback(agent: Agent, opponent: Player, env: EnvOrigin | EnvSource, settings: RunSettings) -> Playback:
    if not isinstance(env, EnvOrigin):
        drawing = {"n_eval_envs": 1, "eval_env_kwargs": settings.eval_env_kwargs | {"render_mode": "rgb_array"}}
        opened = env_building.open_gymnasium(str(env), settings.model_copy(update=drawing), for_evaluation=True)
        return GymnasiumPlayback(env_building.with_users_wrappers(opened, settings), agent, 0)
    if env.env_spec is None:
        assert env.task is not None
        backend = open_backend(as_a_game(env.task), 1, 0, 0)
    else:
        spec, spaces = env.env_spec, agent.training_spec.spaces
        backend = open_backend(spec.factory, 1, 0, 0, None, *spaces, spec.reward_reducer, spec.metrics)
    return MatchPlayback(backend, agent, opponent if env.shape and min(env.shape) else None, 0)
