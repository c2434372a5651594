import re
from pathlib import Path

import optuna
import pytest
import yaml

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.yaml_file import parse_yaml
from rlgym_sb3.tools.tuning.search import Search
from rlgym_sb3.train import main
from rlgym_sb3.training.algorithms import ALGORITHMS
from tests.test_examples import blocks
from tests.tools.tuning.studies import flags

BOMB = "gamma: [&a0 [1, 1], " + ", ".join(f"&a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]" for n in range(18)) + "]"


def search(tmp_path, text, env="TouchBall-v0", algo="ppo", **flags):
    (tmp_path / "conf.yml").write_text(
        "default: {n_timesteps: 64, learning_rate: lin_1e-3, n_envs: 2, n_epochs: 3}"
        if algo == "ppo"
        else "default: {n_timesteps: 64}"
    )
    (tmp_path / "space.yml").write_bytes(text.encode())
    return Search(algo, [env], str(tmp_path / "conf.yml"), flags, None, str(tmp_path / "space.yml"))


def draw(searched, count=20):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    trials = [study.ask() for _ in range(count)]
    return [(trial, {key: each.suggest(key, trial) for key, each in searched.space.items()}) for trial in trials]


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_each_algorithm_has_a_space_for_a_drill_and_for_gymnasium(algo):
    keys = []
    for env in ("TouchBall-v0", "Pendulum-v1"):
        searched = Search(algo, [env], None, {}, None, None)
        for _, changes in draw(searched, 3):
            assert searched.entry_with(changes) != searched.entry_with({})
        keys.append({key: each.stored() for key, each in searched.space.items()})
    assert keys[0] != keys[1]


def test_values_are_stored_as_they_are_used_and_have_their_settings_type(tmp_path):
    text = """
    learning_rate: {low: 1e-4, high: 1e-2, log: true}
    ent_coef: {low: 0, high: 1}
    rollout_steps: {low: 1e3, high: 1e4, step: 1e3}
    env_kwargs.tick_skip: {low: 4, high: 12}
    reward_weights.touch: {low: 1, high: 20}
    policy_kwargs.net_arch: [[8], [16, 16]]
    """
    searched = search(tmp_path, f"\ufeff{text}".replace("\n", "\r\n"))
    for trial, changes in draw(searched):
        entry, params = searched.entry_with(changes), trial.params
        assert entry["learning_rate"] == f"lin_{params['learning_rate']}"
        assert 0 < entry["ent_coef"] == params["ent_coef"] < 1
        assert entry["rollout_steps"] == params["rollout_steps"] in range(1000, 10_001, 1000)
        assert isinstance(entry["env_kwargs"]["tick_skip"], int)
        assert entry["reward_weights"]["touch"] % 1
        assert str(entry["policy_kwargs"]["net_arch"]) == params["policy_kwargs.net_arch"]
    assert searched.current_params() == {
        "learning_rate": 1e-3,
        "ent_coef": 0,
        "env_kwargs.tick_skip": 8,
        "reward_weights.touch": 10,
    }


@pytest.mark.parametrize(
    ("text", "env", "algo", "entry", "kind"),
    [
        ("env_kwargs.g: {low: 5, high: 15}", "Pendulum-v1", "ppo", {"env_kwargs": {"g": 9.8}}, float),
        ("env_kwargs.g: {low: 5, high: 15}", "Pendulum-v1", "ppo", {}, int),
        ("env_kwargs.tick_skip: {low: 4.0, high: 1e1}", "TouchBall-v0", "ppo", {}, int),
        ("noise_std: {low: 0, high: 1}\nnoise_type: [normal]", "Pendulum-v1", "td3", {}, float),
    ],
)
def test_a_range_has_its_settings_type_however_its_ends_are_written(tmp_path, text, env, algo, entry, kind):
    (tmp_path / "conf.yml").write_text(yaml.dump({"default": {"n_timesteps": 64, **entry}}))
    searched = Search(algo, [env], str(tmp_path / "conf.yml"), {}, None, parse_yaml(text))
    assert {type(changes[text.partition(":")[0]]) for _, changes in draw(searched, 3)} == {kind}


def test_an_argument_that_is_left_out_is_not_taken_for_none(tmp_path):
    searched = search(tmp_path, "target_kl: [0.02, null]\nenv_kwargs.g: [1, null]", "Pendulum-v1")
    assert searched.current_params() == {"target_kl": None}


def test_a_flag_fixes_its_setting_in_any_spelling(tmp_path):
    text = "gamma: [0.9, 0.95]\npolicy_kwargs.net_arch: [[8], [9]]\nn_epochs: [1, 2]"
    assert list(search(tmp_path, text, half_life=5, policy_kwargs={}).space) == ["n_epochs"]
    with pytest.raises(UsageError, match="nothing to search"):
        search(tmp_path, "gamma: [0.9, 0.95]", gamma=0.5)


