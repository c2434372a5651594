import inspect
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

from rlgym_sb3.__main__ import main
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.expressions import read_expression
from rlgym_sb3.common.yaml_file import parse_value, read_yaml
from rlgym_sb3.tasks.registry import TASKS
from rlgym_sb3.train import train
from rlgym_sb3.training.algorithms import ALGORITHMS
from rlgym_sb3.training.config.algorithm_settings import PPOSettings
from rlgym_sb3.training.config.entries import read_entry, shipped_file, validated
from rlgym_sb3.training.config.references import with_classes
from rlgym_sb3.training.config.settings import RunSettings
from rlgym_sb3.training.runs.new_run import plan_new_run
from tests.training.runs import SPY, column, start, write

CLEAN = "default:\n  n_timesteps: 1000000\n  learning_rate: 0.0003\n  normalize: {norm_obs: true, norm_reward: true}\n"


def read(tmp_path, content, env_id="Mine-v0"):
    (tmp_path / "ppo.yml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return validated(PPOSettings, read_entry(tmp_path / "ppo.yml", [env_id, "default"]), {})


def entries_in(file, algo):
    return {key: validated(ALGORITHMS[algo].schema, read_entry(file, [key]), {}) for key in read_yaml(file)}


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_each_algorithm_ships_settings_whose_parser_suits_it(algo):
    entries = entries_in(shipped_file(algo), algo)
    assert {"default", "gymnasium", "TouchBall-v0", "Soccar1v1-v0", "Soccar1v1-v1"} <= entries.keys()
    for task_id in (own for own in TASKS if own.startswith("Quickstart") or own in entries):
        task = TASKS[task_id].replace(**entries.get(task_id, entries["default"]).env_kwargs)
        assert isinstance(task.action.space(), ALGORITHMS[algo].actions)


@pytest.mark.parametrize("algo", sorted(ALGORITHMS.keys() - {"ppo_mask"}))
def test_every_entry_of_rl_zoos_own_files_parses_as_it_does_there(algo):
    file = Path(find_spec("rl_zoo3").origin).with_name("hyperparams") / f"{algo}.yml"
    content = yaml.safe_load(file.read_text())
    for key, settings in entries_in(file, algo).items():
        written = content[key]
        assert settings.n_timesteps == written["n_timesteps"]
        for name in written.keys() & {"policy_kwargs", "replay_buffer_kwargs"}:
            expected = eval(written[name], {"nn": torch.nn, "RMSpropTFLike": RMSpropTFLike})
            assert with_classes(getattr(settings, name)) == expected
        assert type(settings).model_validate(settings.stored()).stored() == settings.stored()


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_the_schema_has_each_of_sb3s_arguments_with_its_default(algo):
    schema = ALGORITHMS[algo].schema
    settings = schema(n_timesteps=1)
    set_otherwise = {"env", "verbose", "seed", "action_noise", "gradient_steps", "_init_setup_model"}
    for name, parameter in inspect.signature(schema.STOCK).parameters.items():
        if name not in {*set_otherwise, *RunSettings.model_fields} - {"gamma"}:
            assert settings.model_dump()[name] in ([parameter.default] if parameter.default is not None else [None, {}])


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("1000000", "1e6").replace("0.0003", "3e-4"),
        CLEAN.replace("1000000", "1.0e6"),
        CLEAN.replace("1000000", "!!float 1e6"),
        CLEAN.replace("1000000", "1_000_000"),
        CLEAN.replace("{norm_obs: true, norm_reward: true}", "yes"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("default:", "base: &base").replace("0.0003", "1")
        + "default:\n  <<: *base\n  learning_rate: 3e-4",
    ],
)
def test_a_file_reads_the_same_however_it_was_typed(tmp_path, typed):
    assert read(tmp_path, typed) == read(tmp_path, CLEAN)


