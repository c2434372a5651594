"""A rank other than 0. It plays its own matches and joins each update, and it decides and writes nothing."""

import warnings
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlgym_sb3.common.importing import searching
from rlgym_sb3.envs.opponents.callback import OpponentsCallback
from rlgym_sb3.envs.reward_terms_callback import RewardTermsCallback
from rlgym_sb3.envs.rlgym_vec_env import RLGymVecEnv
from rlgym_sb3.training.algorithms import ALGORITHMS
from rlgym_sb3.training.checkpoints.checkpoint import statistics_of
from rlgym_sb3.training.checkpoints.restoring import load_statistics
from rlgym_sb3.training.critic_warm_up import CriticWarmUpCallback
from rlgym_sb3.training.curriculum import Curriculum
from rlgym_sb3.training.distributed.config_transfer import take_plan
from rlgym_sb3.training.distributed.connection import Connection, End
from rlgym_sb3.training.distributed.messages import Begin, Build, Built, Collect, Collected, Update
from rlgym_sb3.training.distributed.pool import PoolReceiver
from rlgym_sb3.training.distributed.statistics import EpisodeEndCallback, RankStatistics, take_means
from rlgym_sb3.training.logs.logger import RunLogger
from rlgym_sb3.training.logs.metrics import metrics_callbacks
from rlgym_sb3.training.logs.statistics import StatisticsCallback
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.setup import Setup
from rlgym_sb3.training.stopping import StopOnSignal


def follow(link: Connection) -> Path:
    """Obey rank 0 until it ends the job. Returns the run's folder, which is on rank 0's machine."""
    with ExitStack() as stack:
        if not isinstance(order := link.next_order(), End):
            plan = take_plan(link, order)
            stack.enter_context(searching(Path(plan.record.working_folder)))
            stack.enter_context(link.rank.sharing_cores(plan.settings.num_threads))
            stop = stack.enter_context(StopOnSignal(is_a_rank=True))
            order = link.next_order()
            while isinstance(order, Build):
                order = _serve(link, plan, order, stop)
    assert isinstance(order, End)
    return order.folder


def _serve(link: Connection, plan: RunConfig, build: Build, stop: StopOnSignal) -> Build | End:
    """For as long as one setup lasts. Returns the order that ends it."""
    link.owe_answer()
    algorithm, rank = ALGORITHMS[plan.record.algo], replace(link.rank, usual_matches=build.usual_matches)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Rank 0 has given the same ones.
        setup = Setup(algorithm, plan.source, build.curriculum, build.steps, plan.record.seed, False, rank)
    with closing(setup):
        link.answer(Built.of(setup.model))
        if isinstance(order := link.next_order(), Begin):
            follower = _Follower(link, setup, build.curriculum, stop)
            with suppress(_Dismissed):
                follower.learn(plan, order)
            order = follower.last_order or link.next_order()
    assert isinstance(order, Build | End)
    return order


class _Dismissed(Exception):  # noqa: N818
    """Leaves `learn()` outside a step, as a callback's False cannot."""


class _Scores(OpponentsCallback):
    def _on_rollout_start(self) -> None:
        """Rank 0 takes the snapshots."""


class _Follower(EpisodeEndCallback):
    def __init__(self, link: Connection, setup: Setup, curriculum: Curriculum, stop: StopOnSignal) -> None:
        super().__init__()
        self.last_order: Build | End | None = None
        self._link, self._setup, self._curriculum, self._stop = link, setup, curriculum, stop
        self._pool = PoolReceiver(setup.past, setup.model) if setup.past else None
        self._log = RunLogger(Path(), [])
        self._statistics = StatisticsCallback(self._log)

    def learn(self, plan: RunConfig, begin: Begin) -> None:
        model: Any = self._setup.model
        env = self._setup.env
        self._link.use(model.device)
        self._link.owe_answer()
        model.process_group, self._link.run = self._link, begin.run
        model.policy.optimizer.load_state_dict(begin.optimizer)
        load_statistics(model, begin.statistics, "rank 0")
        model.set_logger(self._log)
        # In this order: it answers once the rest have logged, and the warm-up holds the actor that rank 0 has sent.
        callbacks: list[Any] = [
            any(self._curriculum.settings.opponents) and _Scores(),
            isinstance(env, RLGymVecEnv) and RewardTermsCallback(),
            *metrics_callbacks(env, plan.source, plan.settings.metrics),
            self._statistics,
            self,
            begin.critic_warm_up_end > model.num_timesteps and CriticWarmUpCallback(begin.critic_warm_up_end),
        ]
        model.learn(begin.steps_left, list(filter(None, callbacks)), None, reset_num_timesteps=False)

    def _on_training_start(self) -> None:
        self._link.answer(None)

    def _on_rollout_start(self) -> None:
        super()._on_rollout_start()
        order: Collect = self._next_order()
        self._link.copy_from_rank_0(self.model.policy.state_dict().values())
        self._link.owe_answer()
        self._curriculum.progress = order.progress
        self._setup.set_hyperparams(order.values)
        self._setup.update_env(order.values)
        if self._pool is not None:
            self._pool.take(order.pool)

    def _on_rollout_end(self) -> None:
        figures = RankStatistics(self.latest, take_means(self._log), self._statistics.play())
        self._link.answer(Collected(statistics_of(self.model.get_vec_normalize_env()), figures, self._stop.requested))
        order: Update = self._next_order()
        load_statistics(self.model, order.statistics, "rank 0")
        vars(self.model).update(order.attributes)
        for parameter, is_learning in zip(self.model.policy.parameters(), order.is_learning, strict=True):
            parameter.requires_grad_(is_learning)

    def _next_order(self) -> Any:
        if isinstance(order := self._link.next_order(), Build | End):
            self.last_order = order
            raise _Dismissed
        return order
