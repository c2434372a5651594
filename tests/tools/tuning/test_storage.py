import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
from contextlib import suppress
from pathlib import Path

import optuna
import pytest
import sqlalchemy

from rlgym_sb3.__main__ import main
from rlgym_sb3.common.credentials import masked
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.tuning import storage as storage_module
from rlgym_sb3.tools.tuning.storage import Address, open_storage
from rlgym_sb3.tools.tuning.study import TrialStore
from rlgym_sb3.tools.tuning.tuner import Tuner
from rlgym_sb3.train import train
from tests import signals
from tests.tools.tuning.envs import DIAL
from tests.tools.tuning.studies import (
    NAME,
    flags,
    has_ended,
    held_jobs,
    opened,
    states,
    study,
    table,
    trials,
    tuner,
    wait_for,
)
from tests.training.runs import latest

FORMAT_1 = Path(__file__).with_name("format_1.log")
HELD = {"env_kwargs.hold": ["later"]}
"""Every trial but that of the current settings waits while there is a file called later."""


@pytest.fixture
def postgresql():
    """The URL of a new database."""
    if not (server := os.environ.get("RLGYM_SB3_TEST_POSTGRESQL")):
        pytest.skip("needs a PostgreSQL server: source .ci/postgresql")
    url, name = sqlalchemy.make_url(server), f"test_{uuid.uuid4().hex}"
    engine = sqlalchemy.create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"create database {name}")
        yield url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"drop database {name} with (force)")
    engine.dispose()


def test_a_study_that_is_resumed_draws_what_an_unbroken_one_does_up_to_its_total(tmp_path):
    common = {"n_startup_trials": 2, "max_total_trials": 4}
    study(tmp_path, study_name="whole", **common)
    for seed in (0, None, None):
        study(tmp_path, n_trials=3, seed=seed, storage=tmp_path / "journal.log", **common)
    whole, resumed = trials(tmp_path, "whole"), trials(tmp_path, storage=tmp_path / "journal.log")
    assert [(trial.params, trial.user_attrs["seed"]) for trial in resumed] == [
        (trial.params, trial.user_attrs["seed"]) for trial in whole
    ]
    assert len({trial.value for trial in whole}) == 4


def test_a_name_is_not_reused_for_trials_that_cannot_be_compared(tmp_path):
    study(tmp_path, n_trials=1)
    others = {
        "env: Dial-v0 -> CartPole-v1": {
            "env": "CartPole-v1",
            "settings": {"env_kwargs": {}},
            "space": {"gamma": [0.9]},
        },
        "objective: mean_reward -> train/loss": {"objective": "train/loss"},
        "minimize: False -> True": {"minimize": True},
        "budget: 32.0 -> 64.0": {"n_timesteps": 64},
        "settings.gamma: 0.99 -> 0.9": {"gamma": 0.9},
        "settings.n_steps: 16 -> None": {"rollout_steps": 32},
        "search space.env_kwargs.pay": {"space": {"env_kwargs.pay": [1, 2]}},
    }
    for message, arguments in others.items():
        with pytest.raises(UsageError, match=f"{message}.*another --study-name"):
            study(tmp_path, study_name=NAME, **arguments)
    study(tmp_path, n_trials=1, num_threads=1)
    assert states(tmp_path) == ["COMPLETE"] * 2


def test_another_programs_study_and_a_file_that_is_no_storage_are_left_alone(tmp_path):
    with open_storage(Address.read(None, tmp_path / "logs")) as store:
        optuna.create_study(storage=store.trials, study_name=NAME, direction="maximize").ask()
    with pytest.raises(UsageError, match="not one that tune has made"):
        study(tmp_path)
    assert states(tmp_path) == ["RUNNING"]
    for name, text in (("notes.db", "notes\n" * 100), ("notes.log", "notes\n" * 100), ("line.log", '{"a": 1}')):
        (tmp_path / name).write_text(text)
        with pytest.raises(UsageError, match=f"cannot open the storage .*{name}"):
            study(tmp_path, storage=tmp_path / name)
        assert (tmp_path / name).read_text() == text


