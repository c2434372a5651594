import shutil
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image
from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.__main__ import main
from rlgym_sb3.game.play_statistics import STATISTICS
from rlgym_sb3.plot import plot
from rlgym_sb3.tools.plotting import figure
from rlgym_sb3.tools.plotting.charts import curve_of
from rlgym_sb3.tools.plotting.runs import _label
from rlgym_sb3.train import train
from tests.training.runs import OFF_POLICY, SMALL, column, start

HEADER = "time/total_timesteps,rollout/ep_rew_mean,time/collected_steps_per_second,time/overall_steps_per_second\n"


@pytest.fixture(scope="module")
def logs(tmp_path_factory, short_probe, brief_duels):
    """Two seeds of one experiment, the first of them resumed and evaluated, and one with another gamma."""
    folder, short = tmp_path_factory.mktemp("plots"), "env_kwargs: {ends: [{timeout: 0.5}]}, eval_opponents: idle"
    first = start(folder, short, "eval_freq: 128", "eval_episodes: 1", verbose=0)
    train(resume=first, n_timesteps=256, verbose=0)
    start(folder, short, "eval_freq: 0", seed=1, verbose=0)
    start(folder, short, "eval_freq: 0", "gamma: 0.9", verbose=0)
    return folder / "logs"


@pytest.fixture
def data_of(monkeypatch):
    """What a plot is given to draw."""

    def read(*runs, **arguments):
        readings = []
        with monkeypatch.context() as patch:
            patch.setattr(figure, "draw", lambda reading, *_: readings.append(reading))
            plot(*runs, **arguments)
        return readings[0]

    return read


@pytest.fixture
def drawn(data_of):
    """The curves, by chart and by label."""
    return lambda *runs, **arguments: {chart.title: chart.curves for chart in data_of(*runs, **arguments).charts}


def log_in(folder, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "progress.csv").write_bytes(text.encode())
    return folder


def test_one_run_has_its_rewards_rating_terms_and_speed_as_logged(logs, drawn):
    charts = drawn(run := logs / "ppo/Soccar1v1-v1_1")
    assert {"episode reward", "rating", "score", "all touches a minute"} < charts.keys()
    assert list(charts["steps a second"]) == ["collected", "overall"]
    assert charts["reward terms"]["face_ball"].x.tolist() == [64, 128, 192, 256]
    assert charts["reward terms"]["boost_kept"].mean.any()
    assert charts["entropy"][""].mean[0] == pytest.approx(np.log(90), abs=0.01)
    for title, key in {"value loss": "value_loss", "explained variance": "explained_variance"}.items():
        assert charts[title][""].mean[0] == pytest.approx(np.mean(column(run, f"train/{key}")[:2]))
    assert charts.keys() & {"KL divergence", "clip fraction", "Q loss"} == {"KL divergence", "clip fraction"}
    assert charts["rating"][""].mean.tolist() == column(run, "eval/rating")


def test_a_penalty_is_below_zero_and_a_zero_sum_term_on_both_sides(tmp_path, data_of):
    keys = ",".join(f"reward/{term},reward_size/{term}" for term in ("bonus", "penalty", "goal", "unpaid"))
    [chart] = data_of(log_in(tmp_path, f"time/total_timesteps,{keys}\n100,2,2,-3,3,0,8,0,0\n")).charts
    assert {term: curve.mean[0] for term, curve in chart.curves.items()} == {
        "bonus": 2,
        "penalty": -3,
        "goal": 4,
        "unpaid": 0,
    }
    assert {term: curve.mean[0] for term, curve in chart.losses.items()} == {"goal": -4}


def test_play_and_the_losses_of_each_algorithm_have_names(tmp_path, drawn):
    keys = ",".join(f"{group}/{name}" for group in ("game", "eval_game") for name in STATISTICS)
    run = log_in(tmp_path / "dqn", f"time/total_timesteps,train/loss,{keys}\n100,7{',1' * 2 * len(STATISTICS)}\n")
    assert {"shots a minute", "boost held", "Q loss"} < drawn(run).keys()
    assert [len(drawn(run, y_axis=topic)) for topic in ("play", "eval_play")] == [len(STATISTICS)] * 2
    log_in(tmp_path / "ppo", "time/total_timesteps,train/loss,train/value_loss\n100,1,2\n")
    assert [curve.mean[0] for curve in drawn(tmp_path, y_axis="q_loss")["Q loss"].values()] == [7]


