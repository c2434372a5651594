"""A loaded agent does what its model did."""

import numpy as np
import pytest
import torch
from rlgym.rocket_league.action_parsers import RepeatAction
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecExtractDictObs, VecFrameStack, VecMonitor, VecNormalize

from rlgym_sb3 import RLGymVecEnv, Task, load_agent, save_agent, split_env
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.torch_threads import torch_threads
from rlgym_sb3.twins.actions import ContinuousAction, MultiDiscreteAction, lookup_masks
from tests.agents.envs import TABLE, DictObs, ExtraObs, OneMacro, kickoff, noisy_env, soccar
from tests.agents.models import always, assert_plays_as, global_streams, lively, reloaded

pytestmark = pytest.mark.usefixtures("short_probe")

FACTORIES = {
    "lookup": soccar,
    "continuous": lambda: soccar(parser=RepeatAction(ContinuousAction(1.5), 4)),
    "multi_discrete": lambda: soccar(parser=RepeatAction(MultiDiscreteAction(), 12), team_size=2),
    "dict": lambda: soccar(DictObs(1)),
    "noisy": noisy_env,
}


@pytest.fixture(scope="module")
def envs():
    masks = dict.fromkeys(("lookup", "dict"), lookup_masks)
    opened = {name: RLGymVecEnv(own, 1, n_workers=0, action_masks=masks.get(name)) for name, own in FACTORIES.items()}
    yield opened
    for env in opened.values():
        env.close()


@pytest.mark.parametrize(
    ("algorithm", "policy", "env", "settings"),
    [
        (PPO, "MlpPolicy", "lookup", {}),
        (PPO, "MlpPolicy", "multi_discrete", {"policy_kwargs": {"activation_fn": torch.nn.Mish}}),
        (PPO, "MlpPolicy", "continuous", {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        (PPO, "MultiInputPolicy", "dict", {}),
        (A2C, "MlpPolicy", "continuous", {}),
        (TRPO, "MlpPolicy", "lookup", {}),
        (MaskablePPO, "MlpPolicy", "lookup", {}),
        (MaskablePPO, "MultiInputPolicy", "dict", {}),
        (RecurrentPPO, "MlpLstmPolicy", "lookup", {"policy_kwargs": {"lstm_hidden_size": 8, "n_lstm_layers": 1}}),
        (RecurrentPPO, "MultiInputLstmPolicy", "dict", {"policy_kwargs": {"lstm_hidden_size": 8}}),
        (DQN, "MlpPolicy", "lookup", {}),
        (QRDQN, "MlpPolicy", "lookup", {"policy_kwargs": {"n_quantiles": 3}}),
        (SAC, "MlpPolicy", "continuous", {}),
        (TD3, "MlpPolicy", "continuous", {}),
        (DDPG, "MlpPolicy", "continuous", {}),
        (TQC, "MlpPolicy", "continuous", {"use_sde": True}),
        (CrossQ, "MlpPolicy", "continuous", {}),
    ],
)
def test_each_algorithm_plays_as_its_model_and_needs_no_code_for_it(envs, tmp_path, algorithm, policy, env, settings):
    model = lively(VecNormalize(envs[env]), algorithm, policy, **settings)
    assert_plays_as(reloaded(model, tmp_path), model)
    assert not (tmp_path / "code" / "network").exists()
    assert (tmp_path / "code").exists() == (env == "dict")


@pytest.mark.parametrize(("policy", "env"), [("MlpPolicy", "lookup"), ("LinearPolicy", "continuous")])
def test_so_does_ars_which_takes_only_one_row(envs, make, tmp_path, policy, env):
    model = lively(make(FACTORIES[env], n_workers=0, opponents=["idle"]), ARS, policy)
    assert_plays_as(reloaded(model, tmp_path), model, envs[env])
    assert not (tmp_path / "code").exists()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: VecFrameStack(VecNormalize(VecMonitor(env), clip_obs=1.5), 3),
        lambda env: VecNormalize(VecFrameStack(env, 3), epsilon=0.1),
        lambda env: VecFrameStack(VecNormalize(env, norm_obs=False), 2, "first"),
    ],
    ids=["stack-outside", "stack-inside", "only-rewards"],
)
@pytest.mark.parametrize(("env", "policy"), [("lookup", "MlpPolicy"), ("dict", "MultiInputPolicy")])
def test_it_brings_its_wrappers(envs, tmp_path, wrap, env, policy):
    model = lively(wrap(envs[env]), policy=policy)
    assert_plays_as(reloaded(model, tmp_path), model)


