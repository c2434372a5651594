"""The reports are those of real play. A test changes a part of one where it needs a rare case."""

import base64
import io
import re
from html.parser import HTMLParser
from itertools import combinations
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest
from PIL import Image
from rlgym.rocket_league.common_values import BLUE_GOAL_TOP_LEFT, ORANGE_GOAL_TOP_LEFT

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.game.play_statistics import STATISTICS
from rlgym_sb3.game.rendering.pitch import PIXELS_A_UNIT, place_of
from rlgym_sb3.tools.html_report.page import check_destination, write_report
from tests.full_disk import room_for


class Tree(HTMLParser):
    """Fails on a tag that is not closed in its place."""

    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag == "meta":
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)


def text_of(element):
    return " ".join("".join(element.itertext()).split())


def rows_of(element):
    return [list(filter(None, map(text_of, row))) for row in element.iter("tr")]


def of_class(element, name):
    return [found for found in element.iter() if name in found.get("class", "").split()]


def places_in(drawing):
    return sorted((float(mark.get("cx")), float(mark.get("cy"))) for mark in drawing.iter("circle"))


def pixels_of(image):
    png = base64.b64decode(image.get("href").removeprefix("data:image/png;base64,"))
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGBA"))[..., 3]


def played(folder, *players, **arguments):
    """All that `evaluate` gives to the page."""
    reports = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rlgym_sb3.tools.html_report.page.write_report", lambda _, report: reports.append(report))
        evaluate(*players, report=folder.getbasetemp() / "report.html", **arguments)
    return reports[0]


def with_pair(report, **changes):
    return report | {"results": [report["results"][0] | changes]}


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    return played(tmp_path_factory, "striker", "chaser", games=2)


@pytest.fixture(scope="module")
def duels(tmp_path_factory):
    return played(tmp_path_factory, "idle", "striker", "chaser", duels=4, team_size=["1v1", "2v2"])


