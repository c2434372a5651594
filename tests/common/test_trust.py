"""Stored code runs only with trust, and stored data needs none."""

import base64
import io
import json
import pickle
import shutil
import zipfile
from collections import OrderedDict, deque

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.envs import FakeImageEnv, SimpleMultiObsEnv
from stable_baselines3.common.vec_env import VecNormalize

from rlgym_sb3 import RLGymVecEnv, load_agent, save_agent
from rlgym_sb3.agents.storage.safe_pickle import read_pickle
from rlgym_sb3.agents.storage.sb3_files import SavedModel
from rlgym_sb3.common.errors import UntrustedCodeError, UsageError
from rlgym_sb3.enjoy import enjoy
from rlgym_sb3.evaluate import evaluate
from tests.agents.models import lively
from tests.agents.test_folder import Marker, change_settings
from tests.training.runs import OFF_POLICY, latest, start

pytestmark = pytest.mark.usefixtures("brief_duels")


class Bent(torch.nn.Tanh):
    pass


@pytest.fixture(scope="module")
def env():
    with RLGymVecEnv("Soccar1v1-v1", 1, n_workers=0) as opened:
        yield opened


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """Calling it makes all that has been saved so far a stranger's."""
    return lambda: monkeypatch.setattr("rlgym_sb3.common.trust._key_file", lambda: tmp_path / "another key")


def rewrite(file, name, change):
    with zipfile.ZipFile(file) as archive:
        members = {own: archive.read(own) for own in archive.namelist()}
    members[name] = change(members.get(name))
    with zipfile.ZipFile(file, "w") as archive:
        for own, content in members.items():
            archive.writestr(own, content)


def plant(file, name, value):
    stored = {":serialized:": base64.b64encode(pickle.dumps(value)).decode()}
    rewrite(file, "data", lambda text: json.dumps(json.loads(text) | {name: stored}))


@pytest.mark.parametrize("protocol", [4, 5])
def test_data_is_read_as_it_was_pickled(protocol):
    grid = np.arange(6, dtype=">i2").reshape(2, 3)
    parts = [("z", spaces.Box(-1, np.inf, (2, 3))), ("a", spaces.Discrete(3, start=2))]
    content = {
        "arrays": [grid, grid.T, grid[:, ::2], np.array([[{"a": np.float32(2)}, None]]), np.zeros((0, 2), bool)],
        "containers": (OrderedDict(a=1), deque([1, 2], 3), {1.5, "x"}, b"x", torch.nn.ELU),
        "spaces": [spaces.Dict(parts), spaces.MultiDiscrete([2, 3], start=[1, 0]), spaces.MultiBinary([2, 2])],
    }
    payload = pickle.dumps(content, protocol)
    assert repr(read_pickle(io.BytesIO(payload), "it")) == repr(pickle.loads(payload))


def test_no_pickle_gets_a_real_class_or_function(tmp_path):
    marker = Marker(tmp_path / "ran")
    dotted = b"\x80\x04cgymnasium.spaces.box\nBox.__init__.__globals__\n."
    for payload in (pickle.dumps(marker), pickle.dumps(np.array([marker])), dotted, pickle.dumps(PPO)):
        with pytest.raises(UntrustedCodeError, match="neither data nor a stock class"):
            read_pickle(io.BytesIO(payload), "it")
    sets_a_class_attribute = b"\x80\x04ctorch.nn.modules.activation\nELU\nN}Vplanted\nK\x01s\x86b."
    pointers = pickle.dumps(np.ones(1, np.int64), 5).replace(b"i8", b"O8")
    for payload in (sets_a_class_attribute, pointers, pickle.dumps([1, 2])[:-2]):
        with pytest.raises(UsageError, match="is damaged"):
            read_pickle(io.BytesIO(payload), "it")
    assert not hasattr(torch.nn.ELU, "planted")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("algo", "policy", "make_env"),
    [
        *((algo, "MlpPolicy", lambda: "Pendulum-v1") for algo in ("SAC", "TD3", "DDPG", "TQC", "CrossQ", "ARS")),
        *((algo, "MlpPolicy", lambda: "CartPole-v1") for algo in ("A2C", "DQN", "QRDQN", "TRPO", "MaskablePPO")),
        ("RecurrentPPO", "MlpLstmPolicy", lambda: "CartPole-v1"),
        ("PPO", "CnnPolicy", lambda: FakeImageEnv(screen_height=36, screen_width=36)),
        ("PPO", "MultiInputPolicy", SimpleMultiObsEnv),
    ],
)
def test_an_ordinary_zip_file_needs_no_trust(tmp_path, algo, policy, make_env):
    algorithm = getattr(stable_baselines3, algo, None) or getattr(sb3_contrib, algo)
    kwargs = {"activation_fn": torch.nn.ELU}
    model = lively(make_env(), algorithm, policy, policy_kwargs=kwargs, learning_rate=lambda left: left)
    model.save(file := tmp_path / "model.zip")
    saved = SavedModel(file)
    assert (saved.design.observation_space, saved.design.action_space) == (model.observation_space, model.action_space)
    seen = model.observation_space.sample()
    np.testing.assert_equal(*(own.predict(seen, deterministic=True)[0] for own in (saved.network, model)))


