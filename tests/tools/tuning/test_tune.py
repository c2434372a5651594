import re
import shutil
import sys
from types import SimpleNamespace

import optuna
import pytest
import yaml
from matplotlib.image import imread
from optuna.distributions import IntDistribution

from rlgym_sb3.__main__ import main
from rlgym_sb3.common.errors import TrainingError, UsageError
from rlgym_sb3.tools.tuning import driver
from rlgym_sb3.tools.tuning.jobs import divide
from rlgym_sb3.tools.tuning.search import Search
from rlgym_sb3.tools.tuning.storage import Address, open_storage
from rlgym_sb3.tools.tuning.study import Study, StudyDefinition, find_study
from rlgym_sb3.train import train
from rlgym_sb3.training.config.entries import shipped_entries
from tests.tools.tuning.envs import DIAL, DOUBLE_DIAL
from tests.tools.tuning.studies import NAME, PAY, flags, has_ended, held_jobs, opened, states, study, table, trials
from tests.training.runs import column, latest


def settings_of(run):
    return latest(run).state.settings


def test_a_study_finds_confirms_and_reports_settings_that_train_takes(tmp_path):
    space = PAY | {"policy_kwargs.net_arch": [[4], [3, 3]]}
    report = study(tmp_path, space, n_trials=5, n_best=2, n_seeds=2, no_optim_plots=False)
    searched, confirmed = trials(tmp_path), trials(tmp_path, f"{NAME} (confirmation)")
    assert searched[0].params == {"env_kwargs.pay": 0.5, "policy_kwargs.net_arch": "[4]"}
    assert [trial.value for trial in searched] == pytest.approx(
        [trial.params["env_kwargs.pay"] for trial in searched], abs=1e-6
    )
    best, second = sorted(searched[1:], key=lambda trial: -trial.value)[:2]
    assert best.value > 0.5
    assert [trial.user_attrs["of_trial"] for trial in confirmed] == [0, best.number, second.number] * 2
    assert len({trial.user_attrs["seed"] for trial in (*searched, *confirmed)}) == 5 + 2

    comment = " ".join(re.findall("^# (.*)", (report / "best.yml").read_text(), re.MULTILINE))
    assert comment == (
        f"Study '{NAME}', 5 trials of 32 steps: trial {best.number}. Mean mean_reward on 2 fresh seeds: "
        f"{best.value:.4g}. The settings before it: 0.5."
    )
    run = train(env=DIAL, conf_file=report / "best.yml", log_folder=tmp_path)
    assert settings_of(run)["env_kwargs"]["pay"] == best.params["env_kwargs.pay"]

    assert table(report, "best")[0]["trial"] == str(best.number)
    assert [float(row["value"]) for row in table(report, "history")] == [trial.value for trial in searched]
    assert [row["steps"] for row in table(report, "curves")] == ["16", "32"] * 5
    assert table(report, "importances")[0]["setting"] == "env_kwargs.pay"
    assert len(table(report, "confirmation")) == 6
    assert all(imread(report / f"{name}.png").std() > 0.02 for name in ("best", "history", "importances", "curves"))


def test_a_trial_in_several_envs_is_judged_by_its_mean_and_pruned_in_any(tmp_path, refused):
    space, name = {"env_kwargs.pay": [0.1, 0.5, 0.8]}, f"{NAME}+DoubleDial-v0"
    both = {"env": [DIAL, DOUBLE_DIAL], "n_startup_trials": 1, "n_evaluations": 1}
    study(tmp_path, space, n_trials=1, **both)
    with opened(tmp_path, name) as stored:
        for pay in (0.1, 0.8):
            stored.enqueue_trial({"env_kwargs.pay": pay})
    report = study(tmp_path, space, n_trials=2, **both)
    current, weak, strong = table(report, "history")
    assert [float(strong[key]) for key in ("in Dial-v0", "in DoubleDial-v0", "value")] == pytest.approx([0.8, 1.6, 1.2])
    assert (current["steps"], weak["steps"], weak["state"], weak["in DoubleDial-v0"]) == ("64", "32", "pruned", "")
    assert yaml.safe_load((report / "best.yml").read_text())["default"]["env_kwargs"]["pay"] == 0.8
    with pytest.raises(UsageError, match="env: Dial-v0, DoubleDial-v0 -> Dial-v0"):
        study(tmp_path, space, study_name=name, n_evaluations=1)
    assert "TouchBall-v0 and Shoot-v0 have different settings" in refused("tune", "--env", "TouchBall-v0", "Shoot-v0")


