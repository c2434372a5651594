"""What an agent takes along, and what of that may leave this machine."""

import dataclasses
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml

from rlgym_sb3 import Task, load_agent, load_task, save_agent
from rlgym_sb3.agents.code.pickler import keep, keep_for_others
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.importing import import_location
from rlgym_sb3.export import export
from rlgym_sb3.tasks import rewards
from rlgym_sb3.tasks.saving import record_task, save_task
from tests.agents.envs import kickoff
from tests.agents.models import assert_plays_as, lively, reloaded

pytestmark = pytest.mark.usefixtures("short_probe")

SHAPES = '''
from __future__ import annotations
import functools
import math
UNUSED = "private"
def unused(): return "private"
def doubled(function):
    @functools.wraps(function)
    def wrapper(*arguments): return 2 * function(*arguments)
    return wrapper
class Base:
    def size(self): return 1
if UNUSED:
        def indented(x: Unknown = 3):
                def inner(y: Unknown): return y
                return """é
  é""" * inner(x)
def build(start, unused="private"):
    class Counter(Base):
        __step = 2
        @doubled
        def size(self): return super().size() + self.__step + start
        def count(self):
            nonlocal start
            start += 1
            return (lambda: start + self.__step)
        @property
        def root(self): return math.sqrt(
            start)
    return Counter()
trio = [lambda x: x + 1 if x else "é", lambda x: "private", (lambda x: x * 10) if UNUSED else (lambda x: "private")]
each = [lambda x, f=lambda x: -x: f(x) * n for n in (2, 3) if "private"]
inner = (lambda private: lambda: 7)("private")
counter = build(4)
content = counter, counter.count(), inner, indented, trio[0], trio[2], each[1]
'''
ENV = """
import numpy as np
from tests.agents.envs import ExtraObs, LockingCounter, soccar

API_KEY = "at the top of the file"

class Reporting(ExtraObs):
    def __init__(self, api_token, file):
        super().__init__(lambda agent, state, _: self.scale * state.tick_count)
        self.api_token, self.file, self.scale = api_token, file, 0.01
        self.encoded = __file__.encode()

    def report(self, password="in a default"):
        # See /srv/in_a_comment/notes.txt
        return self.api_token, API_KEY, __file__, "/srv/in_a_string/log", dict(token="in a call")

class Reading(Reporting):
    scale = property(lambda self: float(np.loadtxt(self.file)), lambda *_: None)

def build(api_token, file, kind=Reporting, has_lock=False):
    env = soccar(kind(api_token, file), provider=LockingCounter() if has_lock else None)
    env.shared_info["database"] = "postgresql://me:in_shared_info@host/db" if not has_lock else None
    return env

def unrelated():
    return "another definition"

def paid(state, api_token, file):
    return state.cars.boost_amount
"""


@pytest.fixture
def module_of(tmp_path):
    def write(text):
        (file := tmp_path / "my_project/my_code.py").parent.mkdir()
        file.write_text(text, "utf-8")
        return import_location(str(file))

    yield write
    del sys.modules["my_code"]


def found_in(folder, *texts):
    contents = [file.read_bytes() for file in folder.rglob("*") if file.is_file()]
    return [text for text in texts if any(text.encode() in content for content in contents)]


def test_kept_source_is_only_the_functions_in_use_whatever_their_shape(module_of):
    def results(counter, count, inner, *functions):
        return counter.root, counter.size(), count(), counter.count()(), *(own(1) for own in functions), inner()

    content = module_of(SHAPES).content
    kept = keep(content)
    again = keep(kept.open())
    assert results(*kept.open()) == results(*again.open()) == results(*content)
    for own in (kept, again):
        assert list(own.sources) == ["my_code.py"]
        assert "private" not in own.sources["my_code.py"]
        assert b"private" not in own.payload
        assert b"bytecode" not in own.payload


def test_the_environment_and_values_without_names_are_not_dragged_along(monkeypatch):
    monkeypatch.setenv("MY_KEY", "hunter1")
    variables, api_token, place = os.environ, "hunter2", Path("/srv/hunter3/a.txt")

    def function():
        return variables["MY_KEY"], api_token, place

    kept, (for_others, left_out) = keep(function), keep_for_others(function)
    assert kept.open()() == function()
    assert not [own for own in (b"hunter1", b"hunter2") if own in kept.payload]
    assert b"hunter" not in for_others.payload
    assert left_out == {"api_token", "the path to a.txt"}


