import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
import yaml
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import load_results
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rlgym_sb3 import load_agent, save_agent
from rlgym_sb3.agents.storage.checkpoints import newest_first, position_of
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.train import train
from rlgym_sb3.training.algorithms import ALGORITHMS
from rlgym_sb3.training.runs.folder import RunFolder
from tests.training.runs import OFF_POLICY, SMALL, SPY, column, events, latest, lines, saved_steps, start, write

pytestmark = pytest.mark.usefixtures("short_probe")

WATCHED = f"callback: '{SPY}'"


def small(algo):
    is_off_policy = "buffer_size" in ALGORITHMS[algo].schema.model_fields
    base = OFF_POLICY if is_off_policy else SMALL.replace("n_epochs: 1, ", "")
    if algo == "ppo_lstm":
        base = base.replace("net_arch: [8]", "net_arch: [8], lstm_hidden_size: 8")
    is_continuous = "noise_type" in ALGORITHMS[algo].schema.model_fields
    return base + (", env_kwargs: {action: continuous}" if is_continuous else "")


def state_of(model):
    parameters = {name: own if name == "policy" else own["state"] for name, own in model.get_parameters().items()}
    normalizer = model.get_vec_normalize_env()
    return torch.utils._pytree.tree_map(
        lambda leaf: np.array(leaf.detach() if isinstance(leaf, torch.Tensor) else leaf),
        {
            **parameters,
            "temperature": getattr(model, "log_ent_coef", 0),
            "counts": [model.num_timesteps, model._n_updates],
            "returns": [normalizer.ret_rms.var, normalizer.ret_rms.count],
        },
    )


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_goes_on_from_exactly_where_it_stopped(tmp_path, spy, algo):
    models = spy(state_of)
    run = start(tmp_path, WATCHED, "normalize: true", base=small(algo), algo=algo)
    train(resume=run, n_timesteps=256, n_envs=3)
    (first, seen_first), (second, seen_second) = models
    np.testing.assert_equal(seen_second[0], state_of(first))
    assert (first.n_envs, second.n_envs, first.num_timesteps) == (4, 6, 128)
    assert 256 <= second.num_timesteps < 256 + 96
    assert second._n_updates > first._n_updates > 0
    assert second.get_vec_normalize_env().obs_rms.count > 256
    with pytest.raises(AssertionError):
        np.testing.assert_equal(seen_first[0]["policy"], seen_second[0]["policy"])
    assert ALGORITHMS[algo].schema.STOCK.load(run / "Soccar1v1-v1.zip").num_timesteps == second.num_timesteps
    assert load_agent(run).steps == second.num_timesteps


def test_the_logs_go_on_without_what_a_crash_has_undone(tmp_path):
    run = start(tmp_path, "n_timesteps: 320, save_freq: 128, env_kwargs: {ends: {timeout: 1}}")
    for file in (run / "rl_model_320_steps.zip", run / "rl_model_256_steps.zip", run / "Soccar1v1-v1.zip"):
        file.unlink()
    with (run / "progress.csv").open("a") as file:
        file.write("0.5,12")
    train(resume=run, n_timesteps=384)
    collected = [line["time/total_timesteps"] for line in lines(run) if line["time/collected_steps_per_second"]]
    assert collected == [str(steps) for steps in range(64, 385, 64)]
    board = EventAccumulator(str(run)).Reload()
    assert [event.step for event in board.Scalars("game/touches_per_minute")] == list(range(64, 385, 64))
    assert board.Tensors("run/event/text_summary")[0].step == 128
    assert load_results(run)["l"].tolist() == [15] * (4 * 2 + 4 * 4)


