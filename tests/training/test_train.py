import signal
import subprocess
import sys

import numpy as np
import pytest
import yaml
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rlgym_sb3 import load_task
from rlgym_sb3.__main__ import main
from rlgym_sb3.tasks.registry import TASKS
from rlgym_sb3.train import train
from tests import signals
from tests.training.runs import column

SMALL = "default: {n_timesteps: 1e9, n_envs: 2, n_steps: 16, batch_size: 64, n_epochs: 1, normalize: true}"
USERS_FILE = """
from neighbour import LIMIT
from tests.toys import walk_env

def build():
    return walk_env(observe=lambda agent, state: {"place": state.positions[agent]})

def build_faulty():
    steps = []
    return walk_env(reward=lambda agent, state: steps.append(1) or 1 / (LIMIT - len(steps)))
"""


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.yml").write_text(SMALL)
    return tmp_path / "small.yml"


@pytest.fixture
def users_file(tmp_path):
    folder = tmp_path / "my [bold]bot"
    folder.mkdir()
    (folder / "neighbour.py").write_text("LIMIT = 100")
    (folder / "my_env.py").write_text(USERS_FILE)
    yield folder / "my_env.py"
    for name in ("neighbour", "my_env"):
        sys.modules.pop(name, None)


def test_the_default_command_trains_logs_and_saves(tmp_path, make, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")  # or its threads would spin while another test has a core
    command = [sys.executable, "-m", "rlgym_sb3.train", "--algo", "ppo", "-n", "6e4", "--seed", "5", "-f", tmp_path]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    for shown in ("collected", "overall", "touches", "goals", "100%"):
        assert shown in result.stdout

    run = tmp_path / "ppo" / "Soccar1v1-v1_1"
    env = make("Soccar1v1-v1", 3)
    model = MaskablePPO.load(run / "Soccar1v1-v1.zip", env)
    assert (model.num_timesteps, model.seed) == (65_536, 5)
    assert model.predict(env.reset())[0].shape == (6,)
    assert VecNormalize.load(run / "Soccar1v1-v1" / "vecnormalize.pkl", env).gamma == model.gamma

    facts = yaml.safe_load((run / "Soccar1v1-v1" / "run.yml").read_text())
    assert (facts["format_version"], facts["seed"], load_task(run / "Soccar1v1-v1" / "task.yml")) == (
        2,
        5,
        TASKS["Soccar1v1-v1"],
    )
    assert yaml.safe_load((run / "Soccar1v1-v1" / "config.yml").read_text())["n_timesteps"] == 60_000
    events = EventAccumulator(str(run)).Reload()
    for tag in (
        "time/collected_steps_per_second",
        "game/touches_per_minute",
        "game/goals_per_minute",
        "reward/face_ball",
    ):
        assert [event.step for event in events.Scalars(tag)] == list(range(16_384, 65_537, 16_384))
    [*_, overall], collected = (events.Scalars(f"time/{kind}_steps_per_second") for kind in ("overall", "collected"))
    assert 0 < overall.value < collected[-1].value
    assert len(events.Scalars("train/loss")) == 4


def test_the_shipped_settings_learn_to_reach_the_ball(tmp_path):
    """Only kickoffs and random starts, since a car that begins with the ball on its roof touches it by itself."""
    set_pieces = dict.fromkeys(("dribble", "aerial", "save", "wall"), 0)
    run = train(n_timesteps=250_000, eval_freq=0, seed=0, log_folder=tmp_path, start_weights=set_pieces)
    touches = column(run, "game/touches_per_minute")
    assert np.mean(touches[:5]) < 1.5
    assert np.mean(touches[-5:]) > 5


def test_a_seed_repeats_a_run(tmp_path, small):
    runs = [train(n_timesteps=200, seed=seed, log_folder=tmp_path, conf_file=small) for seed in (1, 1, 2)]
    assert [run.name for run in runs] == [f"Soccar1v1-v1_{number}" for number in (1, 2, 3)]
    first, again, other = (PPO.load(run / "Soccar1v1-v1.zip").policy.parameters_to_vector() for run in runs)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_unchanged_rlgym_env_trains(tmp_path, small):
    run = train(env="examples.quickstart_env:build_env", n_timesteps=128, log_folder=tmp_path, conf_file=small)
    assert run.name == "examples.quickstart_env-build_env_1"
    assert PPO.load(run / "examples.quickstart_env-build_env.zip").num_timesteps == 128
    assert column(run, "game/touches_per_minute") == [0, 0]


def test_a_file_with_another_game_trains(users_file, small, capsys):
    main(["train", "--env", f"{users_file}:build", "-n", "64", "-f", str(users_file.parent), "-conf", str(small)])
    output = capsys.readouterr().out
    assert str(users_file.parent / "ppo" / "my_env-build_1" / "my_env-build.zip") in output
    assert "touches a minute" not in output


def test_a_fault_in_the_env_saves_first(users_file, tmp_path, small, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["train", "--env", f"{users_file}:build_faulty", "-f", str(tmp_path), "-conf", str(small)])
    error = capsys.readouterr().err
    assert "match 0: the env raised ZeroDivisionError" in error
    assert str(users_file) in error
    assert PPO.load(tmp_path / "ppo" / "my_env-build_faulty_1" / "my_env-build_faulty.zip").num_timesteps == 196


@pytest.mark.parametrize(
    ("env", "number"), [("Soccar1v1-v1", signals.TERMINATE), ("examples/quickstart_env.py:build_env", signal.SIGINT)]
)
def test_a_signal_saves_and_leaves_nothing_running(tmp_path, small, env, number):
    command = [sys.executable, "-u", "-m", "rlgym_sb3.train", "--env", env, "-f", tmp_path, "-conf", small]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as training:
        next(line for line in training.stdout if "collected" in line)
        _, *workers = family = signals.interpreters(training.pid)
        for process in family:  # as a job scheduler does
            signals.send(process.pid, number)
        output, errors = training.communicate()
    assert (training.returncode, errors) == (0, "")
    assert "Saved" in output
    [model_file] = tmp_path.glob("ppo/*/[!r]*.zip")
    assert PPO.load(model_file).num_timesteps >= 64
    assert not any(worker.is_running() for worker in workers)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--algo", "pop"], "Did you mean 'ppo'?"),
        (["--env", "Soccar1v1"], "Did you mean 'Soccar1v1-v1'?"),
        (["--env", "examples/quickstart_env.py"], "name the function"),
        (["--env", "examples.quickstart_env:build"], "Did you mean 'build_env'?"),
        (["--env", "examples.quickstart_env:__name__"], "is not a function"),
        (["--env", "absent.py:build"], "there is no file"),
        (["--env", "absent.inner:build"], "there is no module 'absent.inner'"),
        (["--env", ":build"], "no module name"),
        (["-n", "0"], "1 or more"),
        (["-n", "1.5"], "not a whole number"),
        (["-n", "nan"], "not a whole number"),
        (["-n", "1e999999999"], "not a whole number"),
        (["--seed", "4294967296"], "the seed must be"),
        (["-conf", "absent.yml"], "absent.yml: No such file"),
        (["-f", __file__], "cannot make a run folder"),
    ],
)
def test_a_mistake_exits_with_status_2_and_leaves_no_run(tmp_path, capsys, arguments, message):
    with pytest.raises(SystemExit) as raised:
        main(["train", "-f", str(tmp_path), *arguments])
    assert raised.value.code == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("broken.py", "\nimport absent_module", "broken.py, line 2: ModuleNotFoundError"),
        ("typo.py", "def build(:", "SyntaxError"),
        ("random.py", "", "the name of another module"),
    ],
)
def test_a_file_that_cannot_be_imported_says_why(users_file, name, source, message):
    users_file.with_name(name).write_text(source)
    with pytest.raises(ValueError, match=message):
        train(env=f"{users_file.with_name(name)}:build")
