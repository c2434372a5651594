import re
import shutil

import numpy as np
import pytest

from rlgym_sb3 import _core
from rlgym_sb3.tasks.files import load_task
from rlgym_sb3.train import train
from rlgym_sb3.training.config.algorithm_settings import PPOSettings
from rlgym_sb3.training.config.entries import read_entry, shipped_file, validated
from rlgym_sb3.training.logs.log_files import COLLECTED_KEY, OVERALL_KEY, TIME_KEYS
from rlgym_sb3.training.match_count import match_count
from rlgym_sb3.training.runs.new_run import plan_new_run
from tests.training.runs import OFF_POLICY, SMALL, column, start


def counts_in(settings, env):
    """For each stage, on 2, 8, 16 and 64 cores."""
    stages = list(settings.in_stages())
    return [[match_count(stage, stages, load_task(env), 32 * cores) for cores in (2, 8, 16, 64)] for stage in stages]


@pytest.mark.parametrize(
    ("env", "flags", "counts"),
    [
        ("Soccar1v1-v0", {}, [256, 256, 512, 512]),
        ("Soccar3v3-v0", {}, [86, 170, 170, 170]),
        ("Quickstart1v1-v0", {}, [128, 256, 512, 512]),
        ("Quickstart1v1-v0", {"n_steps": 512}, [128] * 4),
        ("Soccar1v1-v0", {"n_envs": 10}, [10] * 4),
    ],
)
def test_more_cores_get_more_matches_while_a_rollout_has_room(env, flags, counts):
    settings = validated(PPOSettings, read_entry(shipped_file("ppo"), [env, "default"]), flags)
    assert counts_in(settings, env) == [counts] * max(1, len(settings.stages))


def test_stages_with_the_same_min_envs_share_their_count():
    stages = [{"until": {"steps": 9}}, {"until": {"steps": 99}, "rollout_steps": 2**20}, {"min_envs": 512}]
    settings = PPOSettings(n_timesteps=999, min_envs=128, rollout_steps=8192, stages=stages)
    assert counts_in(settings, "Soccar1v1-v1") == [[128, 256, 256, 256], [128, 256, 256, 256], [512, 512, 512, 2048]]


@pytest.mark.parametrize("env", ["Soccar1v1-v1", "Soccar2v2-v1", "Soccar3v3-v1"])
@pytest.mark.parametrize("n_ranks", [1, 2, 8, 16])
def test_a_row_keeps_16_steps_of_a_rollout_on_any_number_of_ranks(env, n_ranks):
    stages, task = list(plan_new_run("ppo", env, None, {}, 0, None, None).settings.in_stages()), load_task(env)
    for stage in stages:
        matches = n_ranks * match_count(stage, stages, task, 512, n_ranks)
        assert stage.min_envs <= matches <= stage.rollout_steps / (16 * max(map(sum, task.shapes())))


@pytest.mark.parametrize(("flags", "last"), [({}, 1024), ({"rollout_steps": 8192}, 256), ({"n_steps": 128}, 256)])
def test_a_stages_min_envs_goes_with_its_rollout(flags, last):
    settings = plan_new_run("ppo", "Soccar1v1-v1", None, flags, 0, None, None).settings
    assert counts_in(settings, "Soccar1v1-v1")[-1][0] == last


@pytest.mark.parametrize("is_copied", [False, True])
@pytest.mark.parametrize("has_its_own", [False, True])
def test_a_tasks_own_team_spirit_wins_over_the_shipped_one(tmp_path, is_copied, has_its_own):
    rewards = "rewards: {goal: {weight: 10, team_spirit: 1}}" * has_its_own
    (tmp_path / "mine.yml").write_text(f"base: Soccar2v2-v1\n{rewards}")
    copy = str(shutil.copy(shipped_file("ppo"), tmp_path)) if is_copied else None
    settings = plan_new_run("ppo", str(tmp_path / "mine.yml"), copy, {}, 0, None, None).settings
    assert ("team_spirit" in settings.task_parameters) != has_its_own


def test_the_readmes_command_fills_sixteen_cores_and_a_gpu(pretend, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(_core, "usable_cores", lambda: 16)
    monkeypatch.setattr("rlgym_sb3.training.trainer.collect_rollout", lambda *_: False)
    train(log_folder=tmp_path, eval_freq=0)
    assert "512 matches, 1024 rows, 16 workers, cuda, tf32, 2 groups." in capsys.readouterr().out


@pytest.mark.parametrize(("algo", "base"), [("ppo", SMALL), ("dqn", OFF_POLICY)])
def test_the_log_splits_a_steps_time_and_the_start_names_its_largest_part(tmp_path, capsys, algo, base):
    ends = "env_kwargs: {ends: {timeout: 0.2}}"
    run = start(tmp_path, "n_timesteps: 256", "eval_freq: 0", ends, base=base, algo=algo)
    parts = {name: np.array(column(run, key)) for name, key in TIME_KEYS.items()}
    assert all(len(part) >= 3 and (part > 0).all() for part in parts.values())
    np.testing.assert_allclose(sum(parts.values()), 1e6 / np.array(column(run, OVERALL_KEY)))
    assert (parts["physics"] < 1e6 / np.array(column(run, COLLECTED_KEY)[1:])).all()
    largest = max(("physics", "acting", "updating"), key=lambda name: parts[name][0])
    assert re.findall(r"Speed is limited by (\w+), at \d+%", capsys.readouterr().out) == [largest]


def test_saving_within_a_rollout_does_not_change_a_run_with_groups(tmp_path):
    settings = "n_envs: 8", "n_groups: 3", "n_steps: 16", "opponents: {past: 0.5}", "snapshot_freq: 100", "eval_freq: 0"
    settings += "n_timesteps: 384", "env_kwargs: {ends: {timeout: 0.3}}"
    runs = [start(tmp_path, *settings, f"save_freq: {freq}") for freq in (0, 100)]
    assert column(runs[0], "train/loss") == column(runs[1], "train/loss")
