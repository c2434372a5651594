import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from rlgym_sb3 import load_agent, load_task
from rlgym_sb3.__main__ import main
from rlgym_sb3.agents.public_bots.names import PUBLIC_BOTS
from rlgym_sb3.agents.storage.readme import design_table
from rlgym_sb3.common.installation import shipped_folder
from rlgym_sb3.enjoy import enjoy
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.export import export
from rlgym_sb3.tools.zoo.card import agents_page, leaderboard, names_in, read_card
from rlgym_sb3.train import train
from rlgym_sb3.training.algorithms import ALGORITHMS
from tests.tasks.test_registry import DRILLS

ZOO = shipped_folder("zoo")
NAMES = names_in(ZOO)
FLAGSHIP, SMALL_BOT = "ppo/Soccar1v1-v1", "ppo/Soccar1v1-v0"


def test_it_has_every_algorithm_and_every_drill_in_under_30_mb():
    assert {*(f"{algo}/TouchBall-v0" for algo in ALGORITHMS), *(f"ppo/{drill}" for drill in DRILLS)} <= {*NAMES}
    assert {folder.relative_to(ZOO).as_posix() for folder in ZOO.glob("*/*")} == {*NAMES}
    assert sum(file.stat().st_size for file in ZOO.rglob("*.*")) < 30e6


@pytest.mark.parametrize("name", NAMES)
def test_an_agent_loads_without_code_and_plays_as_its_card_says(name):
    agent, card = load_agent(name), read_card(ZOO / name)
    assert not (ZOO / name / "code").exists()
    assert agent.steps == card.training.steps
    assert agent.training_spec.task.observation == tuple(load_task(card.training.env).padded_observation())
    assert (ZOO / name / "README.md").read_text("utf-8") == agents_page(name, card, design_table(agent))
    results = {result.measure: result.value for result in card.evaluation.results}
    if card.evaluation.teams:
        assert evaluate(agent, "striker", duels=40, seed=1)["score"] == pytest.approx(results["striker"], abs=0.2)
    else:
        assert evaluate(agent, duels=100, seed=1)["success_rate"] == pytest.approx(results["success"], abs=0.1)


def test_the_leaderboard_is_that_of_the_cards():
    assert (ZOO / "benchmark.md").read_text("utf-8") == leaderboard({name: read_card(ZOO / name) for name in NAMES})


def test_the_cards_of_the_soccar_agents_meet_their_targets():
    def results(name):
        return {result.measure: result for result in read_card(ZOO / name).evaluation.results}

    for bot, steps in ((FLAGSHIP, 1e9), (SMALL_BOT, 300e6)):
        scores = results(bot)
        assert read_card(ZOO / bot).training.steps >= steps
        assert min(scores["idle"].value, scores["striker"].value) >= 0.95
        assert scores["sweeper"].interval[0] > 0.75  # The target of 0.8 is from shifted starts: benchmarks/duels.py.
        assert max(scores[name].own_goals for name in ("idle", "striker", "sweeper")) < 0.03
    assert results(FLAGSHIP)["necto"].value >= 0.75
    assert "torchrun" in (ZOO / SMALL_BOT / "README.md").read_text("utf-8")
    assert min(results(f"ppo/Soccar{teams}-v0")["striker"].value for teams in ("2v2", "3v3")) >= 0.8
    assert len([name for name in NAMES if name.startswith(f"{SMALL_BOT}-")]) == 3


def test_the_team_bots_go_on_from_the_flagship_by_the_commands_on_their_cards():
    for before, name in pairwise([FLAGSHIP, "ppo/Soccar2v2-v1-1090M", "ppo/Soccar2v2-v1", "ppo/Soccar3v3-v1"]):
        training = read_card(ZOO / name).training
        assert f" -i {before} " in training.commands[0]
        assert training.first_step == read_card(ZOO / before).training.steps


def test_every_soccar_agent_has_met_the_public_bots():
    for name in (name for name in NAMES if "Soccar" in name):
        assert [result.measure for result in read_card(ZOO / name).evaluation.results][3:] == list(PUBLIC_BOTS)


def test_a_card_of_version_1_is_from_shifted_starts():
    card = read_card(Path(__file__).with_name("format_1"))
    assert "from shifted starts" in leaderboard({SMALL_BOT: card})
    assert card.evaluation.results[-1].value == pytest.approx(0.818, abs=1e-3)


def test_playing_an_agent_again_does_not_lose_its_figures_against_absent_bots(tmp_path, refused):
    card = shutil.copytree(ZOO / FLAGSHIP, tmp_path / FLAGSHIP) / "card.yml"
    assert "download-bots" in refused("benchmark", "--log-dir", tmp_path)
    assert card.read_bytes() == (ZOO / FLAGSHIP / "card.yml").read_bytes()


def test_no_bot_is_clearly_stronger_than_nexto():
    results = [result for name in NAMES for result in read_card(ZOO / name).evaluation.results]
    assert max(result.interval[0] for result in results if result.measure == "nexto") < 0.5


def test_the_flagship_beats_striker_in_rlgyms_physics():
    assert evaluate(FLAGSHIP, "striker", duels=30, physics="rlgym")["score"] > 0.75


def test_enjoy_shows_it_where_nothing_has_been_trained(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["enjoy", "--no-render", "--seconds", "1"])
    steps = read_card(ZOO / FLAGSHIP).training.steps
    assert f"[Soccar1v1-v1, {steps / 1e6:,.1f}M steps]" in capsys.readouterr().out


@pytest.mark.parametrize("flags", ["--load-best", "--load-last-checkpoint", "--load-checkpoint 0", "--follow"])
def test_enjoy_does_not_take_it_for_a_run(tmp_path, monkeypatch, refused, flags):
    monkeypatch.chdir(tmp_path)
    assert "has no run Soccar1v1-v1_<n>" in refused("enjoy", "--no-render", *flags.split())


def test_it_is_an_opponent_that_scores_on_a_learner_that_stands_still(make):
    env = make(load_task("Soccar1v1-v0").replace(rewards="goal"), 16, seed=0, opponents={FLAGSHIP: 1})
    env.reset()
    rewards = np.array([env.step(np.full(16, 8))[1] for _ in range(400)])
    assert (rewards < 0).sum() > 5 * (rewards > 0).sum() + 10


def test_it_is_watched_exported_and_trained_further_in_larger_teams(tmp_path):
    assert enjoy(FLAGSHIP, "idle", seconds=30, no_render=True, seed=0)["goals"][0] > 0
    assert (export(FLAGSHIP, tmp_path / "bot") / "bot.toml").exists()
    run = train("ppo", "Soccar2v2-v1", trained_agent=FLAGSHIP, n_timesteps=1, eval_freq=0, log_folder=tmp_path, seed=0)
    assert load_agent(run).steps > load_agent(FLAGSHIP).steps
    assert evaluate(run, "striker", duels=20, team_size=1)["score"] > 0.7
