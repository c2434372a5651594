import errno
import io
import math
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from rlgym_sb3.game.play_statistics import STATISTICS
from rlgym_sb3.training.logs import console as console_module
from rlgym_sb3.training.logs.console import TrainingConsole
from rlgym_sb3.training.logs.console_table import evaluation_sections, table, training_sections
from rlgym_sb3.training.logs.watched_figures import gained_and_lost
from tests.training.runs import OFF_POLICY, column, start

SPEED = {"time/collected_steps_per_second": 250_000, "time/overall_steps_per_second": 120_000}


@pytest.fixture
def screen(monkeypatch):
    """Makes a console whose output has an encoding and a width, and may be a terminal."""

    def make(encoding="utf-8", width=80, is_terminal=False):
        stream = io.TextIOWrapper(io.BytesIO(), encoding)
        stream.isatty = lambda: is_terminal
        monkeypatch.setattr(sys, "stdout", stream)
        for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("COLUMNS", str(width))
        monkeypatch.setenv("TERM", "xterm")
        return TrainingConsole(), lambda: stream.buffer.getvalue().decode(encoding).replace("\r\n", "\n")

    return make


def last_shown(output, label, count=1):
    """The numbers after the label, in the last table that has it."""
    *_, found = re.finditer(rf"(?:^|   ){re.escape(label)}((?: +[-+\d][-+\d.,e]*){{{count}}})", output, re.MULTILINE)
    return [float(number.replace(",", "")) for number in found[1].split()]


def test_the_last_table_of_ppo_has_the_last_update_and_the_signs_of_the_terms(tmp_path, capsys):
    terms = "rewards: {boost_kept: -2, ball_to_goal: 1}, starts: random"
    run = start(tmp_path, f"eval_freq: 0, n_epochs: 4, learning_rate: 0.05, env_kwargs: {{{terms}}}")
    output = capsys.readouterr().out
    keys = {"KL divergence": "approx_kl", "clip fraction": "clip_fraction", "value loss": "value_loss"}
    for label, key in (keys | {"learning rate": "learning_rate"}).items():
        assert last_shown(output, label) == pytest.approx(column(run, f"train/{key}")[-1:], rel=0.01)
    assert last_shown(output, "entropy")[0] == pytest.approx(-column(run, "train/entropy_loss")[-1], abs=0.001)
    assert 3 < last_shown(output, "entropy")[0] <= math.log(90)
    explained = column(run, "train/explained_variance")[-1:]
    assert last_shown(output, "explained variance") == pytest.approx(explained, abs=0.01)
    assert "Q loss" not in output

    penalty, half = column(run, "reward/boost_kept")[-1], column(run, "reward_size/ball_to_goal")[-1] / 2
    assert penalty < -0.01 < 0.01 < half
    assert last_shown(output, "boost_kept", 3) == pytest.approx([penalty, 0, penalty], abs=1e-4)
    mean = column(run, "reward/ball_to_goal")[-1]
    assert last_shown(output, "ball_to_goal", 3) == pytest.approx([mean, half + mean / 2, mean / 2 - half], abs=1e-4)


@pytest.mark.parametrize(
    ("algo", "action", "keys"),
    [
        ("dqn", "lookup", {"Q loss": "train/loss", "exploration rate": "rollout/exploration_rate"}),
        ("sac", "continuous", {"critic loss": "train/critic_loss", "entropy coef.": "train/ent_coef"}),
    ],
)
def test_an_off_policy_algorithm_shows_its_own_figures(tmp_path, capsys, algo, action, keys):
    run = start(tmp_path, f"eval_freq: 0, env_kwargs: {{action: {action}}}", base=OFF_POLICY, algo=algo)
    output = capsys.readouterr().out
    for label, key in keys.items():
        assert last_shown(output, label) == pytest.approx(column(run, key)[-1:], rel=0.01)


@given(st.lists(st.integers(-1000, 1000), min_size=1, max_size=20))
def test_gains_and_losses_are_the_means_of_a_terms_two_parts(payments):
    term = np.array(payments) / 7
    parts = gained_and_lost(term.mean(keepdims=True), np.abs(term).mean(keepdims=True))
    assert np.ravel(parts) == pytest.approx([term.clip(min=0).mean(), term.clip(max=0).mean()], abs=1e-9)


def test_a_zero_sum_term_and_a_tiny_penalty_keep_their_signs():
    figures = {"reward/goal": 1e-10, "reward_size/goal": 0.5, "reward/idle": -2e-8, "reward_size/idle": 2e-8}
    [section] = training_sections(figures)
    assert section.rows == [("goal", "0", "+0.25000", "-0.25000"), ("idle", "-2.0e-08", "0", "-2.0e-08")]


