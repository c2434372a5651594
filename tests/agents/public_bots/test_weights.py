"""The files are read without running them, and the networks give what torch's own layers do."""

import os
import pickle
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rlgym_sb3 import load_agent
from rlgym_sb3.agents.public_bots.pack import BOTS
from rlgym_sb3.common.errors import UsageError
from tests.agents.public_bots.made_up_pack import made_up_pack, plain_networks


@pytest.fixture
def files(tmp_path):
    with made_up_pack(tmp_path):
        yield {name: tmp_path / bot.weights.path for name, bot in BOTS.items()}


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(("name", "size"), [("element", 107), ("necto", 32 + 24 * 37), ("nexto", 32 + 24 * 40)])
@pytest.mark.parametrize("rows", [1, 170])
def test_the_rearranged_network_gives_the_plain_ones_logits(name, size, rows):
    observations = np.random.default_rng(0).normal(size=(rows, size)).astype(np.float32)
    expected = plain_networks()[name](torch.from_numpy(observations)).numpy()
    np.testing.assert_allclose(load_agent(name).logits(observations), expected, atol=1e-4, rtol=1e-4)


def test_an_archives_code_is_ignored(files):
    with zipfile.ZipFile(files["nexto"], "a") as archive:
        archive.writestr("nexto-model/code/__torch__.py", "not even Python")
    assert load_agent("nexto").name == "nexto"


class MakesAFolder(SimpleNamespace):
    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("name", ["element", "necto"])
def test_nothing_in_a_file_is_run(files, tmp_path, name):
    content = MakesAFolder(path=str(tmp_path / "made"))
    if name == "element":
        files[name].write_bytes(pickle.dumps(content))
    else:
        torch.save(content, files[name])
    with pytest.raises(UsageError, match="published weights"):
        load_agent(name)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("name", ["element", "nexto"])
@pytest.mark.parametrize("fault", ["empty", "cut", "one number", "another bot's", "huge"])
def test_a_damaged_or_different_file_is_refused(files, name, fault):
    sound = files[name].read_bytes()
    number = next(plain_networks()[name].parameters()).numpy().tobytes()[:8]
    damaged = {
        "empty": b"",
        "cut": sound[: len(sound) // 2],
        "one number": sound.replace(number, bytes(8)),
        "another bot's": files["necto"].read_bytes(),
        "huge": sound + bytes(9 << 20),
    }
    files[name].write_bytes(damaged[fault])
    with pytest.raises(UsageError, match=f"does not hold {name.title()}'s published weights.*download-bots"):
        load_agent(name)
