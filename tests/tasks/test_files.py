import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rlgym_sb3 import Task, load_task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks import rewards, starts
from rlgym_sb3.tasks.registry import TASKS
from tests.playing import record
from tests.tasks.test_state_bank import table

HOOKS = "def flat(state, height={height}):\n    return state.cars.boost_amount * 0 + height\n"
WRITTEN = """
base: Soccar1v1-v0
team_size: 1v1
rewards:
  goal: 1e1
  my_hooks:flat: 2
  tall: {type: "my_hooks.py:flat", weight: 1, kwargs: {height: 100}}
starts:
  kickoff: 0
  states: {source: data/bank.npy}
ends:
  goal:
  timeout: 20
"""


@pytest.fixture
def project(tmp_path):
    def write(name, height):
        folder = tmp_path / name
        (folder / "data").mkdir(parents=True)
        (folder / "my_hooks.py").write_text(HOOKS.format(height=height))
        np.save(folder / "data" / "bank.npy", table(1))
        (folder / "task.yml").write_text(WRITTEN)
        return folder

    yield write
    sys.modules.pop("my_hooks", None)


def test_a_file_finds_the_hooks_and_states_beside_it(make, project):
    for name, height in (("first", 3), ("second", 4)):
        env = make(project(name, height) / "task.yml", 1)
        start, step = record(env, 1)
        assert start[0, 40] == pytest.approx(200 / 2300)
        assert step[:, -2].tolist() == [2 * height + 100] * 2
        assert env.observation_space.shape == (93,)


def test_a_saved_task_opens_in_a_new_process_after_its_project_has_moved(project, tmp_path):
    folder = project("old", 3)
    (folder / "logs").mkdir()
    load_task(folder / "task.yml").save(folder / "logs" / "saved.yml")
    assert "my_hooks:flat" in (folder / "logs" / "saved.yml").read_text()
    shutil.move(folder, tmp_path / "new")
    code = "import sys; from rlgym_sb3 import load_task as load; a, b = map(load, sys.argv[1:]); "
    code += "assert (a.rewards, a.starts, a.ends) == (b.rewards, b.starts, b.ends)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "new/logs/saved.yml", tmp_path / "new/task.yml"], check=True)


EVERYTHING = Task(
    team_size={"1v1": 2, "2v0": 1},
    observation=[{"relative": 4}, {"default": {"padding": 2, "pos_coef": (1, 2, 3e-9)}}],
    action={"continuous": 2},
    rewards=[member(zero_sum=True) for name, member in rewards.Reward.members().items() if name != "hook"],
    starts=["kickoff", "random", "shot", "save", {"aerial": {"height": 500}}, starts.States(source=table())],
    ends=["goal", "first_touch", "ball_landed", {"no_touch": {"seconds": 1, "truncates": False}}],
    success="save",
    hitbox=["merc", "hybrid"],
    mutators={"gravity": 0.5, "boost_pads": False},
)


@pytest.mark.parametrize("task", [*TASKS.values(), EVERYTHING])
def test_a_task_is_the_same_after_saving_and_loading(tmp_path, task):
    task.save(tmp_path / "task.yml")
    assert load_task(tmp_path / "task.yml") == task.replace(observation=task.padded_observation())


def test_a_file_of_format_1_opens_whole():
    of_that_release = "goal concede touch touch_strength goal_directed_touch aerial_touch speed_to_ball face_ball "
    of_that_release += "ball_to_goal in_air boost_kept boost_pickup demolition shot save"
    expected = EVERYTHING.replace(rewards={name: EVERYTHING.rewards[name] for name in of_that_release.split()})
    assert load_task(Path(__file__).parent / "format_1" / "task.yml") == expected


def test_what_a_file_cannot_name_is_refused_and_the_old_file_is_kept(tmp_path):
    file = tmp_path / "task.yml"
    file.write_text("team_size: 2")
    with pytest.raises(UsageError, match=r"cannot name the hook .*<lambda>"):
        Task(rewards=lambda state: 0).save(file)
    with pytest.raises(UsageError, match="kwargs must be plain data"):
        Task(rewards={record: {"kwargs": {"steps": object()}}}).save(file)
    assert load_task(file).team_size == 2


BOMB = "x0: &x0 [1, 1]\n" + "".join(f"x{n + 1}: &x{n + 1} [*x{n}, *x{n}, *x{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must have `key: value` lines"),
        ("rewards: {goal: 1", "not valid YAML"),
        ("rewards:\n  goal: 1\n  goal: 2", "'goal' is repeated"),
        ("reward: {goal: 1}", "Did you mean 'rewards'"),
        ("rewards:\ngoal: 1", "rewards: nothing follows it"),
        ("rewards: {goal: yes}", "should be a number, not True"),
        ("rewards:\n  goal: 0,5", "0,5 is ambiguous"),
        ("rewards: {goal:10}", "write 'goal: 10'"),
        ("rewards: {nowhere:flat: 1}", "there is no module 'nowhere'"),
        ("team_size: [2, 1]", "ambiguous"),
        ("tick_skip: 2026-13-45", "2026-13-45 is ambiguous"),
        ("base: Socar1v1-v0", "Did you mean 'Soccar1v1-v0'"),
        ("base: task.yml", "is its own base"),
        ("format_version: 3", "reads format_version 1 to 2, not 3"),
        ("1: 2", "unknown key '1'"),
        ("self: 2", "unknown key 'self'"),
        ("rewards: !!python/object/apply:os.getpid []", "not valid YAML"),
        pytest.param("#" * 1_000_001, "larger than", id="large"),
        pytest.param("[" * 5000, "not valid YAML", id="deep"),
        *(
            pytest.param(f"{BOMB}{line}", "aliases and expressions expand", id=line)
            for line in ("rewards: *x30", "team_size: *x30", "hitbox: *x30", "starts: {states: {source: *x30}}")
        ),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "task.yml").write_text(text)
    with pytest.raises(UsageError, match=f"(?s)task.yml.*{message}"):
        load_task(tmp_path / "task.yml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_a_windows_editor_reads_the_same(tmp_path, encoding):
    (tmp_path / "task.YAML").write_bytes("# für\r\nteam_size: 2\r\n".encode(encoding))
    assert load_task(str(tmp_path / "task.YAML")) == Task(team_size=2)


def test_a_hooks_arguments_keep_their_types(project):
    file = project("own", 1) / "task.yml"
    file.write_text("rewards: {my_hooks:flat: {kwargs: {height: [1e3, -2E-1, '1e3']}}}")
    load_task(file).save(file)
    assert load_task(file).rewards["flat"].kwargs == {"height": [1000.0, -0.2, "1e3"]}


def test_a_hook_in_the_running_script_is_saved_with_a_warning(tmp_path):
    code = HOOKS.format(height=1) + "import rlgym_sb3 as r; r.Task(rewards=flat).save('t.yml'); r.load_task('t.yml')"
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "no other program can load t.yml" in result.stderr
    with pytest.raises(UsageError, match="flat was in another script"):
        load_task(tmp_path / "t.yml")
