"""A run of the first release, whose symmetric part left the one beside it unreflected."""

import shutil
from pathlib import Path

from rlgym_sb3 import load_agent
from rlgym_sb3.train import train
from tests.training.runs import events, saved_steps


def test_it_goes_on_seeing_what_it_was_trained_on(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "format_1/unreflected_run", tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    run = Path("logs/ppo/mix_1").resolve()
    before = load_agent(run, trust=True).training_spec.game.fingerprint
    for steps in (128, 192):
        train(resume=run, n_timesteps=steps, trust=True)
        assert saved_steps(run)[-1] == steps
        assert before.change_in(load_agent(run).training_spec.game.fingerprint) is None
    assert not [event for event in events(run) if "observation" in event]
