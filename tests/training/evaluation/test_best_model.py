"""Which model is the best, and that none is lost. The models do not learn: each is given its skill."""

import errno
import json
import os
import shutil
from itertools import count
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from rlgym_sb3 import EvaluationCallback, Task, load_agent
from rlgym_sb3.common.errors import CannotWriteError, UntrustedCodeError
from rlgym_sb3.training.evaluation import scale
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.training.evaluation.results import DuelResults
from tests.agents.models import lively

pytestmark = pytest.mark.usefixtures("short_probe")

STEPS = 4
"""Of one call of `learn`, which ends with one evaluation."""


class Shop(gymnasium.Env):
    """Each episode pays the action times the price, and any luck that is due."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(10)

    def __init__(self):
        self.price, self.luck = 1, []

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.price * action + (self.luck.pop() if self.luck else 0), True, False, {}


class Training:
    def __init__(self, folder, env=None, **arguments):
        self.shop = Shop()
        eval_env = None if env else DummyVecEnv([lambda: self.shop])
        env = env or VecNormalize(DummyVecEnv([Shop]))
        self.model = lively(env, n_steps=STEPS // env.num_envs, batch_size=STEPS, n_epochs=1, learning_rate=0)
        self._arguments = {"folder": folder, "eval_freq": STEPS, "opponents": ["idle"], "eval_env": eval_env}
        self.start_again(**arguments)

    def start_again(self, **arguments):
        self.callback = EvaluationCallback(**{"n_episodes": 1, **self._arguments, **arguments})

    def evaluate(self, *skills):
        for skill in skills:
            with torch.no_grad():
                self.model.policy.action_net.bias[:] = 1000 * (torch.arange(self.model.action_space.n) == skill)
            self.model.learn(STEPS, self.callback, reset_num_timesteps=False)


def skill_of(policy):
    return int(policy.action_net.bias.argmax())


def best_in(folder):
    """Its skill, on which its files must agree."""
    model, agent = PPO.load(folder / "best_model.zip"), load_agent(folder / "best_model.agent")
    assert model.num_timesteps == agent.steps == json.loads((folder / "best_model.json").read_text())["steps"]
    assert skill_of(model.policy) == skill_of(agent.policy.network)
    return skill_of(model.policy)


def kept_in(folder):
    return [skill_of(PPO.load(file).policy) for file in sorted(folder.glob("set_aside_*/best_model.zip"))]


def test_a_lucky_evaluation_neither_makes_a_best_model_nor_protects_one(tmp_path):
    training = Training(tmp_path)
    training.shop.luck = [2]
    training.evaluate(3)
    training.shop.luck = [50]
    training.evaluate(2)
    assert (training.callback.latest["mean_reward"], best_in(tmp_path)) == (52, 3)
    training.evaluate(4)
    assert (best_in(tmp_path), kept_in(tmp_path)) == (4, [])
    assert VecNormalize.load(tmp_path / "best_model_vecnormalize.pkl", DummyVecEnv([Shop])).obs_rms.count > 1


def test_another_trainings_best_model_must_be_beaten_and_is_then_kept(tmp_path, capsys):
    Training(tmp_path).evaluate(1, 5)
    later = Training(tmp_path)
    later.evaluate(4)
    assert (best_in(tmp_path), kept_in(tmp_path)) == (5, [])
    later.evaluate(6, 7)
    assert (best_in(tmp_path), kept_in(tmp_path), best_in(tmp_path / "set_aside_1")) == (7, [5], 5)
    assert "set_aside_1" in capsys.readouterr().err


def test_rewards_that_the_envs_code_has_changed_begin_a_new_best(tmp_path):
    training = Training(tmp_path)
    training.shop.price = 100
    training.evaluate(5)
    training.shop.price = 1
    training.start_again()
    training.evaluate(2)
    assert (best_in(tmp_path), kept_in(tmp_path)) == (2, [5])


def test_so_does_a_change_within_a_training_but_a_slide_leaves_one_copy(tmp_path):
    training = Training(tmp_path)
    for training.shop.price, skill in zip(0.5 ** np.arange(13), [5, *[1] * 11, 2], strict=True):
        training.evaluate(skill)
    assert (best_in(tmp_path), kept_in(tmp_path)) == (2, [5])


@pytest.mark.parametrize("content", [None, "{", '{"format_version": 1, "steps": 4, "merit": [5.0]}'])
def test_a_lost_damaged_or_old_title_costs_no_model(tmp_path, content, recwarn):
    training, file = Training(tmp_path), tmp_path / "best_model.json"
    training.evaluate(5)
    file.unlink() if content is None else file.write_text(content)
    training.start_again()
    training.evaluate(4)
    assert (best_in(tmp_path), kept_in(tmp_path), json.loads(file.read_text())["merit"]) == (5, [], [5])
    assert len(recwarn) == len(list(tmp_path.glob("set_aside_1/best_model.json"))) == (content == "{")


def test_the_files_follow_a_folder_that_is_renamed(make, tmp_path, drawn_duels):
    class Moving(os.PathLike):
        place = tmp_path / "before"

        def __fspath__(self):
            return str(self.place)

    training = Training(folder := Moving(), make(Task(), 1))
    training.evaluate(1)
    folder.place = folder.place.rename(tmp_path / "after")
    training.evaluate(8)
    assert (best_in(folder.place), list(tmp_path.iterdir())) == (8, [folder.place])


def test_a_damaged_best_model_is_set_aside(tmp_path):
    Training(tmp_path).evaluate(5)
    (tmp_path / "best_model.zip").write_bytes(b"PK")
    with pytest.warns(UserWarning, match="kept in set_aside_1"):
        Training(tmp_path).evaluate(1)
    assert (best_in(tmp_path), skill_of(load_agent(tmp_path / "set_aside_1/best_model.agent").policy.network)) == (1, 5)


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_replacement_that_stops_anywhere_leaves_the_old_model_or_the_new_one_whole(tmp_path, monkeypatch, fault):
    """It stops at each rename in turn. A kill is a copy of the folder as it was then."""
    replace, outcomes = os.replace, []
    for stop in count():
        training, renames = Training(folder := tmp_path / str(stop)), count()
        training.evaluate(3)

        def stopping(source, target):
            if next(renames) == stop:  # noqa: B023
                shutil.copytree(folder, folder.with_suffix(".killed"))
                raise OSError(errno.ENOSPC, "No space left on device")
            replace(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", stopping)
            try:
                training.evaluate(8)
                break
            except (OSError, CannotWriteError):
                pass
        if fault == "kill":
            training.start_again(folder=(folder := folder.with_suffix(".killed")))
        training.evaluate(5)
        outcomes.append(best_in(folder))
        assert not list(folder.glob(".next*"))
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {5, 8}


@pytest.fixture
def drawn_duels(monkeypatch):
    """Each point of skill is worth 100 of rating. Returns the list of the duels between two agents."""
    between_agents = []

    def skill(player):
        if rated := scale.published_rating(player):
            return rated.mu / 100
        return skill_of(player.policy.network)

    def play_all(game, pairings, rng):
        for each in pairings:
            wins = int(rng.binomial(each.count, 1 / (1 + 10 ** ((skill(each.second) - skill(each.first)) / 4))))
            between_agents.extend([each.count] * (scale.published_rating(each.second) is None))
            each.results.add(DuelResults(wins, each.count - wins))
        return [each.results for each in pairings]

    monkeypatch.setattr(DuelGame, "play_all", play_all)
    return between_agents


def test_a_higher_rating_is_not_enough_without_a_win_over_the_best_model(make, tmp_path, drawn_duels):
    training, ratings = Training(tmp_path, make(Task(), 1), n_episodes=2), []
    for skill in (4, *[2] * 12):
        training.evaluate(skill)
        ratings.append(training.callback.latest["rating"])
    assert max(ratings) > ratings[0]
    assert best_in(tmp_path) == 4
    assert 12 <= drawn_duels.count(8) < 16  # A lucky first round gets a second.
    training.evaluate(9)
    assert (best_in(tmp_path), kept_in(tmp_path)) == (9, [])


@pytest.mark.parametrize(
    ("wins", "losses", "is_clear"), [(1, 0, False), (3, 1, False), (2, 0, True), (21, 11, True), (18, 14, False)]
)
def test_a_lead_in_few_decided_duels_is_not_clear(make, tmp_path, monkeypatch, wins, losses, is_clear):
    """Each round ends alike. A lead is clear where a fair coin gives one as large at most once in ten times."""

    def play_all(game, pairings, rng):
        for each in pairings:
            each.results.add(DuelResults(wins, losses, 32 - wins - losses))
        return [each.results for each in pairings]

    monkeypatch.setattr(DuelGame, "play_all", play_all)
    training = Training(tmp_path, make(Task(), 1), n_episodes=32)
    training.evaluate(1)
    training.evaluate(2)
    assert best_in(tmp_path) == (2 if is_clear else 1)


def test_neither_a_lost_ladder_nor_other_rewards_cost_the_best_model_of_duels(make, tmp_path, drawn_duels):
    training = Training(tmp_path, env := make(Task(), 1))
    training.evaluate(6)
    shutil.rmtree(tmp_path / "ladder")
    env.set_reward_weights({"touch": 5})
    training.start_again()
    training.evaluate(2)
    assert (best_in(tmp_path), kept_in(tmp_path)) == (6, [])


@pytest.mark.parametrize(("task", "is_new"), [(Task(), False), (Task(mutators={"gravity": 0.5}), True)])
def test_the_first_releases_ladder_goes_on_in_the_game_that_it_was_played_in(make, tmp_path, drawn_duels, task, is_new):
    training = Training(tmp_path, make(task, 1), eval_freq=16)
    training.evaluate(*[6] * 4)
    shutil.copytree(Path(__file__).with_name("format_1"), tmp_path, dirs_exist_ok=True)
    training.start_again()
    training.evaluate(2)
    ladder = json.loads((tmp_path / "ladder/ladder.json").read_text())
    assert [champion["steps"] for champion in ladder["champions"]] == [20 if is_new else 16]
    assert (best_in(tmp_path), (tmp_path / "set_aside_1/ladder/champion_1.agent").exists()) == (6, is_new)


def test_another_game_begins_a_new_ladder_and_a_new_best(make, tmp_path, drawn_duels):
    Training(tmp_path, make(Task(), 1)).evaluate(6)
    Training(tmp_path, make(Task(hitbox="merc"), 1)).evaluate(2)
    assert (best_in(tmp_path), kept_in(tmp_path)) == (2, [6])
    champions = (tmp_path / folder / "ladder/champion_1.agent" for folder in (".", "set_aside_1"))
    assert [skill_of(load_agent(folder).policy.network) for folder in champions] == [2, 6]


def height(state):
    return state.cars.position[..., 2:]


def test_champions_from_another_machine_play_with_trust_and_are_refused_without(
    make, tmp_path, drawn_duels, monkeypatch
):
    training = Training(tmp_path / "run", make(Task(observation=["default", height]), 1))
    training.evaluate(6)
    (tmp_path / "run/best_model.zip").unlink()
    for name in ("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "another machine"))
    training.start_again()
    with pytest.raises(UntrustedCodeError, match="champion_1"):
        training.evaluate(2)
    assert training.model.num_timesteps == STEPS
    training.start_again(trust=True, opponents=["idle", tmp_path / "run/ladder/champion_1.agent"], n_episodes=3)
    with pytest.warns(UserWarning, match="there is no best_model"):
        training.evaluate(2)
    assert f"vs_{tmp_path / 'run/ladder/champion_1.agent'}" in training.callback.latest
    assert drawn_duels
    assert json.loads((tmp_path / "run/ladder/ladder.json").read_text())["champions"][0]["steps"] == STEPS
