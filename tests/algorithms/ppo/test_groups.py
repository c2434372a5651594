"""Groups of matches take turns, and everyone else still sees SB3's steps."""

import copy
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3
import torch
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecMonitor, VecNormalize

from rlgym_sb3 import PPO, MaskablePPO, OpponentsCallback, RewardTermsCallback, Task
from rlgym_sb3.backends.groups import Group, Members
from rlgym_sb3.backends.steps import Step
from rlgym_sb3.backends.workers.hosts import ProcessHost
from rlgym_sb3.common.errors import MatchError, UsageError
from rlgym_sb3.twins.actions import lookup_masks
from tests.algorithms.ppo import group_envs
from tests.algorithms.ppo.group_envs import SHORT, short_env
from tests.algorithms.ppo.models import build, collect, weights

STEPS = 12
QUICK = {"n_steps": STEPS, "batch_size": 1000, "n_epochs": 1}

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")


def counted(state):
    steps = state.memory("steps", 0.0)
    steps += 1
    return steps + state.matches[:, None]


def height(state):
    return state.cars.position[..., 2:] / 100


def late(state):
    return state.tick_count >= 24 + 8 * (state.matches % 3)


class Restless:
    """It decides within the learner's steps."""

    tick_skip = 5

    def __call__(self, agent, state):
        return np.array([1, np.sin(state.tick_count), 0, 0, 0, 0, 0, 0])


HOOKED = SHORT.replace(rewards={counted: 1, "speed_to_ball": 1}, observation=["default", height], ends=[late])
IN_WORKERS = {"n_workers": 2, "action_masks": lookup_masks, "metrics": group_envs.metrics}
ENVS = {
    "task": (SHORT, {"n_workers": 2}),
    "task in the caller": (SHORT, {"n_workers": 0}),
    "mixed teams": (SHORT.replace(team_size={1: 1, 2: 1}), {}),
    "hooks": (HOOKED, {}),
    "opponents": (SHORT, {"opponents": [None, "striker", Restless, None, "striker"]}),
    "workers": (short_env, IN_WORKERS),
    "workers and opponents": (short_env, IN_WORKERS | {"opponents": ["striker", None, None, Restless, None]}),
    "env in the caller": (short_env, IN_WORKERS | {"n_workers": 0}),
}


def wrapped(env, norm_obs=False):
    return VecNormalize(VecMonitor(env), norm_obs=norm_obs)


class Recorder(BaseCallback):
    """It looks at the env too, which must be between two steps."""

    def __init__(self):
        super().__init__()
        self.steps = []

    def _on_step(self):
        ticks = [state.tick_count for state in self.training_env.get_attr("state")]
        seen = [self.locals[name] for name in ("new_obs", "rewards", "dones", "infos")]
        self.steps.append(copy.deepcopy([*seen, ticks]))
        return True


def without_clocks(infos):
    return [info | {"episode": info["episode"] | {"t": 0}} if "episode" in info else info for info in infos]


def replay(env, actions):
    """The same actions through SB3's own wrappers, one whole step at a time."""
    env.seed(0)
    observations, steps = [env.reset()], []
    for action in actions:
        masks = np.array(env.env_method("action_masks"))
        new_obs, *rest = env.step(action)
        steps.append((masks, [new_obs, *rest, [state.tick_count for state in env.get_attr("state")]]))
        observations.append(new_obs)
    return np.array(observations[:-1]), *zip(*steps, strict=True)


@pytest.mark.parametrize("name", ENVS)
def test_a_rollout_is_what_whole_steps_give_for_its_actions(make, name):
    source, options = ENVS[name]
    base = make(source, 5, **options)
    for n_groups, recorder in [(1, None), (2, None), (2, Recorder()), (3, None), (9, Recorder())]:
        model = build(MaskablePPO, wrapped(base), n_groups=n_groups, learning_rate=0, **QUICK).learn(1, recorder)
        buffer, policy = model.rollout_buffer, model.policy
        observations, masks, steps = replay(plain := wrapped(base), buffer.actions[..., 0])
        np.testing.assert_array_equal(buffer.observations, observations)
        np.testing.assert_array_equal(buffer.action_masks, masks)
        np.testing.assert_array_equal(buffer.episode_starts[1:], [step[2] for step in steps[:-1]])
        np.testing.assert_array_equal(model._last_obs, steps[-1][0])
        assert buffer.episode_starts[1:].any()
        assert model.env.ret_rms.var == plain.ret_rms.var

        rewards = np.array([step[1] for step in steps])
        ends = [(at, row, info) for at, step in enumerate(steps) for row, info in enumerate(step[3]) if step[2][row]]
        for at, row, info in ends:
            value = policy.predict_values(torch.tensor(info["terminal_observation"][None])).item()
            rewards[at, row] += model.gamma * value * info["TimeLimit.truncated"]
        np.testing.assert_allclose(buffer.rewards, rewards, atol=1e-5)
        assert [episode["r"] for episode in model.ep_info_buffer] == [info["episode"]["r"] for *_, info in ends]

        flat = (torch.tensor(np.concatenate(array)) for array in (observations, buffer.actions[..., 0], masks))
        values, log_probs, _ = policy.evaluate_actions(*flat)
        np.testing.assert_allclose(buffer.values.ravel(), values.detach().ravel(), atol=1e-5)
        np.testing.assert_allclose(buffer.log_probs.ravel(), log_probs.detach(), atol=1e-5)
        if recorder:
            for seen, expected in zip(recorder.steps, steps, strict=True):
                seen[3], expected[3] = without_clocks(seen[3]), without_clocks(expected[3])
                np.testing.assert_equal(seen, expected)


