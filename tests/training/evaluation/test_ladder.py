"""The ladder, on duels whose outcomes are drawn from known strengths."""

import json
import shutil

import numpy as np
import pytest

from rlgym_sb3 import RLGymVecEnv, Task, load_agent
from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.agents.name_resolution import find_player
from rlgym_sb3.common.atomic_files import SetAside
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.training.evaluation import scale
from rlgym_sb3.training.evaluation.duel_game import DuelGame
from rlgym_sb3.training.evaluation.duels import DuelFormat
from rlgym_sb3.training.evaluation.ladder import Ladder
from rlgym_sb3.training.evaluation.results import DuelResults
from tests.agents.models import lively

pytestmark = pytest.mark.usefixtures("short_probe")

STRENGTHS = {"idle": 0, "chaser": 100, "striker": 200}
# It has no fixed scale.
DOUBLES = DuelGame(GameRules(team_sizes={"2v2": 1}))


@pytest.fixture(autouse=True)
def played(monkeypatch):
    """The opponent and the number of duels of each pairing."""
    played = []

    def strength(game, player):
        if player.name.endswith("agent"):
            return player.steps
        return scale.rungs()[player.name].rating if game.team_sizes == "1v1" else STRENGTHS[player.name]

    def play_all(game, pairings, rng):
        for each in pairings:
            lead = strength(game, each.first) - strength(game, each.second)
            wins = int(rng.binomial(each.count, 1 / (1 + 10 ** (-lead / 400))))
            each.results.add(DuelResults(wins, each.count - wins))
            played.append((each.second.name, each.count))
        return [each.results for each in pairings]

    monkeypatch.setattr(DuelGame, "play_all", play_all)
    return played


@pytest.fixture(scope="module")
def agent_as_strong_as():
    """Its steps are its strength."""
    with RLGymVecEnv(Task(), 1) as env:
        agent = agent_of(lively(env))
    return lambda strength: Agent("agent", agent.policy, agent.training_spec, "PPO", strength)


@pytest.fixture
def rate(agent_as_strong_as):
    def rate_on(ladder, strength, game=DOUBLES):
        return ladder.rate(agent_as_strong_as(strength), game, np.random.default_rng(strength)).rating.mu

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
    (tmp_path / "ladder/ladder.json").write_text('{"format_version": 4}')
    with pytest.raises(UsageError, match="format_version 4"):
        ladder_of(tmp_path)


def test_in_standard_soccar_the_rating_is_on_the_fixed_scale_whatever_the_opponents(rate, played):
    best = max(scale.shipped_rungs().values())
    strengths = list(range(100, int(best), 150))
    for opponents in (["idle", "sweeper"], ["striker"]):
        ladder = ladder_of(opponents=opponents)
        assert [rate(ladder, strength, DuelGame()) for strength in strengths] == pytest.approx(strengths, abs=40)
    assert "agent" not in dict(played)
    beyond = list(range(int(best), int(best) + 1000, 150))
    assert [rate(ladder, strength, DuelGame()) for strength in beyond] == pytest.approx(beyond, abs=60)


def test_a_game_that_slides_into_standard_soccar_comes_onto_the_fixed_scale(rate):
    ladder, light = ladder_of(opponents=["sweeper"]), DuelGame(GameRules.of_task(Task(mutators={"gravity": 0.9})))
    strength = int(scale.rungs()["sweeper"].rating)
    assert rate(ladder, strength, light) == pytest.approx(0, abs=40)
    ladder.follow(GameRules())
    assert rate(ladder, strength, DuelGame()) == pytest.approx(strength, abs=40)


def test_a_strong_first_model_finds_its_level(rate):
    strength = int(max(scale.shipped_rungs().values()))
    assert rate(ladder_of(), strength, DuelGame()) == pytest.approx(strength, abs=40)


def test_another_player_with_a_rated_ones_name_is_not_taken_for_it(agent_as_strong_as):
    def striker(agent, state):
        return np.zeros(8)

    impostor, name = agent_as_strong_as(5), "ppo/Soccar1v1-v0"
    impostor.name = name
    for player in (find_player(striker), impostor, load_agent(name, deterministic=True)):
        assert scale.published_rating(player) is None
    for name in scale.shipped_rungs():
        assert scale.published_rating(scale.load_rung(name)).mu == scale.rungs()[name].rating


def test_the_duels_follow_the_flag_and_an_outgrown_opponent_gets_few(rate, played):
    ladder = ladder_of(duels=8)
    for strength in (0, 200, 400, 600, 800, 1000, 1200, 1200):
        played.clear()
        rate(ladder, strength)
        assert max(count for _, count in played) <= 16
    assert played[:3] == [("idle", 2), ("striker", 2), ("agent", 8)]


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_ladder_keeps_its_champions_and_moves_to_the_fixed_scale(rate, tmp_path, version):
    shifted = DuelGame(form=DuelFormat("shifted"))
    for strength in (300, 500):
        rate(ladder_of(tmp_path, ["striker"]), strength, shifted)
    stored = json.loads((file := tmp_path / "ladder/ladder.json").read_text())
    assert stored["opponents"] == {"striker": 0}
    file.write_text(json.dumps({"format_version": version} | {key: stored[key] for key in ("opponents", "champions")}))
    assert rate(ladder := ladder_of(tmp_path, ["striker"]), 520, DuelGame()) == pytest.approx(520, abs=40)
    assert [champion.rating for champion in ladder.champions] == pytest.approx([300, 500], abs=50)
    assert not list(tmp_path.glob("set_aside_*"))
