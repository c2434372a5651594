"""Real worker processes that die, stick, or lose their parent."""

import _thread
import gc
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

from rlgym_sb3 import RLGymVecEnv, WorkerError
from rlgym_sb3.batch.workers import processes
from tests.playing import record
from tests.toys import at_time, noisy_env, walk_env

on_unix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork or Unix signals")


def children(process=None):
    return (process or psutil.Process()).children(recursive=True)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def on_first_step(action):
    return partial(walk_env, observe=at_time(1, "a", action))


def hang():
    time.sleep(1000)


def reset_env(make, factories, **settings):
    env = make(factories, n_workers=2, **settings)
    env.reset()
    return env


def test_a_worker_killed_while_idle_is_an_error_and_ends_the_rest(make):
    env = reset_env(make, [walk_env] * 4)
    victim = children()[-1]
    victim.kill()
    for _ in range(2):
        with pytest.raises(WorkerError, match=r"Worker \d \(process \d+, matches \d to \d\) (was killed|died)"):
            env.step([0] * 8)
    assert not children()


@pytest.mark.parametrize("crash", [partial(os._exit, 3), os.abort], ids=["exit", "abort"])
def test_a_crash_names_the_match_even_while_another_worker_is_stuck(make, crash):
    env = reset_env(make, [on_first_step(hang), walk_env, on_first_step(crash), walk_env], timeout=None)
    with pytest.raises(WorkerError, match=r"Worker 1 .* while running match 2\."):
        env.step([0] * 8)
    assert not children()


@on_unix
def test_a_crash_is_seen_though_a_forked_child_holds_the_pipes(make, tmp_path):
    def fork_and_die():
        if pid := os.fork():
            (tmp_path / "pid").write_text(str(pid))
            os._exit(3)
        hang()

    env = reset_env(make, [on_first_step(fork_and_die)], timeout=None)
    try:
        with pytest.raises(WorkerError, match="died with exit code 3"):
            env.step([0, 0])
    finally:
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)


def test_a_stuck_worker_is_an_error_after_the_timeout(make):
    env = reset_env(make, [walk_env, walk_env, on_first_step(hang)], timeout=1)
    with pytest.raises(WorkerError, match="timeout of 1 s while running match 2"):
        env.step([0] * 6)
    assert not children()


def test_a_factory_that_dies_or_sticks_is_an_error(monkeypatch):
    with pytest.raises(WorkerError, match="exit code 5"):
        RLGymVecEnv([walk_env, partial(os._exit, 5)])
    monkeypatch.setattr(processes, "_LEAST_SECONDS_TO_START", 1)
    with pytest.raises(WorkerError, match="timeout of 1 s"):
        RLGymVecEnv(hang, 1, timeout=0.5)
    assert not children()


def test_an_interrupted_step_can_be_followed_by_another(make):
    def slowly(agent, state):
        time.sleep(0.5 if state.time == 1 else 0)
        return [state.positions[agent], state.time]

    env = reset_env(make, [partial(walk_env, observe=slowly)])
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        env.step([1, 1])
    np.testing.assert_array_equal(env.step([2, 2])[0], [[3, 2], [103, 2]])


def test_closing_closes_each_env_and_does_not_wait_for_a_stuck_one(make, tmp_path, capfd):
    closing = [partial(walk_env, on_close=(tmp_path / name).touch) for name in ("first", "second")]
    env = reset_env(make, [on_first_step(hang), walk_env, partial(walk_env, on_close=lambda: 1 / 0), *closing])
    env.step_async([0] * 10)
    env.close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "second"]
    assert "ZeroDivisionError" in capfd.readouterr().err
    assert not children()


def test_open_envs_share_nothing(make):
    expected = record(make(noisy_env, 3, n_workers=0, seed=1), 10)
    first, second, third = (make(noisy_env, 3, n_workers=2, seed=seed) for seed in (0, 1, 2))
    first.reset()
    third.reset()
    third.step_async([0] * 6)
    first.close()
    np.testing.assert_array_equal(record(second, 10), expected)
    assert third.step_wait()[0][0, 1] in (0, 1)


@pytest.mark.parametrize("source", [walk_env, "Soccar1v1-v0"])
@pytest.mark.parametrize("is_closed", [True, False], ids=["closed", "dropped"])
def test_nothing_is_left_behind(source, is_closed):
    def holdings():
        process = psutil.Process()
        handles = process.num_handles() if sys.platform == "win32" else process.num_fds()
        segments = Path("/proc/self/maps").read_text().count("memfd:rlgym") if sys.platform == "linux" else 0
        return np.array([handles, process.num_threads(), len(children()), segments])

    def use():
        env = RLGymVecEnv(source, 2, n_workers=2)
        record(env, 2)
        return env.close() or env if is_closed else None

    use()
    gc.collect()
    before = holdings()
    kept = [use() for _ in range(3)]
    gc.collect()
    assert eventually(lambda: (holdings() <= before).all()), (holdings(), before, kept)


PARENT = """
    import os, re, sys, time
    from rlgym_sb3 import RLGymVecEnv
    from tests.toys import at_time, walk_env

    def hold_the_gil_for_ever():
        print("stuck", flush=True)
        re.match("(a*)*b", "a" * 100)

    env = RLGymVecEnv([walk_env, lambda: walk_env(observe=at_time(1, "a", hold_the_gil_for_ever))], n_workers=2)
    env.reset()
    if "fork" in sys.argv and not os.fork():
        time.sleep(60)
    env.step([0] * 4)
    """


@pytest.mark.parametrize(
    "ending", ["kill", pytest.param("terminate", marks=on_unix), pytest.param("fork", marks=on_unix)]
)
def test_workers_do_not_outlive_their_parent(tmp_path, ending):
    shared_before = set(Path("/dev/shm").glob("*"))
    temporary = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(tmp_path))
    environment = {**os.environ, **temporary, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", textwrap.dedent(PARENT), ending]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as parent:
        assert parent.stdout.readline() == "stuck\n"
        family = children(psutil.Process(parent.pid))
        workers = [process for process in family if "workers.serve" in " ".join(process.cmdline())]
        try:
            assert len(workers) >= 2
            parent.terminate() if ending == "terminate" else parent.kill()
            assert eventually(lambda: not any(map(is_alive, workers)))
        finally:
            for process in filter(is_alive, family):
                process.kill()
    assert set(Path("/dev/shm").glob("*")) <= shared_before
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_fallback_segment_works_where_there_is_no_memfd(make, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    expected = record(make(noisy_env, 2, n_workers=0, seed=1), 10)
    np.testing.assert_array_equal(record(make(noisy_env, 2, n_workers=2, seed=1), 10), expected)