def test_edits_win_and_are_shown_and_marked(tmp_path, spy, capsys):
    models = spy(lambda model: (model.lr_schedule(1), model.gamma, model.ent_coef, model.n_epochs, model.vf_coef))
    run = start(tmp_path, WATCHED, "learning_rate: 1e-3, gamma: 0.9, normalize: true", hyperparams={"vf_coef": 0.25})
    write(tmp_path, WATCHED, "learning_rate: 2e-3, normalize: true")
    config = run / "Soccar1v1-v1" / "config.yml"
    config.write_text(config.read_text().replace("ent_coef: 0.0", "ent_coef: 3e-2"))
    train(resume=run, n_timesteps=256, hyperparams={"n_epochs": 2})
    model, seen = models[1]
    assert seen == [(2e-3, 0.99, 0.03, 2, 0.25)] * 2
    assert model.policy.optimizer.param_groups[0]["lr"] == 2e-3
    assert model.rollout_buffer.gamma == model.get_vec_normalize_env().gamma == 0.99
    [event] = events(run)
    for change in ("learning_rate: 0.001 -> 0.002", "gamma: 0.9 -> 0.99", "ent_coef: 0.0 -> 0.03", "n_epochs: 1 -> 2"):
        assert change in event
    assert event in capsys.readouterr().out

    train(resume=run, n_timesteps=320)
    assert (models[2][1], events(run)[1]) == (seen[:1], "Changed: n_timesteps: 256 -> 320")


def test_a_key_that_is_edited_in_two_places_is_refused(tmp_path, refusal):
    run = start(tmp_path, "learning_rate: 1e-3")
    write(tmp_path, "learning_rate: 2e-3")
    config = run / "Soccar1v1-v1" / "config.yml"
    config.write_text(config.read_text().replace("learning_rate: 0.001", "learning_rate: 0.003"))
    assert "learning_rate has been edited both in" in refusal("--resume", run, "-n", 256)
    train(resume=run, n_timesteps=192, learning_rate=5e-3)
    assert column(run, "train/learning_rate")[-1] == 5e-3


@pytest.mark.parametrize("edited", ["mine.yml", "logs/ppo/mine_1/mine/task.yml"])
def test_an_edited_task_wins_and_stays(tmp_path, spy, edited):
    models = spy(lambda model: model.env.unwrapped.reward_weights())
    (tmp_path / "mine.yml").write_text("rewards: {goal: 10.0, touch: 0.25}")
    run = start(tmp_path, WATCHED, env=tmp_path / "mine.yml")
    (tmp_path / edited).write_text((tmp_path / edited).read_text().replace("0.25", "0.75"))
    for budget in (192, 256):
        train(resume=run, n_timesteps=budget)
        assert models[-1][1] == [{"goal": 10, "touch": 0.75}]
    assert ["task.rewards.touch.weight: 0.25 -> 0.75" in event for event in events(run)] == [True, False]


