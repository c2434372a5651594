import multiprocessing
import os
import random
import signal
import sys
import threading
import time
from multiprocessing import forkserver

import psutil
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm

from rlgym_sb3 import WorkerError, load_agent
from rlgym_sb3.__main__ import main
from rlgym_sb3.common.errors import TrainingError
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.train import train
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint
from tests.training.runs import OFF_POLICY, SMALL, SPY, column, latest, saved_steps, start, write

pytestmark = pytest.mark.usefixtures("short_probe")

WATCHED = f"callback: '{SPY}'"


@pytest.mark.parametrize("n_envs", [2, 5])
def test_intervals_are_in_steps_whatever_the_rows(tmp_path, n_envs):
    run = start(
        tmp_path, "n_timesteps: 640, batch_size: 32, keep_last: 3", n_envs=n_envs, save_freq=100, milestone_freq=260
    )
    assert (saved_steps(run), saved_steps(run / "milestones")) == ([520, 600, 640], [260, 520])


def test_time_alone_brings_checkpoints(tmp_path, spy):
    spy(lambda model: time.sleep(0.1))
    assert len(saved_steps(start(tmp_path, WATCHED, "n_timesteps: 192, save_minutes: 0.001"))) > 3


def test_a_users_own_checkpoints_are_not_rotated_away(tmp_path, spy):
    spy(lambda model: model.num_timesteps == 64 and model.save(f"{model.logger.dir}/rl_model_1_steps"))
    assert saved_steps(start(tmp_path, WATCHED, "n_timesteps: 256, save_freq: 64, keep_last: 1")) == [1, 256]


def test_the_best_model_is_a_whole_checkpoint_with_its_own_statistics(tmp_path):
    settings = "n_timesteps: 320, normalize: true, eval_freq: 64, eval_episodes: 3, batch_size: 32"
    run = start(tmp_path, settings, env="CartPole-v1")
    returns, best = column(run, "eval/mean_reward"), Checkpoint(run / "best_model.zip")
    assert best.state.steps == 64 * (1 + returns.index(max(returns))) < 320
    assert best.statistics()["count.observations."] == pytest.approx(best.state.steps + 2, abs=0.1)
    assert load_agent(run / "best_model.zip").steps == load_agent(run / "best_model.agent").steps == best.state.steps
    assert evaluate(run, duels=2)["episodes"] == 2
    train(resume=run, rollback="best", n_timesteps=best.state.steps + 32)
    assert saved_steps(run)[-2:] == [best.state.steps, best.state.steps + 32]


@pytest.mark.parametrize(("algo", "base"), [("ppo", SMALL), ("dqn", OFF_POLICY)])
def test_weights_that_have_gone_nan_replace_nothing(tmp_path, spy, algo, base):
    run = start(tmp_path, WATCHED, "save_freq: 64, keep_last: 1", base=base, algo=algo)
    spy(lambda model: model.num_timesteps >= 192 and next(model.policy.parameters()).data.fill_(torch.nan))
    with pytest.raises(TrainingError, match=r"gone NaN.*goes on from step 192"):
        train(resume=run, n_timesteps=1000)
    assert saved_steps(run) == [192]
    assert [load_agent(own).steps for own in (run, run / "Soccar1v1-v1.zip")] == [192, 128]


def test_a_full_disk_costs_one_checkpoint_and_not_the_run(tmp_path, monkeypatch):
    save = BaseAlgorithm.save

    def save_half(model, path):
        save(model, path)
        if model.num_timesteps == 64:
            os.truncate(path, 100)
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(BaseAlgorithm, "save", save_half)
    with pytest.warns(UserWarning, match="checkpoint at 64 steps could not be saved"):
        run = start(tmp_path, "save_freq: 64")
    assert (saved_steps(run), list(run.glob(".*.zip"))) == ([0, 128], [])


DYING = """
import os
from examples.quickstart_env import build_env

def build():
    env, steps = build_env(), []
    step = env.step
    env.step = lambda actions: os._exit(9) if len(steps) == 20 else steps.append(1) or step(actions)
    return env
"""


def test_a_worker_that_dies_leaves_a_checkpoint_and_an_agent(tmp_path):
    (tmp_path / "dying.py").write_text(DYING)
    with pytest.raises(WorkerError):
        start(tmp_path, "n_workers: 1", env=f"{tmp_path}/dying.py:build")
    run = tmp_path / "logs/ppo/dying-build_1"
    assert latest(run).state.steps == load_agent(run).steps == 80


