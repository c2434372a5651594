"""How a user's code gets into the workers, and what must not come with it."""

import linecache
import os
import subprocess
import sys
import textwrap
import threading
import types
import warnings

import numpy as np
import pytest
from stable_baselines3 import PPO

from rlgym_sb3 import MatchError, RLGymVecEnv
from rlgym_sb3.batch.workers.parcel import Parcel
from rlgym_sb3.errors import UsageError
from tests.toys import PerAgent, walk_env

LEARNER_MODULES = ("torch", "stable_baselines3", "pydantic")


def reporting_env():
    """Defined in a module that imports SB3, as a trainer's often is."""
    env = walk_env()
    env.report = lambda: ([name for name in LEARNER_MODULES if name in sys.modules], os.environ["OMP_NUM_THREADS"])
    return env


def test_workers_load_no_torch_though_the_factorys_module_does(make, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert PPO.__module__ in sys.modules
    env = make([reporting_env, lambda: reporting_env()], n_workers=2)
    env.reset()
    env.step([0] * 4)
    assert env.env_method("report") == [([], "1")] * 4


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    (tmp_path / "my_rules.py").write_text("START = 42\n")
    script = """
        import sys
        import torch
        import my_rules
        from rlgym_sb3 import RLGymVecEnv
        from tests.toys import walk_env

        print("script started")

        class Rules:
            def start(self, index, shared_info):
                return my_rules.START + ("torch" in sys.modules)

        env = RLGymVecEnv(lambda: walk_env(start=Rules().start), 2, n_workers=2)
        print(env.reset()[:, 0].tolist())
        """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, env=environment)
    assert (result.stdout.splitlines(), result.stderr) == (["script started", "[42.0, 42.0, 42.0, 42.0]"], "")


def test_a_notebook_function_runs_and_shows_its_lines_in_a_traceback(make, monkeypatch):
    source = "def build():\n    return walk_env(reward=lambda agent, state: START / (2 - state.time))\n"
    monkeypatch.setitem(linecache.cache, "<cell 7>", (len(source), None, source.splitlines(True), "<cell 7>"))
    cell = {"__name__": "__main__", "walk_env": walk_env, "START": 3.0}
    exec(compile(source, "<cell 7>", "exec"), cell)
    env = make(cell["build"], 1)
    env.reset()
    assert list(env.step([0, 0])[1]) == [3, 3]
    with pytest.raises(MatchError, match=r'File "<cell 7>", line 2, in <lambda>\n .* START / \(2 - state.time\)'):
        env.step([0, 0])


def test_matches_in_one_worker_do_not_share_a_closure(make):
    steps = []

    def count_steps(agent, state):
        steps.append(agent)
        return len(steps)

    env = make(lambda: walk_env(["solo"], reward=count_steps), 3, n_workers=1)
    env.reset()
    assert list(env.step([0] * 3)[1]) == [1, 1, 1]


def test_only_large_arrays_are_shared_between_a_parcels_copies():
    parcel = Parcel({"small": np.arange(10), "large": np.arange(1_000_000)})
    first, second = parcel.open(), parcel.open()
    assert not np.shares_memory(first["small"], second["small"])
    assert np.shares_memory(first["large"], second["large"])
    assert first["large"][-1] == 999_999


def test_a_match_cannot_write_into_a_large_array_that_others_share(make):
    bank = np.zeros(1_000_000)

    def build(copy):
        own = copy(bank)

        def count(agent, state):
            own[0] += 1
            return own[0]

        env = walk_env(["solo"], reward=count)
        env.bank = bank
        return env

    env = make(lambda: build(np.asarray), 2, n_workers=1)
    env.reset()
    with pytest.raises(MatchError, match=r"(?s)read-only.*1 MB or more.*\.copy\(\) it inside the factory"):
        env.step([0, 0])
    assert not np.any(env.get_attr("bank"))

    env = make(lambda: build(np.copy), 2, n_workers=1)
    env.reset()
    assert list(env.step([0, 0])[1]) == [1, 1]


def test_a_factory_that_a_worker_cannot_load_says_so(monkeypatch):
    module = types.ModuleType("only_in_the_parent")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    with pytest.raises(UsageError, match=r"match 0 could not be loaded .*only_in_the_parent.* n_workers=0") as raised:
        RLGymVecEnv(lambda: module and walk_env(), 1)
    assert "the env raised" not in str(raised.value)


def test_torch_in_a_worker_is_reported_once(make):
    def build():
        import torch

        return walk_env(reward=lambda agent, state: torch.ones(()).item())

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        make(walk_env, 1).reset()
        assert not caught
        make(build, 2, n_workers=2).reset()
    [warning] = caught
    assert "torch has been loaded in a worker" in str(warning.message)


def test_workers_see_the_parents_command_line(make, monkeypatch):
    def build():
        env = walk_env()
        env.arguments = sys.argv
        return env

    monkeypatch.setattr(sys, "argv", ["train.py", "--level", "two words", "", "-c"])
    assert make(build, 1).get_attr("arguments", 0) == [sys.argv]


def test_sharing_that_cannot_be_undone_is_reported(make):
    only_env, only_reward = walk_env(), PerAgent(lambda agent, state: 0)
    with pytest.raises(MatchError, match="match 1: its engine is also another match's"):
        RLGymVecEnv(lambda: only_env, 2, n_workers=0)

    def build():
        env = walk_env()
        env.reward_fn = only_reward
        return env

    with pytest.warns(UserWarning, match="share one reward_fn"):
        make(build, 2, n_workers=0)


def test_a_factory_that_cannot_travel_says_what_to_do():
    lock = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot pickle .*lock.* inside the factory, or pass n_workers=0"):
        RLGymVecEnv(lambda: lock and walk_env(), 1)


def test_an_ordinary_step_serialises_nothing(make):
    def build():
        env = walk_env()
        env.calls = []
        env.watch = lambda: sys.setprofile(lambda frame, event, arg: note(env.calls, frame, arg))
        return env

    def note(calls, frame, arg):
        calls.append(f"{frame.f_code.co_name} in {frame.f_globals['__name__']} {getattr(arg, '__module__', '')}")

    env = make(build, 1, metrics=lambda state, shared_info: {"time": state.time})
    env.reset()
    env.step([0, 0])
    env.env_method("watch")
    own_calls = []
    sys.setprofile(lambda frame, event, arg: note(own_calls, frame, arg))
    try:
        dones = [env.step([1, 2])[2][0] for _ in range(12)]
    finally:
        sys.setprofile(None)
    assert any(dones)
    assert not [call for call in own_calls if "pickle" in call]

    env.set_attr("watch", lambda: sys.setprofile(None))
    env.env_method("watch")
    calls = env.get_attr("calls", 0)[0]
    steps = [index for index, call in enumerate(calls) if call.startswith("step in rlgym_sb3.batch.workers.group")]
    assert any("pickle" in call for call in calls)
    assert not [call for call in calls[steps[0] : steps[-1]] if "pickle" in call]