@pytest.fixture
def file(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def page_of(file):
    def read(report):
        write_report(file, report)
        (tree := Tree()).feed(file.read_text("utf-8"))
        return tree.builder.close()

    return read


def test_the_page_has_the_result_and_the_statistics_side_by_side(games, page_of):
    page, [pair] = page_of(games), games["results"]
    assert text_of(of_class(page, "scoreboard")[0]) == f"striker {pair['wins']} : {pair['losses']} wins chaser"
    score, _, goals, _ = rows_of(of_class(page, "result")[0])
    assert score[0] == "{:.3f} ({:.3f} to {:.3f})".format(pair["score"], *pair["interval"])
    assert goals == [str(pair["goals_for"]), "goals", str(pair["goals_against"])]
    assert rows_of(of_class(page, "statistics")[0]) == [
        [format(pair["statistics"][key], form), label, format(pair["opponent_statistics"][key], form)]
        for key, (label, form, _) in STATISTICS.items()
    ]
    assert "By team size" not in text_of(page)


def test_the_timelines_add_up_to_the_result(games, page_of):
    page, [pair] = page_of(games), games["results"]
    finals = np.array([text_of(cell).split(" : ") for cell in of_class(page, "final")], int)
    assert finals.sum(axis=0).tolist() == [pair["goals_for"], pair["goals_against"]]
    assert (finals[:, 0] > finals[:, 1]).sum() == pair["wins"]
    assert len(of_class(page, "own")) == 3 * (pair["own_goals"] + pair["opponent_own_goals"])


def test_overtime_lengthens_the_timelines(games, page_of):
    goals = [games["goals"][0] | {"number": 1, "seconds": 330}]
    page = page_of(with_pair(games, goals=goals, goals_for=1, goals_against=0))
    [timelines], [overtime] = of_class(page, "timelines"), of_class(page, "overtime")
    assert rows_of(timelines)[0] == ["game 1", "0 : 0"]
    assert [text_of(tick) for tick in timelines.iter("text")][-1] == "6:00"
    places = [overtime.get("x"), overtime.get("width"), timelines.find(".//circle").get("cx")]
    assert [float(place.rstrip("%")) * 3.6 for place in places] == pytest.approx([300, 30, 330], abs=0.1)


def test_the_pitch_lies_as_in_a_video_and_the_goals_as_a_striker_sees_them(games, page_of):
    seconds = np.zeros((48, 32))
    seconds[40, 28] = 1
    x, y = 28.5 * 256 - 4096, 40.5 * 250 - 6000
    on_video = np.subtract(place_of(x, y), place_of(0, 0)) / PIXELS_A_UNIT
    goals = [
        games["goals"][0] | {"by": "player", "touch": (x, y, 93), "crossing": ORANGE_GOAL_TOP_LEFT},
        games["goals"][0] | {"by": "opponent", "touch": None, "crossing": BLUE_GOAL_TOP_LEFT},
    ]
    page = page_of(with_pair(games, goals=goals, heat_maps=dict.fromkeys(games["heat_maps"], seconds)))
    assert places_in(of_class(page, "shots")[0]) == [pytest.approx(on_video)]
    assert "leaves out 1 goal without a touch" in text_of(page)
    assert [places_in(mouth) for mouth in of_class(page, "mouth")] == [[(-893, -643)]] * 2
    image = page.find(".//image")
    corner, size = (np.array([image.get(name) for name in names], float) for names in ("xy", ("width", "height")))
    [(row, column)] = np.argwhere(pixels := pixels_of(image))
    assert corner + size * (column + 0.5, row + 0.5) / pixels.shape[::-1] == pytest.approx(on_video)


def test_each_heat_map_is_its_own_players(tmp_path_factory, page_of):
    page = page_of(played(tmp_path_factory, "idle", "striker", duels=2, start="exact"))
    maps = {text_of(each[0]): pixels_of(each.find(".//image")) for each in of_class(page, "heat-maps")[0]}
    assert list(maps) == ["idle", "the ball", "striker"]
    # The one stays where it began, and the other takes the ball to the goal on the left.
    assert maps["idle"][:, :24].any()
    assert not maps["idle"][:, 24:].any()
    assert maps["striker"][:, 24:].any()
    assert maps["the ball"][:, :4].any()
    assert "–" in rows_of(of_class(page, "statistics")[0])[list(STATISTICS).index("touch_height")]  # noqa: RUF001


def test_a_tournament_has_ratings_a_cross_table_and_each_pair(duels, page_of):
    page, ratings = page_of(duels), duels["ratings"]
    ranked = sorted(ratings, key=lambda name: ratings[name]["mu"], reverse=True)
    assert rows_of(page.find(".//*[@id='ratings']"))[1:] == [
        [str(rank), name, "{:.0f} ({:.0f} to {:.0f})".format(ratings[name]["mu"], *ratings[name]["interval"])]
        for rank, name in enumerate(ranked, 1)
    ]
    cells = [[text_of(cell) for cell in row[2:]] for row in of_class(page, "cross")[0][1:]]
    for pair, section in zip(duels["results"], of_class(page, "pair"), strict=True):
        first, second = ranked.index(pair["player"]), ranked.index(pair["opponent"])
        assert [cells[first][second], cells[second][first]] == [f"{pair['score']:.2f}", f"{1 - pair['score']:.2f}"]
        parts = {row[0]: row[2:] for table in of_class(section, "scroll") for row in rows_of(table)[1:]}
        assert parts == {
            name: [str(part[key]) for key in ("wins", "draws", "losses")]
            for name, part in (pair["by_team_size"] | pair["by_start"]).items()
        }
        bars = [bar for chart in of_class(section, "histogram") for bar in chart.iter("rect")]
        for side, key in (("player", "wins"), ("opponent", "losses")):
            assert sum(int(text_of(bar).split()[0]) for bar in bars if bar.get("class") == side) == pair[key]


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"score": 0.6, "interval": [0.45, 0.7]}, "do not show which is better"),
        ({"score": 0.7, "interval": [0.6, 0.8]}, "shows that striker is better"),
        ({"score": 0.3, "interval": [0.2, 0.4]}, "shows that chaser is better"),
        ({"score": 0.0, "stopped_early": True}, "stopped early, once it was clear that chaser is better"),
    ],
)
def test_it_calls_a_player_better_only_if_that_is_clear(changes, verdict, games, page_of):
    assert verdict in text_of(of_class(page_of(with_pair(games, **changes)), "verdict")[0])


def test_a_pair_in_which_nothing_happens_has_a_page(tmp_path_factory, page_of):
    page = page_of(played(tmp_path_factory, "idle", "idle", duels=1, start="exact"))
    assert "1 duel, 1 drawn." in text_of(page)
    assert "No goal was scored." in text_of(page)


def test_a_drill_has_a_table(tmp_path_factory, page_of):
    report = played(tmp_path_factory, "chaser", "idle", env="TouchBall-v0", duels=1)
    assert rows_of(page_of(report))[1:] == [
        [
            result["player"],
            "1",
            "{:.3f} ({:.3f} to {:.3f})".format(result["success_rate"], *result["success_interval"]),
            f"{result['mean_return']:,.2f}",
            f"{result['mean_length']:,.0f}",
        ]
        for result in report["results"]
    ]


def test_the_page_needs_nothing_else(duels, page_of, file):
    page = page_of(duels)
    ids = [element.get("id") for element in page.iter() if "id" in element.attrib]
    links = {element.get(key) for element in page.iter() for key in ("href", "src") if key in element.attrib}
    links |= set(re.findall(r"url\((.*?)\)", file.read_text("utf-8")))
    assert len(ids) == len(set(ids))
    assert {link for link in links if not link.startswith("data:image/png;")} == {
        f"#{name}" for name in ids if name not in ("ratings", "cross", "results")
    }
    assert not {element.tag for element in page.iter()} & {"script", "link", "iframe"}


