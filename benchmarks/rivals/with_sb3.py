"""A job in Stable-Baselines3, with any of the VecEnvs and either PPO."""

from contextlib import closing
from functools import partial
from importlib.metadata import version
from typing import Any

import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

import rlgym_sb3
from benchmarks.rivals import jobs
from benchmarks.rivals.envs import build_env
from benchmarks.rivals.jobs import Job, Settings
from benchmarks.rivals.pipes import PipesVecEnv
from benchmarks.rivals.turns import Turns


def train(env_kind: str, learner: str, job: Job, settings: Settings, turns: Turns) -> None:
    with closing(open_env(env_kind, job, settings)) as env:
        model = _model(learner, env, job, settings.groups or None)
        model.set_logger(Logger(None, []))
        turns.begin({name: version(name) for name in ("stable-baselines3", "rlgym", "torch")})
        while True:
            before = model.num_timesteps
            model.learn(1, reset_num_timesteps=False)
            if model.device.type == "cuda":
                torch.cuda.synchronize(model.device)
            turns.count_rollout(model.num_timesteps - before)


def open_env(kind: str, job: Job, settings: Settings) -> VecEnv:
    if kind == "pipes":
        return PipesVecEnv(job, settings.matches)
    task = f"Quickstart{job.team_size}v{job.team_size}-v0"
    source = task if kind == "task" else partial(build_env, job, with_drop_ins=kind == "drop-ins")
    return rlgym_sb3.RLGymVecEnv(source, settings.matches, n_workers=settings.workers, seed=job.seed)


def _model(learner: Any, env: VecEnv, job: Job, n_groups: int | None = None) -> stable_baselines3.PPO:
    if job.rollout % env.num_envs:
        raise ValueError(f"{env.num_envs} rows cannot share a rollout of {job.rollout} steps equally")
    algorithm: Any = stable_baselines3.PPO
    if learner != "stock":
        critics_limit = jobs.MAX_GRAD_NORM if job.clips_apart else None
        algorithm = partial(rlgym_sb3.PPO, precision=learner, n_groups=n_groups, critic_max_grad_norm=critics_limit)
    model: stable_baselines3.PPO = algorithm(
        "MlpPolicy",
        env,
        learning_rate=job.learning_rate,
        n_steps=job.rollout // env.num_envs,
        batch_size=job.batch,
        n_epochs=job.epochs,
        gamma=jobs.GAMMA,
        gae_lambda=jobs.GAE_LAMBDA,
        clip_range=jobs.CLIP_RANGE,
        ent_coef=jobs.ENTROPY_WEIGHT,
        max_grad_norm=jobs.MAX_GRAD_NORM,
        # rlgym-learn has no setting for the value loss's weight, the initial weights or Adam's epsilon.
        vf_coef=1.0,
        policy_kwargs={
            "net_arch": [job.width] * job.depth,
            "activation_fn": torch.nn.ReLU,
            "ortho_init": False,
            "optimizer_kwargs": {"eps": 1e-8},
        },
        seed=job.seed,
        device=job.device,
    )
    return model
