import os
import signal
import subprocess
import sys

import psutil
import pytest
from stable_baselines3 import PPO

from rlgym_sb3.common.interrupts import Abandoned, abandonable
from rlgym_sb3.common.processes import HANG_UP
from rlgym_sb3.training.stopping import StopOnSignal


@pytest.fixture
def on_hang_up():
    previous = signal.getsignal(HANG_UP)
    yield lambda handler: signal.signal(HANG_UP, handler)
    signal.signal(HANG_UP, previous)


@pytest.mark.parametrize(("handler", "stops"), [(signal.SIG_DFL, True), (signal.SIG_IGN, False)], ids=["", "nohup"])
def test_hang_ups_ask_for_a_stop_unless_they_are_ignored(on_hang_up, handler, stops):
    on_hang_up(handler)
    with StopOnSignal() as stop:
        signal.raise_signal(HANG_UP)
        signal.raise_signal(HANG_UP)
    assert (stop.requested, stop.may_interrupt, signal.getsignal(HANG_UP)) == (stops, True, handler)


def test_a_stop_that_another_rank_asks_for_abandons_work_until_the_training_ends():
    with StopOnSignal() as stop:
        stop.requested = True
        with pytest.raises(Abandoned), abandonable():
            pass
    with abandonable():
        assert stop.requested


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_that_closes_saves_the_run(tmp_path, on_hang_up):
    on_hang_up(signal.SIG_DFL)
    (tmp_path / "ppo.yml").write_text("default: {n_timesteps: 1e9, n_envs: 2, n_steps: 16, n_epochs: 1}")
    arguments = ["--env", "tests.toys:walk_env", "-f", tmp_path, "-conf", tmp_path / "ppo.yml"]
    window, terminal = os.openpty()
    training = subprocess.Popen([sys.executable, "-m", "rlgym_sb3.train", *arguments], stdout=terminal, stderr=terminal)
    try:
        os.close(terminal)
        with os.fdopen(window, "rb") as screen:
            next(line for line in screen if b"collected" in line)
            workers = psutil.Process(training.pid).children()
        for pid in [training.pid, *(worker.pid for worker in workers)]:
            os.kill(pid, signal.SIGHUP)
        assert training.wait(60) == 0
    finally:
        training.kill()
    [model_file] = tmp_path.glob("ppo/*/tests*.zip")
    assert PPO.load(model_file).num_timesteps >= 64
    assert not any(worker.is_running() for worker in workers)