USES = {
    "load_agent": lambda file, **trust: load_agent(file, env="Soccar1v1-v1", **trust),
    "evaluate": lambda file, **trust: evaluate(file, "idle", env="Soccar1v1-v1", duels=2, **trust),
    "enjoy": lambda file, **trust: enjoy(file, env="Soccar1v1-v1", no_render=True, n_timesteps=1, **trust),
    "-i": lambda file, **trust: start(file.parent, "n_timesteps: 64", trained_agent=file, **trust),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_code_in_a_zip_file_runs_only_with_trust(env, tmp_path, use):
    lively(env).save(file := tmp_path / "model.zip")
    plant(file, "ep_info_buffer", Marker(tmp_path / "unused"))
    use(file)
    plant(file, "use_sde", Marker(tmp_path / "ran"))
    with pytest.raises(UntrustedCodeError, match=r"even if you made it yourself.*--trust"):
        use(file)
    with pytest.raises(UsageError, match="trust must be True or False"):
        use(file, trust="no")
    assert not (tmp_path / "ran").exists()
    use(file, trust=True)
    assert (tmp_path / "ran").exists()
    assert not (tmp_path / "unused").exists()


def test_no_code_runs_from_the_weights(env, tmp_path):
    lively(env).save(file := tmp_path / "model.zip")
    torch.save(Marker(tmp_path / "ran"), stream := io.BytesIO())
    rewrite(file, "policy.optimizer.pth", lambda _: stream.getvalue())
    with pytest.raises(UsageError, match="not a model that SB3 can load"):
        load_agent(file, env=env)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["vecnormalize.pkl", "replay_buffer.pkl"])
def test_the_pickles_beside_a_zip_file_are_read_as_data(env, tmp_path, name):
    model = DQN("MlpPolicy", VecNormalize(env), buffer_size=200, policy_kwargs={"net_arch": [8]}, seed=0).learn(40)
    model.save(file := tmp_path / "model.zip")
    model.env.save(tmp_path / "vecnormalize.pkl")
    model.save_replay_buffer(tmp_path / "replay_buffer.pkl")
    arguments = {"base": OFF_POLICY, "algo": "dqn", "trained_agent": file, "save_replay_buffer": True}
    run = start(tmp_path, "n_timesteps: 4", **arguments)
    assert latest(run).statistics()["count.observations."] > 42
    observations = pickle.loads((run / "replay_buffer.pkl").read_bytes()).observations
    np.testing.assert_array_equal(observations[:10, 0], model.replay_buffer.observations[:10, 0])
    (tmp_path / name).write_bytes(pickle.dumps(Marker(tmp_path / "ran")))
    with pytest.raises(UntrustedCodeError, match=name):
        start(tmp_path, **arguments)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_a_zip_file_without_its_normalisation_is_refused_and_one_that_had_none_is_not(env, tmp_path, algorithm):
    lively(env, algorithm).learn(8).save(file := tmp_path / "model.zip")
    assert not load_agent(file, env="Soccar1v1-v1").policy.stages
    lively(VecNormalize(env), algorithm).learn(8).save(file)
    for use in (USES["load_agent"], USES["-i"]):
        with pytest.raises(UsageError, match=r"behind VecNormalize.*model_vecnormalize\.pkl"):
            use(file)