@pytest.mark.parametrize("n_groups", [1, 2])
def test_normalized_observations_have_sb3s_statistics_and_with_groups_those_of_a_step_before(make, n_groups):
    base = make(SHORT, 6)
    model = build(PPO, wrapped(base, norm_obs=True), n_groups=n_groups, **QUICK).learn(1)
    plain = wrapped(base, norm_obs=True)
    plain.seed(0)
    expected = [plain.reset()]
    for actions in model.rollout_buffer.actions[..., 0]:
        before = plain.obs_rms.copy()
        latest = plain.step(actions)[0]
        expected.append(latest if n_groups == 1 else plain._normalize_obs(plain.old_obs, before).astype("f4"))
    np.testing.assert_array_equal([*model.rollout_buffer.observations, model._last_obs], expected)
    np.testing.assert_equal(vars(model.env.obs_rms), vars(plain.obs_rms))


class Halving(VecEnvWrapper):
    """Changes one part of each step in place."""

    def __init__(self, venv, part):
        super().__init__(venv)
        self.part, self.sizes = part, []

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        results = self.venv.step_wait()
        results[self.part][...] /= 2
        self.sizes.append([len(part) for part in results])
        return results


class Mirroring(Halving):
    def step_async(self, actions):
        self.venv.step_async(89 - actions)


@pytest.mark.parametrize(
    ("wrap", "n_groups"),
    [
        (partial(Halving, part=0), 2),
        (partial(Halving, part=1), 2),
        (partial(VecFrameStack, n_stack=2), 2),
        (partial(Mirroring, part=1), 1),
    ],
    ids=["observations", "rewards", "frames", "actions"],
)
def test_a_users_wrapper_sees_whole_steps(make, wrap, n_groups):
    base = make(SHORT.replace(ends=[late]), 6)
    model = build(PPO, env := wrap(base), n_groups=2, learning_rate=0, **QUICK).learn(1)
    assert model.groups_in(env) == n_groups
    assert getattr(env, "sizes", [[12] * 4] * STEPS) == [[12] * 4] * STEPS
    buffer = model.rollout_buffer
    observations, _, steps = replay(wrap(base), buffer.actions[..., 0])
    np.testing.assert_array_equal(buffer.observations, observations)
    np.testing.assert_array_equal(buffer.rewards, [step[1] for step in steps])
    values = model.policy.predict_values(torch.tensor(np.concatenate(observations)))
    np.testing.assert_allclose(buffer.values.ravel(), values.detach().ravel(), atol=1e-5)


def test_what_a_callback_changes_counts_for_every_group_from_the_next_step(make):
    def change(variables, _):
        if variables["n_steps"] == 3:
            env.set_reward_weights({"counted": 0, "speed_to_ball": 0})
            variables["new_obs"][:] = 0
        return True

    env = make(HOOKED, 6)
    model = build(PPO, env, n_groups=2, learning_rate=0, **QUICK).learn(1, change)
    buffer = model.rollout_buffer
    assert buffer.rewards[:4].all()
    assert not buffer.rewards[4:].any()
    assert not buffer.observations[4].any()
    assert np.ptp(buffer.values[4]) == 0


@pytest.mark.parametrize("name", ["task", "workers"])
def test_a_seed_repeats_with_opponents_that_draw(make, name):
    source, options = ENVS[name]

    def trained(seed):
        env = make(source, 8, seed=seed, opponents={"past": 0.5, "random": 0.25}, **options)
        model = build(PPO, wrapped(env), n_groups=3, seed=seed, **QUICK)
        return weights(model.learn(400, [OpponentsCallback(100), RewardTermsCallback()]))

    np.testing.assert_array_equal(first := trained(0), trained(0))
    assert not np.array_equal(first, trained(1))


