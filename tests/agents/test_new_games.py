"""An agent begins each game afresh, and reads the real score."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from rlgym.api import SharedInfoProvider

from rlgym_sb3 import load_agent
from rlgym_sb3.agents.components.from_env import EnvRunner
from rlgym_sb3.backends.workers.published_info import build_with, publish
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.training.evaluation.arenas import MOST_ARENAS
from tests.agents.envs import ExtraObs, ScoreboardProvider, kickoff, scored_game, soccar
from tests.agents.models import lively, reloaded

pytestmark = pytest.mark.usefixtures("short_probe")


class Tally(SharedInfoProvider):
    """Counts on through all episodes, in itself and in `shared_info`."""

    steps = 0

    def create(self, shared_info):
        return {"total": 0, **shared_info}

    def set_state(self, agents, state, shared_info):
        return shared_info | {"steps": self.steps}

    def step(self, agents, state, shared_info):
        self.steps += 1
        return shared_info | {"steps": self.steps, "total": shared_info["total"] + 1}


class UnpicklableScoreboard(ScoreboardProvider):
    def __init__(self):
        super().__init__()
        self.numbers = (own for own in ())


@pytest.fixture
def seen(monkeypatch):
    """The last three features of each row that an agent observes."""
    rows, observe = [], EnvRunner.observe
    monkeypatch.setattr(
        EnvRunner, "observe", lambda *own: rows.extend((found := observe(*own))[:, -3:].tolist()) or found
    )
    return rows


def after_a_while(env):
    env.reset()
    for _ in range(20):
        env.step(np.full(env.num_envs, 8))
    return lively(env)


def first_steps(bot, seen, *shared_info):
    seen.clear()
    bot.reset()
    state = kickoff()
    for state.tick_count in (0, 8):
        bot("blue-0", state, *shared_info)
    return seen


def test_a_provider_begins_as_in_a_new_env_with_the_latest_published_values(make, tmp_path, seen):
    def build():
        return soccar(ExtraObs(lambda _, __, info: [info["steps"], info["total"], info["spirit"]]), provider=Tally())

    model = after_a_while(env := make(partial(build_with, build, {"spirit": 0}), 1, n_workers=0))
    env._call(partial(publish, {"spirit": 0.5}), None)
    bot = reloaded(model, tmp_path)
    for _ in range(2):
        assert first_steps(bot, seen) == [[0, 0, 0.5], [1, 1, 0.5]]


def test_so_does_a_shared_info_that_has_no_provider(make, tmp_path, seen):
    def count(agent, state, info):
        info["total"] = info.get("total", 0) + (agent == "blue-0")
        return [0, info["total"], info["spirit"]]

    model = after_a_while(
        env := make(partial(build_with, lambda: soccar(ExtraObs(count)), {"spirit": 0}), 1, n_workers=0)
    )
    env._call(partial(publish, {"spirit": 0.5}), None)
    bot = reloaded(model, tmp_path)
    for _ in range(2):
        assert first_steps(bot, seen) == [[0, 2, 0.5], [0, 3, 0.5]]


def test_a_provider_that_the_builder_holds_stays_the_one_that_counts(make, tmp_path, seen):
    def build():
        tally = Tally()
        return soccar(ExtraObs(partial(lambda own, *_: [own.steps] * 3, tally)), provider=tally)

    first, second = first_steps(reloaded(after_a_while(make(build, 1, n_workers=0)), tmp_path), seen)
    assert second[0] == first[0] + 1


@pytest.mark.parametrize(("provider", "seconds"), [(ScoreboardProvider, 120), (UnpicklableScoreboard, 300)])
def test_each_duel_begins_at_nil_nil_with_a_full_clock(make, tmp_path, seen, monkeypatch, provider, seconds):
    model = after_a_while(env := make(partial(scored_game, provider), 1, n_workers=0))
    assert env.get_attr("shared_info", 0)[0]["scoreboard"].blue_score > 2
    bot = reloaded(model, tmp_path)
    monkeypatch.setattr("rlgym_sb3.training.evaluation.duels.DUEL_TICKS", 24)
    monkeypatch.setitem(MOST_ARENAS, "rust", 1)
    seen.clear()
    evaluate(bot, "idle", duels=2, physics="rust", env="Soccar1v1-v0")
    np.testing.assert_allclose(seen[-6:], [[0, 0, seconds - step / 15] for step in range(3)] * 2, atol=0.14)
    assert seen[-6] == seen[-3] == [0, 0, seconds]


def test_a_loaded_agent_reads_the_scoreboard_of_the_env_that_it_plays_in(make, tmp_path, seen):
    bot, env = reloaded(lively(make(scored_game, 1, n_workers=0)), tmp_path), scored_game(seconds=50)
    expected = []
    seen.clear()
    for _ in range(3):
        observations, is_over = env.reset(), False
        bot.reset()
        while not is_over:
            expected.append(observations["orange-0"][-3:])
            bot("orange-0", env.state, env.shared_info)
            observations, _, done, _ = env.step(dict.fromkeys(env.agents, np.array([8])))
            is_over = done["blue-0"]
    np.testing.assert_allclose(seen, expected, atol=1e-4)
    assert seen[-1][0] == 2


def test_an_opponent_reads_the_scoreboard_of_the_env_that_it_plays_in(make, tmp_path, seen, n_workers):
    bot = reloaded(lively(make(scored_game, 1, n_workers=0)), tmp_path)
    env = make(partial(scored_game, seconds=50), 1, n_workers=n_workers, opponents={bot: 1})
    observations, expected = env.reset(), []
    seen.clear()
    for _ in range(15):
        expected.append(observations[0, -3:])
        observations = env.step(np.array([8]))[0]
    np.testing.assert_allclose(seen, expected, atol=1e-4)
    assert seen[-1][0] > 2


def test_an_agent_that_the_first_release_stored_in_the_middle_of_a_game_begins_a_new_one(seen):
    bot = load_agent(Path(__file__).parent / "format_1_mid_game", trust=True)
    assert first_steps(bot, seen)[0] == [0, 0, 300]
