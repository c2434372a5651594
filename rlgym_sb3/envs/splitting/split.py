"""Divides an env's rows among several models."""

from collections.abc import Hashable, Iterable, Mapping

from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.envs.splitting.group_env import GroupEnv
from rlgym_sb3.envs.splitting.groups import by_agents, by_rows, by_team
from rlgym_sb3.envs.splitting.shared_env import SharedEnv


def split_env(
    env: VecEnv,
    *,
    agents: Mapping[str, Iterable[Hashable]] | None = None,
    rows: Mapping[str, Iterable[int]] | None = None,
) -> dict[str, VecEnv]:
    """A view, which is a VecEnv, for each group of rows: build a model on each, and pass them to `learn_together`.

    The groups are the teams, "blue" and "orange", unless `agents` or `rows` is given. Every row must be in exactly one.
    The env is reset to find its teams or agents.

    :param env: An `RLGymVecEnv`, under any wrappers that all the models are to share.
    :param agents: Each group's name and its agents' ids.
    :param rows: Each group's name and its rows, in the order that its view is to have them.
    """
    base = env.unwrapped if isinstance(env, VecEnv) else env
    if not isinstance(base, RLGymVecEnv):
        raise UsageError(f"split_env needs an RLGymVecEnv, with or without wrappers, not {type(base).__name__}")
    if env.num_envs != base.num_envs:
        raise UsageError(f"a wrapper turns the env's {base.num_envs} rows into {env.num_envs}, so it cannot be split")
    if agents is not None and rows is not None:
        raise UsageError("pass agents= or rows=, not both")
    if rows is not None:
        groups = by_rows(env.num_envs, rows)
    else:
        base.reset()
        groups = by_team(base) if agents is None else by_agents(base, agents)
    shared = SharedEnv(env, base, groups)
    return {name: GroupEnv(shared, name) for name in groups.rows}
