import pytest
import yaml

from rlgym_sb3.errors import UsageError
from rlgym_sb3.harness.hyperparams import read_entry, shipped_file
from rlgym_sb3.harness.settings import PPOSettings
from rlgym_sb3.tasks.registry import TASKS

CLEAN = "default:\n  n_timesteps: 1000000\n  learning_rate: 0.0003\n  normalize: {norm_obs: true, norm_reward: true}\n"


def read(tmp_path, content, env_id="Mine-v0"):
    (tmp_path / "ppo.yml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_entry(tmp_path / "ppo.yml", env_id, PPOSettings)[1]


@pytest.mark.parametrize("task_id", TASKS)
def test_every_task_has_settings_whose_rollout_divides_into_batches(task_id):
    entry, settings = read_entry(shipped_file("ppo"), task_id, PPOSettings)
    assert entry == ("default" if task_id.startswith("Quickstart") else task_id)
    [shape] = TASKS[task_id].shapes()
    assert settings.n_envs * sum(shape) * settings.n_steps % settings.batch_size == 0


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
    settings = read_entry(shipped_file("ppo"), "Soccar1v1-v0", PPOSettings)[1]
    assert read(tmp_path, yaml.safe_dump({"default": settings.model_dump()})) == settings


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
