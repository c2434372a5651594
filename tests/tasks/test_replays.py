import os
import pickle
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from rlgym.rocket_league.common_values import BOOST_LOCATIONS

from rlgym_sb3 import Task, _core, load_agent, load_task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.meshes import load_meshes
from rlgym_sb3.tasks import replay_folder
from rlgym_sb3.tasks.saving import record_agents_task, stored_task
from rlgym_sb3.train import train
from tests.tasks.test_starts import batch_of
from tests.training.runs import start

REPLAYS = Path(__file__).parents[3] / "shared" / "replays"
FRAMES = {"duel": 7802, "doubles": 10629, "standard": 9248, "dropshot": 6876}
ROW_OF_A_DUEL = 364

needs_replays = pytest.mark.skipif(not REPLAYS.is_dir(), reason="needs real replays in ../shared/replays")


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path):
    def fill(*names):
        (tmp_path / "games").mkdir(exist_ok=True)
        for name in names:
            shutil.copyfile(REPLAYS / f"{name}.replay", tmp_path / "games" / f"{name}.replay")
        return tmp_path / "games"

    return fill


@pytest.fixture
def parsed(monkeypatch):
    """The size of each file that is parsed."""
    sizes, read_replay = [], _core.read_replay
    monkeypatch.setattr(
        _core, "read_replay", lambda file, interval: sizes.append(len(file)) or read_replay(file, interval)
    )
    return sizes


def states_of(source, **settings):
    """The rows for 1v1, from a task that shares nothing with an earlier one."""
    replay_folder._in_use.clear()
    [table] = Task(starts={"replays": {"source": source, **settings}}).starts["replays"].tables([(1, 1)])
    return np.frombuffer(table.rows, np.uint8).reshape(-1, ROW_OF_A_DUEL)


@cache
def in_order(name):
    """The record of every frame that can begin an episode, and the team size."""
    load_meshes()
    skipped, [(size, frames, count, table)] = _core.read_replay((REPLAYS / f"{name}.replay").read_bytes(), 0)
    assert frames + sum(skipped.values()) == FRAMES[name]
    each = np.frombuffer(table, np.uint8).reshape(count, -1)
    records = [_core.draw_start('{"type": "replays"}', *size, 1, 0, [], [(size, row.tobytes())]) for row in each]
    return np.frombuffer(b"".join(records), np.uint8).reshape(count, -1), size


def pairs(name):
    """Each frame and the next, where no goal or demolition lies between them."""
    records, size = in_order(name)
    follows = np.abs(np.diff(batch_of(records, size).cars.position, axis=0)).max(axis=(1, 2)) < 300
    return records[:-1][follows], records[1:][follows], size


def norm(vectors):
    return np.linalg.norm(vectors, axis=-1)


each_soccar_replay = pytest.mark.parametrize("name", ["duel", "doubles", "standard"])


@needs_replays
@each_soccar_replay
def test_a_frame_that_the_physics_plays_on_lands_near_a_later_one(name):
    records, size = in_order(name)
    firsts = np.arange(0, len(records) - 3, 40)
    arenas = _core.Arenas(len(firsts), '{"boost_strength": 1, "boost_recharge": 0, "boost_pads": true}', 1)
    for number, first in enumerate(firsts):
        arenas.place(number, records[first].tobytes(), 0)
    begun, recorded = batch_of(records[firsts], size), batch_of(records[firsts + 3], size)
    # The frames' times are not kept, and the ball's flight tells them.
    speed = begun.ball.linear_velocity
    seconds = ((recorded.ball.position - begun.ball.position) * speed).sum(-1) / np.maximum(norm(speed) ** 2, 1)
    assert 0.09 < np.median(seconds) < 0.14
    ticks, cars = np.clip(seconds * 120, 8, 20).round().astype(np.uint32), (len(firsts), sum(size))
    after = arenas.advance(ticks, np.zeros((*cars, 8), np.float32), np.zeros(cars, np.uint32))
    played = batch_of(after.reshape(len(firsts), -1), size)
    assert np.median(norm(played.ball.position - recorded.ball.position)) < 3
    assert np.median(norm(played.ball.angular_velocity - recorded.ball.angular_velocity)) < 0.01
    # The cars play without controls, and the game records each body up to two ticks off its frame's time.
    # That makes a car early or late along its path, but does not take it off the path.
    misses, paths = played.cars.position - recorded.cars.position, recorded.cars.position - begun.cars.position
    assert np.median(norm(misses)) < np.median(norm(paths)) / 5
    assert np.median(norm(np.cross(misses, paths)) / np.maximum(norm(paths), 1)) < 5
    turned = norm(recorded.cars.forward - begun.cars.forward)
    tumbles = ~begun.cars.on_ground & ~begun.cars.is_flipping & (turned > 0.2)
    assert np.median(norm(played.cars.forward - recorded.cars.forward)[tumbles]) < np.median(turned[tumbles]) / 2
    assert np.mean(played.cars.on_ground == recorded.cars.on_ground) > 0.9