class StopAt128(BaseCallback):
    def _on_step(self):
        return self.num_timesteps != 128


@pytest.mark.parametrize(("algo", "base"), [("ppo", SMALL), ("dqn", OFF_POLICY)], ids=["ppo", "dqn"])
def test_resumes_edits_and_stages_are_marked_and_a_rebuild_is_not(tmp_path, data_of, algo, base):
    settings = (
        f"n_timesteps: 384, eval_freq: 0, callback: '{__name__}:StopAt128', log_interval: 1, "
        "env_kwargs: {ends: {timeout: 0.5}}, opponents: {idle: {300: 0, 301: 0.5}}, "
        "stages: [{until: {steps: 256}}, {name: $late$, gamma: 0.9}]"
    )
    run = start(tmp_path, settings, base=base, algo=algo, verbose=0)
    train(resume=run, verbose=0)
    end = column(run, "time/total_timesteps")[-1]
    train(resume=run, n_timesteps=512, verbose=0)
    assert len(list(run.glob("*.monitor.csv"))) == 4  # three starts and the rebuild
    assert [mark[:3] for mark in data_of(run).marks] == [
        (128, "resume", ""),
        (256, "stage", "stage 2 of 2, $late$"),
        (end, "edit", "n_timesteps: 384 -> 512"),
    ]
    assert [mark.kind for mark in data_of(run, max_timesteps=200).marks] == ["resume"]


def test_a_mark_is_at_its_time_and_is_shared_by_the_runs_that_have_it(tmp_path, data_of):
    for name, event in (("a", "Changed: x"), ("b", "")):
        rows = f",100,1,50,\n,200,2,50,20\n{event},200\n,300,3,100,\nNow in stage 2,300\n,400,4,100,10\n"
        log_in(tmp_path / name, f"run/event,{HEADER}{rows}")
    marks = data_of(tmp_path / "a", tmp_path / "b", labels=["a", "b"], x_axis="time").marks
    assert marks == [(7, "edit", "x", ("a",)), (7, "resume", "", ("b",)), (8, "stage", "stage 2", ("a", "b"))]


@pytest.mark.parametrize(("n_runs", "size"), [(1, None), (1, (3, 2)), (3, (12, 1))])
def test_no_legend_lies_on_a_chart_or_outside_the_picture(tmp_path, monkeypatch, n_runs, size):
    terms = [f"reward/$\\{'W' * 5 * number}$" for number in range(1, 13 if n_runs == 1 else 3)]
    rows = [
        f"Changed: $\\odd{{ \x1b {'W' * steps}$,{steps},1,1,1{',-1' * len(terms)}\n" for steps in range(10, 200, 10)
    ]
    for number in range(n_runs):
        log_in(tmp_path / f"{number}", f"run/event,{HEADER[:-1]},{','.join(terms)}\n{''.join(rows)}")
    figures, save = [], Figure.savefig
    monkeypatch.setattr(
        Figure, "savefig", lambda self, *args, **kwargs: (figures.append(self), save(self, *args, **kwargs))
    )
    runs, labels = sorted(tmp_path.iterdir()), [f"{number} {'W' * 250}" for number in range(n_runs)]
    file = plot(*runs, labels=labels, figsize=size, output=tmp_path / ("a.png" if n_runs == 1 else "a.svg"))

    [picture] = figures
    with figure.chart_style():
        picture.canvas.draw()
        legends = [*picture.legends, *(axes.get_legend() for axes in picture.axes if axes.get_legend())]
        boxes = [each.get_window_extent() for each in (*legends, *picture.axes, *(axes.title for axes in picture.axes))]
    assert len(legends) == (3 if n_runs == 1 else 1)
    assert not [pair for pair in combinations(boxes, 2) if pair[0].overlaps(pair[1])]
    assert all(picture.bbox.contains(*corner) for box in boxes for corner in box.corners())
    if n_runs > 1:
        assert r"Changed at 50 steps: $\odd{ \x1b" in file.read_text("utf-8")
        assert ElementTree.parse(file).getroot().get("width") == "864pt"
    elif size:
        with Image.open(file) as image:
            assert image.size == (330, 220)


