import csv
import json

import gymnasium
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv

from rlgym_sb3 import EvaluationCallback, Task, load_agent, load_task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.train import train
from rlgym_sb3.training.evaluation import duels, run_callback
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.training.evaluation.results import DuelResults
from tests.agents.models import lively
from tests.toys import walk_env

pytestmark = pytest.mark.usefixtures("short_probe")


@pytest.fixture(autouse=True)
def short_duels(monkeypatch):
    monkeypatch.setattr(duels, "DUEL_TICKS", 80)


def logged(folder, key):
    with (folder / "progress.csv").open() as file:
        return {int(row["time/total_timesteps"]): float(row[key]) for row in csv.DictReader(file) if row.get(key)}


def small_ppo(env, folder):
    model = lively(env, n_steps=8, batch_size=8, n_epochs=1)
    model.set_logger(configure(str(folder), ["csv"]))
    return model


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_rating_does_not_change_what_is_learned(make, tmp_path, algorithm):
    def learned(callback):
        settings = {"n_steps": 8, "batch_size": 8, "n_epochs": 1} if algorithm is PPO else {"learning_starts": 0}
        return lively(make(Task(), 2), algorithm, **settings).learn(96, callback).policy.parameters_to_vector()

    callback = EvaluationCallback(tmp_path, 64, 2, opponents=["idle", lambda agent, state: np.random.rand(8)])
    np.testing.assert_array_equal(learned(callback), learned(None))
    assert " ".join(callback.latest) == "rating rating_margin vs_idle vs_<lambda> touches own_goals champions"
    assert (tmp_path / "ladder/champion_1.agent/agent.yml").exists()


@pytest.mark.parametrize(
    ("drill", "metrics"),
    [
        (load_task("Save-v0"), None),
        (load_task("Save-v0").to_rlgym, lambda state, shared_info: {"height": state.ball.position[2]}),
        (load_task("Save-v0").to_rlgym, lambda state, shared_info: None),
    ],
    ids=["task", "factory", "factory with nothing to report"],
)
def test_a_drill_is_judged_by_its_episodes(make, tmp_path, drill, metrics):
    callback = EvaluationCallback(tmp_path, 16, 3, opponents=["idle"])
    small_ppo(make(drill, 2, n_workers=0, metrics=metrics), tmp_path).learn(16, callback)
    assert callback.latest.keys() == {"success_rate", "mean_reward", "mean_ep_length"}
    assert load_agent(tmp_path / "best_model.zip").steps == 16


def test_so_is_another_game(make, tmp_path):
    callback = EvaluationCallback(None, 32, 3, opponents=["idle"])
    small_ppo(make(lambda: walk_env(reward=lambda *_: 2), 2, n_workers=0), tmp_path).learn(32, callback)
    assert callback.latest == {"mean_reward": 10, "mean_ep_length": 5}


def test_a_gymnasium_env_needs_one_to_evaluate_in(tmp_path):
    model, env = small_ppo("CartPole-v1", tmp_path), DummyVecEnv([lambda: gymnasium.make("CartPole-v1")])
    with pytest.raises(UsageError, match="needs eval_env="):
        model.learn(8, EvaluationCallback(opponents=["idle"]))
    model.learn(8, callback := EvaluationCallback(tmp_path, 8, 3, opponents=["idle"], eval_env=env))
    assert callback.latest["mean_reward"] == callback.latest["mean_ep_length"] > 5


def test_a_mistake_shows_before_the_first_step(make, tmp_path):
    for arguments, message in (
        ({"opponents": "idle"}, "must be a list"),
        ({"opponents": ["idel"]}, "Did you mean 'idle'"),
        ({"opponents": [lambda agent, state: None]}, "returned None"),
        ({"opponents": ["idle"], "eval_freq": 0}, "eval_freq"),
    ):
        model = small_ppo(make(Task(), 1), tmp_path)
        with pytest.raises(UsageError, match=message):
            model.learn(16, EvaluationCallback(**arguments))
        assert model.num_timesteps == 0