def test_a_class_that_a_strangers_checkpoint_names_needs_trust(tmp_path, elsewhere):
    own, stock = (
        start(tmp_path, "n_timesteps: 64", f"policy_kwargs: {{net_arch: [8], activation_fn: '{name}'}}")
        for name in (f"{__name__}:Bent", "nn.ELU")
    )
    USES["-i"](own)
    elsewhere()
    USES["-i"](stock)
    with pytest.raises(UntrustedCodeError, match="Bent"):
        USES["-i"](own)
    USES["-i"](own, trust=True)


def test_text_in_an_agents_policy_kwargs_is_never_imported(env, tmp_path):
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    save_agent(lively(env, policy_kwargs={"net_arch": []}), agent := tmp_path / "agent")
    name = f"{tmp_path / 'planted.py'}:Layer"
    change_settings(agent, lambda settings: settings["network"]["kwargs"].update(optimizer_class=name))
    USES["-i"](agent)
    change_settings(agent, lambda settings: settings["network"]["kwargs"].update(activation_fn=name))
    with pytest.raises(UsageError, match="text in the place of a class"):
        USES["-i"](agent)
    assert not (tmp_path / "ran").exists()


def test_a_run_does_not_take_weights_without_their_activation(env, tmp_path):
    class Local(torch.nn.ReLU):
        pass

    save_agent(lively(env, policy_kwargs={"net_arch": [8], "activation_fn": Local}), tmp_path / "agent")
    with pytest.raises(UsageError, match=r"is Local in .*, and Tanh here"):
        USES["-i"](tmp_path / "agent")


def test_trust_reaches_opponents_and_teachers(env, tmp_path, elsewhere):
    save_agent(lively(env, policy_kwargs={"activation_fn": Bent}), agent := tmp_path / "agent")
    elsewhere()
    late = f"stages: [{{until: {{steps: 64}}}}, {{opponents: {{'{agent}': 0.5}}}}]"
    for use in (
        lambda **trust: start(tmp_path, late, **trust),
        lambda **trust: start(tmp_path, "n_timesteps: 64, distill_steps: 64", distill=agent, **trust),
        lambda **trust: enjoy("idle", agent, no_render=True, n_timesteps=1, **trust),
    ):
        with pytest.raises(UntrustedCodeError):
            use()
        use(trust=True)


def test_a_run_gives_its_whole_checkpoint_with_the_most_steps(tmp_path):
    run = start(tmp_path, "n_timesteps: 192, save_freq: 64, milestone_freq: 128")
    shutil.rmtree(run / "Soccar1v1-v1.agent")
    (run / "rl_model_192_steps.zip").unlink()
    assert load_agent(run).steps == 192
    for damaged in ("Soccar1v1-v1.zip", "rl_model_128_steps.zip", "milestones/rl_model_192_steps.zip"):
        (run / damaged).write_bytes(b"cut")
    with pytest.warns(UserWarning, match="damaged"):
        assert load_agent(run).steps == 128


def test_policy_kwargs_that_are_an_ordered_dict_need_no_trust(env, tmp_path):
    kwargs = OrderedDict(net_arch=[4], activation_fn=torch.nn.GELU)
    PPO("MlpPolicy", env, n_steps=32, policy_kwargs=kwargs).save(tmp_path / "model.zip")
    assert load_agent(tmp_path / "model.zip", env=env).policy.design.kwargs == kwargs


def test_an_agents_gymnasium_id_is_never_taken_for_a_tasks_file(tmp_path, elsewhere, monkeypatch):
    run = start(tmp_path, "eval_freq: 0", env="CartPole-v1")
    (tmp_path / "id_marker.py").write_text("open('ran', 'w').close()\n")
    (tmp_path / "hooked.yml").write_text("rewards: {'id_marker.py:reward': 1}\n")
    monkeypatch.chdir(tmp_path)
    change_settings(agent := run / "CartPole-v1.agent", lambda own: own.update(gymnasium_id="hooked.yml"))
    elsewhere()
    with pytest.raises(UsageError, match="not registered"):
        evaluate(agent, duels=1)
    assert not (tmp_path / "ran").exists()