def test_a_credential_is_left_out_of_longer_text_too():
    @dataclasses.dataclass
    class Settings:  # Its generated docstring shows the default.
        api_token: str = "hunter2-as-a-default"

    content = Settings(), {"token": "hunter2-as-given", "header": "Bearer hunter2-as-given"}
    kept, (for_others, left_out) = keep(content), keep_for_others(content)
    assert kept.open()[1] == content[1]
    assert b"hunter2" not in kept.payload + for_others.payload
    assert left_out == {"api_token", "token"}


def test_a_key_at_the_top_of_a_file_is_left_out_of_what_was_made_from_it(module_of):
    header = module_of('API_KEY = "hunter2-at-top"\nHEADER = f"Bearer {API_KEY}"\ndef header(): return HEADER').header
    assert keep(header).open()() == header()
    assert keep_for_others(header)[0].open()() == "Bearer ***"


@pytest.mark.parametrize("has_lock", [False, True], ids=["parts", "factory"])
def test_an_agent_holds_no_given_credential_and_an_export_nothing_private(module_of, make, tmp_path, capsys, has_lock):
    factory = partial(module_of(ENV).build, api_token="in env_kwargs", file=tmp_path / "a.txt", has_lock=has_lock)
    model = lively(make(factory, 1, n_workers=0))
    agent = reloaded(model, tmp_path / "agent")
    assert_plays_as(agent, model, steps=10)
    values = ["at the top of the file", "in env_kwargs", "another definition", *["in_shared_info"] * (not has_lock)]
    assert not found_in(tmp_path / "agent", *values)
    bot = export(tmp_path / "agent", tmp_path / "bot")
    written = ("in a default", "in_a_comment", "in_a_string", "in a call", "in_shared_info")
    assert not found_in(bot, *values, *written, tmp_path.name, "my_project", str(Path(__file__).parents[2]))
    notice = capsys.readouterr().out
    assert all(own in notice for own in ("Reporting", "from my_code.py", "API_KEY", "api_token", "the path to a.txt"))


def test_a_bot_that_needs_a_path_is_refused_and_its_agent_plays_here(module_of, make, tmp_path, refused):
    (file := tmp_path / "scale.txt").write_text("0.01")
    module = module_of(ENV)
    model = lively(make(partial(module.build, "", str(file), module.Reading), 1, n_workers=0))
    assert_plays_as(reloaded(model, tmp_path / "agent"), model, steps=10)
    message = refused("export", tmp_path / "agent", "-o", tmp_path / "bot")
    assert all(own in message for own in ("needs what is private to this machine", "the path to scale.txt"))
    assert not (tmp_path / "bot").exists()


def test_an_agent_of_the_first_release_is_trimmed_when_it_is_exported(tmp_path):
    old = shutil.copytree(Path(__file__).parent / "format_1/with_code", tmp_path / "old")
    with (old / "code/components/my_parts.py").open("a") as source:
        source.write('KEY = "hunter2"\n')
    assert found_in(export(old, tmp_path / "bot", trust=True), "hunter2", "class OffsetObs") == ["class OffsetObs"]


def test_a_recorded_task_keeps_its_credentials_and_an_agents_its_paths_here(module_of, make, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", classmethod(lambda cls: tmp_path / "my_project"))
    kwargs = {"api_token": "hunter2", "file": "/srv/my_data/a.txt"}
    paid = rewards.Hook(module_of(ENV).paid, kwargs=kwargs)
    table = Task(starts={"states": {"source": [kickoff()]}}).starts["states"].source.table
    np.save(states := tmp_path / "my_project/states.npy", table)
    task = Task(rewards=[paid], starts={"states": {"source": states}})
    save_task(task, tmp_path / "mine/task.yml")
    record_task(task, tmp_path / "run/task.yml")
    save_agent(lively(make(task, 1)), tmp_path / "agent")
    private = ["hunter2", "my_data", "my_project"]
    assert [found_in(tmp_path / own, *private) for own in ("mine", "run", "agent")] == [private, private[1:], []]
    for name in ("mine", "run", "agent"):
        file = tmp_path / name / "task.yml"
        assert yaml.safe_load(file.read_text())["format_version"] == 2
        del sys.modules["my_code"]
        sys.path.remove(str(tmp_path / "my_project"))
        assert load_task(file).rewards["paid"].kwargs == kwargs
        np.testing.assert_array_equal(load_task(file).starts["states"].source.table, table)
    for variable in ("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(variable, str(tmp_path / "another user"))
    with pytest.raises(UsageError, match="api_token holds a credential that stayed on the machine"):
        load_task(tmp_path / "run/task.yml")
    load_agent(tmp_path / "agent")
