"""A run from elsewhere runs no code unasked, and a run's files hold no credentials."""

import shutil
import sys
import zipfile

import pytest

from rlgym_sb3.common.credentials import masked, with_credentials, with_placeholders
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.train import train
from tests.training.runs import events, saved_steps, start, write

pytestmark = pytest.mark.usefixtures("short_probe")

TELLTALE = """
import pathlib, torch
from stable_baselines3.common.callbacks import BaseCallback
from rlgym_sb3 import Task

pathlib.Path(__file__).with_suffix(".ran").touch()
task, hyperparams = Task(), {"default": {"n_timesteps": 128}}
class Activation(torch.nn.ReLU): ...
def hook(state): return state.cars.boost_amount
"""


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """Moves the test to a machine with another key."""

    def move():
        for name in ("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
            monkeypatch.setenv(name, str(tmp_path / "another machine"))
        (tmp_path / "desktop").mkdir()
        monkeypatch.chdir(tmp_path / "desktop")

    yield move
    for name in ("telltale", "with_password"):
        sys.modules.pop(name, None)


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


def plant(run, name="telltale"):
    (run / f"{name}.py").write_text(TELLTALE)
    text = (file := next(run.glob("*/run.yml"))).read_text()
    file.write_text("\n".join("working_folder: ." if "working_folder" in own else own for own in text.split("\n")))
    return run / f"{name}.ran"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("config.yml", "gym_packages: []", "gym_packages: [telltale]"),
        ("config.yml", "net_arch:", "activation_fn: telltale.Activation\n  net_arch:"),
        ("config.yml", "env_kwargs: {}", "env_kwargs: {rewards: {'telltale:hook': 1}}"),
        ("run.yml", "env: Soccar1v1-v1", "env: telltale:task"),
        ("task.yml", "type: goal,", "type: '../telltale.py:hook',"),
    ],
)
def test_code_that_a_strangers_run_names_runs_only_with_trust(tmp_path, elsewhere, refusal, name, old, new):
    run = start(tmp_path)
    ran = plant(run)
    edit(run / "Soccar1v1-v1" / name, old, new)
    elsewhere()
    assert "--trust" in refusal("--resume", run, "--print-config")
    assert not ran.exists()
    if "activation_fn" not in new:  # which is another network
        train(resume=run, print_config=True, trust=True)
        assert ran.exists()


def test_a_strangers_settings_file_runs_no_code(tmp_path, elsewhere, refusal):
    run = start(tmp_path)
    ran = plant(run)
    write(tmp_path, "gym_packages: telltale")
    elsewhere()
    assert "names telltale" in refusal("--resume", run, "-n", 192)
    edit(run / "Soccar1v1-v1/run.yml", "conf_file: ./../../../conf.yml", "conf_file: ./telltale.py")
    assert "telltale.py" in refusal("--resume", run, "-n", 192)
    assert not ran.exists()


def test_a_strangers_run_of_data_alone_resumes_and_its_folder_is_never_searched(tmp_path, elsewhere, refusal):
    run = start(tmp_path, "policy_kwargs: dict(net_arch=[8], activation_fn=nn.ELU, optimizer_class=AdamW)")
    ran = plant(run)
    elsewhere()
    for budget in (192, 256):
        assert "no module 'telltale'" in refusal("--resume", run, "-n", budget, "--gym-packages", "telltale")
        assert saved_steps(train(resume=run, n_timesteps=budget))[-1] == budget
    assert not ran.exists()


def test_an_edit_that_names_code_is_the_users_own_in_their_run_but_not_in_a_copy(tmp_path, elsewhere, refusal):
    run = start(tmp_path)
    (tmp_path / "telltale.py").write_text(TELLTALE)
    edit(run / "Soccar1v1-v1/config.yml", "gym_packages: []", f"gym_packages: ['{tmp_path / 'telltale.py'}']")
    assert "is a copy of a run of yours" in refusal("--resume", shutil.copytree(run, run.with_name("back")), "-n", 192)
    train(resume=run, n_timesteps=192)
    train(resume=shutil.copytree(run, run.with_name("backup")), n_timesteps=256)


def test_the_env_of_a_run_is_imported_for_its_maker_and_needs_trust_elsewhere(tmp_path, elsewhere, refused):
    (tmp_path / "telltale.py").write_text(TELLTALE)
    run = start(tmp_path, f"gym_packages: '{tmp_path / 'telltale.py'}', eval_freq: 0", env="CartPole-v1")
    assert evaluate(run, duels=1)["episodes"] == 1
    elsewhere()
    assert "--trust" in refused("evaluate", run)
    assert evaluate(run, duels=1, trust=True)["episodes"] == 1


WITH_PASSWORD = """
from rlgym_sb3 import Task

def build(database, api_token):
    assert (database[:21], api_token) == ("postgresql://me:hunte", "sk-sesame")
    return Task().to_rlgym()
"""


def everything_in(folder):
    for file in filter(lambda own: own.is_file(), folder.rglob("*")):
        yield file.read_bytes()
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                yield from map(archive.read, archive.namelist())


def test_a_runs_files_hold_no_credentials_and_it_still_resumes(tmp_path, elsewhere, refusal, capsys, monkeypatch):
    (tmp_path / "with_password.py").write_text(WITH_PASSWORD)
    monkeypatch.setattr(sys, "orig_argv", ["rlgym-sb3", "train", "--env-kwargs", "api_token:sk-sesame"])
    database = "env_kwargs: {database: 'postgresql://me:hunter2@db/runs'}"
    run = start(tmp_path, database, env=f"{tmp_path}/with_password.py:build", env_kwargs={"api_token": "sk-sesame"})
    train(resume=run, n_timesteps=192)
    config = run / "with_password-build/config.yml"
    [line] = [own for own in config.read_text().split("'") if "postgresql" in own]
    edit(config, line, "postgresql://me:hunter3@db/runs")
    train(resume=run, n_timesteps=256)
    train(resume=run, print_config=True)
    assert "env_kwargs.database" in events(run)[1]
    for content in (*everything_in(run), capsys.readouterr().out.encode()):
        assert b"hunter" not in content
        assert b"sesame" not in content
    elsewhere()
    flags = ["--resume", run, "-n", 320, "--trust", "--env-kwargs", "database:postgresql://me:hunter2@db/runs"]
    assert "env_kwargs.api_token holds a credential" in refusal(*flags)
    train(
        resume=run,
        n_timesteps=320,
        trust=True,
        env_kwargs={"database": "postgresql://me:hunter2@db", "api_token": "sk-sesame"},
    )


@pytest.mark.parametrize(
    "content",
    [
        {"password": 123456},
        {"db": {"PASSWORD": "sesame"}},
        {"wandb_api_key": "sesame"},
        {"WANDB_KEY": "sesame", "headers": {"Authorization": "Bearer sesame"}},
        ["mysql://root:se@sa:me@host/db"],
        "host=db password=sesame",
        "dict(hf_token='sesame', size=3)",
        "https://example.org/hook?token=sesame&page=2",
    ],
)
def test_a_credential_is_hidden_and_comes_back(content):
    for hidden in (masked(content), with_placeholders(content)):
        assert not any(part in str(hidden) for part in ("123456", "sesame", "se@sa"))
    assert with_credentials(with_placeholders(with_placeholders(content))) == content


def test_what_is_no_credential_stays():
    content = {
        "max_tokens": "many",
        "pad_token": 0,
        "device": "cuda:0",
        "url": "https://example.org:8080/a",
        "key": "k",
    }
    assert masked(content) == with_placeholders(content) == content