def test_a_setting_may_need_another_of_the_space(tmp_path):
    searched = search(tmp_path, "noise_std: {low: 0.2, high: 0.5}\nnoise_type: [normal]", "Pendulum-v1", "td3")
    assert searched.entry_with(draw(searched)[0][1])["noise_type"] == "normal"


def test_a_trials_value_holds_in_every_stage(tmp_path):
    stages = [{"gamma": 0.5, "until": {"steps": 10}}, {"gamma": 0.6}]
    searched = search(tmp_path, "gamma: [0.5, 0.9]", stages=stages)

    def gammas(changes):
        settings = searched.plan(searched.entry_with(changes), 0).settings
        return [stage.stored()["gamma"] for stage in settings.in_stages()]

    assert gammas({"gamma": 0.9}) == [0.9, 0.9]
    assert searched.current_params() == {"gamma": 0.5}
    assert gammas({}) == [0.5, 0.6]


def test_from_an_agent_the_current_settings_are_those_of_its_stage():
    space = {"batch_size": [2048, 4096], "n_epochs": {"low": 1, "high": 4}}
    first, later = (Search("ppo", ["Soccar1v1-v0"], None, {}, start, space) for start in (None, "ppo/Soccar1v1-v0-10M"))
    assert first.current_params() == {"batch_size": 2048, "n_epochs": 2}
    assert later.current_params() == {"batch_size": 4096, "n_epochs": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "one or more settings"),
        ("gama: [0.9]", "Did you mean 'gamma'"),
        ("gamma: 0.9", "gamma: should be a list of choices"),
        ("gamma: []", "1 to 20 choices"),
        ("gamma: [0.9, 1.5]", "gamma cannot be 1.5"),
        ("gamma: [0,95, 0,99]", "0,95 is ambiguous"),
        ("gamma: [0.9, 0.9]", "the choice 0.9 is repeated"),
        ("gamma: {low: 0.9, high: 2}", "gamma cannot be 2"),
        ("gamma: {low: 0.9, high: 0.8}", "low must be below high"),
        ("gamma: {low: 0.9, hi: 1}", "Did you mean 'high'"),
        ("gamma: {low: 0, high: 1, log: true}", "log needs a low above 0"),
        ("gamma: {low: 0, high: 1, step: 2}", "does not fit"),
        ("gamma: {low: 0, high: .nan}", "finite"),
        ("gamma: [.nan]", "no value for a setting"),
        ("gamma: [0.9]\nhalf_life: [3]", "takes the place of"),
        ("gamma: [0.9]\ngamma: [0.8]", "repeated"),
        ("n_epochs: {low: 1, high: 4.5}", "n_epochs is a whole number"),
        ("n_epochs: {low: 1, high: 4, linear: true}", "n_epochs cannot be 'lin_1.0'"),
        ("n_timesteps: [10, 20]", "trials are compared by this"),
        ("policy_kwargs.net_arch: [64, 128]", "net_arch cannot be 64"),
        ("policy_kwargs: {net_arch: [[64]]}", "named with a dot"),
        ("gamma: {values: [0.9, 0.99]}", "choices are a bare list"),
        ("default:\n  gamma: [0.9]\npolicy_kwargs.net_arch: [[8]]", "net_arch is beside the entry default"),
        ("Shoot-v0: {gamma: [0.9]}", "this env's id"),
        pytest.param(BOMB, "expand to more than the limit", id="aliases"),
        pytest.param(f"gamma: [{'x' * 2001}]", "at most 2,000 characters", id="long"),
        pytest.param("".join(f"k{n}: [1]\n" for n in range(101)), "at most 100 settings", id="many"),
    ],
)
def test_a_mistake_in_a_space_names_its_file_and_its_cause(tmp_path, text, message):
    with pytest.raises(UsageError, match=f"(?s)space.yml.*{re.escape(message)}"):
        search(tmp_path, text)


def test_a_mistake_that_only_the_env_can_find_stops_before_any_trial(tmp_path, refused):
    space = {"gamma": [0.9, 0.99], "reward_weights.tuch": [1, 2]}
    said = refused("tune", *flags(tmp_path, space, "TouchBall-v0", env_kwargs={}))
    assert re.search("space.yml: reward_weights.tuch cannot be 1: .*'touch'", said)
    assert not (tmp_path / "logs").exists()


def test_the_manuals_space_is_read_and_its_flags_exist(tmp_path, capsys):
    [text] = blocks("docs/guides/tuning.md", "yaml")
    assert len(search(tmp_path, text, "Soccar1v1-v0").space) == len(text.splitlines())
    with pytest.raises(SystemExit):
        main(["--help"])
    known = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    assert set(re.findall(r"--[a-z][a-z-]+", Path("docs/guides/tuning.md").read_text(encoding="utf-8"))) <= known
