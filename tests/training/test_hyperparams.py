import re

import pytest

from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.training.algorithms import ALGORITHMS
from rlgym_sb3.training.config.entries import shipped_file

# The comment above an entry, its key, and the rest of it.
ENTRY = re.compile(r"^((?:#.*\n)*)([\w-]+):(.*\n(?: .*\n)*)", re.MULTILINE)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_entry_says_how_it_was_obtained(algo):
    entries = ENTRY.findall(shipped_file(algo).read_text(encoding="utf-8"))
    assert [key for _, key, _ in entries] == list(read_yaml(shipped_file(algo)))
    owners = {anchor: key for _, key, body in entries for anchor in re.findall(r"&(\w+)", body)}
    for comment, key, body in entries:
        words = " ".join(line.removeprefix("# ") for line in comment.splitlines())
        said = re.match(r"Set by judgement\b|Study '.+', \d+ trials? of |Carried over from ([\w-]+)", words)
        assert said, key
        if shared := re.search(r"\*(\w+)", body):
            assert said[1] == owners[shared[1]], key
