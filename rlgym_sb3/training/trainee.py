"""A run's model with its env and its curriculum: how they begin, are rebuilt, and are saved."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.running_mean_std import RunningMeanStd

from rlgym_sb3.agents.components.fingerprint import Fingerprint
from rlgym_sb3.agents.storage.writing import write_agent
from rlgym_sb3.algorithms.distillation import distill as distillation
from rlgym_sb3.algorithms.distillation.checks import check_student, check_teacher
from rlgym_sb3.common.atomic_files import write_whole
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.finding import agent_beside
from rlgym_sb3.envs.opponents.snapshot_pool import Snapshot
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.tasks.files import stored_task
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.algorithms import ALGORITHMS
from rlgym_sb3.training.checkpoints import restoring
from rlgym_sb3.training.checkpoints.callback import has_passed_multiple
from rlgym_sb3.training.checkpoints.checkpoint import (
    Checkpoint,
    CheckpointState,
    copy_without_replay_buffer,
    write_checkpoint,
)
from rlgym_sb3.training.checkpoints.manager import CheckpointManager
from rlgym_sb3.training.checkpoints.replay import carry_over, load_replay_buffer
from rlgym_sb3.training.config.algorithm_settings import QLearningSettings
from rlgym_sb3.training.curriculum import Curriculum
from rlgym_sb3.training.distributed.rank import Rank
from rlgym_sb3.training.runs.env_edits import take_env
from rlgym_sb3.training.runs.env_summary import summary_of_matches
from rlgym_sb3.training.runs.folder import RunFolder
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.setup import Setup


class Trainee:
    def __init__(self, plan: RunConfig, rank: Rank | None = None) -> None:
        self._plan, self._rank = plan, rank
        self.first_step = plan.record.first_step
        state = plan.checkpoint.state if plan.checkpoint else None
        self.critic_warm_up_end = state.critic_warm_up_end if state else 0
        self.evaluated_at = state.evaluated_at if state else None
        self.curriculum = plan.curriculum()
        self._pool: list[Snapshot] = []
        """Kept here, so that it lasts through a time in which `past` has no matches."""
        if isinstance(plan.settings, QLearningSettings):
            self.curriculum.exploration_span()
        self._saved_at = plan.steps
        self.setup = self._build(plan.steps)
        try:
            self._begin()
        except BaseException:
            self.close()
            raise

    @property
    def model(self) -> BaseAlgorithm:
        return self.setup.model

    def adjust_to_new_rewards(self, reset_reward_norm: bool, warm_up_critic: int) -> None:
        if reset_reward_norm:
            normalizer = self.model.get_vec_normalize_env()
            if normalizer is None or not normalizer.norm_reward:
                raise UsageError("--reset-reward-norm: this run does not normalise its rewards")
            normalizer.ret_rms = RunningMeanStd(shape=())
            self._plan.changes.append("the return normaliser is reset")
        if warm_up_critic:
            if isinstance(self._plan.settings, QLearningSettings):
                raise UsageError(f"--warm-up-critic: {self._plan.record.algo} has no actor to hold still")
            self.critic_warm_up_end = self.model.num_timesteps + warm_up_critic
            self._plan.changes.append(f"only the critic learns until step {self.critic_warm_up_end:,}")

    def take_folder(self, folder: RunFolder) -> None:
        self._folder, self._checkpoints = folder, CheckpointManager(folder, folder.aside)

    def distill(self, report: Callable[[distillation.DistillationProgress], bool]) -> None:
        if self._plan.teacher is not None:
            distillation.distill(self._plan.teacher, self.model, self._plan.settings.distill_steps, report)

    def rebuild(self) -> None:
        """Through a checkpoint, as a resume would, so that there is one way to carry the state over."""
        checkpoint, old = Checkpoint(self.save()), self.setup
        old.close()
        setup = self._build(old.model.num_timesteps, is_first=False)
        try:
            _restore(setup.model, checkpoint, getattr(old.model, "replay_buffer", None))
        except BaseException:
            setup.close()
            raise
        self.setup = setup

    def write(self, file: Path, is_env_sound: bool = True, with_buffer: bool = False) -> None:
        plan = self._plan
        state = CheckpointState(
            algo=plan.record.algo,
            steps=self.model.num_timesteps,
            settings=plan.settings.stored(),
            task=stored_task(plan.source) if isinstance(plan.source, Task) else None,
            progress=self.curriculum.progress,
            critic_warm_up_end=self.critic_warm_up_end,
            tracking_id=plan.record.tracking_id,
            evaluated_at=self.evaluated_at,
            branch=plan.branch,
            env_id=plan.env_id,
            run=self._folder.record,
        )
        buffer = getattr(self.model, "replay_buffer", None) if with_buffer else None
        write_checkpoint(file, self.model, state, self.setup.agent(is_env_sound), self._pool, buffer)

    def save(self, is_env_sound: bool = True) -> Path:
        """Only the checkpoints that rotate hold a replay buffer, which can take gigabytes."""
        settings, steps = self._plan.settings, self.model.num_timesteps
        write = partial(self.write, is_env_sound=is_env_sound, with_buffer=settings.save_replay_buffer)
        file = self._checkpoints.add(steps, write, settings.keep_last, self._plan.record.tracking_id)
        if has_passed_multiple(self._saved_at, steps, settings.milestone_freq):
            copy_without_replay_buffer(file, self._checkpoints.milestone(steps))
        self._saved_at = steps
        return file

    def save_last(self, is_env_sound: bool) -> None:
        """A checkpoint, and then the files that rl-zoo leaves."""
        folder, model = self._folder, self.model
        file = self.save(is_env_sound)
        folder.save_request.unlink(missing_ok=True)
        self._checkpoints.make_room(folder.model_file, self._plan.record.tracking_id)
        copy_without_replay_buffer(file, folder.model_file)
        if agent := self.setup.agent(is_env_sound=False):
            write_agent(agent, agent_beside(folder.model_file))
        if normalizer := model.get_vec_normalize_env():
            with write_whole(folder.file("vecnormalize.pkl")) as draft:
                normalizer.save(str(draft))
        if self._plan.settings.save_replay_buffer and hasattr(model, "save_replay_buffer"):
            with write_whole(folder.path / "replay_buffer.pkl") as draft:
                model.save_replay_buffer(draft)

    def advice_after_divergence(self) -> str:
        return f"--resume goes on from step {self._saved_at:,}; try it with a lower learning rate."

    def close(self) -> None:
        self.setup.close()

    def _build(self, steps: int, is_first: bool = True) -> Setup:
        plan, algorithm = self._plan, ALGORITHMS[self._plan.record.algo]
        on_open = self._take_env if is_first else None
        setup = Setup(algorithm, plan.source, self.curriculum, steps, plan.record.seed, is_first, self._rank, on_open)
        if setup.past is not None:
            setup.past.pool = self._pool
        return setup

    def _take_env(self, env: RLGymVecEnv) -> Curriculum:
        take_env(self._plan, summary_of_matches(env))
        self.curriculum = self._plan.curriculum()
        return self.curriculum

    def _begin(self) -> None:
        checkpoint, warm_start, change = self._plan.checkpoint, self._plan.warm_start, None
        if checkpoint is not None:
            _restore(self.model, checkpoint, None)
            if change := self._change_since(checkpoint.fingerprint()):
                self._plan.changes.append(
                    f"the observation or the action parser ({change}), so past has a new pool and any replay buffer "
                    "starts empty"
                )
            else:
                load_replay_buffer(self.model, checkpoint.file)
        elif self._plan.teacher is not None:
            check_student(self.model)
            check_teacher(self._plan.teacher, self.model.env or self.setup.env)
        elif warm_start is not None:
            warm_start.give_to(self.model)
            checkpoint = warm_start.checkpoint
            if change := self._change_since(warm_start.fingerprint):
                warnings.warn(
                    f"This env does not observe or act as that of {warm_start.path} did: {change}. "
                    f"{restoring.OTHER_DESIGN}",
                    stacklevel=2,
                )
            else:
                warm_start.give_transitions_to(self.model)
        if checkpoint is not None and change is None:
            self._pool[:] = list(restoring.load_pool(self.model, checkpoint))[-self._plan.settings.pool_size :]

    def _change_since(self, before: Fingerprint | None) -> str | None:
        agent = self.setup.agent(is_env_sound=False)
        now = agent.training_spec.game.fingerprint if agent and agent.training_spec.game else None
        # Other teams give other fixed states, and another algorithm may have no masks.
        if before is None or now is None or len(before.observations) != len(now.observations):
            return None
        return before._replace(masks=now.masks).change_in(now)


def _restore(model: BaseAlgorithm, checkpoint: Checkpoint, replay_buffer: Any) -> None:
    restoring.load_zip(model, checkpoint.file)
    restoring.load_statistics(model, checkpoint.statistics(), str(checkpoint.file))
    vars(model).update(checkpoint.state.counters)
    if replay_buffer is not None:
        carry_over(replay_buffer, model)
