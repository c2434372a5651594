"""One training, from checked settings to a saved model."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, VecNormalize

from rlgym_sb3.agents.capture import save_agent
from rlgym_sb3.evaluation.callback import EvaluationCallback
from rlgym_sb3.harness.algorithms import ALGORITHMS, check_normalize
from rlgym_sb3.harness.console import TrainingConsole
from rlgym_sb3.harness.env_sources import NamedEnv
from rlgym_sb3.harness.run_folder import RunFolder
from rlgym_sb3.harness.settings import RunSettings
from rlgym_sb3.harness.statistics import StatisticsCallback
from rlgym_sb3.harness.stopping import StopOnSignal
from rlgym_sb3.opponents.callback import OpponentsCallback
from rlgym_sb3.tasks.files import record_task
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.vec_env.reward_terms_callback import RewardTermsCallback
from rlgym_sb3.vec_env.rlgym_vec_env import RLGymVecEnv


@dataclass(frozen=True)
class Experiment:
    algo: str
    env: NamedEnv
    settings: RunSettings
    seed: int

    def run(self, log_folder: Path, console: TrainingConsole) -> RunFolder:
        """Train until the budget is spent, a signal arrives or something fails, and save in each case."""
        settings = self.settings
        with RLGymVecEnv(self.env.source, settings.n_envs, seed=self.seed, opponents=settings.opponents) as env:
            model = ALGORITHMS[self.algo].build(self._wrap(env), self.settings, self.seed)
            # Made only now, so that a mistake in the env leaves no empty run behind.
            folder = RunFolder.create(log_folder, self.algo, self.env.env_id)
            self._record(folder, env)
            model.set_logger(configure(str(folder.path), ["tensorboard", "csv"]))
            with StopOnSignal() as stop:
                console.say(
                    f"Training {self.algo} on {self.env.env_id} with seed {self.seed}: {env.n_matches} matches, "
                    f"{env.num_envs} rows, {env.n_workers} workers, {model.device}. Ctrl-C stops and saves.\n"
                    f"Run folder: {folder.path}"
                )
                self._learn(model, env, folder, console, stop)
        return folder

    def _wrap(self, env: RLGymVecEnv) -> VecEnv:
        check_normalize(self.settings, env.observation_space)
        monitored, normalize = VecMonitor(env), self.settings.normalize
        if normalize.norm_obs or normalize.norm_reward:
            return VecNormalize(monitored, gamma=self.settings.gamma, **normalize.model_dump())
        return monitored

    def _record(self, folder: RunFolder, env: RLGymVecEnv) -> None:
        facts = {"algo": self.algo, "env": self.env.argument, "seed": self.seed}
        if isinstance(self.env.source, Task):
            record_task(self.env.source, folder.task_file)
        folder.record({**self.settings.model_dump(), "n_envs": env.n_matches}, facts)

    def _learn(
        self, model: BaseAlgorithm, env: RLGymVecEnv, folder: RunFolder, console: TrainingConsole, stop: StopOnSignal
    ) -> None:
        started = time.perf_counter()
        try:
            with console, suppress(KeyboardInterrupt):
                s = self.settings
                callbacks = [stop, RewardTermsCallback(), OpponentsCallback(s.snapshot_freq, s.pool_size)]
                if s.eval_freq:
                    callbacks.append(
                        EvaluationCallback(folder.path, s.eval_freq, s.eval_episodes, opponents=s.eval_opponents)
                    )
                callbacks.append(StatisticsCallback(env, console.report))
                model.learn(self.settings.n_timesteps, callbacks)
        finally:
            stop.may_interrupt = False
            steps, seconds = model.num_timesteps, time.perf_counter() - started
            folder.save(model)
            save_agent(model, folder.model_file.with_suffix(".agent"))
            model.logger.dump(steps)  # SB3 holds the last update's losses back for a rollout that never comes
            model.logger.close()
            console.say(f"Saved {folder.model_file} after {steps:,} steps, at {steps / seconds:,.0f} steps/s overall.")
