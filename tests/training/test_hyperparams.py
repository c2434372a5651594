import re

import pytest

from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.train import train
from rlgym_sb3.training.algorithms import ALGORITHMS
from rlgym_sb3.training.config import entries
from rlgym_sb3.training.config.entries import shipped_file
from rlgym_sb3.training.runs.new_run import plan_new_run
from tests.training.runs import latest, write

# The comment above an entry, its key, and the rest of it.
ENTRY = re.compile(r"^((?:#.*\n)*)([\w-]+):(.*\n(?: .*\n)*)", re.MULTILINE)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_entry_says_how_it_was_obtained(algo):
    found = ENTRY.findall(shipped_file(algo).read_text(encoding="utf-8"))
    assert [key for _, key, _ in found] == list(read_yaml(shipped_file(algo)))
    owners = {anchor: key for _, key, body in found for anchor in re.findall(r"&(\w+)", body)}
    for comment, key, body in found:
        words = " ".join(line.removeprefix("# ") for line in comment.splitlines())
        said = re.match(r"Set by judgement\b|Study '.+', \d+ trials? of |Carried over from ([\w-]+)", words)
        assert said, key
        if shared := re.search(r"\*(\w+)", body):
            assert said[1] == owners[shared[1]], key


def test_an_upgrade_of_a_shipped_file_changes_a_run_only_if_the_resume_names_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(entries, "shipped_folder", lambda name: tmp_path)
    file = write(tmp_path, "gamma: 0.9").rename(tmp_path / "ppo.yml")
    # An earlier release noted the shipped file in every run of a clone.
    runs = [train(env="TouchBall-v0", conf_file=given, log_folder=tmp_path) for given in (None, file)]
    train(resume=runs[0], n_timesteps=160)
    assert "keeps its own settings" not in capsys.readouterr().out
    write(tmp_path, "gamma: 0.8", "policy_kwargs: {net_arch: [16]}").replace(file)
    for run in runs:
        train(resume=run, n_timesteps=256)
        assert latest(run).state.settings["gamma"] == 0.9
        assert "keeps its own settings" in capsys.readouterr().out
    write(tmp_path, "gamma: 0.7").replace(file)
    train(resume=runs[0], conf_file=file, n_timesteps=320)
    assert latest(runs[0]).state.settings["gamma"] == 0.7


@pytest.mark.parametrize(
    ("env", "flags", "rate"),
    [("Shoot-v0", {}, 1e-4), ("Quickstart1v1-v0", {}, 3e-4), ("Shoot-v0", {"learning_rate": 1e-3}, 1e-3)],
)
def test_a_shipped_learning_rate_does_not_undo_a_distillation(env, flags, rate):
    config = plan_new_run("ppo", env, None, flags, 0, None, "ppo/Soccar1v1-v0")
    assert {stage.stored()["learning_rate"] for stage in config.settings.in_stages()} == {rate}


@pytest.mark.parametrize(("flags", "temperature"), [({}, 0.3), ({"play_temperature": 1}, 1)])
def test_a_trained_agents_temperature_wins_over_a_shipped_one(flags, temperature):
    config = plan_new_run("ppo", "Quickstart1v1-v0", None, flags, 0, "ppo/Soccar1v1-v1", None)
    assert config.settings.play_temperature == temperature
