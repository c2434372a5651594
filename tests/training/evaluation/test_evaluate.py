import json
import re
import subprocess
import sys

import gymnasium
import pytest

from rlgym_sb3 import RLGymVecEnv, Task, load_task, save_agent
from rlgym_sb3.__main__ import main
from rlgym_sb3.agents.players.built_in import BUILT_IN_BOTS
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.training.evaluation import duels, scale
from tests.agents.models import lively
from tests.toys import walk_env

pytestmark = pytest.mark.usefixtures("short_probe")

BOTS = """
def noisy(agent, state):
    print("thinking")
    return [0] * 8

def silent(agent, state):
    pass

def fragile(agent, state):
    return [1 / (16 - state.tick_count)] * 8
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("players")
    sources = {"duo": Task(team_size=2), "drill": load_task("Save-v0"), "walker": walk_env}
    for name, source in sources.items():
        with RLGymVecEnv(source, 1, n_workers=0) as env:
            save_agent(model := lively(env), folder / name)
            model.save(folder / f"bare_{name}")
    for name, env_id in {"pole": "CartPole-v1", "gymnasium_drill": "Save-v0"}.items():
        save_agent(lively(env_id), folder / name)
    (folder / "evaluated_bots.py").write_text(BOTS)
    return folder


@pytest.fixture
def command(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run(line):
        main(["evaluate", *line.split()])
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in line else printed

    return run


@pytest.fixture
def short_duels(monkeypatch):
    monkeypatch.setattr(duels, "DUEL_TICKS", 240)


def test_the_module_prints_only_json_whatever_a_bot_prints(folder):
    arguments = [f"{folder}/evaluated_bots.py:noisy", "chaser", "-n", "2", "--json"]
    result = subprocess.run([sys.executable, "-m", "rlgym_sb3.evaluate", *arguments], capture_output=True, text=True)
    report = json.loads(result.stdout)
    assert (report["players"], report["duels"]) == (["noisy", "chaser"], 2)
    assert report["opponent_touches_per_duel"] > report["touches_per_duel"]
    assert "thinking" in result.stderr


def test_several_players_get_a_cross_table_and_ratings(command):
    line = "idle striker random -n 30 --start shifted"
    report, text = command(f"{line} --json"), command(line)
    assert [(result["player"], result["opponent"]) for result in report["results"]] == [
        ("idle", "striker"),
        ("idle", "random"),
        ("striker", "random"),
    ]
    for result in report["results"]:
        assert result["wins"] + result["losses"] + result["draws"] == result["duels"] == 30
        assert (
            result["interval"][0]
            < result["score"]
            == (result["wins"] + result["draws"] / 2) / 30
            < result["interval"][1]
        )
        cells = [result[key] for key in ("player", "opponent", "wins", "losses", "draws")]
        assert re.search(" +".join(map(str, [*cells, f"{result['score']:.3f}"])), text)
    best = report["ratings"]["striker"]
    assert best["mu"] == max(rating["mu"] for rating in report["ratings"].values())
    assert re.search(rf"1 +striker .*{1 - report['results'][0]['score']:.2f} .*{best['mu']:.0f}", text)
    assert (report["rating_scale"], report["start"]) == ("relative", "shifted")


def test_whole_games_report_their_goals_and_how_each_side_plays(command, monkeypatch):
    monkeypatch.setattr(duels, "GAME_SECONDS", 40)
    report, text = command("sweeper idle --games 4 --json"), command("sweeper idle --games 4")
    assert (report["games"], report["wins"], report["start"], "duels" in report) == (4, 4, "kickoff", False)
    assert report["goals_for"] == 4 * report["goals_for_per_game"] > 4 + report["goals_against"]
    assert report["goals_for_interval"][0] < report["goals_for_per_game"] < report["goals_for_interval"][1]
    ours, theirs = report["statistics"], report["opponent_statistics"]
    assert ours["goals_per_minute"] == pytest.approx(60 * report["goals_for_per_game"] / report["seconds_per_game"])
    assert (ours["possession"] > 0.9, ours["kickoffs_won"] > 0.5, theirs["speed"] < 100 < ours["speed"]) == (True,) * 3
    assert re.search(rf"(?s)sweeper +idle +4 +0 +0 .*sweeper +idle +{report['goals_for_per_game']:.1f} \(", text)
    assert max(len(line.rstrip()) for line in text.splitlines()) <= 80
    assert re.search(rf"speed +{ours['speed']:.0f} +{theirs['speed']:.0f}", text)


def test_a_page_changes_nothing_in_the_report(command, tmp_path):
    line = "sweeper idle -n 4 --json"
    assert command(f"{line} --report {tmp_path / 'report.html'}") == command(line)
    assert "sweeper" in (tmp_path / "report.html").read_text("utf-8")


def test_a_pair_stops_once_its_better_player_is_clear(command):
    results = command("idle sweeper idle -n 20 --stop-early --json")["results"]
    assert [(result["duels"], result["stopped_early"]) for result in results][1] == (20, False)
    for result in results[::2]:
        assert (result["duels"] in (8, 16), result["stopped_early"]) == (True, True)
        assert sum(part["duels"] for part in result["by_start"].values()) == result["duels"]


def test_a_player_is_rated_against_the_nearest_of_the_scale(monkeypatch):
    def unknown(agent, state):
        return [0] * 8

    monkeypatch.setattr(duels, "DUEL_TICKS", 8)  # All are drawn, so it is as good as those that it meets first.
    report = evaluate(unknown, rate=True, duels=2)
    met = [scale.rungs()[result["opponent"]].rating for result in report["results"]]
    assert report["rating_scale"] == "fixed"
    assert [report["ratings"][result["opponent"]]["mu"] for result in report["results"]] == met
    assert len(met) >= 3
    assert min(met) < report["ratings"]["unknown"]["mu"] < max(met)


def test_one_player_meets_every_built_in_bot_at_its_own_team_size(command, short_duels):
    report = command("duo -n 2 --json")
    assert (report["team_size"], [result["opponent"] for result in report["results"]]) == ("2v2", list(BUILT_IN_BOTS))


@pytest.mark.parametrize(
    ("line", "team_size"),
    [
        ("idle idle --team-size 2v1", "2v1"),
        ("idle duo --physics rlgym --stochastic", "2v2"),
        ("bare_duo.zip idle --env Quickstart2v2-v0 --deterministic", "2v2"),
    ],
)
def test_the_team_size_is_the_flags_the_envs_or_the_agents(command, short_duels, line, team_size):
    report = command(f"{line} -n 2 --json")
    assert (report["team_size"], report["duels"], len(set(report["players"]))) == (team_size, 2, 2)


def test_a_drills_agent_plays_its_drill_and_the_seed_decides(command):
    first, again, other = (command(f"drill -n 10 --json --seed {seed}") for seed in (1, 1, 2))
    assert first == again
    assert first["mean_return"] != other["mean_return"]
    assert first["success_interval"][0] <= first["success_rate"] <= first["success_interval"][1]
    assert re.search(
        rf"drill +10 +{first['success_rate']:.3f} .* {first['mean_return']:.2f}", command("drill -n 10 --seed 1")
    )


@pytest.mark.parametrize("line", ["drill drill", "drill gymnasium_drill idle --env Save-v0", "pole pole"])
def test_several_players_of_one_env_are_compared_on_it(command, line):
    results = command(f"{line} -n 4 --json")["results"]
    assert [result["episodes"] for result in results] == [4] * len(line.partition("--")[0].split())


def test_other_games_have_a_return_and_no_success_rate(command, folder):
    report = command("pole --episodes 5 --json")
    assert (report["success_rate"], report["mean_return"]) == (None, report["mean_length"])
    assert "not judged" in command("pole --episodes 1")
    assert evaluate(folder / "walker", env=walk_env, duels=3)["mean_length"] == 5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("strikr idle", "Did you mean 'striker'"),
        ("past idle", "unknown player 'past'"),
        ("idle idle -n 0", "1 or more"),
        ("idle idle -n 1e9", "at most 1,000,000"),
        ("idle idle --games 0", "1 or more"),
        ("idle idle --games 2 -n 2", "not both"),
        ("idle idle --games 2 --start open", "the game's own kickoffs"),
        ("idle --rate --stop-early", "needs all its duels"),
        ("idle --rate --team-size 2", "standard 1v1 Soccar"),
        ("idle --rate --games 2", "duels from mixed starts"),
        ("idle --env Save-v0 --games 2", "--games is for duels"),
        ("idle idle --report report.txt", "ends in .html"),
        ("idle idle --device gpu", "give auto, cpu, cuda"),
        ("idle idle --seed -1", "the seed must be"),
        ("idle idle --team-size 6", "at most 5"),
        ("idle idle --team-size 1v0", "needs two teams"),
        ("duo idle --team-size 3", "duo cannot play 3v3"),
        ("pole idle", "cannot drive a car"),
        ("idle --env CartPole-v1", "idle drives cars"),
        ("pole --env Pendulum-v1", "but the env has"),
        ("pole --env Unbuildable-v0", "Unbuildable-v0 cannot be made"),
        ("bare_duo.zip --env Unbuildable-v0", "Unbuildable-v0 cannot be made"),
        ("drill --env Save-v0 --team-size 2", "a team size is for duels"),
        ("drill --env Sav-v0", "Did you mean 'Save-v0'"),
        ("walker", "name it with --env"),
        ("bare_duo.zip idle", "does not say what its model observes"),
        ("evaluated_bots.py:silent idle", "silent returned None"),
        ("evaluated_bots.py:silnt idle", "Did you mean 'silent'"),
        ("absent.py:bot idle", "there is no file"),
    ],
)
def test_a_mistake_exits_with_status_2_and_one_line(command, capsys, monkeypatch, line, message):
    spec = gymnasium.envs.registration.EnvSpec("Unbuildable-v0", "a_missing_extra:Env")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pytest.raises(SystemExit, match=r"^2$"):
        command(line)
    [printed] = capsys.readouterr().err.splitlines()
    assert message in printed


def test_a_fault_in_a_bot_exits_with_status_1_and_its_traceback(command, capsys):
    with pytest.raises(SystemExit, match=r"^1$"):
        command("idle evaluated_bots.py:fragile -n 1")
    assert "16 - state.tick_count" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("players", "arguments", "message"),
    [
        ([], {}, "name from 1 to"),
        (["idle"], {"physics": "unreal"}, "one of rust, rlgym"),
        (["idle"], {"team_size": ["1v1", "2v0"]}, "needs two teams"),
        (["idle"], {"start": "random"}, "one of mixed, exact, open, shifted"),
        (["idle"], {"report": True}, "the path of an HTML file"),
        (["idle"], {"env": 3}, "is no function"),
    ],
)
def test_the_function_checks_what_the_command_line_cannot_say(players, arguments, message):
    with pytest.raises(UsageError, match=message):
        evaluate(*players, **arguments)
