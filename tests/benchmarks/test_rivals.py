"""The benchmark at tiny sizes. Set RLGYM_LEARN_PYTHON to that package's interpreter to run it too."""

import json
import os
import sys
from contextlib import closing
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.rivals import learning, with_sb3
from benchmarks.rivals.__main__ import main
from benchmarks.rivals.bound import flop_a_step, measure_bound
from benchmarks.rivals.collecting import measure_collection
from benchmarks.rivals.contenders import CONTENDERS, RIVAL, default_settings
from benchmarks.rivals.entrant import ContenderError, Entrant
from benchmarks.rivals.jobs import JOBS, LEARNING_JOB, Job, Settings
from benchmarks.rivals.tallies import STEPS_A_LINE, Tally, stretches_in
from benchmarks.rivals.tuning import tune
from benchmarks.rivals.turns import NoMoreTurns
from rlgym_sb3.algorithms.ppo import dense

pytestmark = pytest.mark.usefixtures("short_probe")

SIZES = {"rollout": 64, "batch": 32, "width": 16}
TINY = Job(**SIZES)
IN_THE_CALLER = Settings(matches=2, workers=0, threads=1)


class TwoRollouts:
    def __init__(self):
        self.steps = []

    def begin(self, versions):
        pass

    def count_rollout(self, steps):
        self.steps.append(steps)
        if len(self.steps) == 2:
            raise NoMoreTurns