def renamed(report, names):
    new = dict(zip(report["players"], names, strict=True))
    results = [pair | {side: new[pair[side]] for side in ("player", "opponent")} for pair in report["results"]]
    ratings = {new[name]: rating for name, rating in report.get("ratings", {}).items()}
    return report | {"players": names, "results": results, "ratings": ratings}


@pytest.mark.parametrize("kind", ["games", "duels"])
def test_names_stay_text(kind, request, page_of):
    report = request.getfixturevalue(kind)
    names = ["</title><b>bold</b><!--", "\" id='x' &amp; {{ 6 * 7 }}", "機械 🚗 שלום"][: len(report["players"])]
    plain, page = page_of(report), page_of(renamed(report, names))
    assert [(each.tag, each.keys()) for each in page.iter()] == [(each.tag, each.keys()) for each in plain.iter()]
    assert {name.text for name in page.iter("bdi")} == set(names)
    assert text_of(page.find(".//title")) == text_of(page.find(".//h1"))


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        (["a\x00\x1b\u202eb", "caf\udce9"], r"a\x00\x1b\u202eb against caf\udce9"),
        ([str(Path.home() / run / "best.zip") for run in "ab"], "best.zip against best.zip_2"),
        (["a" * 10_000 + "z", "b"], f"{'a' * 60}…{'a' * 58}z against b"),
    ],
    ids=["unseen", "private", "long"],
)
def test_what_a_page_cannot_show_of_a_name_is_replaced(names, shown, games, page_of):
    assert text_of(page_of(renamed(games, names)).find(".//h1")) == shown


def test_a_hundred_players_with_many_goals_make_a_small_page_that_says_what_it_leaves_out(games, page_of, file):
    goals = [goal | {"number": 2 * turn + goal["number"]} for turn in range(100) for goal in games["goals"]]
    pair = games["results"][0] | {"games": 200, "goals": goals, "goals_for": len(goals), "goals_against": 0}
    names = [f"logs/ppo/Soccar1v1-v0_{number}" for number in range(100)]
    results = [pair | {"player": first, "opponent": second} for first, second in combinations(names, 2)]
    page = page_of(games | {"players": names, "results": results})
    assert file.stat().st_size < 3_000_000
    assert len(of_class(page, "pair")) == 15
    assert [len(page.findall(f".//*[@id='{table}']//tr")) for table in ("cross", "results")] == [101, 201]
    for words in (
        "4,950 pairs, this table has the first 200",
        f"300 of the {len(goals):,} goals",
        "20 of the 200 games",
    ):
        assert words in text_of(page)


def test_a_game_whose_goals_were_not_kept_is_not_shown_as_goalless(games, page_of):
    kept = [goal for goal in games["goals"] if goal["number"] == 1]
    page = page_of(with_pair(games, goals=kept))
    assert [row[0] for row in rows_of(of_class(page, "timelines")[0])[:-1]] == ["game 2"]
    assert f"the {len(kept)} goals that the evaluation kept, out of {len(games['goals'])}" in text_of(page)


def test_an_earlier_page_is_replaced_and_any_other_file_is_set_aside(games, file, capsys):
    file.write_text("my own")
    write_report(file, games)
    write_report(file, games | {"seed": 1})
    file.write_bytes(edited := file.read_bytes().replace(b"<h1>", b"<h1>Mine: "))
    write_report(file, games)
    assert [kept.read_bytes() for kept in sorted(file.parent.glob("set_aside_*/*"))] == [b"my own", edited]
    assert capsys.readouterr().err.count("is kept as") == 2


def test_a_full_disk_leaves_the_earlier_page(games, file):
    write_report(file, games)
    earlier = file.read_bytes()
    with room_for(1000), pytest.raises(UsageError, match="cannot write"):
        write_report(file, games | {"seed": 1})
    assert [each.read_bytes() for each in file.parent.iterdir()] == [earlier]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("report.json", "ends in .html"),
        ("folder.html", "is a folder"),
        ("file/report.html", "cannot write"),
        ("new/" + "x" * 250 + ".html", "cannot write"),
    ],
    ids=["suffix", "folder", "below a file", "too long"],
)
def test_a_destination_that_would_fail_is_refused(name, reason, tmp_path):
    (tmp_path / "folder.html").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=reason):
        check_destination(tmp_path / name)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["file", "folder.html"]


def test_a_page_may_go_in_a_new_folder_at_home(games, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    check_destination(file := Path("~/new/Report.HTML"))
    assert not list(tmp_path.iterdir())
    write_report(file, games)
    assert (tmp_path / "new/Report.HTML").is_file()