@needs_replays
@each_soccar_replay
def test_jumps_and_flips_come_only_from_states_that_allow_them(name):
    *records, size = pairs(name)
    before, after = (batch_of(frames, size).cars for frames in records)
    jumps, flips = after.is_jumping & ~before.is_jumping, after.has_flipped & ~before.has_flipped
    assert min(jumps.sum(), flips.sum()) > 50
    assert before.on_ground[jumps].mean() > 0.95
    assert before.has_flip[flips].mean() > 0.98
    assert before.has_flip[before.on_ground].mean() > 0.99
    assert before.has_jumped[~before.on_ground].mean() > 0.9
    assert (before.on_ground & (before.position[..., 2] > 400)).mean() > 0.01


@needs_replays
@each_soccar_replay
def test_a_flip_turns_a_car_the_way_of_its_torque(name):
    cars = batch_of(*in_order(name)).cars
    # Later on, players cancel a flip's pitch.
    has_begun = cars.is_flipping & (cars.flip_time > 0.05) & (cars.flip_time < 0.15)
    torque, spin = (
        cars.flip_torque[has_begun],
        np.einsum("...ji,...j", cars.rotation_mtx, cars.angular_velocity)[has_begun],
    )
    assert np.median(norm(torque)) == pytest.approx(1, abs=0.02)
    for axis in (0, 1):
        assert np.mean((spin * torque)[np.abs(torque[:, axis]) > 0.5, axis] > 0) > 0.9


@needs_replays
@each_soccar_replay
def test_boost_burns_steadily_and_comes_from_pads(name):
    *records, size = pairs(name)
    before, after = (batch_of(frames, size) for frames in records)
    gains = after.cars.boost_amount - before.cars.boost_amount
    assert gains.min() > -6
    assert -1.8 < np.median(gains[before.cars.is_boosting]) < -1
    frames, pads = np.nonzero(after.boost_pad_timers > before.boost_pad_timers)
    places = np.array(BOOST_LOCATIONS)[pads]
    assert len(pads) == pytest.approx((gains > 5).sum(), rel=0.05)
    assert norm(after.cars.position[frames] - places[:, None]).min(axis=1).max() < 320
    assert (after.boost_pad_timers[frames, pads].round() == np.where(places[:, 2] > 71, 10, 4)).all()
    assert before.boost_pad_timers[frames, pads].max() < 0.2


@needs_replays
@each_soccar_replay
def test_every_kickoff_has_each_team_in_its_half_with_a_third_of_a_tank(name):
    records, size = in_order(name)
    is_centred = ~batch_of(records, size).ball.position[:, :2].any(axis=1)
    kickoffs = np.flatnonzero(is_centred & ~np.roll(is_centred, 1))
    assert (kickoffs[0], len(kickoffs) > 1) == (0, True)
    cars = batch_of(records[kickoffs], size).mirrored.cars
    assert (cars.position[..., 1] < -2400).all()
    assert (cars.forward[..., 1] > 0.7).all()
    assert cars.boost_amount == pytest.approx(33.3, abs=0.1)


