import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from examples.quickstart_env import build_env
from rlgym_sb3 import MatchError, Task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.twins.actions import MultiDiscreteAction, lookup_masks
from tests.toys import walk_env

pytestmark = pytest.mark.usefixtures("short_probe")

STEPS = Task(action="multi_discrete", starts="random")


@pytest.mark.parametrize(
    ("source", "function"),
    [
        ("Soccar1v1-v0", None),
        (STEPS, None),
        (build_env, lookup_masks),
        (STEPS.to_rlgym, MultiDiscreteAction().action_masks),
    ],
)
def test_maskable_ppo_takes_only_allowed_actions(make, source, function):
    env = VecNormalize(VecMonitor(make(source, 4, n_workers=2, seed=0, action_masks=function)))
    model = MaskablePPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(512)
    masks, actions = model.rollout_buffer.action_masks, model.rollout_buffer.actions.astype(int)
    offsets = np.cumsum([0, *getattr(env.action_space, "nvec", [0])[:-1]])
    assert np.take_along_axis(masks, actions + offsets, axis=1).all()
    assert len(np.unique(masks, axis=0)) > 1


def by_place(state, shared_info):
    return {agent: np.arange(3) == (place + state.time) % 3 for agent, place in state.positions.items()}


def test_each_row_has_the_mask_of_the_observation_that_it_was_given(make, n_workers):
    env = make(walk_env, 3, n_workers=n_workers, action_masks=by_place)
    observations = env.reset()
    for _ in range(12):
        masks = get_action_masks(env)
        np.testing.assert_array_equal(masks.argmax(axis=1), observations.sum(axis=1) % 3)
        np.testing.assert_array_equal(env.env_method("action_masks", indices=[3, 0]), masks[[3, 0]])
        observations = env.step(np.arange(6) % 3)[0]


def test_an_envs_own_method_is_split_into_rows(make):
    def build():
        env = walk_env()
        env.action_masks = lambda: [[1, 0, 0], [0, 1, 1]]
        return env

    env = make([build, walk_env])
    env.reset()
    assert get_action_masks(env).tolist() == [[1, 0, 0], [0, 1, 1], [1, 1, 1], [1, 1, 1]]


def test_native_masks_are_those_of_the_next_episode(make):
    def empty_tanks(state):
        state.cars.boost_amount = 0

    env = make(Task(starts=empty_tanks, tick_skip=60, ends={"timeout": 1}, mutators={"boost_recharge": 100}), 1)
    env.reset()
    may_boost = [(env.step([8, 8]), env.action_masks()[0, 18])[1] for _ in range(4)]
    assert may_boost == [True, False, True, False]


def test_an_env_without_masks_says_so(make):
    for env in (make(walk_env, 1), make(Task(action="continuous"), 1)):
        assert not is_masking_supported(env)
        with pytest.raises(AttributeError, match="no action masks"):
            env.env_method("action_masks")
    with pytest.raises(UsageError, match="need discrete actions"):
        make(lambda: walk_env(action_space=("real", 3)), 1, action_masks=by_place)


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ({"a": [1, 1, 1]}, "gave nothing for agent 'b'"),
        ({"a": [1, 1, 1], "b": [1, 1]}, r"shape \(2,\) for agent 'b'"),
        ({"a": [1, 1, 1], "b": [0, 0, 0]}, "allows agent 'b' no action"),
        ({"a": [1, 1, 1], "b": [1, np.nan, 0]}, "values other than true and false"),
        (None, "must return a dict"),
    ],
)
def test_a_bad_mask_names_the_agent(make, masks, message):
    env = make(walk_env, 1, n_workers=0, action_masks=lambda state, shared_info: masks)
    env.reset()
    with pytest.raises(MatchError, match=f"match 0: the action mask function .*{message}"):
        env.action_masks()
