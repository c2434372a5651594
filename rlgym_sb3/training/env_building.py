"""Builds a run's env, of whichever kind, and its wrappers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecFrameStack, VecMonitor, VecNormalize

from rlgym_sb3 import _core
from rlgym_sb3.agents.name_resolution import reading_zips
from rlgym_sb3.agents.policy.wrappers import transposed
from rlgym_sb3.agents.storage.sb3_files import has_shapes
from rlgym_sb3.backends.native.backend import require_memory_for
from rlgym_sb3.backends.workers.published_info import build_with
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.backend_choice import MATCHES_A_CORE
from rlgym_sb3.envs.load_agent import zip_reader
from rlgym_sb3.envs.opponents.snapshot_pool import SnapshotPool
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.game.factories import Factory
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.config.algorithm_settings import OffPolicySettings
from rlgym_sb3.training.config.references import resolve
from rlgym_sb3.training.config.settings import Normalize, RunSettings
from rlgym_sb3.training.curriculum import Curriculum
from rlgym_sb3.training.distributed.rank import Rank
from rlgym_sb3.training.env_names import EnvSource, import_packages
from rlgym_sb3.training.match_count import match_count
from rlgym_sb3.training.runs.run_config import RunConfig

_MOST_GYMNASIUM_ENVS = 4096
_ONLY_FOR = {
    "a Gymnasium env": (("env_wrapper", "monitor_kwargs"), {"gymnasium"}),
    "an env from a factory": (("action_masks", "reward_reducer", "shared_info"), {"factory"}),
    "a task": (("task_parameters",), {"task"}),
    "a task or a factory's env": (("metrics", "opponents", "reward_weights", "start_weights"), {"task", "factory"}),
}


def build_env(config: RunConfig, curriculum: Curriculum, steps: int, rank: Rank | None) -> VecEnv:
    """The env that the run has at the step count `steps`, without wrappers."""
    source, settings, values = config.source, curriculum.settings, curriculum.values(steps)
    for stage in curriculum.by_stage:
        _check_keys_apply(source, stage)
    counts = env_counts(source, curriculum, rank)
    if rank is not None:
        settings = rank.share_of(settings)
    settings = settings.model_copy(update={"n_envs": counts[0]})
    if isinstance(source, str):
        _check_gymnasium_count(max(counts))
        return open_gymnasium(source, settings)
    if isinstance(source, Task):
        require_memory_for(max(counts))
    shared_info = curriculum.shared_info(values, steps)
    with reading_zips(zip_reader(source)):
        return open_matches(source, settings, values.opponents, shared_info, config.seed_at(steps, rank), rank)


def env_counts(source: EnvSource, curriculum: Curriculum, rank: Rank | None) -> list[int]:
    """The matches or the Gymnasium envs, in the present stage and in those to come."""
    usual, n_ranks = (rank.usual_matches, rank.size) if rank else (MATCHES_A_CORE * _core.usable_cores(), 1)
    usual = 1 if isinstance(source, str) else usual
    return [match_count(stage, curriculum.by_stage, source, usual, n_ranks) for stage in curriculum.remaining]


def _check_keys_apply(source: EnvSource, settings: RunSettings) -> None:
    kind = "gymnasium" if isinstance(source, str) else "task" if isinstance(source, Task) else "factory"
    for title, (keys, kinds) in _ONLY_FOR.items():
        for key in keys:
            if kind not in kinds and getattr(settings, key):
                raise UsageError(f"{key} is for {title}, which this is not")


def open_matches(
    source: Task | Factory,
    settings: RunSettings,
    opponents: Mapping[str, float],
    shared_info: Mapping[str, Any],
    seed: int,
    rank: Rank | None = None,
) -> RLGymVecEnv:
    functions: dict[str, Any] = {}
    if not isinstance(source, Task):
        first_match = 0 if rank is None else rank.first_match(settings.n_envs or rank.usual_matches)
        source = partial(build_with, source, shared_info, first_match)
        names = {key: getattr(settings, key) for key in ("metrics", "action_masks", "reward_reducer")}
        functions = {key: resolve(name, key) for key, name in names.items() if name}
    return RLGymVecEnv(
        source,
        settings.n_envs,
        n_workers=settings.n_workers,
        seed=seed,
        opponents=opponents,
        timeout=settings.env_timeout,
        **functions,
    )


def _check_gymnasium_count(n_envs: int) -> None:
    if n_envs > _MOST_GYMNASIUM_ENVS:
        raise UsageError(f"there can be at most {_MOST_GYMNASIUM_ENVS:,} Gymnasium envs, not {n_envs:,}")


def open_gymnasium(env_id: str, settings: RunSettings, for_evaluation: bool = False) -> VecEnv:
    _check_gymnasium_count(n_envs := settings.n_eval_envs if for_evaluation else settings.n_envs or 1)
    kwargs = settings.env_kwargs | (settings.eval_env_kwargs if for_evaluation else {})
    wrappers = list(constructors("env_wrapper", settings.env_wrapper))
    make = partial(_make, gymnasium.spec(env_id), kwargs, wrappers, settings.monitor_kwargs, settings.gym_packages)
    if settings.vec_env == "dummy" or for_evaluation:
        return DummyVecEnv([make] * n_envs)
    make().close()  # A mistake in a process of SB3's would show as a bare EOFError.
    return SubprocVecEnv([make] * n_envs)


def with_users_wrappers(env: VecEnv, settings: RunSettings) -> VecEnv:
    for wrap in constructors("vec_env_wrapper", settings.vec_env_wrapper):
        env = wrap(env)
    return env


def with_wrappers(env: VecEnv, settings: RunSettings, normalized_shapes: Mapping[str, tuple[int, ...]]) -> VecEnv:
    """In rl-zoo's order, unless the algorithm is off-policy or the model has been normalising its stacked frames.

    A replay buffer stores what goes into VecNormalize and normalises that anew for each batch, so nothing may change
    an observation between VecNormalize and such a model.

    :param normalized_shapes: As `RunConfig` has them.
    """
    env = with_users_wrappers(VecMonitor(env) if isinstance(env, RLGymVecEnv) else env, settings)
    stacked = _stacked(env, settings)
    if isinstance(settings, OffPolicySettings):
        return _normalized(_transposed_first(stacked, settings.normalize), settings)
    if normalized_shapes and has_shapes(stacked.observation_space, normalized_shapes):
        return _normalized(stacked, settings)
    return _stacked(_normalized(env, settings), settings)


def _transposed_first(env: VecEnv, normalize: Normalize) -> VecEnv:
    """SB3 would transpose images outside VecNormalize. One that is normalised is no image to it."""
    if not normalize.norm_obs:
        return transposed(env) if normalize.norm_reward else env
    return transposed(env, normalize.norm_obs_keys) if normalize.norm_obs_keys else env


def _normalized(env: VecEnv, settings: RunSettings) -> VecEnv:
    if not (settings.normalize.norm_obs or settings.normalize.norm_reward):
        return env
    check_normalize(settings.normalize, env.observation_space)
    return VecNormalize(env, **settings.normalize.model_dump())


def _stacked(env: VecEnv, settings: RunSettings) -> VecEnv:
    if (settings.frame_stack or 1) == 1:
        return env
    stacked: VecEnv = _construct("frame_stack", VecFrameStack, {"n_stack": settings.frame_stack}, env)
    return stacked


def constructors(key: str, classes: Sequence[Mapping[str, Mapping[str, Any]]]) -> Iterator[Callable[..., Any]]:
    for entry in classes:
        for name, arguments in entry.items():
            yield partial(_construct, f"{key}: {name}", resolve(name, key), arguments)


def _construct(title: str, kind: Callable[..., Any], arguments: Mapping[str, Any], *wrapped: Any) -> Any:
    try:
        return kind(*wrapped, **arguments)
    except (TypeError, ValueError, AssertionError, gymnasium.error.Error) as error:
        raise UsageError(f"{title}: {error}") from error


def _make(
    spec: gymnasium.envs.registration.EnvSpec,
    kwargs: Mapping[str, Any],
    wrappers: Sequence[Callable[..., Any]],
    monitor_kwargs: Mapping[str, Any],
    packages: Sequence[str],
) -> Any:
    import_packages(packages)  # This may be a new process.
    try:
        env = gymnasium.make(spec, **kwargs)
    except (TypeError, ImportError, gymnasium.error.Error) as error:
        remedy = ' Here, that is pip install "rlgym-sb3[mujoco]".' if "mujoco" in str(error).lower() else ""
        raise UsageError(f"{spec.id} cannot be made: {error}{remedy}") from error
    env = _construct("monitor_kwargs", Monitor, monitor_kwargs, env)
    for wrap in wrappers:
        env = wrap(env)
    return env


def check_normalize(normalize: Normalize, observations: spaces.Space[Any]) -> None:
    parts = observations.spaces if isinstance(observations, spaces.Dict) else {"": observations}
    for key in (normalize.norm_obs_keys or parts) if normalize.norm_obs else ():
        if not isinstance(parts.get(key), spaces.Box):
            raise UsageError(
                f"normalize: norm_obs needs Box observations, and this env has {observations}. "
                "Write normalize: {norm_obs: false}, or name the Box parts of a dict in norm_obs_keys."
            )


def past_of(env: VecEnv) -> SnapshotPool | None:
    """The opponent `past`, if it has matches in this env."""
    return inner._past if isinstance(inner := env.unwrapped, RLGymVecEnv) else None


def close_env(env: VecEnv | None) -> None:
    """Close an env and its wrappers, even if one of its processes has ended."""
    assert env is not None
    inner = env.unwrapped
    if isinstance(inner, SubprocVecEnv) and (inner.waiting or not all(child.is_alive() for child in inner.processes)):
        # After a fault or a signal, its close() would wait for answers that never come.
        for process in inner.processes:
            process.kill()
            process.join()
        inner.closed = True
    env.close()


@contextmanager
def closed_on_error(env: VecEnv | None) -> Iterator[None]:
    try:
        yield
    except BaseException:
        close_env(env)
        raise
