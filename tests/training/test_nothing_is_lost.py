"""No command overwrites or deletes a model, a row of a log or a file that the user has edited."""

import csv
import hashlib
import os
import random
import shutil
import signal
import sys
import time
import zipfile

import pytest
from stable_baselines3 import PPO

from rlgym_sb3 import load_agent
from rlgym_sb3.agents.storage.checkpoints import is_checkpoint
from rlgym_sb3.export import export
from rlgym_sb3.train import train
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint
from tests.training.runs import MODELS, SPY, column, events, latest, saved_steps, start

pytestmark = pytest.mark.usefixtures("brief_duels")

WATCHED = f"callback: '{SPY}'"
FINAL = "Soccar1v1-v1.zip"


def weights_in(file):
    with zipfile.ZipFile(file) as archive:
        return hashlib.sha256(archive.read("policy.pth")).hexdigest()


def models_in(run):
    return {weights_in(file) for file in run.rglob("*.zip")}


def rows_in(run):
    """Of progress.csv, wherever they lie, and without their empty cells: a new column adds some."""
    rows = set()
    for file in run.rglob("progress.csv"):
        with file.open(newline="") as stream:
            rows |= {frozenset((key, cell) for key, cell in row.items() if cell) for row in csv.DictReader(stream)}
    return rows | {line for file in run.rglob("*.monitor.csv") for line in file.read_text().splitlines()[2:]}


def stop_at(spy, steps):
    spy(lambda model: model.num_timesteps >= steps and signal.raise_signal(signal.SIGINT))


class User:
    """Does what users do to a run, and remembers all that must still be there."""

    def __init__(self, folder, spy, seed):
        self.folder, self.spy, self.rng = folder, spy, random.Random(seed)
        settings = "save_freq: 64, keep_last: 1, milestone_freq: 192, env_kwargs: {ends: {timeout: 1}}"
        spy()
        self.run = start(folder, WATCHED, settings)
        self.steps = self.budget = 128
        self.models, self.rows, self.words = {weights_in(self.run / FINAL)}, rows_in(self.run), set()

    def resume(self, steps, stops_at=10**9, **arguments):
        """From `steps`, which is checked."""
        stop_at(self.spy, stops_at)
        train(resume=self.run, verbose=0, **arguments)
        [(model, _)] = MODELS
        assert model._num_timesteps_at_start == steps
        self.steps = model.num_timesteps
        if self.steps >= self.budget:
            self.models.add(weights_in(self.run / FINAL))

    def extend(self, **arguments):
        self.models.add(weights_in(self.newest()))
        self.budget = max(self.budget, self.steps) + 128
        self.resume(self.steps, n_timesteps=self.budget, **arguments)

    def stop(self):
        self.extend(stops_at=self.steps + 64)

    def go_on(self):
        if self.steps < self.budget:
            self.resume(self.steps)

    def edit(self):
        word = self.word()
        name = self.rng.choice(["config.yml", "task.yml"])
        file = self.run / "Soccar1v1-v1" / name
        old, new = ("n_epochs: 1", "n_epochs: 2") if name == "config.yml" else ("tick_skip: 8", "tick_skip: 7")
        file.write_text(f"# {word}\n{file.read_text().replace(old, new)}")
        self.extend()

    def roll_back(self):
        earlier = [own for folder in (self.run, self.run / "milestones") for own in saved_steps(folder)]
        if earlier := [own for own in earlier if own < self.steps]:
            self.models.add(weights_in(self.newest()))
            steps = self.rng.choice(earlier)
            self.resume(steps, stops_at=steps + 64, rollback=steps)

    def tidy(self):
        """Deletes one kind of copy, and keeps the last model in another."""
        has_rotating = bool(saved_steps(self.run))
        doomed = self.rng.choice([[*self.run.glob("rl_model_*")], [self.run / FINAL] if has_rotating else []])
        if (self.run / FINAL).exists():
            for file in doomed:
                file.unlink()
        self.models &= models_in(self.run)

    def export(self):
        file = self.folder / "bot.onnx"
        if file.exists():
            self.words.add(file.read_bytes())
        export(self.run, file, format="onnx")

    def annotate(self):
        if (page := self.run / "Soccar1v1-v1.agent" / "README.md").exists():
            page.write_text(f"{page.read_text()}{self.word()}")

    def word(self):
        self.words.add((word := f"mine-{self.rng.random()}").encode())
        return word

    def newest(self):
        files = [file for file in self.run.glob("*.zip") if Checkpoint(file).state.steps == self.steps]
        return files[0]

    def check(self):
        assert self.models <= models_in(self.run)
        before, self.rows = self.rows, rows_in(self.run)
        assert before <= self.rows
        contents = [file.read_bytes() for file in self.folder.rglob("*") if file.is_file() and file.suffix != ".zip"]
        assert all(any(word in content for content in contents) for word in self.words)
        assert load_agent(self.run).steps == self.steps