def test_seeds_form_a_band_and_other_settings_another_line(logs, drawn):
    curves = drawn(logs, y_axis="reward/face_ball")["reward/face_ball"]
    assert list(curves) == ["ppo Soccar1v1-v1, gamma 0.99", "ppo Soccar1v1-v1, gamma 0.9"]
    longer, shorter = (column(logs / f"ppo/Soccar1v1-v1_{number}", "reward/face_ball") for number in (1, 2))
    band = curves["ppo Soccar1v1-v1, gamma 0.99"]
    np.testing.assert_allclose(band.mean, [*np.mean([longer[:2], shorter], axis=0), *longer[2:]])
    np.testing.assert_allclose(band.low, [*np.min([longer[:2], shorter], axis=0), *longer[2:]])
    np.testing.assert_allclose(band.high, [*np.max([longer[:2], shorter], axis=0), *longer[2:]])


def test_runs_can_be_kept_apart_or_labelled(logs, drawn):
    runs = sorted(logs.glob("ppo/*"))
    assert list(drawn(logs, each=True)["episode reward"]) == [f"ppo/{run.name}" for run in runs]
    assert list(drawn(*runs, labels=["a", "b", "a"], max_timesteps=64)["episode reward"]) == ["a", "b"]


def test_runs_are_found_at_every_depth_but_not_within_a_run(tmp_path, drawn):
    for folder in ("kept", "kept/set_aside_1", "ppo/a_1"):
        log_in(tmp_path / folder, f"{HEADER}100,1,1,1\n")
    assert list(drawn(tmp_path, each=True)["episode reward"]) == [f"{tmp_path.name}/kept", "ppo/a_1"]


def test_close_settings_get_enough_digits():
    traits = [{"": "ppo", "gamma": gamma} for gamma in (0.9996, 0.9999, 0.912345)]
    assert [_label(item, traits) for item in traits] == [f"ppo, gamma {item}" for item in (0.9996, 0.9999, 0.912)]


def test_seeds_with_one_point_each_are_one_point():
    curve = curve_of([(np.array([x]), np.array([y])) for x, y in ((60.0, 100.0), (62.0, 300.0), (64.0, 50.0))], 10)
    assert np.ravel(curve).tolist() == [62, 150, 50, 300]


def test_a_log_without_speeds_is_left_out_of_a_plot_against_time(tmp_path, drawn):
    runs = log_in(tmp_path / "a", f"{HEADER}100,1,,\n"), log_in(tmp_path / "b", f"{HEADER}100,2,1,1\n")
    with pytest.warns(UserWarning, match="a has logged no speed"):
        assert drawn(*runs, x_axis="time")["episode reward"][""].mean.tolist() == [2]


def test_time_goes_on_across_a_resume(tmp_path, drawn):
    run = log_in(tmp_path, f"{HEADER}100,1,50,\n200,2,50,20\n200,,,\n300,3,100,\n400,4,100,10\n")
    assert drawn(run, x_axis="time")["episode reward"][""].x.tolist() == [2, 7, 8, 18]


def test_the_pictures_are_png_or_svg_and_a_label_stays_text(logs, tmp_path):
    main(["plot", "-f", str(logs), "-a", "ppo", "-e", "Soccar1v1-v1", "-x", "time", "-o", str(tmp_path / "new/a.png")])
    with Image.open(tmp_path / "new/a.png") as picture:
        picture.verify()
    with Image.open(tmp_path / "new/a.png") as picture:
        assert picture.format == "PNG"
        assert len(picture.convert("RGB").getcolors(10**6)) > 100
    labels = [r"_$\odd$ <b>", "日本"]
    file = plot(*sorted(logs.glob("ppo/*"))[:2], labels=labels, y_axis="reward", output=tmp_path / "a.svg")
    assert ElementTree.parse(file).getroot().tag.endswith("svg")
    assert r"_$\odd$ &lt;b&gt;" in file.read_text("utf-8")


@pytest.mark.parametrize("name", ["plot.png", "plot.svg"])
def test_a_plot_takes_the_place_of_an_earlier_one_unless_that_was_edited(tmp_path, name):
    for reward in (1, 2):
        file = plot(log_in(tmp_path / "run", f"{HEADER}100,{reward},,\n"), output=tmp_path / name)
    assert not list(tmp_path.glob("set_aside_*"))
    file.write_bytes(edited := file.read_bytes().replace(b"Matplotlib", b"Inkscape 1"))
    plot(tmp_path / "run", output=file)
    assert (tmp_path / "set_aside_1" / name).read_bytes() == edited != file.read_bytes()