def test_a_trial_gets_a_small_budget_unless_one_is_given_or_the_study_has_one(tmp_path, capsys):
    def budget(name, **arguments):
        study(tmp_path, settings={"n_timesteps": 3e8}, study_name=name, n_trials=0, **arguments)
        return re.search(r": (\S+) steps a trial", capsys.readouterr().out)[1]

    assert [budget("a"), budget("b", n_timesteps=3e8), budget("b")] == ["2,000,000", "300,000,000", "300,000,000"]


def test_the_report_has_current_values_that_lie_outside_the_space_and_whole_numbers(tmp_path):
    space = {"learning_rate": {"low": 1e-3, "high": 1e-2}, "n_epochs": [2e0], "policy_kwargs.net_arch": [[5]]}
    settings = {"learning_rate": {1e6: 0.5, 2e6: 0.0}, "save_freq": 1e6, "env_kwargs": {"pay": 1.0}}
    report = study(tmp_path, space, settings, n_trials=2, pruner="none")
    current, other = ([row[key] for key in space] for row in table(report, "history"))
    assert (current, other[1:]) == (['{"1000000": 0.5, "2000000": 0}', "1", "[4]"], ["2", "[5]"])
    text = (report / "best.yml").read_text()
    assert all(line in text for line in ("{1000000: 0.5, 2000000: 0}", "save_freq: 1000000\n", "{pay: 1.0}"))


def test_a_lucky_trial_does_not_win(tmp_path):
    space = {"env_kwargs.luck": [9], "env_kwargs.pay": [0.1]}
    report = study(tmp_path, space, n_trials=2)
    assert "trial 1, not confirmed" in (report / "best.yml").read_text()
    (tmp_path / "sober").touch()
    for _ in range(2):
        study(tmp_path, space, n_trials=0, n_seeds=1)
    assert "none beat these settings" in (text := (report / "best.yml").read_text())
    assert yaml.safe_load(text)["Dial-v0"]["env_kwargs"]["pay"] == 0.5
    assert len(table(report, "confirmation")) == 2
    with open_storage(Address.read(None, tmp_path / "logs")) as storage:
        definition = StudyDefinition.read(find_study(storage, NAME))
        other = optuna.create_trial(value=1, params={"x": 1}, distributions={"x": IntDistribution(0, 1)})
        Study.open(storage, NAME, definition, 1, 1).search.study.add_trial(other)
        has_verdict = [bool(Study.open(storage, NAME, definition, n_best, 1).verdict()) for n_best in (1, 2)]
    assert has_verdict == [True, False]  # not while a finalist is still to be trained again


def test_the_same_settings_are_confirmed_only_once(tmp_path):
    space = {"env_kwargs.pay": [0.1, 0.5, 0.9]}
    study(tmp_path, space, n_trials=1)
    with opened(tmp_path) as stored:
        for pay in (0.9, 0.9, 0.5, 0.1):
            stored.enqueue_trial({"env_kwargs.pay": pay})
    report = study(tmp_path, space, n_trials=4, n_best=2, n_seeds=1)
    assert [row["trial"] for row in table(report, "confirmation")] == ["0", "1", "4"]


def test_the_current_settings_are_confirmed_though_their_trial_was_interrupted(tmp_path):
    study(tmp_path, n_trials=2, study_name="whole")
    with open_storage(Address.read(None, tmp_path / "logs")) as storage:
        whole = find_study(storage, "whole")
        current, other = whole.trials
        current.state, current.values = optuna.trial.TrialState.RUNNING, None
        current.datetime_complete = None
        Study.open(storage, NAME, StudyDefinition.read(whole), 1, 1).search.study.add_trials([current, other])
    report = study(tmp_path, max_total_trials=2, n_seeds=1)
    assert table(report, "history")[0]["cause"] == "its tuner was killed"
    assert [(row["trial"], row["state"]) for row in table(report, "confirmation")] == [
        ("0", "complete"),
        ("1", "complete"),
    ]


