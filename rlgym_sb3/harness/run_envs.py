"""The Gymnasium env of a run, with its arguments and wrappers, for playing its agent later."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.finding import plain_gymnasium
from rlgym_sb3.errors import UsageError
from rlgym_sb3.harness import envs
from rlgym_sb3.harness.algorithms import find_algorithm
from rlgym_sb3.harness.config.entries import Entry, validated
from rlgym_sb3.harness.env_sources import import_packages, resolve_env
from rlgym_sb3.harness.run_folder import RunFolder
from rlgym_sb3.importing import searching
from rlgym_sb3.yaml_file import read_yaml

_STOCK_WRAPPERS = (
    "gymnasium.wrappers.",
    "stable_baselines3.common.atari_wrappers.",
    "stable_baselines3.common.vec_env.",
)


def opener_for(path: Path | None, env_id: str, trust: bool, **changes: Any) -> Callable[[str, int], VecEnv]:
    """Opens some number of envs as the run that holds `path` evaluated in them, or plain ones if there is no run.

    :param changes: Further arguments for the env.
    """
    folder = RunFolder.holding(path) if path else None
    if folder is None:
        return partial(plain_gymnasium, **changes)
    record, file = folder.read_record(), folder.file("config.yml")
    settings = validated(find_algorithm(record.algo).schema, Entry(str(file), read_yaml(file)), {})
    wrappers = [name for entry in (*settings.env_wrapper, *settings.vec_env_wrapper) for name in entry]
    own = [*settings.gym_packages, *(name for name in wrappers if not name.startswith(_STOCK_WRAPPERS))]
    if own and not trust:
        raise UsageError(f"the env of {folder.path} imports {', '.join(own)}. If the run is yours, add --trust.")
    home = (folder.path / record.working_folder).resolve()
    with searching(home):
        import_packages(settings.gym_packages)
        with suppress(UsageError):  # The caller says if it is still not registered.
            resolve_env(record.env if trust else env_id)

    def open_envs(asked: str, count: int) -> VecEnv:
        if asked != env_id:
            return plain_gymnasium(asked, count, **changes)
        with searching(home):
            update = {"n_eval_envs": count, "eval_env_kwargs": settings.eval_env_kwargs | changes}
            opened = envs.open_gymnasium(env_id, settings.model_copy(update=update), for_evaluation=True)
            return envs.with_users_wrappers(opened, settings)

    return open_envs
