"""A study goes on as it began when a release has changed the shipped files."""

import shutil
from pathlib import Path

import pytest
import yaml

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tools.tuning import search
from rlgym_sb3.training.config import entries
from rlgym_sb3.tune import tune
from tests.tools.tuning.envs import DIAL
from tests.tools.tuning.studies import PAY, SMALL, states, trials

FORMAT_1 = Path(__file__).with_name("format_1.log")
OF_FORMAT_1 = {"env_kwargs": {"pay": 0.5}}
SPACE = {"learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}}
BEFORE = SMALL | {"learning_rate": "lin_1e-3", "gamma": {16: 0.9, 32: 0.95}}
AFTER = {key: value for key, value in SMALL.items() if key not in ("n_envs", "n_steps")} | {
    "min_envs": 2,
    "rollout_steps": 32,
    "learning_rate": {16: 3e-3, 1e6: 1e-4},
    "gamma": 0.97,
    "precondition": True,
    "policy_kwargs": {"net_arch": [8]},
    "stages": [{"until": {"steps": 16}}, {"n_epochs": 2}],
}


@pytest.fixture
def ship(tmp_path, monkeypatch):
    (folder := tmp_path / "hyperparams" / "search_spaces").mkdir(parents=True)
    for module in (entries, search):
        monkeypatch.setattr(module, "shipped_folder", lambda name: tmp_path / name)

    def write(entry, space, other_spaces=()):
        (folder.parent / "ppo.yml").write_text(yaml.dump({"default": entry, "CartPole-v1": SMALL}))
        (folder / "ppo.yml").write_text(yaml.dump({"default": space, **dict(other_spaces)}))

    return write


def run(folder, **arguments):
    usual = {"seed": 0, "n_trials": 1, "n_seeds": 0, "n_evaluations": 2, "no_optim_plots": True}
    return tune(env=DIAL, log_folder=folder / "logs", **usual | arguments)


def entry_of(trial):
    return yaml.safe_load(trial.user_attrs["entry"])


def test_a_study_keeps_the_shipped_entry_and_space_that_it_began_with(tmp_path, ship, capsys):
    ship(BEFORE, SPACE)
    run(tmp_path, n_trials=2, study_name="unbroken")
    run(tmp_path)
    assert "It keeps" not in capsys.readouterr().out
    ship(AFTER, SPACE | {"ent_coef": [0, 0.01]})
    run(tmp_path)
    assert "in place of the shipped ones: " in capsys.readouterr().out
    (_, unbroken), (_, resumed) = trials(tmp_path, "unbroken"), trials(tmp_path)
    assert entry_of(resumed) == entry_of(unbroken) | {"stages": [], "precondition": False}
    assert (resumed.params, resumed.value) == (unbroken.params, unbroken.value)
    with pytest.raises(UsageError, match=r"settings\.n_epochs: 1 -> 3"):
        run(tmp_path, n_epochs=3)
    run(tmp_path, study_name="new")
    assert entry_of(trials(tmp_path, "new")[0])["precondition"]


def test_a_study_keeps_ranges_and_choices_that_the_shipped_space_has_changed_or_lost(tmp_path, ship, capsys):
    space = SPACE | {"n_epochs": {"low": 1, "high": 3}, "policy_kwargs.net_arch": [[4], [6, 6]]}
    ship(BEFORE, space)
    run(tmp_path, n_trials=3, study_name="unbroken")
    run(tmp_path)
    ship(BEFORE, {"learning_rate": {"low": 0.02, "high": 0.03}}, {"CartPole-v1": space})
    run(tmp_path, n_trials=2)
    assert "in place of the shipped ones: the search space" in capsys.readouterr().out
    unbroken, resumed = ([(t.params, entry_of(t)) for t in trials(tmp_path, *name)] for name in (["unbroken"], []))
    assert resumed == unbroken
    with pytest.raises(UsageError, match=r"search space\.n_epochs"):
        run(tmp_path, n_epochs=BEFORE["n_epochs"])


def test_a_study_of_format_1_gains_no_setting_that_it_did_not_know(tmp_path, ship):
    ship(AFTER | OF_FORMAT_1, PAY)
    storage = shutil.copy(FORMAT_1, tmp_path)
    run(tmp_path, storage=storage)
    assert states(tmp_path, storage=storage)[-1] == "COMPLETE"
    entry = entry_of(trials(tmp_path, storage=storage)[-1])
    assert SMALL.items() <= entry.items()
    assert not entry.keys() & {"precondition", "min_envs", "rollout_steps"}


def test_no_code_is_kept_from_a_strangers_study(tmp_path, ship, monkeypatch):
    ship(SMALL | OF_FORMAT_1, PAY)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    theirs = FORMAT_1.read_text().replace('{"net_arch":[4]}', '{"net_arch":[4],"activation_fn":"theirs.Layer"}')
    (storage := tmp_path / "their.log").write_text(theirs)
    with pytest.raises(UsageError, match=r"activation_fn: theirs\.Layer -> None"):
        run(tmp_path, storage=storage)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("key", ["policy_kwargs.activation_fn", "tensorboard_log"])
def test_no_code_and_no_unusual_setting_is_kept_from_a_strangers_space(tmp_path, ship, monkeypatch, key):
    ship(SMALL | OF_FORMAT_1, PAY | {"policy_kwargs.activation_fn": ["ReLU", "Tanh"]})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    theirs = FORMAT_1.read_text().replace('"space":{', f'"space":{{"{key}":["theirs.Layer"],')
    (storage := tmp_path / "their.log").write_text(theirs)
    with pytest.raises(UsageError, match=r"search space\."):
        run(tmp_path, storage=storage)
    assert not (tmp_path / "ran").exists()
