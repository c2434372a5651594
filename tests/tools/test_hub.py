import shutil
import sys
import threading
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from rlgym_sb3 import RLGymVecEnv, Task, load_agent, save_agent
from rlgym_sb3.__main__ import main
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.hub import download
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.push_to_hub import push_to_hub
from tests.agents.envs import delayed_env, kickoff
from tests.agents.models import lively
from tests.agents.test_format_1 import decisions
from tests.hub_stand_in import TOKEN, Hub
from tests.training.runs import start
from tests.training.test_env_kwargs import Config, build_task

pytestmark = pytest.mark.usefixtures("short_probe")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """huggingface_hub reads its variables when it is imported, so it is imported afresh."""

    def forget_the_library():
        for name in [name for name in sys.modules if name.partition(".")[0] == "huggingface_hub"]:
            del sys.modules[name]

    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        variables = {
            "HF_ENDPOINT": server.url,
            "HF_TOKEN": TOKEN,
            "HF_HOME": tmp_path,
            "HF_HUB_CACHE": tmp_path / "cache",
        }
        variables |= {
            "HF_HUB_DISABLE_XET": 1,
            "HF_HUB_DISABLE_TELEMETRY": 1,
            "HF_HUB_OFFLINE": 0,
            "no_proxy": "127.0.0.1",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        forget_the_library()
        yield server
        server.shutdown()
    forget_the_library()


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents")
    for name, source in {"plain": "Soccar1v1-v0", "with_code": delayed_env}.items():
        with RLGymVecEnv(source, 1, n_workers=0) as env:
            save_agent(lively(env), folder / name)
    return folder


def assert_same(first, second):
    torch.testing.assert_close(*(load_agent(name).policy.network.state_dict() for name in (first, second)))


def files_of(hub, name):
    return [*hub.commits[name].values()][-1]


def test_a_run_that_is_pushed_plays_and_trains_by_its_name_there(hub, tmp_path, capsys, monkeypatch):
    run = start(tmp_path, "eval_freq: 0")
    main(["push_to_hub", str(run), "me/bot"])
    assert "hf://me/bot" in capsys.readouterr().out
    assert files_of(hub, "me/bot").keys() == {"agent.yml", "weights.safetensors", "task.yml", "README.md"}
    assert files_of(hub, "me/bot")["README.md"].startswith(b"---\nlibrary_name: rlgym-sb3\n")
    assert_same(run, "hf://me/bot")
    monkeypatch.setattr("rlgym_sb3.common.hub.download", downloads := Mock(wraps=download))
    assert (evaluate("hf://me/bot", "idle", duels=1)["player"], downloads.call_count) == ("hf://me/bot", 1)
    later = start(tmp_path, "eval_freq: 0", "opponents: {'hf://me/bot': 0.5}", trained_agent="hf://me/bot")
    assert load_agent(later).steps > 128


def test_a_zip_file_is_pushed_with_a_factory_that_takes_a_dataclass(hub, make, tmp_path):
    lively(make(build_task(Config()), 1)).save(tmp_path / "model.zip")
    main(["push_to_hub", str(tmp_path / "model.zip"), "me/bot", "--env", f"{build_task.__module__}:build_task"])
    assert load_agent("hf://me/bot").training_spec.task.rewards == build_task(Config()).rewards


def test_code_is_shared_only_when_asked_and_run_only_when_trusted(hub, agents, refused, monkeypatch, tmp_path):
    (agents / "with_code/training").mkdir()
    for name in (mine := {"notes.txt", "task.py", "training/train.py"}):
        (agents / "with_code" / name).write_text("mine")
    message = refused("push_to_hub", agents / "with_code", "me/bot")
    assert all(words in message for words in ("ExtraObs", "steps_and_queue", "from envs.py", "add --with-code"))
    assert not hub.commits
    name = push_to_hub(agents / "with_code", "me/bot", with_code=True)
    assert not mine & files_of(hub, "me/bot").keys()
    for variable in ("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(variable, str(tmp_path / "another user"))
    with pytest.raises(UsageError, match="trust=True"):
        load_agent(name)
    assert load_agent(name, trust=True).algo == "PPO"


def test_an_agent_of_the_first_release_is_pushed_without_what_is_private(hub, tmp_path, capsys):
    old = shutil.copytree(Path(__file__).parents[1] / "agents/format_1/with_code", tmp_path / "old")
    with (old / "code/components/my_parts.py").open("a") as source:
        source.write('KEY = "hunter2"\n')
    (old / "README.md").write_text("# Mine\n\n    rlgym-sb3 train -f /home/me/logs --env-kwargs api_token:hunter2\n")
    task = "python_path: [../../home/me]\nrewards: {a: {type: 'gone:hook', kwargs: {token: hunter2, f: /home/me/a}}}"
    (old / "task.yml").write_text(task)
    name = push_to_hub(old, "me/bot", with_code=True, trust=True)
    assert "OffsetObs, offset, StepCounter from my_parts.py" in capsys.readouterr().out
    files = files_of(hub, "me/bot")
    assert not [name for name, content in files.items() if b"hunter2" in content or b"home/me" in content]
    assert (b"# Mine" in files["README.md"], b"gone:hook" in files["task.yml"]) == (True, True)
    assert decisions(load_agent(name)) == decisions(load_agent(old, trust=True))


def test_a_later_push_replaces_the_agent_and_a_revision_finds_the_earlier(hub, agents):
    push_to_hub(agents / "with_code", "me/bot", with_code=True)
    earlier = [*hub.commits["me/bot"]][-1]
    assert_same(agents / "with_code", "hf://me/bot")
    files_of(hub, "me/bot")["replay.mp4"] = b"theirs"
    push_to_hub(agents / "plain", "hf://me/bot")
    assert files_of(hub, "me/bot").keys() == {"agent.yml", "weights.safetensors", "task.yml", "README.md", "replay.mp4"}
    assert_same(agents / "plain", "hf://me/bot")
    assert_same(agents / "with_code", f"hf://me/bot@{earlier}")


def test_a_task_comes_back_with_its_start_states(hub, make, tmp_path):
    task = Task(starts={"states": {"source": [kickoff()]}})
    save_agent(lively(make(task, 1)), tmp_path / "agent")
    assert load_agent(push_to_hub(tmp_path / "agent", "me/bot")).training_spec.task.starts.keys() == task.starts.keys()


def test_private_stays_private(hub, agents, refused, monkeypatch):
    push_to_hub(agents / "plain", "me/secret", private=True)
    push_to_hub(agents / "plain", "me/open")
    assert hub.private == {"me/secret"}
    assert "is public, so nothing was pushed" in refused("push_to_hub", agents / "plain", "me/open", "--private")
    monkeypatch.setenv("HF_TOKEN", "hf_of_another")
    assert "no access to it (HTTP 404)" in refused("evaluate", "hf://me/secret")
    assert "no access to it (HTTP 401). `hf auth login`" in refused("push_to_hub", agents / "plain", "me/open")


def test_what_is_no_agent_there_is_named(hub, agents, refused, monkeypatch):
    hub.commits["me/other"] = {"1" * 40: {"README.md": b"", "model.zip": b""}}
    assert "is no agent of this package" in refused("evaluate", "hf://me/other")
    assert "holds something other than an agent" in refused("push_to_hub", agents / "plain", "me/other")
    assert "is not on the Hub" in refused("evaluate", "hf://me/absent")
    assert "is hf://user/name" in refused("push_to_hub", agents / "plain", "bot")
    assert "everyone has it" in refused("push_to_hub", "striker", "me/bot")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "rlgym-sb3[hub]" in refused("evaluate", "hf://me/bot")