def test_reward_terms_are_logged_alike_whether_or_not_groups_run_ahead(make):
    logs = []
    for others in ([], [Recorder()]):
        model = build(PPO, make(HOOKED, 6), n_groups=2, **QUICK)
        _, callback = model._setup_learn(1, [RewardTermsCallback(), *others])
        callback.on_training_start({}, {})
        model.collect_rollouts(model.env, callback, model.rollout_buffer, STEPS)
        logs.append(model.logger.name_to_value)
    assert logs[0] == logs[1]
    assert logs[0]["reward/counted"] > 1


def test_a_native_step_runs_without_anyone_waiting_for_it(make):
    env = make(SHORT, 4, n_workers=1)
    env.reset()
    env.step_async(np.zeros(8, int))
    while not env._origin.cars.game_counts()[:, 0].all():
        time.sleep(0.001)
    assert not env.step_wait()[2].any()


def test_the_rest_go_on_while_one_match_is_stuck(make, tmp_path):
    """Match 3 is in the second group. It ends its first step only once match 0 has played its second."""
    env = make(partial(group_envs.waiting_env, Path(tmp_path)), 4, n_workers=2, timeout=60)
    assert collect(build(PPO, env, n_groups=2, **QUICK)).rollout_buffer.full


def test_nobody_makes_dicts_and_workers_get_no_requests(make, monkeypatch):
    env = make(short_env, 6, opponents={"striker": 0.5}, **IN_WORKERS)
    model = build(MaskablePPO, wrapped(env), n_groups=2, **QUICK).learn(1)
    monkeypatch.delattr(Step, "infos")
    monkeypatch.delattr(ProcessHost, "ask")
    model.ep_info_buffer.clear()
    model.learn(1, reset_num_timesteps=False).learn(1, lambda *_: True, reset_num_timesteps=False)
    assert len(model.ep_info_buffer) >= 2 * env.num_envs


@pytest.mark.parametrize("name", ["task", "hooks", "workers"])
@pytest.mark.parametrize("callback", [None, Recorder])
def test_the_env_goes_on_after_a_rollout_that_broke_off(make, name, callback):
    class Failing(ActorCriticPolicy):
        calls = 0

        def forward(self, observations):
            self.calls += 1
            if self.calls in (2, 7):
                raise KeyboardInterrupt
            return super().forward(observations)

    source, options = ENVS[name]
    model = build(PPO, env := make(source, 6, **options), policy=Failing, n_groups=2, **QUICK)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            model.learn(1, callback and callback(), reset_num_timesteps=False)
    assert len(env.step(np.zeros(12, int))[1]) == 12
    assert model.learn(1, reset_num_timesteps=False).rollout_buffer.full