def test_a_study_of_format_1_goes_on_and_a_newer_one_is_refused(tmp_path, monkeypatch):
    def noting_the_start(tuner, *arguments):
        settings = arguments[1].plan(arguments[1].entry_with({}), 0).settings
        starts.append((settings.eval_start, settings.precision))
        make_tuner(tuner, *arguments)

    starts, make_tuner = [], Tuner.__init__
    monkeypatch.setattr(Tuner, "__init__", noting_the_start)
    storage = shutil.copy(FORMAT_1, tmp_path)
    arguments = {"settings": {"env_kwargs": {"pay": 0.5}}, "storage": storage, "n_seeds": 1, "n_best": 1}
    report = study(tmp_path, max_total_trials=3, **arguments)
    assert [row["state"] for row in table(report, "history")] == ["complete"] * 3
    assert set(starts) == {("shifted", "float32")}  # as its earlier trials had
    with pytest.raises(UsageError, match="duels begin from shifted starts"):
        study(tmp_path, eval_start="open", **arguments)
    run = train(env=DIAL, trial_id=1, storage=storage, log_folder=tmp_path)
    assert (
        latest(run).state.settings["env_kwargs"]["pay"] == float(table(report, "history")[1]["env_kwargs.pay"]) != 0.5
    )

    with opened(tmp_path, storage=storage) as stored:
        stored.set_user_attr("rlgym_sb3", {"format_version": 6})
    with pytest.raises(UsageError, match="has format_version 6, and this release reads 5"):
        study(tmp_path, **arguments)
    with pytest.raises(UsageError, match="has format_version 6"):
        train(env=DIAL, trial_id=1, storage=storage, log_folder=tmp_path)


def test_ctrl_c_keeps_the_finished_trials_and_ends_the_jobs(tmp_path, monkeypatch, capsys):
    (tmp_path / "later").touch()
    cores = {}

    def interrupt():
        wait_for(lambda: len(held_jobs(tmp_path)) == 2)
        for job in held_jobs(tmp_path):
            cores[job] = os.sched_getaffinity(job) if sys.platform == "linux" else set()
        signals.send(os.getpid(), signal.SIGINT)

    def end_as_the_jobs_report(trial_store, trial, state, *rest, end=TrialStore.end):
        if state == optuna.trial.TrialState.FAIL:
            (tmp_path / "later").unlink(missing_ok=True)
            time.sleep(0.5)
        end(trial_store, trial, state, *rest)

    monkeypatch.setattr(TrialStore, "end", end_as_the_jobs_report)
    threading.Thread(target=interrupt, daemon=True).start()
    main(["tune", *flags(tmp_path, HELD), "--n-jobs", "2"])
    assert "trains 50 more trials" in capsys.readouterr().out
    assert [has_ended(job) for job in cores] == [True, True]
    assert len(set.union(*cores.values())) == 1 or not set.intersection(*cores.values())
    rows = table(tmp_path / "logs" / "studies" / NAME, "history")
    assert [(row["state"], row["cause"]) for row in rows] == [
        ("complete", ""),
        *[("fail", "its tuner was stopped")] * 2,
    ]


def test_a_killed_tuners_job_ends_and_its_trial_fails_but_a_live_ones_is_left(tmp_path):
    (tmp_path / "hold").touch()
    with tuner(*flags(tmp_path)) as process:
        [job] = wait_for(lambda: held_jobs(tmp_path), process)
        study(tmp_path, n_trials=0)
        assert states(tmp_path) == ["RUNNING"]
    wait_for(lambda: has_ended(job))
    (tmp_path / "hold").unlink()
    study(tmp_path, n_trials=1)
    killed, again = trials(tmp_path)
    assert (killed.state.name, killed.user_attrs["cause"]) == ("FAIL", "its tuner was killed")
    assert again.params == {"env_kwargs.pay": 0.5}