@pytest.mark.parametrize("seed", range(3))
def test_no_sequence_of_commands_loses_anything(tmp_path, spy, seed):
    user = User(tmp_path, spy, seed)
    kinds = [User.extend, User.stop, User.go_on, User.edit, User.roll_back, User.tidy, User.export, User.annotate]
    for act in user.rng.sample(kinds * 2, 2 * len(kinds)):
        act(user)
        user.check()


def test_a_resume_takes_the_final_model_over_an_older_milestone(tmp_path):
    run = start(tmp_path, "n_timesteps: 256, milestone_freq: 192")
    final = weights_in(run / FINAL)
    for file in run.glob("rl_model_*"):
        file.unlink()
    train(resume=run, n_timesteps=320)
    assert events(run) == ["Changed: n_timesteps: 256 -> 320"]
    assert weights_in(run / "milestones/rl_model_256_steps.zip") == final
    assert len(column(run, "game/touches_per_minute")) == 5


def test_a_checkpoint_of_any_name_serves_but_not_another_runs(tmp_path):
    run, longer = start(tmp_path), start(tmp_path, "n_timesteps: 256")
    (run / "rl_model_128_steps.zip").rename(run / "good one.zip")
    (run / FINAL).unlink()
    shutil.copy(longer / FINAL, run / "rival.zip")
    train(resume=run, n_timesteps=192)
    assert events(run) == ["Changed: n_timesteps: 128 -> 192"]


def test_the_best_model_does_not_undo_a_rollback(tmp_path, spy):
    spy()
    run = start(tmp_path, WATCHED, "n_timesteps: 256, save_freq: 64")
    shutil.copy(run / FINAL, run / "best_model.zip")
    stop_at(spy, 128)
    train(resume=run, rollback=64)
    shutil.rmtree(run / "set_aside_1")
    stopped = weights_in(run / FINAL)
    assert load_agent(run).steps == 132
    spy()
    train(resume=run, rollback="best", n_timesteps=640, keep_last=1)
    assert stopped in models_in(run)


def test_only_the_checkpoints_of_an_end_or_an_edit_are_kept_for_good(tmp_path, spy):
    stop_at(spy, 64)
    run = start(tmp_path, WATCHED, "n_timesteps: 256, save_freq: 64, keep_last: 1")
    stop_at(spy, 128)
    train(resume=run)
    spy()
    train(resume=run, gamma=0.5)
    train(resume=run, n_timesteps=400)
    edited, finished = saved_steps(run / "milestones")
    assert (edited, finished) == (136, 264)
    assert Checkpoint(run / "milestones/rl_model_136_steps.zip").state.settings["gamma"] == 0.99