def test_an_interrupt_just_before_a_wait_does_not_cut_the_next_wait_short(make, monkeypatch, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    env = make(partial(group_envs.gated_env, gate := tmp_path / "gate"), 1, n_workers=1, metrics=group_envs.metrics)
    env.reset()
    tick = env.step(np.zeros(2, int))[3][0]["tick"]
    monkeypatch.setattr(ProcessHost, "finish_step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        env.step(np.zeros(2, int))
    monkeypatch.undo()
    env.get_attr("state")
    env.step_async(np.zeros(2, int))
    threading.Timer(0.05, gate.touch).start()
    assert env.step_wait()[3][0]["tick"] == tick + 16


def test_an_opponent_decides_on_time_where_groups_have_steps_of_other_lengths(make):
    seen = []

    class Noting(Restless):
        def __call__(self, agent, state):
            seen.append(state.tick_count)
            return super().__call__(agent, state)

    ticks = []
    for n_groups in (1, 2):
        env = make(group_envs.uneven_env, 2, n_workers=0, opponents=[Noting, Noting])
        model = build(PPO, env, n_groups=n_groups, **QUICK | {"n_steps": 3})
        seen.clear()
        collect(model)
        ticks.append(sorted(seen))
    assert ticks[0] == ticks[1]


def test_masks_in_the_caller_follow_what_a_callback_has_changed(make):
    allowed = np.ones(90, bool)

    def narrow(variables, _):
        allowed[1:] = variables["n_steps"] < 3
        return True

    env = make(short_env, 2, n_workers=0, action_masks=lambda state, _: dict.fromkeys(state.cars, allowed))
    actions = build(MaskablePPO, env, n_groups=2, **QUICK).learn(1, narrow).rollout_buffer.actions
    assert actions[3].any()
    assert not actions[4:].any()


def test_a_users_policy_may_keep_the_observations_that_it_was_given(make):
    kept = []

    class Keeping(ActorCriticPolicy):
        def forward(self, observations):
            kept.append((observations, observations.clone()))
            return super().forward(observations)

    collect(collect(build(PPO, make(SHORT, 2), policy=Keeping, **QUICK)))
    assert all(torch.equal(*pair) for pair in kept)


def test_the_original_observations_outlast_a_callbacks_change(make):
    def erase(variables, _):
        seen = variables["new_obs"].copy()
        variables["new_obs"][:] = 0
        np.testing.assert_array_equal(env.get_original_obs(), seen)
        return True

    build(PPO, env := wrapped(make(SHORT, 2)), **QUICK).learn(1, erase)


@pytest.mark.parametrize("match", [0, 3])
def test_a_fault_in_any_group_names_its_match_and_a_reset_mends_it(make, match):
    env = make(partial(group_envs.failing_env, match), 4, n_workers=2)
    model = build(PPO, env, n_groups=2, **QUICK)
    with pytest.raises(MatchError, match="ZeroDivisionError") as raised:
        model.learn(1)
    assert raised.value.match == match
    with pytest.raises(RuntimeError, match=r"Call reset\(\)"):
        model.learn(1, reset_num_timesteps=False)
    assert model.learn(1).rollout_buffer.full


def test_a_policy_that_calls_the_env_loses_no_step(make):
    class Asking(ActorCriticPolicy):
        def forward(self, observations):
            env.game_totals()
            return super().forward(observations)

    buffer = build(PPO, env := make(SHORT, 6), policy=Asking, n_groups=3, **QUICK).learn(1).rollout_buffer
    np.testing.assert_array_equal(buffer.observations, replay(env, buffer.actions[..., 0])[0])


def test_a_bad_action_of_a_users_policy_is_refused_with_its_row(make):
    class Wild(ActorCriticPolicy):
        def forward(self, observations):
            actions, *rest = super().forward(observations)
            return actions.fill_(90 * (len(actions) == 4)), *rest

    with pytest.raises(ValueError, match=r"90 of row 2 \(match 1\)"):
        build(PPO, make(SHORT, 3), policy=Wild, n_groups=2, **QUICK).learn(1)


@pytest.mark.parametrize("n_groups", [0, 1.5, 65])
def test_a_bad_number_of_groups_is_named(n_groups):
    with pytest.raises(UsageError, match="n_groups"):
        build(PPO, n_groups=n_groups)


def test_groups_need_our_env_and_by_default_many_rows_or_a_gpu(make):
    assert build(PPO, n_groups=2).learn(1).groups_in(build(PPO).env) == 1
    sizes = (63, 2), (64, 2), (64, 1), (64, 9)
    envs = [make(Task(team_size=4), n_matches, n_workers=n_workers) for n_matches, n_workers in sizes]
    assert list(map(build(PPO, envs[0], n_steps=2).groups_in, envs)) == [1, 2, 1, 1]
    assert build(PPO, envs[1], n_steps=2, policy_kwargs={"net_arch": [512]}).groups_in(envs[1]) == 1
    sde = build(PPO, make(SHORT.replace(action="continuous"), 4), use_sde=True, n_groups=2, **QUICK)
    assert sde.learn(1).groups_in(sde.env) == 1


def test_stock_ppo_loads_a_model_with_groups(make, tmp_path):
    build(PPO, env := make(SHORT, 4), n_groups=2, **QUICK).learn(1).save(tmp_path / "model")
    assert PPO.load(tmp_path / "model", env).groups_in(env) == 2
    assert type(stable_baselines3.PPO.load(tmp_path / "model").rollout_buffer).__module__.startswith("stable_")


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(1, 8), st.integers(0, 100))
def test_groups_share_out_every_run_evenly(lengths, n_groups, seed):
    ends = np.cumsum([0, *lengths]).tolist()
    runs, sizes = list(map(range, ends[:-1], ends[1:])), np.random.default_rng(seed).integers(1, 5, ends[-1])
    match_of_row = np.repeat(np.arange(ends[-1]), sizes)
    groups = [Members.of(Group(number, n_groups), runs, np.cumsum([0, *sizes])) for number in range(n_groups)]
    assert sorted(np.concatenate([matches for matches, _ in groups])) == list(range(ends[-1]))
    for matches, rows in groups:
        np.testing.assert_array_equal(match_of_row[rows], matches.repeat(sizes[matches]))
    for run in runs:
        assert np.ptp([np.isin(matches, run).sum() for matches, _ in groups]) <= 1