def test_any_trial_is_trained_again_exactly_whatever_has_become_of_the_file(tmp_path, refused):
    space = {"learning_rate": {"low": 1e-3, "high": 1e-2, "linear": True}}
    kept = ["--optimization-log-path", str(tmp_path / "kept")]
    main(["train", "-optimize", *flags(tmp_path, space), "--n-trials", "2", "--n-seeds", "0", *kept])
    (tmp_path / "conf.yml").write_text("default: {n_timesteps: 16, n_steps: 8, batch_size: 8, gamma: 0.5}")
    logs = {"log_folder": tmp_path / "logs", "device": "cpu"}
    for number in (0, 1):
        run, [trial] = train(env=DIAL, trial_id=number, **logs), tmp_path.glob(f"kept/trial_{number}/ppo/*")
        assert column(run, "train/loss") == pytest.approx(column(trial, "train/loss")) != []
    rate = f"lin_{trials(tmp_path)[1].params['learning_rate']}"
    retrained = settings_of(train(study_name=NAME, trial_id=1, conf_file=tmp_path / "conf.yml", n_epochs=2, **logs))
    assert (retrained["learning_rate"], retrained["gamma"], retrained["n_epochs"]) == (rate, 0.5, 2)

    again = ["train", "-f", tmp_path / "logs", "--trial-id"]
    assert "so no trial 2" in refused(*again, 2, "--study-name", NAME)
    assert f"Did you mean '{NAME}'" in refused(*again, 0, "--study-name", "ppo-Dial")
    assert "is of ppo, not a2c" in refused(*again, 0, "--study-name", NAME, "--algo", "a2c")
    assert "there is no storage" in refused(*again, 0, "--storage", tmp_path / "none.db")


@pytest.mark.parametrize("pruner", ["median", "halving", "none"])
def test_a_weak_trial_is_pruned(tmp_path, pruner):
    arguments = {"pruner": pruner, "n_startup_trials": 1, "n_timesteps": 48, "n_evaluations": 3}
    report = study(tmp_path, {"env_kwargs.pay": [0.1]}, n_trials=2, **arguments)
    expected = ("complete", "48") if pruner == "none" else ("pruned", "16")
    assert [(row["state"], row["steps"]) for row in table(report, "history")] == [("complete", "48"), expected]


def test_a_trial_that_fails_is_recorded_with_its_cause_and_the_study_goes_on(tmp_path):
    report = study(tmp_path, {"env_kwargs.fault": ["raise", "nan", "die", None]}, n_trials=1)

    with opened(tmp_path) as stored:
        for fault in ("raise", "nan", "die", None):
            stored.enqueue_trial({"env_kwargs.fault": fault})
    study(tmp_path, {"env_kwargs.fault": ["raise", "nan", "die", None]}, n_trials=4)
    rows = table(report, "history")
    assert [row["state"] for row in rows] == ["complete", "fail", "fail", "fail", "complete"]
    assert rows[1]["cause"] == "RuntimeError: =the wheel came off"
    assert "envs.py" in trials(tmp_path)[1].user_attrs["cause"]
    assert re.match("diverged: .*NaN", rows[2]["cause"])
    assert re.match(
        "its process " + ("died" if sys.platform == "win32" else "was killed by signal 9"), rows[3]["cause"]
    )


def test_a_trial_that_hangs_is_ended_and_the_study_goes_on(tmp_path, monkeypatch):
    (tmp_path / "hold").touch()
    # By this clock, time passes only once the first trial hangs.
    monkeypatch.setattr(driver, "time", SimpleNamespace(monotonic=lambda: 61 * len(held_jobs(tmp_path))))
    report = study(tmp_path, {"env_kwargs.hold": ["never"]}, n_trials=2, trial_timeout=60)
    assert [(row["state"], row["cause"]) for row in table(report, "history")] == [
        ("fail", "it took more than the 60 s of --trial-timeout"),
        ("complete", ""),
    ]
    assert list(map(has_ended, held_jobs(tmp_path))) == [True]