def test_a_run_trains_against_its_yamls_opponents_and_is_an_agent(tmp_path):
    (tmp_path / "small.yml").write_text(
        "default: {n_timesteps: 96, n_envs: 4, n_steps: 8, batch_size: 48, n_epochs: 1, snapshot_freq: 48,"
        " opponents: {past: 0.25, chaser: 0.25}, eval_freq: 48, eval_episodes: 2, eval_opponents: [idle]}"
    )
    run = train(env="Quickstart1v1-v0", log_folder=tmp_path, conf_file=tmp_path / "small.yml", seed=0)
    assert logged(run, "eval/vs_idle") == {48: 0.5, 96: 0.5}
    assert max(logged(run, "past/snapshots").values()) == 2
    assert load_agent(run).steps == 96


SMALL_RUN = {"n_envs": 2, "n_steps": 8, "batch_size": 32, "n_epochs": 1, "eval_episodes": 2}


def small_run(tmp_path, **settings):
    (tmp_path / "small.yml").write_text(json.dumps({"default": SMALL_RUN | settings}))
    return train(env="Quickstart1v1-v0", log_folder=tmp_path, conf_file=tmp_path / "small.yml", seed=0)


def test_a_run_says_that_it_evaluates_and_logs_how_it_played(tmp_path, capsys):
    run = small_run(tmp_path, n_timesteps=64, eval_freq=32, eval_start="open")
    assert capsys.readouterr().out.count("Evaluating: 2 duels") == 2
    assert logged(run, "eval_game/time_in_attacking_third") == {32: 0, 64: 0}
    assert min(logged(run, "eval_game/speed").values()) > 0
    assert len(logged(run, "time/evaluation_seconds")) >= 1
    assert json.loads((run / "ladder/ladder.json").read_text())["start"] == "open"


INTERRUPTING_BOT = """
import signal
from pathlib import Path

def bot(agent, state):
    if state.tick_count and not (mark := Path(__file__).with_suffix(".mark")).exists():
        mark.touch()
        signal.raise_signal(signal.SIGINT)
        raise AssertionError("the evaluation has gone on")
    return [0] * 8
"""


def test_ctrl_c_abandons_an_evaluation_at_once_and_a_resume_makes_up_for_it(tmp_path):
    (tmp_path / "interrupting.py").write_text(INTERRUPTING_BOT)
    run = small_run(tmp_path, n_timesteps=160, eval_freq=64, eval_opponents=[f"{tmp_path / 'interrupting.py'}:bot"])
    stopped_at = load_agent(run).steps
    assert (stopped_at, logged(run, "eval/rating")) == (64, {})  # The stop may have ended its opponents' workers.
    train(resume=run)
    assert min(logged(run, "eval/rating")) == stopped_at


@pytest.mark.parametrize(
    ("settings", "evaluated"),
    [
        ({}, [32, 128]),
        ({"eval_freq": 32}, [32, 64, 96, 128]),
        ({"stages": [{"until": {"metric": "eval/rating", "above": 9999}}, {}]}, [32, 64, 96, 128]),
    ],
    ids=["by default", "as asked", "for a stage"],
)
def test_only_evaluations_that_nobody_asked_for_give_way_to_the_training(tmp_path, monkeypatch, settings, evaluated):
    monkeypatch.setattr(run_callback, "USUAL_EVAL_FREQ", 32)
    monkeypatch.setattr(run_callback, "_LEAST_TRAINING_FOR_EACH_SECOND", 1e9)
    run = small_run(tmp_path, n_timesteps=128, eval_opponents=["idle"], **settings)
    assert list(logged(run, "eval/rating")) == evaluated


def test_an_opponent_that_a_stage_waits_for_gets_all_its_duels_however_far_off(tmp_path, monkeypatch):
    def sweep(game, pairings, rng):
        for each in pairings:
            each.results.add(DuelResults(each.count))
        batches.append({each.second.name: each.count for each in pairings})
        return [each.results for each in pairings]

    batches, stages = [], [{"until": {"metric": "eval/vs_striker", "above": 2}}, {}]
    monkeypatch.setattr(DuelGame, "play_all", sweep)
    small_run(tmp_path, n_timesteps=64, eval_freq=32, eval_episodes=8, stages=stages)
    assert [(batch["idle"], batch["striker"]) for batch in batches if "idle" in batch] == [(8, 8), (2, 8)]