@pytest.mark.parametrize("width", [50, 79, 80, 120])
def test_a_table_fits_and_loses_no_figure(width):
    metrics = {f"metrics/m{number}": number for number in range(40)}
    odd = {"metrics/nan": math.nan, "metrics/日本語の名前": -1e300, "reward/endless": math.inf}
    long = {f"reward/Wrapper.{'Long' * 30}_{number}": -number for number in (1, 2)}
    text = table("1 step", training_sections(SPEED | metrics | odd | long), width, "utf-8")
    assert re.search(r"endless +\+inf", text)
    assert max(map(cell_len, text.splitlines())) <= width
    assert [last_shown(text, f"m{number}")[0] for number in range(40)] == list(range(40))
    assert re.search(r"^Wra\S+_2 +-2\.00000 +0 +-2\.00000", text, re.MULTILINE)


def test_progress_learning_and_play_are_side_by_side_in_80_columns():
    learning = {"train/explained_variance": -0.123, "train/approx_kl": 1.234e-5, "train/ent_coef": 1.234e-5}
    play = {f"game/{name}": 0.5 for name in STATISTICS} | {"game/touches_per_minute": 45.6, "game/speed": 1500}
    assert re.search("Progress.*Learning.*Play", table("", training_sections(SPEED | learning | play), 80, "ascii"))


@pytest.mark.parametrize(("encoding", "is_terminal"), [("cp437", True), ("cp1252", False), ("utf-8", False)])
def test_names_stay_text_in_any_code_page(screen, encoding, is_terminal):
    console, output = screen(encoding, 60, is_terminal)
    console.open_bar(0, 10**12)
    console.say("Run folder: C:\\ボット\\é[red]\udcff")
    with console.status("Evaluating against [bold]ボット " + "and more " * 9):
        console.write(SPEED | {"metrics/\x1b[2J[red]:smile:ボ": 1}, {}, 5)
    console.close()
    assert r"\x1b[2J[red]:smile:" in output()
    assert "\x1b[2J" not in output()
    assert r"é[red]\udcff" in output()
    assert ("ボット" if encoding == "utf-8" else r"\u30dc\u30c3\u30c8") in output()


def test_an_evaluation_is_a_table_of_its_own(screen):
    console, output = screen()
    results = {"eval/rating": 1234.4, "eval/rating_margin": 56, "eval/vs_nexto": 0.05, "eval/mine": 7}
    console.write(results | {"eval_game/possession": 0.4, "eval/clip": object()}, {}, 2_000_000)
    console.close()
    assert output().count("== ") == 2
    for shown in (r"Evaluation at 2,000,000 steps", r"rating +1234 \+/- 56", r"nexto +0\.05", "possession +40%"):
        assert re.search(shown, output())
    assert last_shown(output(), "mine") == [7]


def test_an_evaluations_play_names_the_opponent_that_it_was_against():
    def shown(*opponents):
        figures = {f"eval/vs_{name}": 0.5 for name in opponents} | {"eval/rating": 0, "eval_game/possession": 0.4}
        return table("", evaluation_sections(figures), 80, "utf-8")

    assert re.search("Result.*Score against.*Play against nexto -", shown("sweeper", "nexto"))
    odd = shown("idle", "\x1b" + "ボット" * 30)
    assert r"Play against \x1bボット" in odd
    assert max(map(cell_len, odd.splitlines())) <= 80


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_status_is_in_the_bar_of_a_terminal_and_a_line_elsewhere(screen, is_terminal):
    console, output = screen(is_terminal=is_terminal)
    console.open_bar(299_000_000, 300_000_000)
    with console.status(text := "Evaluating: 64 duels against each opponent"):
        latest = output().splitlines()[-1]
    assert (text in latest, "100%" in latest) == (True, is_terminal)
    console.close()
    assert "299,000,000 of 300,000,000 steps" in output().rpartition(text)[2]


def test_a_status_that_cannot_be_written_stops_nothing(screen):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    console, _ = screen()
    sys.stdout.write = fail
    with pytest.warns(UserWarning, match="No space left"), console.status("Evaluating"):
        pass


def test_the_losses_in_the_line_of_an_event_reach_the_next_table(screen):
    console, output = screen()
    console.write({"run/event": "Now in stage 2", "train/value_loss": 3}, {}, 64)
    console.write(SPEED, {}, 128)
    assert last_shown(output(), "value loss") == [3]


def test_hours_of_training_add_little_to_a_file_and_end_with_the_latest(screen, monkeypatch):
    now = 0
    monkeypatch.setattr(console_module, "time", SimpleNamespace(monotonic=lambda: now))
    console, output = screen()
    for now in range(0, 7201, 20):
        if now == 3600:
            first_hour = output()
        console.write(SPEED, {}, now)
        with console.status("Evaluating"):
            console.write({"eval/rating": now}, {}, now)
    console.close()
    second_hour = output().removeprefix(first_hour)
    assert first_hour.count("Evaluation at") == 180
    assert first_hour.count("collected") < 50
    assert [second_hour.count(text) for text in ("collected", "Evaluating", "Evaluation at")] == [13, 12, 13]
    assert last_shown(second_hour, "rating") == [7200]
