"""A study loses nothing, leaks nothing and runs nothing of a stranger's."""

import json
import shutil
from pathlib import Path

import optuna
import pytest
import yaml
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from stable_baselines3.common.callbacks import BaseCallback

from rlgym_sb3.common.errors import TrainingError, UntrustedCodeError, UsageError
from rlgym_sb3.common.trust import require_trust
from rlgym_sb3.tools.tuning.study import TrialStore
from rlgym_sb3.train import train
from tests.full_disk import room_for
from tests.tools.tuning.envs import DIAL
from tests.tools.tuning.studies import NAME, PAY, states, study, table, trials

FORMAT_1 = Path(__file__).with_name("format_1.log")
AS_FORMAT_1 = {"settings": {"env_kwargs": {"pay": 0.5}}}


@pytest.fixture
def move_to_another_machine(tmp_path_factory, monkeypatch):
    def move():
        for name in ("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
            monkeypatch.setenv(name, str(tmp_path_factory.mktemp("data")))

    return move


def as_optuna_reads(journal):
    return optuna.load_study(study_name=NAME, storage=JournalStorage(JournalFileBackend(str(journal)))).trials


def printed_config(capsys, **arguments):
    capsys.readouterr()
    train(print_config=True, **arguments)
    return yaml.safe_load(capsys.readouterr().out)["Dial-v0"]


@pytest.mark.parametrize("name", ["journal.log", "study.db"])
def test_a_full_disk_stops_the_tuner_cleanly_and_the_study_goes_on(tmp_path, monkeypatch, name):
    storage = tmp_path / name

    def end_on_a_full_disk(trial_store, trial, *rest, end=TrialStore.end):
        if trial.number == 0:
            return end(trial_store, trial, *rest)
        with room_for(storage.stat().st_size + 30 if name.endswith(".log") else 30):
            return end(trial_store, trial, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(TrialStore, "end", end_on_a_full_disk)
        with pytest.raises(TrainingError, match=r"has failed: .*The same command goes on"):
            study(tmp_path, n_trials=2, storage=storage)
    study(tmp_path, n_trials=1, storage=storage)
    assert states(tmp_path, storage=storage) == ["COMPLETE", "FAIL", "COMPLETE"]
    assert not list(tmp_path.glob("set_aside_*"))


@pytest.mark.parametrize("line", [0, 12, -1])
def test_a_journal_that_was_left_torn_opens_with_all_its_records(tmp_path, line):
    lines = FORMAT_1.read_bytes().splitlines(keepends=True)
    lines[line] = lines[line][:40] + lines[line]
    (storage := tmp_path / "journal.log").write_bytes(torn := b"".join(lines) + lines[3][:50])
    with pytest.warns(UserWarning, match="is mended"):
        assert trials(tmp_path, storage=storage) == as_optuna_reads(FORMAT_1)
    assert storage.read_bytes() == FORMAT_1.read_bytes()
    assert torn.startswith((tmp_path / "set_aside_1/journal.log").read_bytes())


def test_a_journal_goes_on_after_an_unfinished_line(tmp_path):
    (storage := tmp_path / "journal.log").write_bytes(FORMAT_1.read_bytes() + b'{"op_code":4,"wor')
    study(tmp_path, n_trials=1, storage=storage, **AS_FORMAT_1)
    assert len(as_optuna_reads(storage)) == len(as_optuna_reads(FORMAT_1)) + 1


def test_no_credential_is_stored_and_another_machine_shares_the_study(tmp_path, capsys, move_to_another_machine):
    space = {"env_kwargs.fault": ["tell"], "env_kwargs.hold": ["db://me:hunter3@host"]}
    arguments = {"storage": tmp_path / "journal.log", "hyperparams": {"env_kwargs.api_token": "hunter2"}}
    report = study(tmp_path, space, n_trials=2, **arguments)
    assert [row["cause"] for row in table(report, "history")] == ["", "RuntimeError: the server has refused ***"]
    again = {"trial_id": 1, "study_name": NAME, "env": DIAL, "storage": arguments["storage"]}
    assert printed_config(capsys, **again)["env_kwargs"]["fault"] == "tell"

    move_to_another_machine()
    study(tmp_path, space, n_trials=0, n_seeds=1, **arguments)
    assert states(tmp_path, name=f"{NAME} (confirmation)", storage=arguments["storage"]) == ["COMPLETE"]
    for file in (arguments["storage"], *report.iterdir()):
        assert b"hunter" not in file.read_bytes(), file
    with pytest.raises(UsageError, match=r"env_kwargs.api_token holds a credential.*Give it again"):
        train(**again | {"trial_id": 0})
    assert printed_config(capsys, **again | {"trial_id": 0}, hyperparams=arguments["hyperparams"])


def test_a_strangers_trial_runs_no_code_without_trust(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "their_package.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    theirs = FORMAT_1.read_text().replace('"entry":"', '"entry":"gym_packages: [their_package]\\n')
    (storage := tmp_path / "their.log").write_text(theirs)

    report = study(tmp_path, n_trials=0, n_seeds=2, n_best=1, storage=storage, **AS_FORMAT_1)
    assert "their_package" not in (report / "best.yml").read_text()
    again = {"trial_id": 1, "study_name": NAME, "storage": storage}
    with pytest.raises(UntrustedCodeError, match=f"would run {DIAL}, their_package"):
        train(**again)
    with pytest.raises(UntrustedCodeError, match="would run their_package"):
        train(**again, env=DIAL)
    assert not (tmp_path / "ran").exists()
    printed_config(capsys, **again, trust=True)
    assert (tmp_path / "ran").exists()
    printed_config(capsys, **again, env=DIAL, gym_packages=["their_package"])


def test_a_trial_is_the_users_own_until_it_is_changed_or_moved(tmp_path, capsys, move_to_another_machine):
    study(tmp_path, n_trials=1, storage=(storage := tmp_path / "journal.log"))
    again = {"trial_id": 0, "study_name": NAME}
    printed_config(capsys, **again, storage=storage)
    changed = tmp_path / "changed.log"
    changed.write_text(storage.read_text().replace(json.dumps(DIAL), '"their_package:Dial-v0"'))
    with pytest.raises(UntrustedCodeError, match="their_package"):
        train(**again, storage=changed)
    move_to_another_machine()
    with pytest.raises(UntrustedCodeError, match=DIAL):
        train(**again, storage=storage)


class NeedsTrust(BaseCallback):
    def _on_step(self):
        require_trust("an opponent brings code")
        return True


def test_trust_reaches_the_jobs_and_ends_with_its_command(tmp_path):
    arguments = {"settings": {"callback": f"{__name__}:NeedsTrust"}, "n_trials": 1}
    study(tmp_path, trust=True, **arguments)
    with pytest.raises(UsageError, match="an opponent brings code"):
        study(tmp_path, study_name="other", **arguments)


def test_a_report_keeps_the_users_edits_and_another_studys_result(tmp_path):
    report = study(tmp_path, n_trials=1)
    study(tmp_path, n_trials=1)
    assert not list(report.parent.glob("set_aside_*"))
    edits = {name: f"# mine\n{(report / name).read_text()}" for name in ("best.yml", "history.csv")}
    for name, text in edits.items():
        (report / name).write_text(text)
    study(tmp_path, n_trials=1)
    assert {file.name: file.read_text() for file in report.parent.glob(f"set_aside_1/{NAME}/*")} == edits
    assert len(table(report, "history")) == 3

    best = (report / "best.yml").read_text()
    study(tmp_path, PAY, n_trials=0, storage=shutil.copy(FORMAT_1, tmp_path), **AS_FORMAT_1)
    assert (report.parent / f"set_aside_2/{NAME}/best.yml").read_text() == best != (report / "best.yml").read_text()
