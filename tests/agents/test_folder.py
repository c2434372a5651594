"""An agent's folder: writing it, finding it, trusting it, and what damage does."""

import os
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import yaml
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from rlgym_sb3 import Task, load_agent, save_agent
from rlgym_sb3.agents.storage.training_state import TrainingState
from rlgym_sb3.agents.storage.writing import write_agent
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.agent_capture import agent_of
from tests.agents.envs import TABLE, kickoff, soccar
from tests.agents.models import always, assert_plays_as, global_streams, lively, reloaded

pytestmark = pytest.mark.usefixtures("short_probe")


class Marker:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def change_settings(folder, change):
    settings = yaml.safe_load((folder / "agent.yml").read_text())
    change(settings)
    (folder / "agent.yml").write_text(yaml.safe_dump(settings))


def test_a_folder_has_weights_settings_and_a_card(plain, with_code):
    assert {file.name for file in plain.iterdir()} == {
        ".manifest.json",
        "README.md",
        "agent.yml",
        "weights.safetensors",
    }
    settings = yaml.safe_load((plain / "agent.yml").read_text())
    assert (settings["format_version"], settings["algo"], settings["samples"]) == (3, "PPO", True)
    assert settings["game"]["rules"]["own_engine"] == "RecordingEngine"
    assert "runs no code" in (plain / "README.md").read_text()
    assert "trust=True" in (with_code / "README.md").read_text()


def test_code_from_elsewhere_runs_only_with_trust(plain, with_code, tmp_path, monkeypatch):
    load_agent(with_code)
    monkeypatch.setattr("rlgym_sb3.common.trust._key_file", lambda: tmp_path / "another user's key")
    with pytest.raises(UsageError, match="trust=True"):
        load_agent(with_code)
    load_agent(with_code, trust=True)
    load_agent(plain)


def test_nothing_of_untrusted_code_has_run(with_code, tmp_path):
    (with_code / "code/components/objects.pkl").write_bytes(pickle.dumps(Marker(tmp_path / "ran")))
    for trust in (False, "no"):
        with pytest.raises(UsageError, match="trust"):
            load_agent(with_code, trust=trust)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(UsageError, match="can no longer play"):
        load_agent(with_code, trust=True)
    assert (tmp_path / "ran").exists()


def test_edited_source_is_no_longer_the_users_own(with_code):
    with (with_code / "code/components/envs.py").open("a") as source:
        source.write("\n")
    with pytest.raises(UsageError, match="has been edited since"):
        load_agent(with_code)


def test_neither_the_settings_nor_the_task_can_name_code(plain, tmp_path):
    module = tmp_path / "marking.py"
    module.write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})\ndef hook(state): pass")
    (plain / "task.yml").write_text(yaml.safe_dump({"rewards": {f"{module}:hook": 1}}))
    load_agent(plain)
    change_settings(plain, lambda own: own["game"].update(observation=[{"type": f"{module}:hook"}]))
    with pytest.raises(UsageError, match="would import"):
        load_agent(plain)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: own.update(format_version=4), "reads format_version 1 to 3, not 4"),
        (lambda own: own.update(temperature=0), "temperature: input should be greater than or equal to 0.01"),
        (lambda own: own.pop("actions"), "actions"),
        (lambda own: own.update(sample=True), "Did you mean 'samples'"),
        (lambda own: own["network"].update(policy="os.system"), "unknown class 'os.system'"),
        (lambda own: own["network"]["kwargs"].update(net_arch=[17]), "size mismatch"),
        (lambda own: own["game"]["observation"][0].update(boost_coef=1), "would not play as it was trained to"),
        (lambda own: own["game"].update(action={"type": "continuous"}), "its action parser takes"),
        (lambda own: own["game"].update(team_size="many"), "should be a size"),
        (lambda own: own["inputs"].append({"type": "frame_stack", "frames": 2, "channels_first": []}), "be loaded"),
    ],
)
def test_damaged_settings_are_refused(plain, change, message):
    change_settings(plain, change)
    with pytest.raises(UsageError, match=f"(?s)the agent .*plain.*{message}"):
        load_agent(plain)


