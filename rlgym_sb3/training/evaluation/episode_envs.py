"""New matches like those of a training, to play an evaluation's episodes in."""

from functools import partial
from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.backends.workers.env_spec import EnvSpec
from rlgym_sb3.backends.workers.metrics import MetricsFunction
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.evaluation.episodes import MOST_MATCHES_OF_A_TASK, with_timeout
from rlgym_sb3.twins.rewards import success_metrics

_MOST_MATCHES_OF_A_FACTORY = 8


def env_like(
    training_env: VecEnv, n_episodes: int, task: Task | None = None, env_spec: EnvSpec | None = None
) -> RLGymVecEnv:
    """New matches of an `RLGymVecEnv`'s kind, or of `task` or `env_spec`, to play that many episodes in."""
    training = training_env.unwrapped
    assert isinstance(training, RLGymVecEnv)
    task, env_spec = task or training._origin.task, env_spec or training._origin.env_spec
    if task is not None:
        return RLGymVecEnv(with_timeout(task), min(n_episodes, MOST_MATCHES_OF_A_TASK))
    assert env_spec is not None
    return RLGymVecEnv(
        env_spec.factory,
        min(n_episodes, _MOST_MATCHES_OF_A_FACTORY),
        n_workers=0,
        observation_space=training.observation_space,
        action_space=training.action_space,
        reward_reducer=env_spec.reward_reducer,
        metrics=partial(_with_success, env_spec.metrics) if env_spec.metrics else success_metrics,
        action_masks=env_spec.action_masks,
    )


def _with_success(metrics: MetricsFunction, state: Any, shared_info: dict[str, Any]) -> dict[str, Any]:
    return {**success_metrics(state, shared_info), **(metrics(state, shared_info) or {})}


def take_weights(env: RLGymVecEnv, training: RLGymVecEnv) -> None:
    """A factory builds its matches with the weights in its code, which a training may have changed since."""
    for read, change in (
        (RLGymVecEnv.reward_weights, env.set_reward_weights),
        (RLGymVecEnv.start_weights, env.set_start_weights),
    ):
        own = read(env)
        if changed := {label: weight for label, weight in read(training).items() if own.get(label, weight) != weight}:
            change(changed)


def settings_of(env: VecEnv) -> dict[str, Any]:
    """What the env itself tells of how it plays and pays."""
    inner = env.unwrapped
    if not isinstance(inner, RLGymVecEnv):
        spec = env.get_attr("spec", 0)[0] if env.has_attr("spec") else None
        return {"env": spec and [spec.id, spec.kwargs, spec.max_episode_steps]}
    if (task := inner._origin.task) is not None:
        return dict(task)
    # Shares are divided by their sum each time that they are set.
    starts = {label: round(share, 9) for label, share in inner.start_weights().items()}
    return {"rewards": inner.reward_weights(), "starts": starts}
