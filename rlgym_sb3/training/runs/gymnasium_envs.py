"""The Gymnasium env of a run, with its arguments and wrappers, for playing its agent later."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import searching
from rlgym_sb3.envs.finding import plain_gymnasium
from rlgym_sb3.training import env_building
from rlgym_sb3.training.algorithms import find_algorithm
from rlgym_sb3.training.config.entries import Entry, validated
from rlgym_sb3.training.env_names import import_packages, resolve_env
from rlgym_sb3.training.runs.folder import RunFolder
from rlgym_sb3.training.runs.named_code import code_named_by
from rlgym_sb3.training.runs.trust import admit, is_users_run

_OF_THE_ENV = ("gym_packages", "env_wrapper", "vec_env_wrapper", "env_kwargs", "eval_env_kwargs")


def opener_for(path: Path | None, env_id: str, **changes: Any) -> Callable[[str, int], VecEnv]:
    """Opens some number of envs as the run that holds `path` evaluated in them, or plain ones if there is no run.

    :param changes: Further arguments for the env.
    """
    folder = RunFolder.holding(path) if path else None
    if folder is None:
        return partial(plain_gymnasium, **changes)
    record, config = folder.read_record(), folder.read_config()
    home = admit(folder, code_named_by({key: config[key] for key in _OF_THE_ENV if key in config}))
    env = record.env if is_users_run(folder) else env_id
    settings = validated(find_algorithm(record.algo).schema, Entry(str(folder.file("config.yml")), config), {})
    with searching(home):
        import_packages(settings.gym_packages)
        with suppress(UsageError):  # The caller says if it is still not registered.
            resolve_env(env)

    def open_envs(asked: str, count: int) -> VecEnv:
        if asked != env_id:
            return plain_gymnasium(asked, count, **changes)
        with searching(home):
            update = {"n_eval_envs": count, "eval_env_kwargs": settings.eval_env_kwargs | changes}
            opened = env_building.open_gymnasium(env_id, settings.model_copy(update=update), for_evaluation=True)
            return env_building.with_users_wrappers(opened, settings)

    return open_envs