def test_stored_settings_read_back_the_same(tmp_path):
    settings = entries_in(shipped_file("ppo"), "ppo")["Soccar1v1-v0"]
    assert read(tmp_path, yaml.safe_dump({"default": settings.stored()})).stored() == settings.stored()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "  gama: 0.9\n", "default: unknown key 'gama'. Did you mean 'gamma'?"),
        (CLEAN + "  policy_kwargs: {netarch: [8]}\n", "policy_kwargs: unknown key 'netarch'. Did you mean 'net_arch'?"),
        (CLEAN + "  gamma: 1.5\n", "gamma: .* not 1.5"),
        (CLEAN + "  gamma: .nan\n", "gamma"),
        (CLEAN + "  n_steps: yes\n", "n_steps: should be a number"),
        (CLEAN + "  n_steps: 2.5\n", "n_steps"),
        (CLEAN + "  clip_range: lin_fast\n", "clip_range: .* not 'lin_fast'"),
        (CLEAN + "  learning_rate: 1\n", "'learning_rate' is repeated\n.* line 5"),
        (CLEAN + "  gamma: 0.9\n  half_life: 7\n", "half_life takes the place of gamma"),
        (CLEAN + "  policy: MlpPolcy\n", "Did you mean 'MlpPolicy'"),
        (CLEAN + "  policy_kwargs: dict(activation_fn=nn.Relu)\n", "policy_kwargs.activation_fn: .*'ReLU'"),
        (CLEAN + "  policy_kwargs: dict(net_arch=dict(pi=[8], qf=[8]))\n", "policy_kwargs.net_arch"),
        (CLEAN + "  policy_kwargs: dict(net_arch=open('x', 'w'))\n", "is code"),
        (CLEAN + "  policy_kwargs: dict(net_arch=[8]\n", "never closed"),
        (CLEAN + "  buffer_size: 10\n", "unknown key 'buffer_size'"),
        (CLEAN + "  device: gpu\n", "device"),
        ("default:\n  gamma: 0.9\n", "n_timesteps: Field required"),
        ("Other-v0: {n_timesteps: 1}", "no entry for 'Mine-v0'"),
        ("default:\nn_timesteps: 1", "indented"),
        ("default: [", "not valid YAML"),
        ("default: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("", "must map env ids"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, content, message):
    with pytest.raises(UsageError, match=f"(?s)ppo.yml.*{message}"):
        read(tmp_path, content)


DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
)


@given(DATA)
def test_a_literal_reads_as_python_reads_it(value):
    assert read_expression(repr(value)) == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3e-4", 3e-4),
        ("1_000", 1000),
        ("2**10", 1024),
        ("int(1e6)", 1_000_000),
        ("[256]*3", [256] * 3),
        ("(1,'episode')", [1, "episode"]),
        ("true", True),
        ("lin_3e-4", "lin_3e-4"),
        ("'lin_0.1'", "lin_0.1"),
        ("cuda:0", "cuda:0"),
        ("logs/ppo/run_1", "logs/ppo/run_1"),
        ("{bots.py:mine: 0.2}", {"bots.py:mine": 0.2}),
        ("{0: 1, 1e6: 0}", {0: 1, 1e6: 0}),
    ],
)
def test_a_flags_value_reads_as_it_is_meant(text, value):
    assert parse_value(text) == value


@pytest.mark.parametrize("text", ["__import__('os').getcwd()", "9**9**9**9", "[0]*10**9", "dict(**a)", "(" * 999])
def test_code_and_excess_are_refused(text):
    with pytest.raises(ValueError, match=r"code|cannot read"):
        read_expression(text)


def test_a_python_file_can_hold_the_settings(tmp_path, spy):
    (tmp_path / "my_conf.py").write_text(
        "import torch\nhyperparams = {'default': dict(n_timesteps=8, n_envs=1, n_steps=4, batch_size=8, "
        f"callback='{SPY}', policy_kwargs=dict(activation_fn=torch.nn.Mish, optimizer_class=torch.optim.AdamW))}}"
    )
    models = spy()
    train(resume=train(conf_file=tmp_path / "my_conf.py", log_folder=tmp_path), n_timesteps=16)
    for model, _ in models:
        assert (model.policy.activation_fn, type(model.policy.optimizer)) == (torch.nn.Mish, torch.optim.AdamW)


