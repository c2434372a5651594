"""Files of the first release, whose pickles and settings name its modules. Never remake them.

Each agent has the source that made it in `code/components/`, and `controls.json` holds what that release played.
"""

import io
import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from rlgym_sb3 import load_agent
from rlgym_sb3.common import stored_names
from rlgym_sb3.export import export
from rlgym_sb3.train import train
from tests.agents.envs import kickoff
from tests.training import runs

FOLDER = Path(__file__).parent / "format_1"
CONTROLS = json.loads((FOLDER / "controls.json").read_text())
RUN = "logs/ppo/my_env-with_a_provider_1"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER / "project", tmp_path / "project"))
    yield
    sys.modules.pop("my_env", None)


@pytest.fixture
def first_buffer(monkeypatch):
    """The class, the size and the number of different priorities of the buffer with which a training began."""

    def look(model):
        buffer = model.replay_buffer
        return type(buffer).__name__, buffer.size(), len(set(buffer.priorities.values[: buffer.size()]))

    monkeypatch.setattr(runs.Spy, "look", staticmethod(look))
    yield lambda: runs.MODELS[-1][1][0]
    runs.MODELS.clear()


def controls(bot):
    """Each car's, in a made-up episode."""
    state, chosen = kickoff(), []
    for step in range(6):
        state.tick_count = step * bot.tick_skip
        for number, body in enumerate((state.ball, *(car.physics for car in state.cars.values()))):
            waves = np.sin(np.arange(1, 4) * (1 + step + 10 * number))
            body.position, body.linear_velocity = waves * (3000, 4000, 300) + (0, 0, 400), 1000 * waves[::-1]
            body.angular_velocity, body.euler_angles = 2 * waves, waves
        chosen += [bot(agent, state) for agent in state.cars]
    return np.array(chosen, float)


@pytest.mark.parametrize("former", stored_names._MOVED)
def test_each_former_module_leads_to_one_that_exists(former):
    import_module(stored_names.present_name(f"rlgym_sb3.{former}", "")[0])


@pytest.mark.parametrize(("module", "name"), stored_names._RENAMED)
def test_a_pickle_finds_a_renamed_class_and_its_methods(module, name):
    def opened(name):
        text = f"\x80\x04crlgym_sb3.{module}\n{name}\n."
        return stored_names.MigratingUnpickler(io.BytesIO(text.encode("latin-1"))).load()

    assert opened(name).__name__ == stored_names._RENAMED[module, name]
    assert opened(f"{name}.__init__") is opened(name).__init__


@pytest.mark.parametrize("name", ["with_a_hook", "with_twins", "with_a_task", "with_a_kept_state"])
def test_an_agent_plays_as_it_did(name):
    np.testing.assert_allclose(controls(load_agent(FOLDER / name, trust=True)), CONTROLS[name], atol=2e-6)


def test_a_run_with_a_provider_and_a_callback_of_ours_plays_as_it_did_and_resumes(project):
    np.testing.assert_array_equal(controls(load_agent(RUN, trust=True, deterministic=True)), CONTROLS["run"])
    run = train(resume=RUN, n_timesteps=64, trust=True)
    assert runs.saved_steps(run)[-1] == 64


@pytest.mark.parametrize("agent", [FOLDER / "with_a_hook", RUN], ids=["hook", "provider"])
def test_an_exported_bot_finds_the_names_in_its_copy_of_the_package(agent, project):
    """An export plays the bot in a process without the package, and is refused unless the bot plays the same."""
    assert (export(agent, "bot", trust=True) / "agent").is_dir()


def test_a_prioritised_buffer_in_a_checkpoint_is_resumed(project, first_buffer):
    train(resume="logs/dqn/CartPole-v1_2", n_timesteps=36, hyperparams={"callback": [runs.SPY]})
    kind, size, n_priorities = first_buffer()
    assert (kind, size) == ("PrioritisedDictReplayBuffer", 32)
    assert n_priorities > 10


def test_a_prioritised_buffer_beside_a_model_is_taken_with_it(project, first_buffer):
    settings = {"n_timesteps": 4, "n_envs": 1, "n_steps": 1, "buffer_size": 40, "prioritized_replay": True}
    model = "logs/dqn/CartPole-v1_1/CartPole-v1.zip"
    train("dqn", "CartPole-v1", trained_agent=model, hyperparams=settings | {"callback": [runs.SPY]})
    kind, size, n_priorities = first_buffer()
    assert (kind, size) == ("PrioritisedReplayBuffer", 32)
    assert n_priorities > 10