@pytest.mark.parametrize("end", ["300,3", "300,3,1,1", "300,3400,4,1,1\n", "\0\0\0\0\n", '300,"3\n'])
def test_a_half_written_line_is_left_out_with_a_word(tmp_path, drawn, end):
    with pytest.warns(UserWarning, match="cut short or damaged: 1 left out"):
        assert drawn(log_in(tmp_path, f"{HEADER}100,1,1,1\n200,2,1,1\n{end}"))["episode reward"][""].mean.tolist() == [
            1,
            2,
        ]


def test_a_log_that_a_spreadsheet_saved_reads_the_same(tmp_path, drawn):
    text = 'time/total_timesteps,run/event,rollout/ep_rew_mean\n1.00E+02,"a, ""b""",1\n200,,nan\n300,,2\n\n'
    curve = drawn(log_in(tmp_path, "\ufeff" + text.replace("\n", "\r\n")))["episode reward"][""]
    assert (curve.x.tolist(), curve.mean.tolist()) == ([100, 300], [1, 2])


def test_rows_that_were_sorted_or_trimmed_read_the_same(tmp_path, drawn):
    curve = drawn(log_in(tmp_path, f"{HEADER}200,2,50,20\n200,2\n100,1,50\n"), x_axis="time")["episode reward"][""]
    assert (curve.x.tolist(), curve.mean.tolist()) == ([2, 7], [1, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{HEADER}100,1,1,1\n200,"2,5",1,1\n', "has '2,5' for rollout/ep_rew_mean in line 3"),
        (f'{HEADER}"1,000",1,1,1\n', "has '1,000' for time/total_timesteps in line 2"),
        (f"My run,,,\n{HEADER}100,1,1,1\n", "with the keys in the first line"),
        (f"rollout/ep_rew_mean,{HEADER}5,100,1,1,1\n", "two columns rollout/ep_rew_mean"),
    ],
)
def test_a_log_that_could_be_misread_is_refused(tmp_path, refused, text, message):
    assert message in refused("plot", log_in(tmp_path, text))


def test_the_stub_of_a_stop_in_an_older_log_is_not_drawn(tmp_path, drawn):
    header = "time/total_timesteps,time/fps,time/overall_steps_per_second,time/collected_steps_per_second,game/x\n"
    run = log_in(tmp_path, f"{header}512,9,,900,5\n1024,9,500,900,6\n1032,,3,800,0\n1544,9,,900,7\n2000,,400,900,8\n")
    charts = drawn(run, y_axis=["speed", "game/x"])
    assert charts["steps a second"]["overall"].mean.tolist() == [500, 400]
    assert charts["game/x"][""].mean.tolist() == [5, 6, 7, 8]


def test_a_run_that_has_only_begun_is_named(logs, tmp_path, drawn, refused):
    empty = shutil.copytree(logs / "ppo/Soccar1v1-v1_2", tmp_path / "new", ignore=shutil.ignore_patterns("*.csv"))
    with pytest.warns(UserWarning, match="new has logged nothing yet, and is left out"):
        assert drawn(empty, logs / "ppo/Soccar1v1-v1_3")
    for text in (None, "", HEADER[:30], HEADER):
        assert "has logged nothing yet" in refused("plot", empty if text is None else log_in(empty, text))
    assert "has no column time/total_timesteps" in refused("plot", log_in(empty, HEADER.replace(",", ";")))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o a.jpg", "ends in .png or .svg"),
        ("-y reward/gaol", "Did you mean 'reward/goal'"),
        ("-y success", "have logged no success"),
        ("-a dqn", "has no run of dqn"),
        ("-max 5", "no numbers to draw yet"),
        ("-l a b", "--labels takes one for each"),
        ("--figsize 1e9 1", "from 1 to 100 inches"),
        ("--points 0", "1 or more"),
        ("absent", "absent does not exist"),
    ],
)
def test_a_mistake_is_named(logs, refused, arguments, message):
    assert message in refused("plot", logs, *arguments.split())


@given(st.lists(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=60), min_size=1, max_size=4), st.integers(1, 40))
def test_a_curve_is_short_finite_and_within_its_points(seeds, n_points):
    x, mean, low, high = curve_of(
        [(np.arange(len(seed)) * 10.0 + n, np.array(seed)) for n, seed in enumerate(seeds)], n_points
    )
    assert 1 <= len(x) <= 2 * n_points
    assert (np.diff(x) > 0).all()
    bounds = [np.full_like(x, min(map(min, seeds))), low, mean, high, np.full_like(x, max(map(max, seeds)))]
    assert (np.diff(bounds, axis=0) > -1e-6).all()