def test_two_tuners_share_a_postgresql_study_within_its_total(tmp_path, postgresql, monkeypatch, capsys):
    password = sqlalchemy.make_url(postgresql).password
    arguments = [*flags(tmp_path), "--storage", postgresql, "--max-total-trials", 9, "--n-best", 1, "--n-seeds", 2]
    (tmp_path / "hold").touch()
    with tuner(*arguments) as other:

        def let_both_go():
            wait_for(lambda: len(held_jobs(tmp_path)) == 2 or other.poll() is not None)
            (tmp_path / "hold").unlink()

        threading.Thread(target=let_both_go, daemon=True).start()
        main(["tune", *map(str, arguments)])
        said = [other.communicate()[0], "".join(capsys.readouterr())]
    assert other.returncode == 0, said
    searched = trials(tmp_path, storage=postgresql)
    assert [trial.state.name for trial in searched] == ["COMPLETE"] * 9
    assert len({trial.value for trial in searched}) == 9
    assert states(tmp_path, name=f"{NAME} (confirmation)", storage=postgresql) == ["COMPLETE"] * 4
    assert all("on 2 fresh seeds" in output for output in said)

    monkeypatch.setattr(sys, "orig_argv", ["rlgym-sb3", "train", f"--storage={postgresql}"])
    train(env=DIAL, trial_id=3, storage=postgresql, log_folder=tmp_path)
    files = [file.read_bytes().decode(errors="ignore") for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(password in text for text in (*said, *files, str(searched)))
    assert any("--storage=postgresql://" in text for text in files)
    with pytest.raises(UsageError, match="password authentication failed") as raised:
        study(tmp_path, storage=postgresql.replace(password, "hunter2"))
    assert "hunter2" not in str(raised.value)


def test_postgresql_frees_the_trial_of_a_tuner_that_has_gone(tmp_path, postgresql):
    study(tmp_path, n_trials=1, storage=postgresql)
    with open_storage(Address.read(postgresql, tmp_path)) as other:
        TrialStore(other, optuna.load_study(study_name=NAME, storage=other.trials)).begin()
        study(tmp_path, n_trials=1, storage=postgresql)
        assert states(tmp_path, storage=postgresql) == ["COMPLETE", "RUNNING", "COMPLETE"]
    wait_for(lambda: table(study(tmp_path, n_trials=0, storage=postgresql), "history")[1]["state"] == "fail")


@pytest.mark.parametrize(
    "arguments",
    [
        ["--storge", "postgresql://me:hunter2@127.0.0.1/db"],
        ["--storage", "mysql://me:hunter2@127.0.0.1/db"],
        ["--storage", "postgresql://me:a@hunter2@127.0.0.1/db"],
        ["--storage", "postgresql://me:hunter2/db"],
        ["--storage", "postgresql:/me:hunter2@127.0.0.1/db"],
        ["--storage", "host=127.0.0.1 password=hunter2"],
    ],
)
def test_a_mistaken_url_is_refused_without_its_password(refused, arguments):
    assert "hunter2" not in refused("tune", "--algo", "none", *arguments)
    assert "--stor" in refused("tune", "--algo", "none", *arguments)


def test_an_address_is_shown_without_its_password(tmp_path):
    for url in ("postgresql://me:hunter2@127.0.0.1/db", "postgres://me@127.0.0.1/db?password=hunter2"):
        assert str(Address.read(url, tmp_path)) == "postgresql+psycopg://me@127.0.0.1/db"
        assert "hunter2" not in masked(url)


def test_a_missing_driver_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(storage_module, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r'pip install "rlgym-sb3\[postgresql\]"'):
        Address.read("postgresql://127.0.0.1/db", tmp_path)


def test_optuna_dashboard_opens_the_study_by_the_command_that_is_printed(tmp_path, capsys):
    study(tmp_path, n_trials=2)
    program, storage = shlex.split(capsys.readouterr().out.partition("To watch it: ")[2].splitlines()[0])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def fetch(path):
        with (
            suppress(OSError),
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{port}/api/{path}"
            ) as answer,
        ):
            return json.load(answer)

    command = [Path(sys.executable).with_name(program), storage, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            listed = wait_for(lambda: fetch("studies"), server)["study_summaries"]
            [number] = (item["study_id"] for item in listed if item["study_name"] == NAME)
            assert [trial["values"] for trial in fetch(f"studies/{number}")["trials"]] == [
                trial.values for trial in trials(tmp_path)
            ]
        finally:
            server.kill()
