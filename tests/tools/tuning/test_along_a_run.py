import itertools
import shutil
import signal
import sys
from pathlib import Path

import optuna
import pytest
from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward, TouchReward
from stable_baselines3.common.save_util import load_from_pkl

from rlgym_sb3.common.errors import TrainingError
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.tools.tuning.along_a_run import TunedRun
from rlgym_sb3.tools.tuning.storage import Address, open_storage
from rlgym_sb3.train import train
from rlgym_sb3.training.checkpoints.checkpoint import have_same_weights
from rlgym_sb3.tune import tune
from tests.tools.tuning.envs import DIAL
from tests.tools.tuning.studies import held_jobs, table, trials, tuner, wait_for, write
from tests.training.runs import OFF_POLICY, column, events, latest, lines, start

DOUBLE = {"learning_rate": [2]}
RATE = {"objective": "train/learning_rate", "search_space": DOUBLE, "n_trials": 2, "interval": 64, "branch_steps": 32}


def weighted():
    env = Task().to_rlgym()
    env.reward_fn = CombinedReward((GoalReward(), 10), (TouchReward(), float(Path("weight").read_text())))
    return env


def dial_run(folder, **settings):
    """Of 32 steps, in rollouts of 16."""
    files = write(folder, DOUBLE, **{"learning_rate": 0.001, "eval_freq": 0, "log_interval": 1, **settings})
    return train(env=DIAL, conf_file=files["conf_file"], log_folder=files["log_folder"], seed=0)


def rates(run):
    """By the step count at which their update began. A line has the update of the rollout before its own."""
    found = (line for line in lines(run) if line.get("train/learning_rate") and line.get("time/fps"))
    return {int(line["time/total_timesteps"]) - 32: float(line["train/learning_rate"]) for line in found}


def study_names(folder):
    with open_storage(Address.read(None, folder / "logs")) as storage:
        return optuna.get_all_study_names(storage.trials)


def test_the_run_goes_on_from_each_winner_and_train_replays_its_schedules(tmp_path):
    run = dial_run(tmp_path)
    report = tune(resume=run, n_timesteps=160, log_folder=tmp_path / "logs", **RATE)
    assert latest(run).state.steps == 160
    assert latest(run).state.settings["learning_rate"] == {0: 0.001, 31: 0.001, 32: 0.002, 95: 0.002, 96: 0.004}
    assert [(row["round"], row["branch"], row["won"], row["learning_rate"]) for row in table(report, "history")] == [
        (steps, *branch) for steps in ("32", "96") for branch in (("0", "False", ""), ("1", "True", "2"))
    ]
    assert sum("branch 1 has multiplied learning_rate by 2" in event for event in events(run)) == 2
    assert not [*run.glob("set_aside*"), *run.glob(".branches/*")]

    replay = train(env=DIAL, conf_file=report / "best.yml", log_folder=tmp_path / "logs")
    assert rates(replay) == {steps: 0.001 * 2 ** ((steps >= 32) + (steps >= 96)) for steps in range(0, 144, 16)}
    assert rates(run).items() <= rates(replay).items()


def test_a_lin_schedule_goes_on_falling_and_the_current_settings_can_win(tmp_path):
    run = dial_run(tmp_path, learning_rate="lin_0.001")
    tune(resume=run, n_timesteps=96, log_folder=tmp_path / "logs", **RATE | {"minimize": True})
    assert latest(run).state.settings["learning_rate"] == "lin_0.001"
    untuned = train(resume=dial_run(tmp_path, learning_rate="lin_0.001"), n_timesteps=96)
    assert rates(run)[64] == rates(untuned)[64] > 0

    tune(resume=run, n_timesteps=192, log_folder=tmp_path / "logs", **RATE | {"interval": 96, "study_name": "more"})
    assert list(latest(run).state.settings["learning_rate"].items())[-2:] == [(96, 0.001), (192, 0)]

    tune(resume=run, n_timesteps=224, log_folder=tmp_path / "logs", **RATE | {"interval": 96, "study_name": "more"})
    assert list(latest(run).state.settings["learning_rate"].items())[-2:] == [(192, 0.001), (224, 0)]


def test_a_weight_that_is_edited_in_a_factory_is_the_one_that_is_multiplied(tmp_path, monkeypatch, short_probe):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weight").write_text("1")
    run = start(tmp_path, "eval_freq: 0, log_interval: 1", env=f"{__name__}:weighted")
    (tmp_path / "weight").write_text("50")
    space = {"search_space": DOUBLE | {"reward_weights.TouchReward": [1.2]}, "interval": 128, "branch_steps": 64}
    tune(resume=run, n_timesteps=256, **RATE | space)
    assert column(run, "reward_weights/TouchReward")[-1] == 60


def test_a_stage_waits_for_the_runs_own_evaluation_though_branches_fill_the_interval(tmp_path):
    stages = [{"name": "a", "until": {"metric": "eval/mean_reward", "above": 0.6}}, {"name": "b"}]
    run = dial_run(tmp_path, eval_freq=16, stages=stages)
    (tmp_path / "conf.yml").write_text((tmp_path / "conf.yml").read_text().replace("pay: 0.5", "pay: 0.7"))
    tune(resume=run, n_timesteps=96, log_folder=tmp_path / "logs", **RATE | {"interval": 32})
    assert [line["time/total_timesteps"] for line in lines(run) if "Now in stage 2" in line["run/event"]] == ["64"]


def test_a_signal_just_before_the_run_trains_stops_it(tmp_path, monkeypatch):
    run, train_on = dial_run(tmp_path), TunedRun.train
    monkeypatch.setattr(TunedRun, "train", lambda *own: signal.raise_signal(signal.SIGINT) or train_on(*own))
    tune(resume=run, n_timesteps=999, log_folder=tmp_path / "logs", **RATE | {"interval": 640})
    assert latest(run).state.steps == 64