@pytest.mark.parametrize("file", ["agent.yml", "weights.safetensors", "code/components/objects.pkl"])
@pytest.mark.parametrize("share_left", [None, 0, 0.3])
def test_a_missing_or_cut_file_is_refused(with_code, file, share_left):
    content = (with_code / file).read_bytes()
    (with_code / file).unlink()
    if share_left is not None:
        (with_code / file).write_bytes(content[: int(share_left * len(content))])
    with pytest.raises(UsageError, match="with_code"):
        load_agent(with_code, trust=True)


def test_weights_that_are_not_finite_are_neither_written_nor_read(stock_env, plain, tmp_path):
    model = lively(stock_env)
    with torch.no_grad():
        model.policy.action_net.bias[3] = np.nan
    with pytest.raises(UsageError, match="has diverged"):
        save_agent(model, plain)
    load_agent(plain)

    model.save(tmp_path / "bare")
    model.save(tmp_path / "beside")
    shutil.copytree(plain, tmp_path / "beside.agent")
    tensors = safetensors.torch.load((plain / "weights.safetensors").read_bytes())
    tensors["policy.action_net.bias"] = model.policy.action_net.bias.detach()
    safetensors.torch.save_file(tensors, plain / "weights.safetensors")
    for name in ("plain", "bare.zip", "beside.zip"):
        with pytest.raises(UsageError, match=r"action_net\.bias is not finite"):
            load_agent(tmp_path / name, env=stock_env)


def test_a_new_agent_replaces_the_old_and_keeps_the_users_files(stock_env, with_code):
    (with_code / "task.py").write_text("mine")
    playing = load_agent(with_code)
    bot = reloaded(always(lively(stock_env), 7), with_code)
    np.testing.assert_array_equal(bot("blue-0", kickoff()), TABLE[7])
    assert ((with_code / "task.py").read_text(), (with_code / "code").exists()) == ("mine", False)
    assert [file.name for file in with_code.parent.iterdir()] == ["with_code"]
    assert playing("blue-0", kickoff()).shape == (8,)


def test_a_runs_own_agent_is_written_again_though_its_settings_are_gone(stock_env, tmp_path):
    old = shutil.copytree(Path(__file__).parent / "format_1/with_code", tmp_path / "best_model.agent")
    (old / "agent.yml").unlink()
    before = {file.relative_to(tmp_path): file.read_bytes() for file in old.rglob("*.*")}
    for action in (7, 8):
        write_agent(agent_of(always(lively(stock_env), action)), old)
    np.testing.assert_array_equal(load_agent(old)("blue-0", kickoff()), TABLE[8])
    assert {file: (tmp_path / "set_aside_1" / file).read_bytes() for file in before} == before
    assert {file.name for file in tmp_path.iterdir()} == {"best_model.agent", "set_aside_1"}


def test_an_import_sets_aside_the_agent_that_is_there(stock_env, plain, tmp_path):
    weights = (plain / "weights.safetensors").read_bytes()
    write_agent(agent := agent_of(always(lively(stock_env), 7)), plain, state := TrainingState("another", {}, {}, {}))
    assert (tmp_path / "set_aside_1/plain/weights.safetensors").read_bytes() == weights
    load_agent(tmp_path / "set_aside_1/plain")
    with pytest.raises(UsageError, match="something other than an agent"):
        write_agent(agent, tmp_path, state)


def test_an_agent_has_the_latest_weights_of_an_env_that_has_closed(make, tmp_path):
    model = lively(env := make(Task(), 1))
    env.set_reward_weights({"goal": 3})
    env.close()
    assert reloaded(model, tmp_path / "agent").training_spec.task.rewards["goal"].weight == 3


def full_tanks(state):
    state.cars.boost_amount[:] = 100


def test_a_closed_env_with_a_start_hook_and_past_opponents_gives_an_agent(make, tmp_path):
    model = lively(env := make(Task(starts=full_tanks), 2, n_workers=0, opponents={"past": 1}))
    env.reset()
    env.close()
    assert reloaded(model, tmp_path / "agent").training_spec.game.shape == (1, 1)