def test_a_study_in_which_every_trial_fails_says_why(tmp_path):
    with pytest.raises(TrainingError, match=r"no trial has finished.*the wheel came off"):
        study(tmp_path, settings={"env_kwargs": {"fault": "raise"}}, n_trials=2)


def test_a_logged_figure_is_an_objective_and_a_misspelt_one_leaves_the_name_free(tmp_path):
    with pytest.raises(UsageError, match="Did you mean 'rollout/ep_rew_mean'"):
        study(tmp_path, objective="rollout/ep_rew_men", n_trials=9)
    report = study(tmp_path, objective="rollout/ep_rew_mean", minimize=True, n_trials=3)
    values = [float(row["value"]) for row in table(report, "best")]
    assert values == pytest.approx(sorted(trial.params["env_kwargs.pay"] for trial in trials(tmp_path)), abs=1e-6)


def test_a_drills_steps_to_a_target_are_found_and_end_the_trial(tmp_path):
    terms = {"speed_to_ball": 1, "face_ball": -0.25}
    near = {"starts": "shot", "ends": [{"timeout": 1}], "rewards": terms, "success": terms}
    settings = {"env_kwargs": near, "n_envs": 16, "n_workers": 0, "batch_size": 64, "n_epochs": 4, "eval_episodes": 32}
    settings |= {"learning_rate": 0.02, "n_timesteps": 8192, "gamma": 0.8, "policy_kwargs": {"net_arch": [16]}}
    arguments = {"env": "TouchBall-v0", "target": 0.8, "n_evaluations": 16, "n_trials": 2}
    learner, idler = table(study(tmp_path, {"learning_rate": [0]}, settings, **arguments), "history")
    assert 0 < int(learner["steps_to_target"]) == round(float(learner["value"])) <= int(learner["steps"]) < 8192
    assert 0 < float(learner["seconds_to_target"]) <= float(learner["seconds"])
    assert (idler["steps_to_target"], idler["steps"]) == ("", "8192")
    assert float(idler["value"]) > 8192


def test_matches_are_tuned_for_their_score_and_an_rlgym_env_for_its_return(tmp_path):
    settings = {"env_kwargs": {}, "n_workers": 0, "eval_opponents": ["striker"], "eval_episodes": 1}
    arguments = {"n_trials": 1, "n_evaluations": 1}
    [duels] = table(study(tmp_path, {"reward_weights.touch": [1]}, settings, env="Soccar1v1-v0", **arguments), "curves")
    assert duels["score"] == duels["vs_striker"]
    [walks] = table(study(tmp_path, {"gamma": [0.9]}, settings, env="tests.toys:walk_env", **arguments), "curves")
    assert list(walks) == ["trial", "steps", "seconds", "mean_reward", "mean_ep_length"]


def test_a_budget_in_seconds_gives_an_entry_with_the_steps_that_fitted(tmp_path):
    report = study(tmp_path, settings={"n_timesteps": "endless", "learning_rate": "lin_1e-3"}, seconds=1, n_trials=1)
    [row], entry = table(report, "history"), yaml.safe_load((report / "best.yml").read_text())["Dial-v0"]
    assert entry["n_timesteps"] == pytest.approx(int(row["steps"]) / float(row["seconds"]), rel=0.01, abs=1)


def test_trials_start_from_a_checkpoint(tmp_path):
    report = study(tmp_path, n_trials=1)
    first = train(env=DIAL, conf_file=report / "best.yml", log_folder=tmp_path, n_timesteps=48)
    with pytest.raises(UsageError, match=r"cannot be compared.*-i"):
        study(tmp_path, trained_agent=first)
    with pytest.raises(UsageError, match=r"net_arch cannot be \[5\].*another network"):
        study(tmp_path, {"policy_kwargs.net_arch": [[5]]}, trained_agent=first)
    later = {"study_name": "later", "optimization_log_path": tmp_path / "kept"}
    report = study(tmp_path, trained_agent=first, n_trials=1, **later)
    [run] = tmp_path.glob("kept/trial_0/ppo/*")
    assert (latest(run).state.steps, table(report, "history")[0]["steps"]) == (48 + 32, "32")
    assert latest(train(trial_id=0, study_name="later", log_folder=tmp_path / "logs")).state.steps == 48 + 32
    shutil.copyfile(latest(run).file, latest(first).file)
    with pytest.raises(UsageError, match="has changed since the study began from it"):
        train(trial_id=0, study_name="later", log_folder=tmp_path / "logs")


