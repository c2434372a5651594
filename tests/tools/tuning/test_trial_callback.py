"""Trials in this process, by a clock that the steps move."""

from types import SimpleNamespace

import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.tools.tuning.objective import Objective
from rlgym_sb3.tools.tuning.trial import TrialEvalCallback, TrialEvaluator
from rlgym_sb3.training.config.entries import Entry
from rlgym_sb3.training.config.values import MOST_STEPS
from rlgym_sb3.training.launch import LaunchOptions, start_run
from rlgym_sb3.training.logs.console import TrainingConsole
from rlgym_sb3.training.runs.new_run import plan_new_run
from tests.tools.tuning.envs import DIAL
from tests.tools.tuning.studies import SMALL


class Watch(BaseCallback):
    """A step takes a second, an update `update` seconds, and an evaluation a thousand."""

    def __init__(self, update):
        super().__init__()
        self.now, self.update, self.seen, self.evaluations, self.is_first = 0.0, update, {}, [], True

    def report(self, evaluation):
        self.evaluations.append(evaluation)
        self.now += 1000
        return True

    def _on_rollout_start(self):
        self.now += 0 if self.is_first else self.update
        self.is_first = False

    def _on_step(self):
        self.now += 1
        self.seen[self.model.num_timesteps] = SimpleNamespace(**vars(self.model))
        return True


def run(tmp_path, algo, entry, seconds, update=0):
    stored = Entry("", entry | {"n_timesteps": MOST_STEPS, "eval_freq": 0})
    plan, watch = plan_new_run(algo, DIAL, None, {}, 0, None, None, stored), Watch(update)
    goal = Objective(objective="mean_reward", budget=seconds, unit="seconds", n_evaluations=4)
    trial_callback = TrialEvalCallback(plan, goal, TrialEvaluator(plan, plan.source), watch.report, lambda: watch.now)
    options = LaunchOptions(TrainingConsole(is_quiet=True), {}, callbacks=[watch, trial_callback])
    start_run(options, lambda: plan, tmp_path)
    assert trial_callback.is_over
    return watch


def test_a_linear_schedule_falls_over_the_seconds_and_evaluations_cost_none(tmp_path):
    watch = run(tmp_path, "ppo", SMALL | {"learning_rate": "lin_1e-3"}, 128)
    rates = [watch.seen[steps].learning_rate for steps in range(1, 128, 16)]
    assert rates == pytest.approx(np.linspace(1e-3, 0, 8, endpoint=False))
    assert [(at.number, at.steps, at.seconds) for at in watch.evaluations] == [
        (n, 32 * n, 32 * n) for n in (1, 2, 3, 4)
    ]


def test_an_update_that_would_end_past_the_budget_is_not_begun(tmp_path):
    watch = run(tmp_path, "ppo", SMALL, 100, update=24)
    assert (watch.evaluations[-1].steps, watch.evaluations[-1].seconds) == (33, 81)


@pytest.mark.parametrize("exploration", [{"exploration_fraction": 0.5}, {"exploration_steps": 50}])
def test_exploration_and_the_replays_correction_follow_the_seconds(tmp_path, exploration):
    entry = {
        "learning_starts": 1000,
        "buffer_size": 200,
        "train_freq": 1,
        "exploration_final_eps": 0,
        "eval_episodes": 1,
    }
    seen = run(tmp_path, "dqn", entry | exploration, 100).seen
    assert [seen[steps].exploration_rate for steps in (11, 26, 61)] == pytest.approx([0.8, 0.5, 0], abs=0.02)
    assert seen[76]._current_progress_remaining == pytest.approx(0.25, abs=0.02)
