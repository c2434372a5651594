import sys

import pytest
import torch

from rlgym_sb3.__main__ import main
from tests.harness import runs


@pytest.fixture(autouse=True)
def one_thread_and_own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def spy(monkeypatch):
    """`spy(look)` gives the list that gets each model that trains with `callback: SPY`, and what `look` saw of it."""

    def watch(look=lambda model: None):
        monkeypatch.setattr(runs.Spy, "look", staticmethod(look))
        runs.MODELS.clear()
        return runs.MODELS

    yield watch
    runs.MODELS.clear()


@pytest.fixture
def refusal(capsys):
    """What the command says as it exits with status 2."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as raised:
            main(["train", *map(str, arguments)])
        assert raised.value.code == 2
        return capsys.readouterr().err

    return run
