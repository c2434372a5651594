"""The ladder, on duels whose outcomes are drawn from known strengths."""

import json
import shutil

import numpy as np
import pytest

from rlgym_sb3 import RLGymVecEnv, Task, load_agent
from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.common.atomic_files import SetAside
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.training.evaluation.duels import DuelResults
from rlgym_sb3.training.evaluation.ladder import Ladder
from tests.agents.models import lively

pytestmark = pytest.mark.usefixtures("short_probe")

STRENGTHS = {"idle": 0, "chaser": 100, "striker": 200}


@pytest.fixture(autouse=True)
def drawn_duels(monkeypatch):
    def play(game, first, second, count, rng):
        ours, theirs = (side.steps if isinstance(side, Agent) else STRENGTHS[side.name] for side in (first, second))
        wins = int(rng.binomial(count, 1 / (1 + 10 ** ((theirs - ours) / 400))))
        return DuelResults(wins, count - wins)

    monkeypatch.setattr(DuelGame, "play", play)


@pytest.fixture(scope="module")
def agent_as_strong_as():
    """Its steps are its strength."""
    with RLGymVecEnv(Task(), 1) as env:
        agent = agent_of(lively(env))
    return lambda strength: Agent("agent", agent.policy, agent.training_spec, "PPO", strength)


@pytest.fixture
def rate(agent_as_strong_as):
    def rate_on(ladder, strength):
        return ladder.rate(agent_as_strong_as(strength), DuelGame(), np.random.default_rng(strength)).rating

    return rate_on


def ladder_of(folder=None, opponents=("idle", "striker"), duels=1000):
    ladder = Ladder(list(map(load_agent, opponents)), duels, folder)
    if folder is not None:
        ladder.open(SetAside(folder))
    return ladder


def test_the_rating_follows_the_strength_far_past_the_fixed_opponents(rate):
    ladder, strengths = ladder_of(), range(0, 3001, 150)
    assert [rate(ladder, strength) for strength in strengths] == pytest.approx(list(strengths), abs=80)


def test_a_champion_needs_a_clear_win_over_the_latest_and_a_relapse_shows(rate):
    ladder = ladder_of()
    ratings = [rate(ladder, strength) for strength in (300, 350, 500, 550, 100, 700)]
    assert [champion.steps for champion in ladder.champions] == [300, 500, 700]
    assert ratings[4] == pytest.approx(100, abs=40)


def test_a_ladder_that_is_opened_again_goes_on_as_one_that_never_closed(rate, tmp_path):
    unbroken, strengths = ladder_of(), range(0, 1300, 200)
    assert [rate(ladder_of(tmp_path), strength) for strength in strengths] == [
        rate(unbroken, strength) for strength in strengths
    ]
    assert load_agent(tmp_path / "ladder/champion_7.agent").steps == 1200


def test_other_opponents_join_the_same_scale(rate, tmp_path):
    rate(ladder_of(tmp_path), 300)
    before = json.loads((tmp_path / "ladder/ladder.json").read_text())["opponents"]
    assert rate(ladder_of(tmp_path, ["chaser"]), 320) == pytest.approx(320, abs=40)
    after = json.loads((tmp_path / "ladder/ladder.json").read_text())["opponents"]
    assert after == {**before, "chaser": pytest.approx(100, abs=40)}
    assert before["idle"] == 0


def test_an_opponent_that_has_trained_on_is_rated_anew(rate, agent_as_strong_as, tmp_path):
    for strength in (100, 400):
        ladder = Ladder([load_agent("idle"), agent_as_strong_as(strength)], 1000, tmp_path)
        ladder.open(SetAside(tmp_path))
        assert rate(ladder, 300) == pytest.approx(300, abs=40)


def test_a_lost_champion_warns(rate, tmp_path):
    rate(ladder_of(tmp_path), 300)
    shutil.rmtree(tmp_path / "ladder/champion_1.agent")
    with pytest.warns(UserWarning, match="goes on without one of its champions"):
        assert rate(ladder_of(tmp_path), 320) == pytest.approx(320, abs=40)


@pytest.mark.parametrize("content", [None, "", "[]", '{"format_version": 2, "opponents": {"idle": NaN}}'])
def test_the_champions_of_a_lost_or_damaged_ladder_are_set_aside(rate, tmp_path, content):
    rate(ladder_of(tmp_path), 300)
    file = tmp_path / "ladder/ladder.json"
    file.unlink() if content is None else file.write_text(content)
    with pytest.warns(UserWarning, match="new ladder begins.*set_aside_1"):
        rate(ladder_of(tmp_path), 100)
    assert [load_agent(tmp_path / folder / "ladder/champion_1.agent").steps for folder in ("set_aside_1", ".")] == [
        300,
        100,
    ]


def test_a_champion_that_a_kill_left_unlisted_is_not_overwritten(rate, tmp_path):
    rate(ladder_of(tmp_path), 300)
    listed = (file := tmp_path / "ladder/ladder.json").read_bytes()
    rate(ladder_of(tmp_path), 600)
    file.write_bytes(listed)
    rate(ladder_of(tmp_path), 500)
    assert [load_agent(folder).steps for folder in sorted(tmp_path.glob("ladder/champion_*"))] == [300, 600, 500]


def test_a_later_releases_ladder_is_refused(tmp_path):
    (tmp_path / "ladder").mkdir()
    (tmp_path / "ladder/ladder.json").write_text('{"format_version": 3}')
    with pytest.raises(UsageError, match="format_version 3"):
        ladder_of(tmp_path)
