from functools import partial

import pytest

from tests.training import runs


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
def refusal(refused):
    return partial(refused, "train")