def test_a_trials_exploration_counts_from_its_start_as_that_of_best_yml_does():
    steps = shipped_entries("dqn")["Soccar1v1-v0"]["exploration_steps"]
    flags = {"exploration_steps": steps}
    search = Search("dqn", ["TouchBall-v0"], None, flags, "dqn/TouchBall-v0", {"gamma": [0.9, 0.99]})
    for run in (search.current, search.plan(search.entry_with({}), 0)):
        assert "The schedules of exploration_steps count from here." in run.notes


def test_names_stay_text_in_paths_tables_pictures_and_the_entry(tmp_path):
    name, fault = r"../$\oops$ {0}: '; --", "=1+1"
    storage = tmp_path / ("a#b {c} 100%.db" if sys.platform == "win32" else "a?b {c} 100%.db")  # It allows no "?".
    arguments = {"study_name": name, "storage": storage, "no_optim_plots": False, "n_trials": 2}
    report = study(tmp_path, {"env_kwargs.fault": [fault]}, **arguments)
    assert report.parent == tmp_path / "logs" / "studies"
    assert table(report, "history")[1]["env_kwargs.fault"] == f"'{fault}"
    assert list(yaml.safe_load((report / "best.yml").read_text())) == ["Dial-v0"]
    assert storage.stat().st_size
    assert states(tmp_path, name=name, storage=storage) == ["COMPLETE"] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tune", "-n", "10", "--seconds", "1"], "give only one"),
        (["tune", "-n", "endless"], "cannot be endless"),
        (["tune", "--env", DIAL], "two of the envs have the id Dial-v0"),
        (["tune", "--env", DOUBLE_DIAL, "--target", "1"], "--target is for one env"),
        (["tune", "--seconds", ".nan"], "seconds: input should be a finite number"),
        (["tune", "--seconds", "9", "--trial-timeout", "9"], "well above --seconds"),
        (["tune", "--n-jobs", "5000"], "n_jobs: should be -1, or from 1 to"),
        (["tune", "--n-trials", "-1"], "n_trials"),
        (["tune", "--objective", "sucess_rate"], "Did you mean 'success_rate'"),
        (["tune", "--objective", "score"], "Dial-v0 has no score"),
        (["tune", "--study-name", "a\nb"], "printable"),
        (["tune", "--storage", "."], "is a folder"),
        (["tune", "--storage", __file__.replace("test_tune.py", "envs.py") + "/x.db"], "cannot open the storage"),
        (["tune", "--search-space", "none.yml"], "none.yml: No such file"),
        (["train"], "needs -optimize"),
        (["train", "-optimize", "--distill", "x"], "--distill does not go with -optimize"),
        (["tune", "--interval", "9"], "--interval needs --resume"),
    ],
)
def test_a_mistake_in_the_command_is_named(tmp_path, refused, arguments, message):
    assert message in refused(arguments[0], *flags(tmp_path), *arguments[1:])


def test_jobs_get_equal_shares_of_the_cores():
    assert divide([0, 1, 2, 3, 8], 2) == [[0, 1], [2, 3]]
    assert divide([0, 1], 1) == [[]]
    assert divide([0, 1], 3) == [[], [], []]


def test_tune_refuses_to_run_under_torchrun(tmp_path, refused, monkeypatch):
    for name in ("TORCHELASTIC_RUN_ID", "RANK", "LOCAL_RANK"):
        monkeypatch.setenv(name, "0")
    for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        monkeypatch.setenv(name, "2")
    for command in (["tune"], ["train", "-optimize"]):
        assert "does not run under torchrun" in refused(*command, *flags(tmp_path))
    assert not (tmp_path / "logs").exists()
