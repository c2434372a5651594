"""The command itself under torchrun. A rank is killed, and the run goes on at another size or by a restart."""

import re
import sys
from itertools import pairwise

import pytest
import stable_baselines3
import torch

from rlgym_sb3.train import train
from tests.training import runs
from tests.training.distributed import jobs, spy
from tests.training.distributed.jobs import pytestmark  # noqa: F401

RUN = "logs/ppo/Soccar1v1-v1_1"
notices_a_death = pytest.mark.skipif(
    sys.platform != "linux", reason="elsewhere gloo does not tell a waiting rank that another has gone"
)


def saved_weights(run):
    return spy.weights_of(stable_baselines3.PPO.load(runs.latest(run).file, device="cpu").policy)


@notices_a_death
def test_rank_1_dies_twice_so_that_a_restart_goes_on_and_then_one_process(tmp_path):
    runs.write(tmp_path, "n_timesteps: 768", base=jobs.BASE)
    command = ("--max-restarts=1", *jobs.TRAIN, "-conf", "conf.yml")
    with jobs.torchrun(tmp_path, *jobs.one_machine(), *command, fault="1 SIGKILL 160 480") as job:
        status, output = jobs.ended(job)
    run = tmp_path / RUN
    assert status != 0
    assert len(re.findall(rf"error: rank 0 has lost rank 1, .* --resume {re.escape(str(run))},", output)) == 2, output
    assert f"torchrun has restarted this job, which goes on with {run}" in output
    assert list(run.parent.iterdir()) == [run]
    updates = jobs.updates(tmp_path / "notes")
    assert all(one["after"] == later["before"] for one, later in pairwise(updates))
    assert updates[-1]["steps"] > 256
    assert saved_weights(run) == updates[-1]["after"]
    train(resume=run)
    assert runs.latest(run).state.steps >= 768


@notices_a_death
def test_two_machines_go_on_with_one_process_and_rank_0_dies(tmp_path):
    """The second machine has an empty folder, where the command's relative path leads nowhere."""
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.mkdir()
    run = runs.start(first, "n_timesteps: 128", "save_freq: 128", base=jobs.BASE)
    before = saved_weights(run)
    machines = ("--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={jobs.free_port()}")
    command, spied = (*jobs.TRAIN, "--resume", RUN, "-n", 640), {"notes": tmp_path / "notes", "fault": "0 SIGKILL 416"}
    with (
        jobs.torchrun(first, *machines, "--node-rank=0", *command, **spied) as zero,
        jobs.torchrun(second, *machines, "--node-rank=1", *command, **spied) as one,
    ):
        (status, output), (other_status, other_output) = jobs.ended(zero), jobs.ended(one)
    assert 0 not in (status, other_status)
    assert "error: rank 1 has lost rank 0" in other_output, output + other_output
    assert not list(second.iterdir())
    updates = jobs.updates(tmp_path / "notes")
    assert [own["steps"] for own in updates] == [256, 384]
    assert (updates[0]["before"], updates[-1]["after"]) == (before, saved_weights(run))
    train(resume=run)
    assert runs.latest(run).state.steps == 640


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus(tmp_path):
    runs.write(tmp_path, "device: auto", base=jobs.BASE)
    with jobs.torchrun(tmp_path, *jobs.one_machine(), *jobs.TRAIN, "-conf", "conf.yml") as job:
        status, output = jobs.ended(job)
    assert status == 0, output
    assert jobs.updates(tmp_path / "notes")[-1]["devices"] == ["cuda:0", "cuda:1"]
