"""What a run's evaluation keeps through edits, stages, schedules and rollbacks."""

import json

import numpy as np
import pytest

from rlgym_sb3 import Task, load_agent
from rlgym_sb3.common.errors import UntrustedCodeError
from rlgym_sb3.train import train
from tests.training.runs import column, start

pytestmark = pytest.mark.usefixtures("short_probe", "brief_duels")

EVALUATED = "n_envs: 4, eval_freq: 64, eval_episodes: 2, save_freq: 64"


def wage(state):
    return np.ones(state.cars.team_num.shape)


DRILL = Task(team_size="1v0", rewards={"wage": wage}, ends={"timeout": 0.01})


def drill_env():
    return DRILL.to_rlgym()


@pytest.fixture
def drill(tmp_path):
    """Each episode is one step, and pays the weight of `wage`."""
    DRILL.save(tmp_path / "drill.yml")
    return str(tmp_path / "drill.yml")


def bests(run):
    """The steps and the return of each that has been set aside, and then of the present one."""
    files = [*sorted(run.glob("set_aside_*/best_model.json")), run / "best_model.json"]
    titles = [json.loads(file.read_text()) for file in files]
    assert [load_agent(file.with_suffix(".zip")).steps for file in files] == [own["steps"] for own in titles]
    return [(own["steps"], own["merit"][-1]) for own in titles]


@pytest.mark.parametrize("env", ["task", f"{__name__}:drill_env"])
def test_an_edit_of_the_rewards_begins_a_new_best_and_a_plain_resume_does_not(tmp_path, drill, env):
    run = start(
        tmp_path, EVALUATED, "n_timesteps: 64, reward_weights: {wage: 100}", env=drill if env == "task" else env
    )
    train(resume=run, n_timesteps=128)
    assert bests(run) == [(64, 100)]
    train(resume=run, n_timesteps=192, hyperparams={"reward_weights.wage": 2})
    assert bests(run) == [(64, 100), (192, 2)]


def test_each_stage_has_its_best(tmp_path, drill):
    stages = "{until: {steps: 64}, reward_weights: {wage: 9}}, {until: {steps: 128}, reward_weights: {wage: 5}}"
    run = start(
        tmp_path, EVALUATED, f"n_timesteps: 192, stages: [{stages}, {{reward_weights: {{wage: 1}}}}]", env=drill
    )
    assert bests(run) == [(64, 9), (128, 5), (192, 1)]


def test_a_sliding_schedule_leaves_one_copy_and_measures_the_best_again(tmp_path, drill):
    run = start(tmp_path, EVALUATED, "n_timesteps: 320, reward_weights: {wage: {0: 6, 320: 1}}", env=drill)
    assert (column(run, "eval/mean_reward"), bests(run)) == ([6, 5, 4, 3, 2], [(64, 6), (128, 2)])


def steps_in(file):
    with np.load(file) as saved:
        return saved["timesteps"].tolist()


def test_rows_that_a_rollback_cuts_and_a_damaged_file_are_set_aside(tmp_path, drill):
    run = start(tmp_path, EVALUATED, "n_timesteps: 192", env=drill)
    train(resume=run, rollback=64, n_timesteps=128)
    [kept] = run.glob("set_aside_*/evaluations.npz")
    assert (steps_in(kept), steps_in(run / "evaluations.npz")) == ([64, 128, 192], [64, 128])
    (run / "evaluations.npz").write_bytes(damaged := kept.read_bytes()[:-40])
    with pytest.warns(UserWarning, match="evaluations.npz is damaged"):
        train(resume=run, n_timesteps=192)
    assert steps_in(run / "evaluations.npz") == [192]
    assert damaged in [file.read_bytes() for file in run.glob("set_aside_*/evaluations.npz")]


def test_a_task_without_a_timeout_is_evaluated(tmp_path):
    DRILL.replace(ends={"no_touch": 1e6}, tick_skip=600).save(tmp_path / "endless.yml")
    run = start(tmp_path, EVALUATED, "n_timesteps: 64", env=str(tmp_path / "endless.yml"))
    assert column(run, "eval/mean_ep_length") == [60]


def height(state):
    return state.cars.position[..., 2:]


def test_a_run_from_another_machine_plays_its_champions_with_trust(tmp_path, monkeypatch, recwarn):
    Task(observation=["default", height]).save(tmp_path / "game.yml")
    settings = "n_timesteps: 64, eval_freq: 64, eval_episodes: 1, eval_opponents: idle"
    run = start(tmp_path, settings, env=str(tmp_path / "game.yml"))
    for name in ("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "another machine"))
    files = {file: file.read_bytes() for file in run.glob("*.*") if file.is_file()}
    with pytest.raises(UntrustedCodeError):
        train(resume=run, n_timesteps=128)
    assert files == {file: file.read_bytes() for file in files}
    train(resume=run, n_timesteps=128, trust=True)
    assert column(run, "eval/champions") == [1, 1]
    assert not [own for own in recwarn if "champion" in str(own.message)]