def test_only_an_agent_is_replaced(stock_env, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    for place in (tmp_path, tmp_path / "thesis.txt"):
        with pytest.raises(UsageError, match=r"something other than an agent|cannot write"):
            save_agent(lively(stock_env), place)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.skipif(sys.platform == "win32", reason="no modes")
def test_an_agent_in_a_folder_for_everyone_is_as_private_as_any_new_folder(stock_env, tmp_path):
    tmp_path.chmod(0o1777)
    (tmp_path / "usual").mkdir()
    save_agent(lively(stock_env), tmp_path / "agent")
    assert (tmp_path / "agent").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_zip_file_lends_its_weights_to_the_agent_beside_it_and_runs_no_code(stock_env, tmp_path):
    save_agent(lively(stock_env, seed=1), tmp_path / "model.agent")
    model = lively(stock_env)
    model.marker = Marker(tmp_path / "ran")
    model.save(tmp_path / "model")
    assert_plays_as(load_agent(tmp_path / "model", deterministic=True), model)
    assert not (tmp_path / "ran").exists()
    lively(stock_env, policy_kwargs={"net_arch": [3]}).save(tmp_path / "model")
    with pytest.raises(UsageError, match=r"no weights that fit model\.agent"):
        load_agent(tmp_path / "model.zip")


def test_newer_weights_behind_an_older_normalisation_are_refused(stock_env, tmp_path):
    model = lively(VecNormalize(stock_env))
    save_agent(model, tmp_path / "model.agent")
    model.save(tmp_path / "model")
    load_agent(tmp_path / "model.zip")
    always(model, 3).save(tmp_path / "model")
    with pytest.raises(UsageError, match=r"other weights than model\.agent"):
        load_agent(tmp_path / "model.zip")


def test_a_bare_zip_file_needs_its_env(stock_env, tmp_path):
    model, file = lively(stock_env), tmp_path / "model.zip"
    model.save(file)
    before = global_streams()
    bots = [load_agent(file, deterministic=True, env=env) for env in (stock_env, soccar, "Quickstart1v1-v0")]
    assert global_streams() == before
    for bot in bots:
        assert_plays_as(bot, model)
    with pytest.raises(UsageError, match="does not say what its model observes"):
        load_agent(file)
    with pytest.raises(UsageError, match="Pass the VecEnv that it was trained on"):
        load_agent(file, env=Task(team_size=2))
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(UsageError, match="is damaged"):
        load_agent(file, env=stock_env)
    zipfile.ZipFile(file, "w").close()
    with pytest.raises(UsageError, match="not a model that SB3 can load"):
        load_agent(file, env=stock_env)


def test_a_checkpoint_finds_its_normalisation(stock_env, tmp_path):
    model = lively(VecNormalize(stock_env))
    model.learn(1, CheckpointCallback(32, tmp_path, save_vecnormalize=True))
    model = PPO.load(file := tmp_path / "rl_model_64_steps.zip", model.env)
    assert_plays_as(load_agent(file, deterministic=True, env=Task()), model)
    (tmp_path / "rl_model_vecnormalize_64_steps.pkl").unlink()
    with pytest.raises(UsageError, match="trained behind VecNormalize"):
        load_agent(file, env=Task())


def test_a_bare_zip_file_takes_the_wrappers_of_the_env_that_it_is_given(stock_env, tmp_path):
    model = lively(VecFrameStack(VecNormalize(stock_env), 2))
    model.save(tmp_path / "model")
    assert_plays_as(load_agent(tmp_path / "model.zip", deterministic=True, env=model.env), model)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("strikr", {}, "Did you mean 'striker'"),
        ("", {}, "unknown agent"),
        ("a\0b", {}, "unknown agent"),
        (3, {}, "takes a name or a path"),
        (Path(__file__).parent, {}, "neither an agent"),
        (__file__, {}, "neither a run"),
        ("idle", {"seed": -1}, "seed must be"),
        ("idle", {"deterministic": "false"}, "deterministic must be True or False"),
    ],
)
def test_a_bad_argument_is_named(name, arguments, message):
    with pytest.raises(UsageError, match=message):
        load_agent(name, **arguments)


def test_saving_needs_a_model_with_an_env(stock_env, tmp_path):
    model = lively(stock_env)
    with pytest.raises(UsageError, match="takes an SB3 model and then a folder"):
        save_agent(tmp_path, model)
    with pytest.raises(UsageError, match="deterministic must be True or False"):
        save_agent(model, tmp_path, deterministic="false")
    model.env = None
    with pytest.raises(UsageError, match="has no env"):
        save_agent(model, tmp_path)