def test_a_users_own_model_in_the_place_of_the_final_one_is_kept(tmp_path):
    run = start(tmp_path)
    PPO.load(run / FINAL).save(run / FINAL)
    with pytest.warns(UserWarning, match="is no checkpoint of this run"):
        train(resume=run, n_timesteps=192)
    assert not is_checkpoint(run / "set_aside_1" / FINAL)


def test_an_agent_that_has_outlived_every_checkpoint_is_kept(tmp_path):
    run = start(tmp_path)
    for file in run.glob("*.zip"):
        file.unlink()
    train(resume=run, n_timesteps=64)
    assert [load_agent(own / "Soccar1v1-v1.agent").steps for own in (run, run / "set_aside_1")] == [64, 128]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not let a folder with an open file be renamed")
def test_a_run_follows_its_folder_through_a_rename(tmp_path, spy):
    old, new = tmp_path / "logs/ppo/Soccar1v1-v1_1", tmp_path / "logs/ppo/my best"
    spy(lambda model: model.num_timesteps == 64 and old.rename(new))
    settings = "n_timesteps: 256, save_freq: 64, eval_freq: 128, eval_episodes: 2, eval_opponents: idle"
    assert start(tmp_path, WATCHED, settings, "env_kwargs: {ends: {timeout: 1}}") == new
    assert not old.exists()
    assert (saved_steps(new), len(column(new, "game/touches_per_minute"))) == ([0, 64, 128, 192, 256], 4)
    assert (new / "best_model.zip").exists()
    assert saved_steps(train(resume=new, n_timesteps=320, eval_freq=0))[-1] == 320


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not let a folder with an open file be deleted")
def test_a_run_whose_folder_is_taken_away_goes_on_in_a_whole_new_one(tmp_path, spy):
    old = tmp_path / "logs/ppo/Soccar1v1-v1_1"

    def replace_with_another_run(model):
        if model.num_timesteps == 64:
            shutil.rmtree(old)
            (old / "Soccar1v1-v1").mkdir(parents=True)

    spy(replace_with_another_run)
    with pytest.warns(UserWarning, match="goes on in a new folder"):
        run = start(tmp_path, WATCHED)
    assert (run.name, [own.name for own in old.iterdir()]) == ("Soccar1v1-v1_2", ["Soccar1v1-v1"])
    assert saved_steps(train(resume=run, n_timesteps=192)) == [128, 192]


@pytest.mark.filterwarnings("ignore:.*restored from")
@pytest.mark.parametrize(
    ("names", "content"),
    [
        (["run.yml"], b""),
        (["run.yml"], None),
        (["run.yml"], b"algo: [ppo"),
        (["config.yml"], b""),
        (["run.yml", "config.yml", "task.yml", "args.yml"], b"\0" * 900),
    ],
)
def test_lost_settings_are_restored(tmp_path, names, content):
    run = start(tmp_path, hyperparams={"gamma": 0.5}, env_kwargs={"tick_skip": 4})
    for name in names:
        file = run / "Soccar1v1-v1" / name
        file.unlink() if content is None else file.write_bytes(content)
    train(resume=run, n_timesteps=192)
    train(resume=run, n_timesteps=256)
    assert events(run) == ["Changed: n_timesteps: 128 -> 192", "Changed: n_timesteps: 192 -> 256"]
    assert (latest(run).state.settings["gamma"], latest(run).state.task["tick_skip"]) == (0.5, 4)


def test_what_a_kill_has_left_half_written_is_mended_or_cleared(tmp_path):
    run = start(tmp_path)
    (run / "Soccar1v1-v1.agent/agent.yml").unlink()
    (run / ".best_model.agent.0123abcd.partial").mkdir()
    (draft := run.with_name(f".{'0' * 32}.partial")).mkdir()
    os.utime(draft, (time.time() - 86_400,) * 2)
    train(resume=run, n_timesteps=192)
    start(tmp_path)
    assert load_agent(run / "Soccar1v1-v1.agent").steps == 192
    assert not list(tmp_path.rglob("*.partial*"))
