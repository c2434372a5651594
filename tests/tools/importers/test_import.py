"""`rlgym_learn/` is as rlgym-learn wrote it. rlgym-ppo saves the same networks under other names."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO

from rlgym_sb3 import load_agent, save_agent
from rlgym_sb3.__main__ import main
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.export import export
from rlgym_sb3.tools.tuning.search import Search
from rlgym_sb3.train import train
from rlgym_sb3.training.runs.new_run import plan_new_run
from tests.training import runs

pytestmark = pytest.mark.usefixtures("short_probe")

REAL = Path(__file__).with_name("rlgym_learn")
[CHECKPOINT] = (file.parent for file in REAL.glob("*/ppo_agent.json"))
STEPS = json.loads((CHECKPOINT / "ppo_agent.json").read_bytes())["cumulative_timesteps"]
THEIRS = dict(np.load(REAL / "outputs.npz"))
DRILL = "TouchBall-v0"
BRIEF = {"n_envs": 4, "rollout_steps": 64, "batch_size": 64, "eval_freq": 0, "verbose": 0}


def imported(source, folder, *flags, env=DRILL):
    main(["import", str(source), "--env", env, "-o", str(folder / "agent"), *map(str, flags)])
    return folder / "agent"


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    return imported(REAL, tmp_path_factory.mktemp("imported"))


@pytest.fixture
def of_rlgym_ppo(tmp_path):
    folder = tmp_path / "rlgym-ppo-run" / "2000000000"
    folder.mkdir(parents=True)
    for theirs, name in (("actor", "PPO_POLICY"), ("critic", "PPO_VALUE_NET")):
        shutil.copy(CHECKPOINT / f"ppo_learner/{theirs}.pt", folder / f"{name}.pt")
        shutil.copy(CHECKPOINT / f"ppo_learner/{theirs}_optimizer.pt", folder / f"{name}_OPTIMIZER.pt")
    write_books(folder)
    return folder


def write_books(folder, **more):
    returns = {"mean": [1.0], "var": [900.0], "shape": [1], "count": 101}
    books = {"cumulative_timesteps": 2_000_000_000, "reward_running_stats": returns, **more}
    (folder / "BOOK_KEEPING_VARS.json").write_text(json.dumps(books))


def as_it_begins(agent, tmp_path, moment="exp_avg_sq", env=DRILL, **arguments):
    """The settings, the normaliser's statistics and the optimiser's state with which `train -i` begins."""

    def look(model):
        normalizer, state = model.get_vec_normalize_env(), model.policy.optimizer.state
        moments = {
            name: state[weight][moment].clone() for name, weight in model.policy.named_parameters() if weight in state
        }
        return normalizer and normalizer.norm_reward and float(normalizer.ret_rms.var), moments

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs.Spy, "look", staticmethod(look))
        settings = {"n_timesteps": 64, "callback": runs.SPY, "log_folder": tmp_path, **BRIEF, **arguments}
        run = train(env=str(env), trained_agent=agent, **settings)
    model, [first, *_] = runs.MODELS.pop()
    return read_yaml(run / Path(env).stem / "config.yml"), *first, model


def probabilities(agent, observations):
    in_play = load_agent(agent).policy.in_play(len(observations), np.random.default_rng(0))
    return in_play.step(np.arange(len(observations)), observations, None).parameters.softmax(1)


def test_the_probabilities_and_the_values_are_rlgym_learns(agent):
    np.testing.assert_allclose(probabilities(agent, THEIRS["observations"]), THEIRS["probabilities"], atol=1e-6)
    values = load_agent(agent).policy.network.predict_values(torch.as_tensor(THEIRS["observations"]))
    np.testing.assert_allclose(values, THEIRS["values"], atol=1e-6)
    assert load_agent(agent).steps == STEPS


def test_training_begins_with_its_settings_returns_and_optimiser(agent, tmp_path):
    settings, variance, moments, _ = as_it_begins(agent, tmp_path)
    expected = {"learning_rate": 4e-3, "critic_learning_rate": 3e-3, "gamma": 0.98, "gae_lambda": 0.85, "n_epochs": 3}
    expected |= {"micro_batch_size": 512, "n_rollouts": 1, "vf_coef": 1, "rollout_steps": 64}
    assert {key: settings[key] for key in expected} == expected
    assert variance**0.5 == pytest.approx(THEIRS["return_deviation"].item(), 1e-4)
    saved = torch.load(CHECKPOINT / "ppo_learner/critic_optimizer.pt")["state"]
    torch.testing.assert_close(moments["value_net.weight"], saved[2]["exp_avg_sq"])
    assert len(moments) == 10


def test_a_users_own_file_wins_and_a_study_starts_from_the_same_settings(agent, tmp_path):
    (tmp_path / "own.yml").write_text("default: {n_timesteps: 64, half_life: 5, learning_rate: 1e-5}")
    settings, *_ = as_it_begins(agent, tmp_path, conf_file=tmp_path / "own.yml")
    assert (settings["half_life"], settings["learning_rate"], settings["n_epochs"]) == (5, 1e-5, 3)
    assert Search("ppo", [DRILL], None, {}, str(agent), None).entry_with({})["gae_lambda"] == 0.85


@pytest.mark.parametrize("algo", ["ppo", "ppo_mask"])
def test_shipped_stages_and_preconditioning_give_way_to_its_trainers_settings(agent, algo):
    settings = plan_new_run(algo, "Soccar1v1-v0", None, {}, 0, str(agent), None).settings
    assert (settings.precondition, settings.stages, settings.rollout_steps) == (False, [], 4096)


def test_further_training_does_not_wreck_it(agent, tmp_path):
    before = evaluate(agent, duels=400)["success_rate"]
    run = train(env=DRILL, trained_agent=agent, n_timesteps=40_960, n_envs=32, seed=0, log_folder=tmp_path, verbose=0)
    assert before > 0.6
    assert evaluate(run, duels=400)["success_rate"] > before - 0.05
    assert runs.column(run, "train/explained_variance")[0] > 0.5
    assert runs.column(run, "time/total_timesteps")[0] == STEPS + 4096


def test_it_says_what_it_carried_assumed_and_left(tmp_path, capsys):
    imported(CHECKPOINT, tmp_path)
    _, found, carried, left, command = capsys.readouterr().out.splitlines()
    assert found.endswith(str(REAL / "config.json"))
    assert "rollout_steps 4096, batch_size 1024" in carried
    assert "Not carried over" in left
    assert {"n_proc", "max_returns_per_stats_increment"} < set(left.split(", "))
    assert command.endswith(f"rlgym-sb3 train --algo ppo --env {DRILL} -i {tmp_path / 'agent'}")
    imported(shutil.copytree(CHECKPOINT, tmp_path / "1") / "ppo_learner/actor.pt", tmp_path)
    _, carried, assumed, *_ = capsys.readouterr().out.splitlines()
    assert "learning_rate 0.004" in carried
    assert "gamma 0.99" in assumed


def test_the_latest_checkpoint_of_rlgym_ppo_comes_with_the_settings_that_wandb_kept(of_rlgym_ppo, tmp_path):
    (shutil.copytree(of_rlgym_ppo, of_rlgym_ppo.with_name("999")) / "PPO_POLICY.pt").write_bytes(b"")
    config = {
        "ts_per_iteration": 100,
        "exp_buffer_size": 300,
        "ppo_epochs": 2,
        "gae_gamma": 0.9,
        "policy_lr": 1,
        "n_proc": 8,
    }
    write_books(of_rlgym_ppo, wandb_config=config)
    settings, variance, _, model = as_it_begins(imported(of_rlgym_ppo.parent, tmp_path), tmp_path)
    found = [settings[key] for key in ("n_rollouts", "n_epochs", "gamma", "learning_rate", "normalize_advantage")]
    assert (found, variance, model.num_timesteps) == ([3, 2, 0.9, 4e-3, False], 9, 2_000_000_064)


def test_rlgym_ppos_standardising_by_the_first_feature_is_kept_through_training(of_rlgym_ppo, agent, tmp_path):
    write_books(of_rlgym_ppo, obs_running_stats={"mean": [0.1] + [7] * 96, "var": [1] + [7] * 96, "count": 101})
    folder, observations = imported(of_rlgym_ppo, tmp_path), THEIRS["observations"]
    expected = probabilities(agent, ((observations - 0.1) / 0.1).clip(-5, 5))
    np.testing.assert_allclose(probabilities(folder, observations), expected, atol=1e-4)
    normalizer = as_it_begins(folder, tmp_path)[-1].get_vec_normalize_env()
    np.testing.assert_allclose([normalizer.obs_rms.mean, normalizer.obs_rms.var], [[0.1] * 97, [0.01] * 97])


def test_returns_that_were_not_standardised_stay_so(of_rlgym_ppo, tmp_path):
    write_books(of_rlgym_ppo, reward_running_stats={"mean": [0], "var": [0], "count": 0})
    assert not as_it_begins(imported(of_rlgym_ppo, tmp_path), tmp_path)[1]


def test_missing_returns_and_a_frozen_network_are_named(tmp_path, capsys):
    copy = shutil.copytree(CHECKPOINT, tmp_path / "1", ignore=shutil.ignore_patterns("experience_buffer"))
    optimizer = torch.load(file := copy / "ppo_learner/critic_optimizer.pt")
    optimizer["param_groups"][0]["lr"] = 0
    torch.save(optimizer, file)
    imported(copy, tmp_path)
    printed, warned = capsys.readouterr()
    assert "critic was frozen" in warned
    assert "no experience_buffer/trajectory_processor.json" in warned
    assert "critic_learning_rate 0.0003, normalize.norm_reward True" in printed.partition("Assumed")[2]
    (tmp_path / "config.json").write_text('{"standardize_returns": false}')
    settings = read_yaml(imported(copy, tmp_path, "--config", tmp_path / "config.json") / "training/settings.yml")
    assert settings["normalize.norm_reward"] is False


@pytest.mark.parametrize(
    "line",
    [
        "callback: os.getcwd",
        "policy_kwargs.optimizer_class: os.getcwd",
        "policy_kwargs.optimizer_kwargs: {a_class: os.getcwd}",
    ],
)
def test_an_agents_settings_name_no_code(agent, tmp_path, refused, line):
    (shutil.copytree(agent, tmp_path / "copy") / "training/settings.yml").write_text(f"format_version: 1\n{line}")
    assert "settings.yml: " in refused("train", "--env", DRILL, "-i", tmp_path / "copy", "-f", tmp_path, "-n", 1)


def test_an_agent_that_the_first_release_imported_goes_on_training(agent, tmp_path):
    file = shutil.copytree(agent, tmp_path / "copy") / "training/settings.yml"
    file.write_text(
        "format_version: 1\ntrainer: rlgym-learn\ngamma: 0.9\npolicy_kwargs.optimizer_kwargs: {eps: 1.0e-08}"
    )
    settings, _, moments, _ = as_it_begins(tmp_path / "copy", tmp_path)
    assert (settings["gamma"], len(moments)) == (0.9, 10)


def perceptron(*sizes):
    torch.manual_seed(0)
    layers = [layer for pair in pairwise(sizes) for layer in (torch.nn.Linear(*pair), torch.nn.LeakyReLU())]
    return torch.nn.ModuleDict({"model": torch.nn.Sequential(*layers[:-1])})


def test_a_lone_multi_discrete_actor_of_a_users_env_plays_and_exports(tmp_path, capsys, make):
    torch.save((actor := perceptron(93, 16, 21)).state_dict(), tmp_path / "PPO_POLICY.pt")
    folder = imported(tmp_path, tmp_path, "--activation", "LeakyReLU", env="tests.tools.importers.envs:build_env")
    assert "no PPO_VALUE_NET.pt, so the critic is new" in capsys.readouterr().err
    inputs = torch.randn(20, 93)
    expected = torch.stack([part.argmax(dim=1) for part in actor["model"](inputs).split([3] * 5 + [2] * 3, dim=1)], 1)
    np.testing.assert_array_equal(
        load_agent(folder).policy.network.predict(inputs.numpy(), deterministic=True)[0], expected
    )
    env = make("Soccar1v1-v0", 1, opponents=[folder])
    env.reset()
    assert len(env.step([0])[0]) == 1
    assert export(folder, tmp_path / "policy.onnx").stat().st_size > 5000


def test_saving_over_it_drops_the_other_trainers_state(agent, tmp_path, make):
    copy = shutil.copytree(agent, tmp_path / "copy")
    save_agent(PPO("MlpPolicy", make(DRILL, 1), n_steps=64), copy)
    assert not (copy / "training").exists()


def test_a_renamed_actor_is_not_taken_for_the_one_beside_it(of_rlgym_ppo, tmp_path, refused):
    torch.save(perceptron(97, 8, 90).state_dict(), file := of_rlgym_ppo / "PPO_POLICY_best.pt")
    assert "must keep its name: PPO_POLICY.pt" in refused("import", file, "--env", DRILL, "-o", tmp_path / "agent")


def saving(content, name="PPO_POLICY.pt"):
    return lambda folder: torch.save(content() if callable(content) else content, folder / name)


@pytest.mark.parametrize(
    ("damage", "flags", "message"),
    [
        (lambda folder: (folder / "PPO_POLICY.pt").unlink(), "", "none of these: PPO_POLICY.pt of rlgym-ppo, actor"),
        (lambda folder: (folder / "PPO_POLICY.pt").write_bytes(b"PK\3\4"), "", "PPO_POLICY.pt is damaged"),
        (lambda folder: (folder / "PPO_POLICY.pt").write_text("version 1"), "", "torch cannot read it"),
        (saving({"0.weight": torch.ones(1).expand(10**6, 10**6)}), "", "has more than 2 GiB of weights"),
        (saving(lambda: perceptron(97, 90)), "", "it holds objects, and not only tensors"),
        (saving({"attention.weight": torch.ones(2, 2)}), "", "is not the trainer's stock actor"),
        (saving(lambda: perceptron(5, 1).state_dict(), "PPO_VALUE_NET.pt"), "", "not the critic of this actor"),
        (saving({"model.0.weight": torch.full((90, 97), np.nan), "model.0.bias": torch.ones(90)}), "", "diverged"),
        (lambda folder: (folder / "BOOK_KEEPING_VARS.json").write_text('{"cum'), "", "VARS.json is not valid JSON"),
        (lambda folder: write_books(folder, cumulative_timesteps="many"), "", "cumulative_timesteps: input should"),
        (lambda folder: write_books(folder, wandb_config={"gae_gamma": 7}), "", "the trainer's settings: gamma"),
        (lambda folder: shutil.copytree(folder, folder.parents[1] / "other/5"), "", "holds several runs"),
        (None, "--env Soccar1v1-v0", "takes 97 features, and the env's observations are"),
        (None, "--env-kwargs action:multi_discrete", "has 90 outputs, and the env's actions are MultiDiscrete"),
        (None, "--env-kwargs action:continuous", "has 90 outputs, and the env's actions are Box"),
        (None, "--env CartPole-v1", "is Gymnasium's"),
        (None, "--activation relu", "Did you mean 'ReLU'"),
    ],
)
def test_what_cannot_be_imported_is_named(of_rlgym_ppo, tmp_path, refused, damage, flags, message):
    if damage:
        damage(of_rlgym_ppo)
    assert message in refused("import", tmp_path, "--env", DRILL, "-o", tmp_path / "agent", *flags.split())
    assert not (tmp_path / "agent").exists()