@pytest.fixture
def command(monkeypatch, tmp_path):
    def run(flags):
        monkeypatch.setattr(sys, "argv", ["rivals", "--out", str(tmp_path), *flags.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code

    return run


@pytest.mark.filterwarnings("ignore:This cpu has no bfloat16")
@pytest.mark.parametrize(
    ("name", "job"),
    [("python", "heavy"), ("drop-ins", "2v2"), ("task-stock", "1v1"), ("task", "2v2"), ("task-bfloat16", "1v1")],
)
def test_a_contender_trains_on_the_jobs_rollouts(name, job):
    turns, contender = TwoRollouts(), CONTENDERS[name]
    with pytest.raises(NoMoreTurns):
        with_sb3.train(contender.env, contender.learner, replace(JOBS[job], **SIZES), IN_THE_CALLER, turns)
    assert turns.steps == [64, 64]


def test_the_command_measures_saves_and_draws(command, tmp_path):
    flags = "--jobs 1v1 --parts speed --contenders pipes task --rounds 2 --seconds 0 --cores 1 --set pipes.matches=1"
    command(f"{flags} --rollout 64 --batch 32 --width 16")
    entries = json.loads((tmp_path / "results.json").read_text())["1v1"]["speed"]
    assert {name: len(entry["speeds"]) for name, entry in entries.items()} == {"pipes": 2, "task": 2}
    assert entries["pipes"]["settings"]["matches"] == 1
    assert CONTENDERS["task"].label in (tmp_path / "speed.svg").read_text()


@pytest.mark.parametrize(("ours", "status"), [(190, 1), (210, 0)])
def test_saved_figures_are_judged_and_drawn_again(command, tmp_path, ours, status):
    speed = {
        name: {"speeds": [own, 2 * own], "settings": IN_THE_CALLER._asdict(), "cores_while_paused": 0}
        for name, own in ((RIVAL, 100), ("python", ours))
    }
    (tmp_path / "results.json").write_text(json.dumps({"1v1": {"job": asdict(TINY), "machine": "", "speed": speed}}))
    (tmp_path / "learning.json").write_text(json.dumps({RIVAL: {"0": [{"steps": 500, "reward": 1, "touches": 0}]}}))
    assert command("--parts") == status
    assert f"({ours / 100:.2f}x)" in (tmp_path / "speed.svg").read_text()
    assert RIVAL in (tmp_path / "learning.svg").read_text()


def test_pipes_hand_over_the_last_observation_at_a_timeout():
    with closing(with_sb3.open_env("pipes", TINY, IN_THE_CALLER._replace(matches=1))) as env:
        env.reset()
        for _ in range(451):  # 30 s of circling, far from the ball
            observations, _, dones, infos = env.step(np.zeros(2, int))
            if dones.any():
                break
    assert dones.all()
    for first, info in zip(observations, infos, strict=True):
        assert info["TimeLimit.truncated"]
        assert info["terminal_observation"].shape == first.shape
        assert not np.allclose(info["terminal_observation"], first)


def test_the_bound_counts_the_products_that_stock_ppo_makes(monkeypatch):
    monkeypatch.setattr("benchmarks.rivals.bound._SECONDS_A_TURN", 0.001)
    job = replace(TINY, epochs=2)
    with FlopCounterMode(display=False) as counter, pytest.raises(NoMoreTurns):
        with_sb3.train("task", "stock", job, IN_THE_CALLER._replace(matches=1), TwoRollouts())
    # It also values the observations at which a rollout stops.
    assert counter.get_total_flops() / (2 * job.rollout) == pytest.approx(flop_a_step(job), rel=0.005)
    for prefers_onednn in {False, dense._HAS_ONEDNN}:
        monkeypatch.setattr("benchmarks.rivals.bound.PREFERS_ONEDNN", prefers_onednn)
        rates = measure_bound(job, torch.get_num_threads(), rounds=1)["gflops"]
        assert rates["torch's float32"] > 0
        assert ("oneDNN's float32" in rates) == prefers_onednn


def test_collection_runs_both_back_ends():
    speeds = measure_collection(TINY, cores=1, rounds=2, seconds=0)
    assert {name: len(own) for name, own in speeds.items()} == {"workers": 2, "native": 2}


def test_tuning_climbs_to_the_best_settings():
    class PeakedRace:
        job = JOBS["1v1"]

        def run(self, entries):
            return {key: {"speeds": [own.threads / (1 + abs(own.matches - 32))]} for key, (_, own) in entries.items()}

    best = tune("pipes", Settings(8, 8, 1), Settings._fields, PeakedRace(), cores=4)
    assert best == Settings(matches=32, workers=32, threads=4)


def test_tuning_never_starts_more_processes_than_memory_holds():
    class EverFasterRace:
        job = JOBS["1v1"]

        def run(self, entries):
            return {key: {"speeds": [own.matches]} for key, (_, own) in entries.items()}

    assert tune("pipes", Settings(8, 8, 1), ["matches"], EverFasterRace(), cores=2).workers == 256
    assert tune("task", Settings(8, 2, 1), ["matches"], EverFasterRace(), cores=2).matches == 2048


@pytest.mark.parametrize("cores", [1, 2, 6, 64])
def test_default_rows_share_a_rollout_equally(cores):
    for job in JOBS.values():
        for name in CONTENDERS:
            assert job.rollout % (default_settings(name, job, cores).matches * job.rows_a_match) == 0


def test_stretches_follow_time_across_matches(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.rivals.tallies.time.time", iter(range(10)).__next__)
    matches = [Tally(tmp_path), Tally(tmp_path)]
    for match, reward in [(0, 1), (1, 3), (1, 5), (0, 7), (0, 9)]:
        for step in range(STEPS_A_LINE):
            matches[match].add(reward, has_touched=step < reward)
    monkeypatch.undo()
    assert stretches_in(tmp_path, 2 * STEPS_A_LINE) == [
        {"steps": 2 * STEPS_A_LINE, "reward": 2, "touches": 2 / STEPS_A_LINE},
        {"steps": 4 * STEPS_A_LINE, "reward": 6, "touches": 6 / STEPS_A_LINE},
    ]


def test_the_env_tallies_every_step_that_is_learnt_from(tmp_path):
    folder = tmp_path / "tallies" / "python-0"
    folder.mkdir(parents=True)
    job = replace(LEARNING_JOB, rollout=1000, batch=500, width=16, tally_folder=str(folder))
    with pytest.raises(NoMoreTurns):
        with_sb3.train("python", "float32", job, IN_THE_CALLER, TwoRollouts())
    stretches = learning.gather_curves(tmp_path, steps=10_000)["python"]["0"]
    assert [stretch["steps"] for stretch in stretches] == [1000, 2000]


def test_a_contender_that_fails_is_quoted():
    with (
        closing(Entrant("task", TINY, IN_THE_CALLER._replace(matches=3))) as entrant,
        pytest.raises(ContenderError, match="6 rows cannot share a rollout"),
    ):
        entrant.peak_megabytes()


@pytest.mark.skipif("RLGYM_LEARN_PYTHON" not in os.environ, reason="rlgym-learn is not installed")
def test_the_rival_takes_turns():
    with closing(Entrant(RIVAL, TINY, Settings(2, 2, 1), os.environ["RLGYM_LEARN_PYTHON"])) as entrant:
        assert entrant.peak_megabytes() > 100
        assert entrant.play() > 0
