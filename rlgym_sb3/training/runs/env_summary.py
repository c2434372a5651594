"""What an env is made of, to show at a resume what has changed. Workers run a part of this, so it loads no torch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rlgym_sb3.game.control_delays import config_of
from rlgym_sb3.tasks.parameters import parameters_of, spelled_out
from rlgym_sb3.tasks.saving import stored_task
from rlgym_sb3.tasks.task import Task

if TYPE_CHECKING:
    from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv

WEIGHTS = {"reward_weights": "rewards", "start_weights": "starts"}
"""The settings that take the place of an env's own weights, each with the setting of a task that has those."""

_PARTS = ("transition_engine", "state_mutator", "reward_fn", "termination_cond", "truncation_cond")


def summary_of_task(task: Task, parameters: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """:param parameters: Those that the run's settings override. The summary has the task's own values for them."""
    summary = {mix: {name: part.weight for name, part in getattr(task, key).items()} for mix, key in WEIGHTS.items()}
    if parameters:
        names = spelled_out(task, parameters)
        summary["task_parameters"] = {name: value for name, value in parameters_of(task).items() if name in names}
    return summary


def overridden_in(source: object, env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A task's own value for each of these keys."""
    if not isinstance(source, Task) or not env_kwargs:
        return {}
    # With the padding as it was written, which does not change with the team size.
    stored = stored_task(source) | {"observation": repr([part.stored() for part in source.observation])}
    return {key: stored[key] for key in env_kwargs if key in stored}


def summary_of_matches(env: "RLGymVecEnv") -> dict[str, Any]:
    """Of a factory's env, before any weight has been set."""
    [parts] = env._call(_parts_of, 0)
    return {"reward_weights": env.reward_weights(), "start_weights": env.start_weights(), **parts}


def _parts_of(env: Any) -> dict[str, Any]:
    kinds = {name: type(part) for name in _PARTS if (part := getattr(env, name, None)) is not None}
    parts: dict[str, Any] = {name: f"{kind.__module__}.{kind.__qualname__}" for name, kind in kinds.items()}
    plain = (bool, int, float, str)
    settings = config_of(env.transition_engine).items()
    return parts | {"engine_config": {str(key): value for key, value in settings if type(value) in plain}}