@needs_replays
def test_each_team_size_gets_its_frames_and_the_rest_are_counted(make, capsys):
    task = Task(team_size=["1v1", "2v2"], starts={"replays": {"weight": 3, "source": REPLAYS, "interval": 0.5}})
    said = capsys.readouterr().err
    assert "Parsing replays" in said
    counts = {
        reason: int(count.replace(",", "")) for count, reason in re.findall(r"([\d,]+) ((?:of|in) [a-z ]+)", said)
    }
    assert counts["of other modes"] == FRAMES["dropshot"]
    assert counts["of other team sizes"] == pytest.approx(len(in_order("standard")[0]), abs=5)
    assert min(counts["in goal replays"], counts["in countdowns"]) > 1000
    env, twin = make(task, 40, seed=0), task.to_rlgym()
    env.set_start_weights({"replays": 2})
    env.reset()
    drawn = [*env.get_attr("state"), *(twin.reset() and twin.state for _ in range(20))]
    balls = {2 * size[0]: batch_of(records, size).ball.position for records, size in map(in_order, ("duel", "doubles"))}
    assert all(norm(balls[len(state.cars)] - state.ball.position).min() < 0.01 for state in drawn)
    assert len({tuple(state.ball.position) for state in drawn}) > 45


@needs_replays
def test_a_seed_gives_the_same_states_and_workers_need_no_files(make, folder):
    task = Task(starts={"replays": {"source": folder("duel"), "mirror": True}})
    first = make(task, 20, seed=3).reset()
    copy = pickle.loads(pickle.dumps(task))
    shutil.rmtree(folder())
    assert (make(copy, 20, seed=3).reset() == first).all()
    assert not (make(copy, 20, seed=4).reset() == first).all()
    in_a_worker = make(copy.to_rlgym, 10, n_workers=1, seed=0).reset()
    heights = batch_of(*in_order("duel")).ball.position[:, 2]
    assert np.abs(in_a_worker[:, 2:3] * 2300 - heights).min(axis=1).max() < 0.01
    assert len(set(in_a_worker[:, 2])) > 5


@needs_replays
def test_a_team_size_without_frames_needs_another_start(make, folder):
    source = folder("duel", "dropshot")
    with pytest.raises(UsageError, match="has no Soccar frames of 3v3, only of 1v1"):
        Task(team_size=3, starts={"kickoff": 1, "replays": source})
    with pytest.warns(UserWarning, match="no Soccar frames of 2v0"):
        task = Task(team_size=[1, "2v0"], starts={"kickoff": 1e-9, "replays": source})
    assert (make(task, 20, seed=0).reset()[:, :2].any(axis=1).reshape(2, -1).mean(axis=1) > [0.5, 0]).tolist() == [1, 0]
    with pytest.raises(UsageError, match="at least one start for 2v0"):
        task.replace(starts={"replays": source})


@needs_replays
def test_damaged_files_are_named_and_the_rest_is_kept(folder):
    source, whole = folder("duel"), (REPLAYS / "duel.replay").read_bytes()
    expected, rng = states_of(source), np.random.default_rng(0)
    damaged = {"empty": b"", "text": b"no replay" * 99, "cut": whole[:300_000]}
    for place in [*range(0, 64, 4), *rng.integers(len(whole) - 4, size=20)]:
        damaged[f"at{place}"] = (
            whole[:place] + bytes(255 - byte for byte in whole[place : place + 4]) + whole[place + 4 :]
        )
    for name, content in damaged.items():
        (source / f"{name}.replay").write_bytes(content)
    with pytest.warns(UserWarning, match="cannot be read") as caught:
        assert (states_of(source) == expected).all()
    assert set(re.findall(r"(\w+)\.replay: it is damaged", str(caught[0].message))) == set(damaged)


@needs_replays
def test_only_new_and_changed_files_are_parsed(folder, parsed, tmp_path):
    source = folder("duel", "dropshot")
    one = states_of(source)
    assert len(parsed) == 2
    source = source.rename(tmp_path / "moved")
    assert (states_of(source) == one).all()
    assert (states_of(source / "duel.replay") == one).all()
    assert len(parsed) == 2
    (source / "more").mkdir()
    shutil.copyfile(source / "duel.replay", source / "more" / "again.REPLAY")
    assert len(states_of(source)) == 2 * len(one)
    shutil.copyfile(source / "duel.replay", source / "dropshot.replay")
    assert len(states_of(source)) == 3 * len(one)
    (source / "duel.replay").unlink()
    assert len(states_of(source)) == 2 * len(one)
    assert len(parsed) == 4