def test_a_run_saves_when_it_is_told_to(tmp_path, spy, refusal):
    run, has_saved = tmp_path / "logs/ppo/Soccar1v1-v1_1", threading.Event()

    def ask():
        main(["train", "--save-now", str(run)])
        has_saved.set()

    def look(model):
        if model.num_timesteps == 64:
            threading.Thread(target=ask).start()
        if has_saved.is_set():
            signal.raise_signal(signal.SIGTERM)

    spy(look)
    start(tmp_path, WATCHED, "n_timesteps: endless")
    first, asked, last = saved_steps(run)
    assert first < 64 <= asked < last
    assert "no process is training" in refusal("--save-now", run)


def train_until_killed(arguments):
    train(**arguments, verbose=0)


def suspend_in_a_save(process, run):
    running = psutil.Process(process.pid)
    while True:
        assert process.is_alive()
        if any(run.glob(".*.partial.zip")):
            running.suspend()
            while sys.platform != "win32" and running.status() != psutil.STATUS_STOPPED:
                time.sleep(0.001)
            if any(run.glob(".*.partial.zip")):
                return
            running.resume()


def test_kills_each_leave_a_run_that_resumes(tmp_path):
    """It saves at every second step. Every fourth kill waits for the middle of a save."""
    rng = random.Random(0)
    if sys.platform == "win32":  # where each process must import torch anew
        context, n_kills = multiprocessing.get_context("spawn"), 4
    else:
        context, n_kills = multiprocessing.get_context("forkserver"), 20
        forkserver._forkserver._stop()  # One that SubprocVecEnv has started would import nothing ahead.
        context.set_forkserver_preload([__name__, "rlgym_sb3.training.launch", "torch._dynamo"])
    settings = "n_timesteps: endless, n_steps: 4, batch_size: 12, save_freq: 6, keep_last: 2, milestone_freq: 30"
    conf_file = write(tmp_path, settings, "normalize: true, opponents: {past: 0.5}, snapshot_freq: 24, pool_size: 2")
    run, arguments = tmp_path / "ppo/Soccar1v1-v1_1", {"conf_file": conf_file, "log_folder": tmp_path}
    reached, in_a_save = [0], 0
    for kill in range(n_kills):
        process = context.Process(target=train_until_killed, args=(arguments,))
        process.start()
        # Every fourth comes as the process is taking over the run, and the others once it has got further.
        commands, count = run / "Soccar1v1-v1/command.txt", kill + 1
        while (
            not commands.exists()
            or commands.read_text().count("\n") < count
            or (kill % 4 and saved_steps(run)[-1:] <= reached[-1:])
        ):
            assert process.is_alive()
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.2 if kill % 4 else 0.02))
        if kill % 4 == 1:
            suspend_in_a_save(process, run)
        process.kill()
        process.join()
        in_a_save += any(run.glob(".*.partial.zip"))
        for file in run.rglob("rl_model_*.zip"):
            assert Checkpoint(file).state.steps == int(file.name.split("_")[2])
        reached.append(max(saved_steps(run), default=0))
        arguments = {"resume": run}
    assert reached == sorted(reached)
    assert in_a_save >= n_kills // 4
    train(resume=run, n_timesteps=reached[-1] + 12)
    assert PPO.load(run / "Soccar1v1-v1.zip").num_timesteps == reached[-1] + 12
    steps = column(run, "time/total_timesteps")
    assert steps == sorted(steps)
    assert not list(run.rglob("*partial*"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_log_that_cannot_be_written_catches_up(tmp_path, spy):
    log = tmp_path / "logs/ppo/Soccar1v1-v1_1/progress.csv"

    def look(model):
        if model.num_timesteps == 192:
            log.rename(tmp_path / "kept.csv")
            log.symlink_to("/dev/full")
        if model.num_timesteps == 320:
            (tmp_path / "kept.csv").replace(log)

    spy(look)
    with pytest.warns(UserWarning, match="No space left"):
        run = start(tmp_path, WATCHED, "n_timesteps: 384")
    assert len(column(run, "game/touches_per_minute")) == 6


@pytest.mark.parametrize("is_prioritised", [False, True])
def test_a_replay_buffer_with_a_nan_is_never_saved(tmp_path, spy, is_prioritised):
    spy(lambda model: model.num_timesteps == 72 and model.replay_buffer.rewards[:18].fill(torch.nan))
    with pytest.raises(TrainingError, match="goes on from step 64"):
        start(
            tmp_path,
            WATCHED,
            "save_freq: 64, save_replay_buffer: true",
            base=OFF_POLICY,
            algo="dqn",
            prioritized_replay=is_prioritised,
        )
    assert saved_steps(tmp_path / "logs/dqn/Soccar1v1-v1_1") == [0, 64]
