import re
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor, VecNormalize

from rlgym_sb3 import Task, learn_together, split_env
from rlgym_sb3.common.errors import UsageError
from tests.algorithms.multi_learner.games import guessing_game, random_walk
from tests.algorithms.multi_learner.models import AGENTS, AtStep, Tape, dqn, ppo, ppo_and_dqn, weights_of
from tests.toys import place_and_time

SHORT_TASK = Task(starts="random", ends=[{"timeout": 0.3}], rewards={"speed_to_ball": 1})


def assert_rollout_is(model, tape, rows, steps):
    """The model's last rollout is these steps of these rows. With a gamma of 0, a timeout adds nothing to a reward."""
    buffer = model.rollout_buffer
    for held, played in ((buffer.observations, tape.observations), (buffer.actions, tape.actions)):
        # Training has flattened these row by row.
        np.testing.assert_array_equal(np.ravel(held), np.array(played)[steps][:, rows].swapaxes(0, 1).ravel())
    np.testing.assert_array_equal(buffer.rewards, np.array(tape.rewards)[steps][:, rows])
    starts = np.array([np.ones(tape.num_envs), *tape.dones])
    np.testing.assert_array_equal(buffer.episode_starts, starts[steps][:, rows])


def assert_replay_is(model, tape, rows, steps):
    buffer = model.replay_buffer
    assert buffer.pos == len(steps)
    following = np.array(tape.observations)[1:]
    timeouts = np.zeros(following.shape[:2])
    for step, row in np.argwhere(tape.dones):
        following[step, row] = tape.infos[step][row]["terminal_observation"]
        timeouts[step, row] = tape.infos[step][row]["TimeLimit.truncated"]
    assert timeouts[steps][:, rows].any()
    for held, played in (
        (buffer.observations, tape.observations),
        (buffer.next_observations, following),
        (buffer.actions[..., 0], tape.actions),
        (buffer.rewards, tape.rewards),
        (buffer.dones, tape.dones),
        (buffer.timeouts, timeouts),
    ):
        np.testing.assert_allclose(held[: buffer.pos], np.array(played)[steps][:, rows], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(("source", "n_workers"), [(SHORT_TASK, 2), (random_walk, 2), (random_walk, 0)])
def test_each_buffer_holds_exactly_its_own_rows(make, source, n_workers):
    tape = Tape(make(source, 3, n_workers=n_workers))
    rows = {"on": [4, 1], "off": [0, 2, 3, 5]}
    views = split_env(tape, rows=rows)
    models = {"on": ppo(views["on"], gamma=0), "off": dqn(views["off"])}
    learn_together(models, {"on": 2 * 16, "off": 4 * 20})
    assert len(tape.actions) == 20
    assert_rollout_is(models["on"], tape, rows["on"], range(8, 16))
    assert_replay_is(models["off"], tape, rows["off"], range(20))


def test_two_algorithms_each_learn_their_own_job(make):
    views = split_env(make(guessing_game, 8, n_workers=0), agents=AGENTS)
    network = {"policy_kwargs": {"net_arch": [16]}, "gamma": 0, "learning_rate": 0.02, "batch_size": 64}
    models = {"a": ppo(VecMonitor(views["a"]), n_epochs=4, **network), "b": dqn(VecMonitor(views["b"]), **network)}
    learn_together(models, 1500)
    for name, answers in {"a": [0, 1, 2], "b": [1, 2, 0]}.items():
        assert models[name].predict(np.eye(3), deterministic=True)[0].tolist() == answers
        assert np.mean([episode["r"] for episode in models[name].ep_info_buffer]) > 4  # of 5; guessing earns 1.7


def test_a_seeded_run_repeats_exactly_whatever_the_models_timing(make):
    def run(seed, slow):
        views = split_env(make(random_walk, 2, n_workers=0), agents=AGENTS)
        models = {"a": dqn(views["a"], seed=seed), "b": dqn(views["b"], seed=seed)}
        learn_together(models, 64, callbacks={slow: lambda *scopes: time.sleep(0.002) or True})
        return np.concatenate([weights_of(model) for model in models.values()]).tolist()

    assert run(1, slow="a") == run(1, slow="b") != run(2, slow="a")


def test_one_model_on_all_rows_learns_exactly_as_it_does_alone(make):
    alone = ppo(make(random_walk, 2, n_workers=0)).learn(96)
    model = ppo(split_env(make(random_walk, 2, n_workers=0), rows={"all": range(4)})["all"])
    learn_together({"all": model}, 96)
    np.testing.assert_array_equal(weights_of(model), weights_of(alone))


def test_the_callers_settings_hold_in_each_models_turn(make):
    class Look(AtStep):
        def _on_training_start(self):
            before = psutil.Process().num_threads()
            matrix @ matrix  # With torch's one thread, this starts no other.
            self.seen = psutil.Process().num_threads() > before, np.geterr()["divide"]

    matrix, look = torch.ones(500, 500), Look()
    with np.errstate(divide="raise"):
        learn_together(ppo_and_dqn(make(random_walk, 1, n_workers=0)), 2, callbacks={"b": look})
    assert look.seen == (False, "raise")


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_model_that_steps_without_gradients_leaves_the_others_theirs(make, monkeypatch, mode):
    models, seen = ppo_and_dqn(make(random_walk, 1, n_workers=0)), set()
    step = models["a"].env.step

    def step_without_gradients(actions):
        with mode():
            result = step(actions)
            seen.add(("a", torch.is_grad_enabled()))
        return result

    monkeypatch.setattr(models["a"].env, "step", step_without_gradients)
    learn_together(models, 8, callbacks={"b": lambda *scopes: seen.add(("b", torch.is_grad_enabled())) or True})
    assert seen == {("a", False), ("b", True)}


def test_shared_wrappers_lie_under_each_models_own(make):
    env = VecFrameStack(VecMonitor(make(SHORT_TASK, 2, n_workers=0)), 2)
    tape = Tape(env)
    views = split_env(tape)
    models = {"blue": ppo(views["blue"], gamma=0), "orange": dqn(VecNormalize(views["orange"], clip_obs=1e9))}
    learn_together(models, 16)
    assert_rollout_is(models["blue"], tape, [0, 2], range(8))
    assert_replay_is(models["orange"], tape, [1, 3], range(8))
    assert [len(model.ep_info_buffer) for model in models.values()] == [2, 2]


def test_dict_observations_and_continuous_actions(make):
    def observe(agent, state):
        return {"where": place_and_time(agent, state), "who": np.array([agent == "b"], float)}

    tape = Tape(make(partial(random_walk, observe=observe, action_space=("real", 2)), 2, n_workers=0))
    views = split_env(tape, agents=AGENTS)
    models = {"a": ppo(views["a"], policy="MultiInputPolicy"), "b": dqn(views["b"], SAC, "MultiInputPolicy")}
    learn_together(models, 16)
    assert set(models["a"].rollout_buffer.observations["who"].flat) == {0}
    assert set(models["b"].replay_buffer.observations["who"][:8].flat) == {1}
    np.testing.assert_allclose(models["b"].replay_buffer.actions[:8], np.array(tape.actions)[:, [1, 3]], atol=1e-6)


def test_each_model_logs_under_its_name(make, tmp_path):
    views = split_env(make(random_walk, 1, n_workers=0), agents=AGENTS)
    learn_together({"left": ppo(views["a"], tensorboard_log=str(tmp_path)), "right": dqn(views["b"])}, 8.0)
    assert [folder.name for folder in tmp_path.iterdir()] == ["left_1"]


@pytest.mark.parametrize("first_call", [{"a": 16, "b": 40}, {"a": 48, "b": 16}], ids=["ppo-waited", "dqn-waited"])
def test_a_second_call_goes_on_from_where_the_matches_are(make, first_call):
    tape = Tape(make(random_walk, 2, n_workers=0))
    views = split_env(tape, agents=AGENTS)
    models = {"a": ppo(views["a"], gamma=0), "b": dqn(VecNormalize(views["b"], clip_obs=1e9))}
    learn_together(models, first_call)
    played = len(tape.actions)
    learn_together(models, 16, reset_num_timesteps=False)
    assert tape.resets == 1
    assert {name: model.num_timesteps - 16 for name, model in models.items()} == first_call
    second = range(played, played + 8)
    assert_rollout_is(models["a"], tape, [0, 2], second)
    assert_replay_is(models["b"], tape, [1, 3], [*range(first_call["b"] // 2), *second])


@pytest.mark.parametrize("between", ["nothing", "reset", "view reset", "step", "set_env", "load", "early stop"])
def test_a_second_call_restarts_when_asked_or_when_a_model_has_lost_its_place(make, tmp_path, between):
    tape = Tape(make(SHORT_TASK, 2, n_workers=0))
    views = split_env(tape)
    models = {"blue": ppo(views["blue"], gamma=0), "orange": ppo(views["orange"], gamma=0)}
    stop = {"blue": AtStep(8, lambda callback: False)} if between == "early stop" else None
    learn_together(models, 16, callbacks=stop)
    match between:
        case "reset":
            tape.unwrapped.reset()
        case "view reset":
            views["orange"].reset()
        case "step":
            tape.step(np.zeros(4, int))
        case "set_env":
            models["orange"].set_env(views["orange"])
        case "load":
            models["orange"].save(tmp_path / "model")
            models["orange"] = PPO.load(tmp_path / "model", views["orange"], device="cpu", force_reset=False)
    learn_together(models, 16, reset_num_timesteps=between == "nothing")
    assert len(tape.actions) == 8
    assert models["blue"].num_timesteps == (16 if between == "nothing" else 32)
    assert_rollout_is(models["blue"], tape, [0, 2], range(8))
    assert_rollout_is(models["orange"], tape, [1, 3], range(8))


TWICE = AtStep()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"total_timesteps": 0}, "total_timesteps of 'a' must be a whole number, 1 or more"),
        ({"total_timesteps": {"a": 8}}, "no number for 'b'"),
        ({"total_timesteps": {"a": 8, "b": 8, "c": 8}}, "total_timesteps: unknown model 'c'"),
        ({"frozen": ["bb"]}, "frozen: unknown model 'bb'. Did you mean 'b'"),
        ({"frozen": True}, "frozen must be a list"),
        ({"frozen": ["a", "b"]}, "every model is frozen"),
        ({"callbacks": [AtStep()]}, "callbacks must be a dict"),
        ({"callbacks": {"c": None}}, "callbacks: unknown model 'c'"),
        ({"callbacks": {"a": AtStep}}, "callback of 'a' must be a BaseCallback or a function"),
        ({"callbacks": {"a": TWICE, "b": [CallbackList([TWICE])]}}, "one AtStep is given to 2 models"),
    ],
)
def test_bad_arguments_are_refused(make, arguments, message):
    with pytest.raises(UsageError, match=message):
        learn_together(ppo_and_dqn(make(random_walk, 1, n_workers=0)), **{"total_timesteps": 8} | arguments)


def test_every_row_needs_exactly_one_model(make):
    env = make(random_walk, 1, n_workers=0)
    (a, b), other_split = ppo_and_dqn(env).values(), ppo_and_dqn(env)
    for models, message in [
        ([a, b], "models must be a dict"),
        ({"a": a}, r"these have none: \['b'\]"),
        ({"a": a, "b": b, "c": ppo(VecMonitor(b.env))}, "'b' and 'c' are both on the view 'b'"),
        ({"a": a, "b": other_split["b"]}, "different calls of split_env"),
        ({"a": a, "b": ppo(env)}, "'b' is not on a view"),
        ({"a": a, "b": b.env}, "'b' must be an SB3 model"),
    ]:
        with pytest.raises(UsageError, match=message):
            learn_together(models, 8)


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    page = Path("docs/guides/opponents.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    first, second = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1:]
    names = {}
    try:
        exec(first.replace("1_000_000", "1").replace("n_matches=64", "n_matches=2"), names)
        before = {name: model.num_timesteps for name, model in names["models"].items()}
        assert all(before.values())
        exec(second.replace("100_000", "1").replace("range(10)", "range(2)"), names)
        assert {name: model.num_timesteps / 2 for name, model in names["models"].items()} == before
    finally:
        names["env"].close()