@needs_replays
def test_past_the_limit_states_are_spaced_evenly_through_all_replays(folder):
    source = folder("duel")
    shutil.copyfile(source / "duel.replay", source / "second.replay")
    every = states_of(source)
    assert (states_of(source, max_states=len(every) // 2) == every[1::2]).all()
    assert len(states_of(source, max_states=7)) == 7


@needs_replays
def test_a_damaged_or_unwritable_cache_changes_nothing(folder, cache_folder):
    expected = states_of(folder("duel"))
    [entry] = cache_folder.rglob("*.zip")
    whole = entry.read_bytes()
    for content in (whole[:1000], whole[:5000] + b"wrong" + whole[5005:]):
        entry.write_bytes(content)
        assert (states_of(folder()) == expected).all()
    shutil.rmtree(cache_folder)
    cache_folder.write_text("a file in its place")
    with pytest.warns(UserWarning, match="will be parsed again"):
        assert (states_of(folder()) == expected).all()


@needs_replays
@pytest.mark.skipif(sys.platform == "darwin", reason="its cache folder cannot be moved")
def test_of_several_processes_one_parses(folder, tmp_path, monkeypatch):
    for name in ("XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "cache"))
    command = [sys.executable, "-c", "import sys, rlgym_sb3; rlgym_sb3.Task(starts={'replays': sys.argv[1]})"]
    source = folder("duel", "doubles", "standard")
    processes = [subprocess.Popen([*command, source], stderr=subprocess.PIPE, text=True) for _ in range(3)]
    said = [process.communicate()[1] for process in processes]
    assert sorted("Parsing replays" in text for text in said) == [False, False, True]
    assert len({text.splitlines()[-1] for text in said}) == 1


@needs_replays
def test_files_name_the_folder_and_an_agents_hides_its_path(folder, tmp_path, monkeypatch):
    task = Task(starts={"replays": {"source": folder("duel"), "max_states": 50}})
    task.save(tmp_path / "task.yml")
    assert "source: games" in (tmp_path / "task.yml").read_text()
    assert stored_task(task)["starts"]["replays"]["source"] == "1 replay"
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "games")
    record_agents_task(task, tmp_path / "agent" / "task.yml")
    assert "games" not in (tmp_path / "agent" / "task.yml").read_text()
    assert load_task(tmp_path / "agent" / "task.yml").starts == load_task(tmp_path / "task.yml").starts == task.starts
    folder().rename(tmp_path / "elsewhere")
    with pytest.raises(UsageError, match=r"task.yml: .*there is no folder or file .*games"):
        load_task(tmp_path / "task.yml")


@needs_replays
def test_a_run_goes_on_from_the_new_place_of_its_replays(folder, parsed, tmp_path):
    run = start(tmp_path, env_kwargs={"starts": {"replays": str(folder("duel"))}})
    moved = folder().rename(tmp_path / "moved")
    assert load_agent(run).steps == 128
    with pytest.raises(UsageError, match="If it has moved"):
        train(resume=run, n_timesteps=192)
    train(resume=run, n_timesteps=192, env_kwargs={"starts": {"replays": str(moved)}})
    assert load_agent(run / "Soccar1v1-v1.agent").training_spec.task.starts["replays"].source.file == moved
    assert len(parsed) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_linked_folders_are_read_once_and_one_that_cannot_be_listed_is_named(tmp_path, monkeypatch):
    for name in ("games/private", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "elsewhere" / "far.replay").touch()
    (tmp_path / "games" / "link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "games")
    scandir = os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scandir(f"{path}/shut" if "private" in Path(path).name else path))
    with pytest.warns(UserWarning, match="cannot be read") as caught, pytest.raises(UsageError):
        Task(starts={"replays": tmp_path / "games"})
    named = re.findall(r"games/(\S+):", str(caught[0].message))
    assert sorted(named) == ["link/far.replay", "private/shut"]


def test_a_source_without_replays_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"there is no \.replay file in"):
        Task(starts={"replays": tmp_path})
    with pytest.raises(UsageError, match=r"should be a folder of \.replay files"):
        Task(starts={"replays": {"source": [1]}})
    with (tmp_path / "huge.replay").open("wb") as stream:
        stream.truncate(40_000_000)
    with pytest.warns(UserWarning, match="larger than 32 MB"), pytest.raises(UsageError, match="nor of any other size"):
        Task(starts={"replays": tmp_path})