@pytest.mark.parametrize("env", ["Quickstart1v1-v0", "examples.quickstart_env:build_env"])
def test_a_rollout_is_given_in_steps_and_gamma_as_a_half_life(tmp_path, spy, env):
    models = spy()
    flags = {"rollout_steps": 100, "half_life": 7, "batch_size": 50, "n_envs": 3, "callback": SPY}
    start(tmp_path, "gamma: 0.5, n_timesteps: 1", env=env, hyperparams=flags)
    [(model, _)] = models
    assert (model.n_steps, model.batch_size, round(model.gamma, 5)) == (17, 51, 0.99342)


def test_the_printed_configuration_is_a_file_that_gives_the_same(tmp_path, capsys):
    flags = ["-params", "policy_kwargs.activation_fn:Mish", "gamma:{0: 0.9, 1e6: 0.99}", "--env-kwargs", "tick_skip:4"]
    main(["train", "-conf", str(write(tmp_path)), "-f", str(tmp_path / "logs"), "--print-config", *flags])
    printed = capsys.readouterr().out
    assert not (tmp_path / "logs").exists()
    settings = read(tmp_path, printed, "Soccar1v1-v1")
    assert settings.policy_kwargs == {"net_arch": [8], "activation_fn": "Mish"}
    assert (settings.stored()["gamma"], settings.env_kwargs) == ({0: 0.9, 1_000_000: 0.99}, {"tick_skip": 4})


def test_rl_zoos_flags_are_taken(tmp_path, capsys):
    flags = (
        "--algo ppo --env CartPole-v1 -tb board --truncate-last-trajectory True -n -1 --num-threads -1 "
        "--log-interval -2 --eval-freq -1 --eval-episodes 7 --n-eval-envs 2 --save-freq -1 --save-replay-buffer "
        "--seed -1 --vec-env subproc --device cpu --verbose 0 --gym-packages json --eval-env-kwargs a:1 -uuid -P "
        "--wandb-entity team --print-config"
    )
    main(["train", *flags.split(), "-i", ""])
    settings = read(tmp_path, capsys.readouterr().out, "CartPole-v1")
    assert (settings.n_timesteps, settings.log_interval, settings.eval_freq, settings.save_freq) == (100_000, 0, 0, 0)
    assert (settings.eval_episodes, settings.vec_env, settings.wandb) == (7, "subproc", {"entity": "team"})


@pytest.mark.parametrize("page", ["docs/guides/training.md", "docs/guides/long_runs.md"])
def test_the_file_that_opens_a_page_trains(tmp_path, page):
    (tmp_path / "page.yml").write_text(re.search(r"```yaml\n(.*?)```", Path(page).read_text("utf-8"), re.DOTALL)[1])
    small = {"n_timesteps": 1, "n_envs": 5, "rollout_steps": 64}
    assert column(train(conf_file=tmp_path / "page.yml", log_folder=tmp_path, **small), "train/learning_rate") == [3e-4]


def soccar_with(**flags):
    return plan_new_run("ppo", "Soccar1v1-v0", None, flags, 0, None, None).settings


def test_a_flag_holds_in_every_stage_of_a_new_run():
    stages = list(soccar_with(n_epochs=5, n_steps=8).in_stages())
    assert [(own.n_epochs, own.n_steps, own.rollout_steps) for own in stages] == [(5, 8, None)] * 3
    assert [own.batch_size for own in stages] == [own.batch_size for own in soccar_with().in_stages()]


def test_other_rewards_leave_out_the_shipped_weights():
    other = {"env_kwargs.rewards": {"goal": 1, "touch": 3}}
    assert "touch" in soccar_with().reward_weights
    assert soccar_with(**other).reward_weights == {}
    assert soccar_with(**other, **{"reward_weights.goal": 2}).stored()["reward_weights"] == {"goal": 2}
