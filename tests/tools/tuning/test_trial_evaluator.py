from contextlib import closing

import numpy as np
import pytest

from rlgym_sb3.agents.name_resolution import find_player
from rlgym_sb3.tasks.registry import TASKS
from rlgym_sb3.tools.tuning.trial import TrialEvaluator
from rlgym_sb3.training.config.entries import Entry
from rlgym_sb3.training.evaluation import duels
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.training.runs.new_run import plan_new_run
from rlgym_sb3.training.trainer import Trainer
from tests.tools.tuning.studies import SMALL


def read(env, objective, seed=0, standard=None, **settings):
    plan = plan_new_run("ppo", env, None, {}, seed, None, None, Entry("", SMALL | {"n_workers": 0} | settings))
    evaluator = TrialEvaluator(plan, standard or TASKS[env])
    with closing(Trainer(plan)) as trainer:
        assert evaluator.objectives(trainer.model).index(objective) == (objective == "early_skill")
        return evaluator.read(objective, trainer.model, [seed])


def test_drawn_duels_are_told_apart_by_less_than_one_result(monkeypatch):
    monkeypatch.setattr(duels, "DUEL_TICKS", 240)
    readings = [read("Soccar1v1-v0", "score", seed, eval_opponents=["idle", "random"]) for seed in range(3)]
    assert {reading.objective for reading in readings} == {0.5}
    assert all(0 < reading.tie_break < 0.5 / 4 for reading in readings)
    nearest_first = sorted(readings, key=lambda reading: reading.figures["ball_distance"])
    assert nearest_first[0].tie_break > nearest_first[1].tie_break > nearest_first[2].tie_break


def test_early_skill_counts_nearness_to_the_ball_as_much_as_the_score(monkeypatch):
    monkeypatch.setattr(duels, "DUEL_TICKS", 240)
    reading = read("Soccar1v1-v0", "early_skill", eval_opponents=["idle"])
    assert reading.figures["vs_idle"] == 0.5
    assert reading.objective == pytest.approx(0.25 + 1000 / (2000 + reading.figures["ball_distance"]))


def test_the_distance_from_the_ball_is_the_first_players(monkeypatch):
    monkeypatch.setattr(duels, "DUEL_TICKS", 200)
    distances = []
    for pair in (("chaser", "idle"), ("idle", "chaser")):
        tally = DuelGame(form=duels.DuelFormat("shifted")).play(*map(find_player, pair), 4, np.random.default_rng(0))
        distances.append(tally.statistics(0)["ball_distance"])
    assert distances[0] + 500 < distances[1]
    assert 3000 < distances[1] < 5000  # where kickoffs are


def test_a_trial_cannot_win_by_changing_its_drill():
    plain = read("Aerial-v0", "success_rate")
    easier = {"rewards": {"in_air": 1000}, "success": {"face_ball": 1}, "ends": [{"timeout": 1}]}
    assert read("Aerial-v0", "success_rate", env_kwargs=easier) == plain
    assert read("Aerial-v0", "success_rate", reward_weights={"in_air": 1000}) == plain
    assert read("Aerial-v0", "success_rate", standard=TASKS["Aerial-v0"].replace(**easier)).objective > 0
    assert plain.objective == 0 < plain.tie_break < 1 / 2


def test_a_trial_is_judged_with_its_own_senses():
    senses = {"action": "continuous", "observation": "default", "tick_skip": 16}
    lengths = [read("Save-v0", "success_rate", env_kwargs=kwargs).figures["mean_ep_length"] for kwargs in ({}, senses)]
    assert lengths[1] == pytest.approx(lengths[0] / 2, rel=0.2)


def test_a_trial_is_judged_in_the_standards_game(monkeypatch):
    monkeypatch.setattr(duels, "DUEL_TICKS", 80)
    rocket = TASKS["Soccar1v1-v0"].replace(mutators={"boost_strength": 20})
    settings = {"eval_opponents": ["idle"], "eval_start": "shifted"}  # where the cars face the ball
    usual, boosted = (read("Soccar1v1-v0", "score", standard=task, **settings) for task in (None, rocket))
    assert boosted.figures["ball_distance"] < usual.figures["ball_distance"] - 50