def test_an_off_policy_run_keeps_its_replay_buffer_through_a_round(tmp_path):
    run = start(tmp_path, "eval_freq: 0, log_interval: 1", base=OFF_POLICY, algo="dqn", env="TouchBall-v0")
    tune(resume=run, n_timesteps=256, log_folder=tmp_path / "logs", **RATE | {"interval": 128, "branch_steps": 96})
    buffer = load_from_pkl(run / "replay_buffer.pkl")
    assert buffer.size() * buffer.n_envs == 128


def test_branches_of_a_game_play_each_other_and_the_run_takes_the_weights_of_the_best(tmp_path, monkeypatch):
    small = {"n_envs": 4, "rollout_steps": 256, "batch_size": 128, "stages": [], "policy_kwargs.net_arch": [16]}
    run = train(env="Soccar1v1-v0", hyperparams=small, n_timesteps=256, eval_freq=0, log_folder=tmp_path / "logs")
    monkeypatch.setattr("rlgym_sb3.tools.tuning.along_a_run.BRANCHES", "spared")
    options = {"interval": 256, "branch_steps": 256, "n_trials": 3, "eval_episodes": 2}
    report = tune(resume=run, n_timesteps=512, log_folder=tmp_path / "logs", **options)

    search, play_off = (trials(tmp_path, name) for name in sorted(study_names(tmp_path)))
    assert [tuple(game.user_attrs["pairing"]) for game in play_off] == list(itertools.combinations(range(3), 2))
    assert {"gamma", "ent_coef", "reward_weights.goal"} < search[1].params.keys()
    a, b, c = (branch.user_attrs["evaluations"][-1]["objective"] for branch in search)
    ab, ac, bc = (game.value for game in play_off)
    means = [(a + ab + ac) / 3, (b + 1 - ab + bc) / 3, (c + 2 - ac - bc) / 3]
    history = table(report, "history")
    assert [float(row["standing"]) for row in history] == pytest.approx(means)
    [winner] = (int(row["branch"]) for row in history if row["won"] == "True")
    assert means[winner] == pytest.approx(max(means))
    files = sorted(run.glob(".branches/*.zip"))
    assert [have_same_weights(file, latest(run).file) for file in files] == [n == winner for n in range(3)]
    assert latest(run).state.settings["eval_opponents"] == ["idle", "striker", "sweeper"]


@pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")
def test_two_tuners_share_the_rounds_and_outlive_one_that_is_stopped(tmp_path):
    run = dial_run(tmp_path)
    command = ["--resume", run, "-n", 160, "-f", tmp_path / "logs", "--search-space", tmp_path / "space.yml"]
    command += ["--objective", "train/learning_rate", "--n-trials", 2, "--interval", 64, "--branch-steps", 32]
    (tmp_path / "hold").touch()
    with tuner(*command) as first, tuner(*command) as second:
        wait_for(lambda: len(held_jobs(tmp_path)) == 2, first, second)
        first.send_signal(signal.SIGTERM)
        assert (first.wait(), latest(run).state.steps) == (0, 32)
        assert "The same command goes on" in first.stdout.read()
        (tmp_path / "hold").unlink()
        assert second.wait() == 0, second.stdout.read()
    assert latest(run).state.settings["learning_rate"][96] == 0.004
    [report] = (tmp_path / "logs/studies").glob("ppo-*")
    assert sorted(row["state"] for row in table(report, "history")) == ["complete"] * 4 + ["fail"]


def test_a_run_that_is_back_at_a_round_holds_it_again(tmp_path):
    run = dial_run(tmp_path)
    shutil.copytree(run, tmp_path / "backup")
    for _ in range(2):
        report = tune(resume=run, n_timesteps=96, log_folder=tmp_path / "logs", trust=True, **RATE)
        assert latest(run).state.settings["learning_rate"][32] == 0.002
        shutil.rmtree(run)
        shutil.copytree(tmp_path / "backup", run)
    assert [row["won"] for row in table(report, "history")] == ["False"] * 3 + ["True"]


def test_where_every_branch_fails_the_run_stays_as_it_was(tmp_path):
    run = dial_run(tmp_path)
    conf_file = tmp_path / "conf.yml"
    conf_file.write_text(conf_file.read_text().replace("pay: 0.5", "fault: raise"))
    before = {file: file.read_bytes() for file in run.rglob("*.*") if file.is_file()}
    with pytest.raises(TrainingError, match=r"no branch has finished.*the wheel came off"):
        tune(resume=run, n_timesteps=96, log_folder=tmp_path / "logs", **RATE)
    assert {file: file.read_bytes() for file in before} == before
    with pytest.raises(TrainingError):
        tune(resume=run, n_timesteps=96, log_folder=tmp_path / "logs", **RATE)
    assert [trial.user_attrs["is_current"] for trial in trials(tmp_path, min(study_names(tmp_path)))] == [True] * 4


def test_what_does_not_suit_a_run_is_refused(tmp_path, refused):
    run = dial_run(tmp_path)
    for flags, message in {
        "--seconds 5": "--seconds does not go with --resume",
        "--n-trials 1": "at least 2 branches",
        "--interval 8 --branch-steps 9": "cannot be more",
        "-params gamma:0.5": "gamma is the run's own while it is tuned",
        "-i ppo/Soccar1v1-v0": "neither -i nor several envs",
        "--algo dqn": "the run's algo is ppo",
    }.items():
        assert message in refused("tune", "--resume", run, "-f", tmp_path / "elsewhere", *flags.split())
    assert "name the run" in refused("tune", "--resume", latest(run).file)
    assert not (tmp_path / "elsewhere").exists()
