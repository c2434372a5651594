import pickle
import subprocess
import sys

import numpy as np
import pytest
from stable_baselines3.common.vec_env import VecNormalize

from rlgym_sb3 import Task, drop_ins, load_agent, save_agent
from rlgym_sb3.export import export
from tests.agents.models import lively
from tests.tasks.test_observations import SHUFFLED

pytest.importorskip("rlbot", reason="RLBot needs Python 3.11")

from tests.tools.exporters.game import play, serving
from tests.tools.exporters.test_rlbot import SPY, pressed_in


def test_a_bot_sees_every_observation_as_its_agent_does(make, tmp_path):
    parts = [part for part in SHUFFLED if part.label() != "scoreboard"]
    env = make(Task(team_size=2, observation=[*parts, "scoreboard"]), 1, seed=0)
    # Otherwise the large, steady features would choose every action.
    model = lively(VecNormalize(env, epsilon=0.01), policy_kwargs={"net_arch": [64]})
    for name, weights in model.policy.named_parameters():  # The game's score is not that of the simulated play.
        if name.endswith("policy_net.0.weight"):
            weights.data[:, -3:] = 0
    save_agent(model, tmp_path / "agent", deterministic=True)
    bot = export(tmp_path / "agent", tmp_path / "bot")
    (bot / "spy.py").write_text(SPY)
    played = play(load_agent(tmp_path / "agent"), drop_ins.RocketSimEngine(), 25, 0, 2)
    with serving(subprocess.list2cmdline([sys.executable, "spy.py"]), bot, 3, 1) as server:
        server.score, server.clock = (1, 3), 150
        answers = server.kick_off(played)
    seen = np.array(pickle.loads((bot / "seen.pkl").read_bytes()))
    np.testing.assert_allclose(seen[:, :-3], np.array(played.observations)[:, 3, :-3], atol=1e-3)
    np.testing.assert_allclose(seen[:, -3:], [[0.4, 0.5, 0]] * len(seen), atol=1e-6)
    np.testing.assert_allclose(answers, pressed_in(played, 3), atol=1e-3)
    assert len(np.unique(answers, axis=0)) > 3