def test_a_wrapper_that_it_cannot_bring_is_named(envs, tmp_path):
    with pytest.raises(UsageError, match="VecExtractDictObs, which changes a space"):
        save_agent(lively(VecExtractDictObs(envs["dict"], "ball")), tmp_path)


def test_a_model_of_a_view_brings_the_wrappers_on_both_sides_of_the_split(envs, tmp_path):
    shared = VecNormalize(envs["lookup"])
    lively(shared)
    model = PPO("MlpPolicy", VecFrameStack(split_env(shared)["orange"], 2), seed=0, device="cpu")
    assert_plays_as(reloaded(model, tmp_path), model, VecFrameStack(shared, 2))


def test_an_agent_of_a_task_plays_in_rlgym_with_masks(envs, make, tmp_path):
    model = lively(make(Task(), 2), MaskablePPO)
    assert_plays_as(reloaded(model, tmp_path), model, envs["lookup"])


def test_an_observation_hook_comes_along_with_its_arguments_and_memory(make, tmp_path):
    def wave(state, pace):
        steps = state.memory("steps", 0.0)
        steps += 1
        return 5 * np.sin(pace * steps)[..., None]

    task = Task(observation=["default", {wave: {"kwargs": {"pace": 2}}}])
    model = lively(make(task, 2))
    by_hand = ExtraObs(lambda agent, state, _: 5 * np.sin(2 * (state.tick_count // 8 + 1)))
    assert_plays_as(reloaded(model, tmp_path), model, make(lambda: soccar(by_hand), 1, n_workers=0))


def test_a_features_extractor_of_the_users_comes_along(envs, tmp_path):
    class Waves(BaseFeaturesExtractor):
        def __init__(self, space, size):
            super().__init__(space, size)
            self.layer = torch.nn.Linear(space.shape[0], size)

        def forward(self, observations):
            return torch.sin(self.layer(observations))

    arguments = {"features_extractor_class": Waves, "features_extractor_kwargs": {"size": 12}}
    model = lively(envs["lookup"], policy_kwargs=arguments)
    assert_plays_as(reloaded(model, tmp_path), model)


def test_a_rare_action_that_changes_within_a_step_is_played_whole(make, tmp_path):
    model = always(lively(make(lambda: soccar(parser=OneMacro()), 1, n_workers=0)), 999)
    bot, state = reloaded(model, tmp_path), kickoff()
    assert bot.tick_skip == 2
    np.testing.assert_array_equal([bot("blue-0", state) for _ in range(4)], TABLE[[18, 18, 18, 30]])


def test_an_agent_that_is_asked_too_seldom_still_decides_at_its_own_pace(with_code):
    often, seldom = (load_agent(with_code, deterministic=True) for _ in range(2))
    env, seen = soccar(), set()
    env.reset()
    env.set_state(kickoff())
    assert often.tick_skip == 1
    for _ in range(14):
        first, *_ = [often("blue-0", env.state) for _ in range(8)]
        np.testing.assert_array_equal(seldom("blue-0", env.state), first)
        seen.add(first.tobytes())
        env.step(dict.fromkeys(env.agents, np.array([18])))
    assert len(seen) > 2


def test_an_earlier_tick_begins_a_new_episode(envs, tmp_path):
    bot = reloaded(lively(envs["continuous"], RecurrentPPO, "MlpLstmPolicy"), tmp_path)
    state = kickoff()
    first = bot("blue-0", state)
    state.tick_count = 4
    assert not np.allclose(bot("blue-0", state), first)
    state.tick_count = 0
    np.testing.assert_array_equal(bot("blue-0", state), first)


@pytest.mark.parametrize(
    ("algorithm", "policy", "env"),
    [(PPO, "MlpPolicy", "lookup"), (MaskablePPO, "MlpPolicy", "lookup"), (MaskablePPO, "MultiInputPolicy", "dict")],
)
def test_sampling_follows_the_models_distribution(envs, tmp_path, algorithm, policy, env):
    model, draws = lively(envs[env], algorithm, policy), 20_000
    frozen = reloaded(model, tmp_path, deterministic=None).policy
    seen = model.policy.obs_to_tensor(envs[env].reset())[0]
    masks = envs[env].action_masks() if algorithm is MaskablePPO else None
    masking = {} if masks is None else {"action_masks": masks}
    expected = model.policy.get_distribution(seen, **masking).distribution.probs[0].detach().numpy()
    rows = np.zeros(draws, int)
    observations = {key: own.numpy()[rows] for key, own in seen.items()} if env == "dict" else seen.numpy()[rows]
    in_play = frozen.in_play(draws, np.random.default_rng(0))
    actions = in_play.act(np.arange(draws), observations, None if masks is None else masks[rows])
    errors = np.abs(np.bincount(actions, minlength=90) / draws - expected)
    assert (errors <= 4.5 * np.sqrt(expected / draws)).all()


@pytest.mark.parametrize(("algorithm", "env", "samples"), [(PPO, "lookup", True), (SAC, "continuous", False)])
def test_whether_it_samples_is_saved_and_can_be_overruled(envs, tmp_path, algorithm, env, samples):
    def varies(**loading):
        bot = load_agent(tmp_path, seed=0, **loading)
        return len({bot("blue-0", state).tobytes() for _ in range(10)}) > 1

    model, state = lively(envs[env], algorithm), kickoff()
    save_agent(model, tmp_path)
    assert (varies(), varies(deterministic=True), varies(deterministic=False)) == (samples, False, True)
    save_agent(model, tmp_path, deterministic=samples)
    assert varies() != samples


@pytest.mark.parametrize(
    ("env", "settings"), [("lookup", {}), ("continuous", {}), ("continuous", {"use_sde": True}), ("noisy", {})]
)
def test_it_draws_from_its_own_seed_and_leaves_the_global_streams_alone(envs, tmp_path, env, settings):
    def play(seed):
        bot = load_agent(tmp_path, deterministic=False, seed=seed)
        return np.array([bot("blue-0", state) for _ in range(20)])

    model, state = lively(envs[env], **settings), kickoff()
    np.random.randn()  # leaves a spare value in the stream
    before = global_streams()
    save_agent(model, tmp_path)
    first, again, other = play(1), play(1), play(2)
    assert global_streams() == before
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_what_it_cannot_drive_is_named(plain):
    bot = load_agent(plain)
    with pytest.raises(UsageError, match=r"plain cannot play 2v2: .*\(132,\).*\(92,\)"):
        bot("blue-0", kickoff(2))
    with pytest.raises(UsageError, match="asked to drive 'green-0'"):
        bot("green-0", kickoff())
    assert bot("orange-0", kickoff()).shape == (8,)


def test_agent_ids_and_the_order_of_the_cars_do_not_matter(envs, tmp_path):
    bot, state = reloaded(lively(envs["continuous"]), tmp_path), kickoff()
    state.ball.position[:] = 500, 900, 300
    expected = {agent: bot(agent, state) for agent in state.cars}
    state.cars = {(0, agent): car for agent, car in reversed(state.cars.items())}
    np.testing.assert_equal({agent[1]: bot(agent, state) for agent in state.cars}, expected)
    assert not np.allclose(*expected.values())


def test_it_decides_for_a_car_on_one_thread_and_leaves_torch_its_threads(plain):
    bot, threads = load_agent(plain), []
    bot.policy.network.action_net.register_forward_hook(lambda *_: threads.append(torch.get_num_threads()))
    with torch_threads(3):
        bot("blue-0", kickoff())
        assert (threads, torch.get_num_threads()) == ([1], 3)