USERS_ENV = """
from examples.quickstart_env import build_env
from rlgym.rocket_league.obs_builders import DefaultObs
from rlgym_sb3 import Task

task = Task(rewards={"goal": 1, (lambda state: state.cars.boost_amount): 0.01})

class Obs(DefaultObs):
    def _build_obs(self, *arguments):
        return super()._build_obs(*arguments) * 1.0

def build():
    env = build_env()
    env.obs_builder = Obs(1)
    return env
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "users_env.py").write_text(USERS_ENV)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path / "project"
    sys.modules.pop("users_env", None)


def test_a_project_that_has_been_moved_resumes_from_anywhere(project, tmp_path, monkeypatch):
    with monkeypatch.context() as there:
        there.chdir(project)
        train(env="users_env.py:task", conf_file=write(project).name)
    moved = project.rename(tmp_path / "moved")
    write(moved, "n_timesteps: 192")
    run = train(resume=moved / "logs" / "ppo" / "users_env-task_1")
    assert (events(run), saved_steps(run)[-1]) == (["Changed: n_timesteps: 128 -> 192"], 192)


def test_the_pool_goes_on_unless_the_observation_has_changed(project, spy):
    def pool(model):
        return [
            (own.steps, own.score, own.policy.network.parameters_to_vector()) for own in model.env.unwrapped._past.pool
        ]

    models = spy(pool)
    settings = "opponents: {past: 1}, snapshot_freq: 64, batch_size: 32"
    run = start(project, WATCHED, settings, env=f"{project}/users_env.py:build")
    train(resume=run, n_timesteps=160)
    np.testing.assert_equal(models[1][1][0][:2], models[0][1][-1])
    assert [steps for steps, *_ in models[1][1][0]] == [0, 64, 128]

    (project / "users_env.py").write_text(USERS_ENV.replace("* 1.0", "* 2.0"))
    del sys.modules["users_env"]
    train(resume=run, n_timesteps=192)
    assert [steps for steps, *_ in models[2][1][0]] == [160]
    assert "the observation or the action parser" in events(run)[-1]


@pytest.fixture(scope="module")
def unchanged_run(tmp_path_factory):
    return start(tmp_path_factory.mktemp("unchanged"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-params", "policy_kwargs.net_arch:[9]"], "net_arch: [8] -> [9]"),
        (["-params", "policy_kwargs.activation_fn:ELU"], "--distill"),
        (["-params", "frame_stack:2"], "frame_stack: None -> 2"),
        (["-params", "normalize:true"], "normalize.norm_obs: False -> True"),
        (["--env-kwargs", "observation:default"], "does not fit this env"),
        (["--algo", "a2c"], "the run's algo is ppo"),
        (["--seed", "3"], "the run's seed is 0"),
        (["--rollback", "7"], "no checkpoint at 7. Choose from: 0, 128"),
        (["--reset-reward-norm"], "does not normalise its rewards"),
        (["-params", "gama:1"], "in the flags: unknown key 'gama'. Did you mean 'gamma'?"),
        (["-conf", "absent.yml"], "No such file"),
        (["-i", "other.zip"], "give only one"),
    ],
)
def test_a_resume_that_cannot_work_changes_nothing(unchanged_run, refusal, arguments, message):
    run = unchanged_run
    before = {file: file.read_bytes() for file in run.rglob("[!.]*") if file.is_file()}
    assert message in refusal("--resume", run, "-n", 256, *arguments)
    assert {file: file.read_bytes() for file in run.rglob("[!.]*") if file.is_file()} == before


def test_a_run_that_has_spent_its_budget_says_so(tmp_path, capsys):
    run = train(resume=start(tmp_path))
    assert "128 steps, which is its budget. Extend it with -n." in capsys.readouterr().out
    assert saved_steps(run) == [0, 128]


def test_an_extension_goes_on_from_the_learning_rate_that_it_had(tmp_path):
    run = start(tmp_path, "learning_rate: lin_0.008")
    train(resume=run, n_timesteps=384)
    assert column(run, "train/learning_rate") == pytest.approx([0.008, 0.004, 0.004, 0.003, 0.002, 0.001])
    train(resume=run, n_timesteps=512, learning_rate="lin_0.002")
    assert column(run, "train/learning_rate")[6:] == pytest.approx([0.002, 0.001])


def test_an_extension_does_not_bring_exploration_back(tmp_path, spy):
    models = spy(lambda model: model.exploration_rate)
    run = start(tmp_path, WATCHED, "exploration_fraction: 0.5, exploration_final_eps: 0.2", base=OFF_POLICY, algo="dqn")
    train(resume=run, n_timesteps=1280, update_ratio=1e-3)
    assert (models[0][1][0], models[0][1][8]) == pytest.approx((1, 0.6))
    assert set(models[1][1]) == {0.2}


def test_an_endless_run_goes_on_until_it_is_stopped(tmp_path, spy, refusal):
    spy(lambda model: model.num_timesteps >= 256 and signal.raise_signal(signal.SIGINT))
    run = start(tmp_path, WATCHED, "learning_rate: lin_0.008")
    train(resume=run, n_timesteps="endless")
    assert (column(run, "train/learning_rate"), saved_steps(run)[-1]) == ([0.008, 0.004, 0.004, 0.004], 260)
    assert "this run is endless" in refusal("-n", "endless", "-conf", tmp_path / "conf.yml", "-f", tmp_path)


@pytest.mark.parametrize("by_file", [False, True])
def test_a_rollback_loses_nothing(tmp_path, spy, by_file):
    models = spy(lambda model: model.policy.parameters_to_vector())
    run = start(tmp_path, WATCHED, "n_timesteps: 448, save_freq: 64, keep_last: 2, milestone_freq: 192")
    assert (saved_steps(run), saved_steps(run / "milestones")) == ([384, 448], [192, 384])
    where = {"resume": run / "milestones/rl_model_192_steps.zip"} if by_file else {"resume": run, "rollback": 192}
    train(**where, n_timesteps=256)
    np.testing.assert_array_equal(models[1][1][0], models[0][1][3])
    assert (saved_steps(run), saved_steps(run / "milestones")) == ([192, 256], [192])
    assert (saved_steps(run / "set_aside_1"), saved_steps(run / "set_aside_1/milestones")) == ([384, 448], [384])
    assert max(column(run, "time/total_timesteps")) == 256
    assert max(column(run / "set_aside_1", "time/total_timesteps")) == 448
    assert "rolled back" in events(run)[0]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-50], lambda data: data[:5000] + b"?" * 9 + data[5009:], lambda _: b""]
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_serves(tmp_path, damage):
    run = start(tmp_path, "save_freq: 64")
    last = run / "rl_model_128_steps.zip"
    last.write_bytes(damage(last.read_bytes()))
    (run / "Soccar1v1-v1.zip").unlink()
    with pytest.warns(UserWarning, match="rl_model_128_steps.zip is damaged"):
        train(resume=run, n_timesteps=192)
    assert saved_steps(run) == [0, 64, 128, 192]
    assert latest(run).state.counters["_n_updates"] == 3


def rewrite(file, change):
    with zipfile.ZipFile(file) as archive:
        members = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)


def test_a_later_format_is_refused_and_not_passed_over(tmp_path, refusal):
    run = start(tmp_path)
    rewrite(run / "rl_model_128_steps.zip", lambda name, data: data.replace(b"format_version: 2", b"format_version: 3"))
    assert "has format_version 3, and this release reads 2" in refusal("--resume", run, "-n", 256)


def test_a_run_that_never_saved_starts_again(tmp_path):
    run = start(tmp_path)
    weights = PPO.load(run / "Soccar1v1-v1.zip").policy.parameters_to_vector()
    for file in run.glob("*.zip"):
        file.unlink()
    np.testing.assert_array_equal(
        PPO.load(train(resume=run) / "Soccar1v1-v1.zip").policy.parameters_to_vector(), weights
    )


def test_a_second_process_is_refused(tmp_path):
    run = start(tmp_path)
    with RunFolder.find(run).locked():
        command = [sys.executable, "-m", "rlgym_sb3.train", "--resume", run, "-n", "256"]
        result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (2, f"rlgym-sb3 train: error: another process is training {run}\n")


@pytest.mark.parametrize("algo", ["ppo", "ppo_lstm", "trpo", "td3", "crossq"])
def test_after_new_rewards_the_critic_can_warm_up_alone(tmp_path, spy, algo):
    def look(model):
        weights = {name: own.clone() for name, own in model.policy.state_dict().items()}
        return model.num_timesteps, weights, model.get_vec_normalize_env().ret_rms.count

    models = spy(look)
    run = start(tmp_path, WATCHED, "normalize: {norm_obs: false}", base=small(algo), algo=algo)
    train(resume=run, n_timesteps=320, warm_up_critic=100, reset_reward_norm=True)
    train(resume=run, n_timesteps=400)
    seen = models[1][1] + models[2][1]
    first, held, last = seen[0], next(own for own in seen if own[0] >= 228), seen[-1]

    def changed(before, after):
        return {name for name, own in before[1].items() if not own.equal(after[1][name]) and "target" not in name}

    def is_the_critics(name):
        return "value_net" in name or "critic" in name

    assert set(map(is_the_critics, changed(first, held))) == {True}
    assert set(map(is_the_critics, changed(held, last))) == {True, False}
    assert first[2] < 1 < models[0][1][-1][2]


@pytest.mark.parametrize("changes", [{}, {"n_envs": 3}, {"buffer_size": 64}, {"prioritized_replay": True}])
def test_a_saved_replay_buffer_keeps_its_latest_transitions(tmp_path, spy, changes):
    def transitions(model):
        buffer = model.replay_buffer
        parts = (buffer.observations, buffer.next_observations, buffer.actions, buffer.rewards[..., None])
        return np.concatenate(parts, axis=-1)[: buffer.size()], buffer.timeouts[: buffer.size()].copy()

    models = spy(transitions)
    run = start(tmp_path, WATCHED, "n_steps: 3", base=OFF_POLICY, algo="dqn", save_replay_buffer=True)
    assert (run / "replay_buffer.pkl").exists()
    train(resume=run, n_timesteps=140, **changes)
    (before, _), (after, cuts) = transitions(models[0][0]), models[1][1][0]
    kept = before[-(changes.get("buffer_size", 128) // 4) :].swapaxes(0, 1).reshape(-1, before.shape[2])
    np.testing.assert_array_equal(
        after.swapaxes(0, 1).reshape(-1, kept.shape[1]), kept[: len(kept) // after.shape[1] * after.shape[1]]
    )
    follows = (after[1:, :, :144] == after[:-1, :, 144:288]).all(axis=-1)
    assert (follows | (cuts[:-1] == 1)).all()
    assert cuts[-1].all()
    assert type(models[1][0].replay_buffer) is type(models[0][0].replay_buffer) or "prioritized_replay" in changes


def test_a_saved_replay_buffer_takes_an_edited_alpha(tmp_path, spy):
    models = spy(lambda model: model.replay_buffer.priorities.alpha)
    run = start(tmp_path, WATCHED, base=OFF_POLICY, algo="dqn", prioritized_replay=True, save_replay_buffer=True)
    train(resume=run, n_timesteps=140, prioritized_replay_alpha=0.125)
    assert (models[1][0].replay_buffer.size(), set(models[1][1])) == (35, {0.125})


def test_without_its_buffer_a_run_collects_before_it_updates(tmp_path, spy):
    models = spy(lambda model: model._n_updates)
    train(resume=start(tmp_path, WATCHED, base=OFF_POLICY, algo="dqn"), n_timesteps=192)
    updates = models[1][1]
    assert updates[0] == updates[7] < updates[10]


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    settings = "normalize: true, frame_stack: 2, policy_kwargs: {net_arch: [5], activation_fn: ELU}"
    return start(tmp_path_factory.mktemp("parent"), settings, "learning_rate: lin_0.01")


class TestStartingFromAnother:
    @pytest.mark.parametrize("part", ["", "rl_model_128_steps.zip", "Soccar1v1-v1.agent"])
    def test_it_takes_the_network_the_statistics_and_the_step_count(self, tmp_path, parent, spy, recwarn, part):
        def look(model):
            return model.policy.parameters_to_vector(), bool(model.policy.optimizer.state), model.lr_schedule(1)

        models = spy(look)
        run = start(tmp_path, WATCHED, "learning_rate: lin_0.01", trained_agent=parent / part)
        [(model, [(weights, has_moments, rate), _])] = models
        np.testing.assert_array_equal(weights, PPO.load(parent / "Soccar1v1-v1.zip").policy.parameters_to_vector())
        assert (saved_steps(run), rate, model.policy.activation_fn) == ([128, 256], 0.01, torch.nn.ELU)
        assert model.get_vec_normalize_env().obs_rms.count > 256
        warned = [str(own.message) for own in recwarn if "optimiser starts afresh" in str(own.message)]
        assert (has_moments, len(warned)) == ((False, 1) if part.endswith("agent") else (True, 0))
        assert saved_steps(train(resume=run, n_timesteps=192))[-1] == 320

    @pytest.mark.parametrize("name", ["stock.zip", "agent"])
    def test_stacked_frames_that_were_normalised_stay_so(self, tmp_path, name):
        env = VecNormalize(VecFrameStack(make_vec_env("CartPole-v1"), 3))
        stock = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, policy_kwargs={"net_arch": [7]}).learn(64)
        stock.save(tmp_path / "stock.zip")
        env.save(tmp_path / "stock_vecnormalize.pkl")
        save_agent(stock, tmp_path / "agent")
        settings = ("n_steps: 32, eval_freq: 0", *["frame_stack: 3"] * (name != "agent"))
        run = start(tmp_path, *settings, env="CartPole-v1", trained_agent=tmp_path / name)
        first = load_agent(run / "rl_model_64_steps.zip").policy.statistics
        np.testing.assert_allclose(first["1.mean."], env.obs_rms.mean, atol=0.02)
        resumed = load_agent(train(resume=run, n_timesteps=192))
        assert ([stage.type for stage in resumed.policy.stages], resumed.steps) == (["frame_stack", "normalize"], 256)

    def test_a_zip_of_sb3s_own_needs_no_optimiser(self, tmp_path, spy):
        stock = PPO("MlpPolicy", "CartPole-v1", n_steps=64, policy_kwargs={"net_arch": [7]}).learn(64)
        stock.save(tmp_path / "stock.zip")
        rewrite(tmp_path / "stock.zip", lambda name, data: None if "optimizer" in name else data)
        models = spy(lambda model: model.policy.parameters_to_vector())
        with pytest.warns(UserWarning, match="no state that fits policy.optimizer"):
            start(tmp_path, WATCHED, "n_steps: 32", env="CartPole-v1", trained_agent=tmp_path / "stock.zip")
        np.testing.assert_array_equal(models[0][1][0], stock.policy.parameters_to_vector())

    @pytest.mark.parametrize(
        ("optimizer", "fits"),
        [
            ("optimizer_class: AdamW, optimizer_kwargs: {weight_decay: 10}", True),
            ("optimizer_kwargs: {amsgrad: true}", False),
            *((f"optimizer_class: {name}", False) for name in ("Adamax", "NAdam", "RMSprop", "SGD")),
        ],
    )
    def test_another_optimiser_gets_only_moments_that_fit_it(self, tmp_path, parent, spy, recwarn, optimizer, fits):
        models = spy(lambda model: (model.policy.parameters_to_vector(), bool(model.policy.optimizer.state)))
        start(tmp_path, WATCHED, f"policy_kwargs: {{{optimizer}}}", trained_agent=parent)
        weights, has_moments = models[0][1][0]
        np.testing.assert_array_equal(weights, PPO.load(parent / "Soccar1v1-v1.zip").policy.parameters_to_vector())
        assert has_moments == fits != any("optimiser starts afresh" in str(own.message) for own in recwarn)

    def test_another_design_needs_distillation(self, tmp_path, parent, refusal, capsys):
        flags = ["-conf", write(tmp_path), "-f", tmp_path / "logs", "-i", parent]
        assert "--distill" in refusal(*flags, "--env", "Quickstart1v1-v0")
        assert "net_arch: [5] -> [9]" in refusal(*flags, "-params", "policy_kwargs.net_arch:[9]")
        assert "frame_stack: 2 -> 4" in refusal(*flags, "-params", "frame_stack:4")
        assert not (tmp_path / "logs").exists()
        other = "distill_steps: 200, env_kwargs: {observation: {compact: {others: 2, symmetric: true}}}"
        plain, taught = (start(tmp_path, other, distill=teacher) for teacher in (None, parent))
        first, second = (load_from_zip_file(run / "rl_model_0_steps.zip")[1]["policy"] for run in (plain, taught))
        assert not first["action_net.weight"].equal(second["action_net.weight"])
        assert "Distilling: 200 of 200 steps" in capsys.readouterr().out

    def test_a_damaged_checkpoint_is_named(self, tmp_path, parent):
        file = shutil.copytree(parent, tmp_path / parent.name) / "rl_model_128_steps.zip"
        file.write_bytes(file.read_bytes()[:-100])
        with pytest.raises(UsageError, match=r"rl_model_128_steps\.zip"):
            start(tmp_path, trained_agent=file)


def test_a_run_of_format_1_resumes(tmp_path):
    run = shutil.copytree(Path(__file__).with_name("format_1") / "TouchBall-v0_1", tmp_path / "TouchBall-v0_1")
    assert yaml.safe_load((run / "TouchBall-v0" / "run.yml").read_text())["format_version"] == 1
    assert load_agent(run).steps == 64
    train(resume=run, n_timesteps=128)
    assert (events(run), latest(run).state.counters["_n_updates"]) == (["Changed: n_timesteps: 64 -> 128"], 4)
    assert column(run, "train/learning_rate") == pytest.approx([0.008, 0.004, 0.004, 0.002])


def test_a_run_of_format_1_that_has_lost_its_run_yml_keeps_its_env_and_its_budget(tmp_path, monkeypatch, capsys):
    """It began with -i from that of `format_1`, of 64 steps, and has trained its own 64."""
    run = shutil.copytree(Path(__file__).with_name("format_1_inherited") / "drill_1", tmp_path / "drill_1")
    (run / "drill" / "run.yml").write_text("")
    (tmp_path / "drill.yml").write_text("base: TouchBall-v0")
    monkeypatch.chdir(tmp_path)
    with pytest.warns(match="It is restored"):
        train(resume=run, n_timesteps=96)
    assert (latest(run).state.steps, latest(run).state.run.env) == (160, "drill.yml")
    assert events(run) == ["Changed: n_timesteps: 64 -> 96"]
    assert "Upgraded" not in capsys.readouterr().out


def test_a_best_model_of_format_1_does_not_undo_a_rollback_once_set_aside_is_deleted(tmp_path):
    run = shutil.copytree(Path(__file__).with_name("format_1") / "TouchBall-v0_1", tmp_path / "TouchBall-v0_1")
    with zipfile.ZipFile(run / "rl_model_64_steps.zip") as source, zipfile.ZipFile(run / "best_model.zip", "w") as best:
        for name in source.namelist():
            content = source.read(name)
            best.writestr(name, content.replace(b"\nsteps: 64", b"\nsteps: 96") if name.endswith(".yml") else content)
    assert position_of(run / "best_model.zip").steps == 96
    assert [file.name for file in newest_first(run)] == ["rl_model_64_steps.zip", "best_model.zip"]


def test_a_setting_that_is_newer_than_a_run_can_be_set_in_its_file(tmp_path):
    run = shutil.copytree(Path(__file__).with_name("format_1") / "TouchBall-v0_1", tmp_path / "TouchBall-v0_1")
    entry = yaml.safe_load((run / "TouchBall-v0" / "run.yml").read_text())["entry"]
    (tmp_path / "new.yml").write_text(yaml.safe_dump({"default": entry | {"n_rollouts": 2}}))
    train(resume=run, n_timesteps=128, conf_file=tmp_path / "new.yml")
    assert sorted(events(run)[0].removeprefix("Changed: ").split("; ")) == [
        "n_rollouts: 1 -> 2",
        "n_timesteps: 64 -> 128",
    ]


def test_a_flag_wins_over_a_stage_and_so_does_an_edit(tmp_path):
    stages = "stages: [{until: {steps: 64}, learning_rate: 1e-3}, {name: last}]"
    run = start(tmp_path, stages)
    write(tmp_path, stages, "learning_rate: 1e-4")
    train(resume=run, n_timesteps=192)
    train(resume=run, n_timesteps=256, learning_rate=1e-5)
    train(resume=run, n_timesteps=320)
    assert column(run, "train/learning_rate") == [1e-3] * 2 + [1e-4] + [1e-5] * 2


@pytest.mark.parametrize("form", ["{}", "stages: [{{until: {{steps: 64}}, {}}}, {{name: last}}]"])
def test_an_edit_to_a_tasks_rewards_takes_the_place_of_their_schedules(tmp_path, spy, form):
    seen = spy(lambda model: model.env.unwrapped.reward_weights())
    run = start(tmp_path, form.format("reward_weights: {touch: {0: 1, 64: 0}, face_ball: 2, goal: 4}"))
    task = yaml.safe_load((copy := run / "Soccar1v1-v1/task.yml").read_text())
    task["rewards"]["touch"]["weight"] = 3
    del task["rewards"]["face_ball"]
    copy.write_text(yaml.safe_dump(task, sort_keys=False))
    for budget in (192, 256):
        train(resume=run, n_timesteps=budget, callback=SPY)
        weights = seen[-1][1][-1]
        assert (weights["touch"], weights["goal"], "face_ball" in weights) == (3, 4, False)


def test_a_weight_that_is_new_in_the_task_and_in_the_settings_is_pointed_out(tmp_path):
    run = start(tmp_path, "reward_weights: {touch: 1}", "env_kwargs: {rewards: {touch: 2}}")
    with pytest.warns(UserWarning, match="weight of touch has no effect"):
        train(resume=run, n_timesteps=192, env_kwargs={"rewards": {"touch": 3}}, reward_weights={"touch": 5})
    assert column(run, "reward_weights/touch") == [1, 1, 5]


def test_a_budget_beyond_the_learning_rates_schedule_is_pointed_out_once(tmp_path, capsys):
    def is_pointed_out():
        return "stays at 1e-05 from step 128" in " ".join(capsys.readouterr().out.split())

    run = start(tmp_path, schedule := "learning_rate: {0: 1e-3, 128: 1e-5}")
    assert not is_pointed_out()
    train(resume=run, n_timesteps=192)
    assert is_pointed_out()
    train(resume=run, rollback=128)
    assert not is_pointed_out()
    start(tmp_path, schedule, trained_agent=run)
    assert not is_pointed_out()


def test_an_edit_changes_only_its_own_item_and_a_key_can_be_taken_out(tmp_path):
    base = OFF_POLICY.replace("update_ratio: 0.125, ", "")
    settings = "env_kwargs: {tick_skip: 8}, reward_weights: {goal: 1, face_ball: 2}, update_ratio: 0.125"
    flags = {"env_kwargs.team_size": 2, "reward_weights.touch": 0.5}
    run = start(tmp_path, settings, base=base, algo="dqn", hyperparams=flags)
    write(tmp_path, "env_kwargs: {tick_skip: 4}, reward_weights: {goal: 3}", base=base)
    now = latest(train(resume=run, n_timesteps=136)).state.settings
    assert (now["env_kwargs"], now["reward_weights"]) == ({"tick_skip": 4, "team_size": 2}, {"goal": 3, "touch": 0.5})
    assert "update_ratio" not in now


def test_edits_to_the_runs_task_survive_other_edits_or_are_refused(tmp_path, refusal):
    (tmp_path / "mine.yml").write_text("rewards: {goal: 10.0}")
    run = start(tmp_path, env=tmp_path / "mine.yml")
    copy = run / "mine" / "task.yml"
    copy.write_text(copy.read_text().replace("weight: 10.0", "weight: 77"))
    task = latest(train(resume=run, n_timesteps=192, env_kwargs={"tick_skip": 4})).state.task
    assert (task["tick_skip"], task["rewards"]["goal"]["weight"]) == (4, 77)
    (tmp_path / "mine.yml").write_text("rewards: {goal: 11}")
    assert "has been edited both in" in refusal("--resume", run, "-n", 256)


def test_a_rollback_goes_by_round_numbers_and_can_be_undone(tmp_path):
    run = start(tmp_path, "n_envs: 3, n_timesteps: 288, batch_size: 32, milestone_freq: 100")
    first = (run / "milestones/rl_model_204_steps.zip").read_bytes()
    train(resume=run, rollback=1e2, gamma=0.5)
    second = (run / "milestones/rl_model_204_steps.zip").read_bytes()
    train(resume=run / "set_aside_1/milestones/rl_model_204_steps.zip")
    kept = [(run / f"set_aside_{n}/milestones/rl_model_204_steps.zip").read_bytes() for n in (1, 2)]
    assert kept == [first, second]
    assert first != second


def test_the_pool_lasts_through_a_time_without_past_and_into_a_new_run(tmp_path):
    run = start(tmp_path, "opponents: {past: 1}, snapshot_freq: 32, batch_size: 32")
    train(resume=run, n_timesteps=192, opponents={})
    child = start(tmp_path, "opponents: {past: 1}, batch_size: 32", trained_agent=run)
    assert [[own.steps for own in latest(each).state.pool] for each in (run, child)] == [[0, 32, 64, 96]] * 2


def test_an_evaluation_that_was_due_at_a_stop_is_made_up_for(tmp_path, spy):
    spy(lambda model: model.num_timesteps == 64 and signal.raise_signal(signal.SIGINT))
    run = start(tmp_path, WATCHED, "n_envs: 4, eval_freq: 66, eval_episodes: 2", env="TouchBall-v0")
    train(resume=run)
    assert [int(line["time/total_timesteps"]) for line in lines(run) if line.get("eval/mean_reward")] == [68, 132]


def test_hindsight_replay_goes_through_stages_and_takes_edits(tmp_path, spy):
    gymnasium.register("Flips-v0", "stable_baselines3.common.envs:BitFlippingEnv", kwargs={"n_bits": 3})
    models = spy(lambda model: (model.replay_buffer.size(), model.replay_buffer.n_sampled_goal, model.batch_size))
    settings = "replay_buffer_class: HerReplayBuffer, stages: [{until: {steps: 64}}, {batch_size: 4}]"
    run = start(tmp_path, WATCHED, settings, base=OFF_POLICY, algo="dqn", env="Flips-v0", save_replay_buffer=True)
    train(resume=run, n_timesteps=140, replay_buffer_kwargs={"n_sampled_goal": 1})
    (_, first), (_, resumed) = models
    assert [first[0], first[31], first[32], resumed[0]] == [(0, 4, 8), (31, 4, 8), (32, 4, 4), (64, 1, 4)]
