import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rlgym.rocket_league.reward_functions import TouchReward

from rlgym_sb3 import RLGymVecEnv, Task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks import ends, observations, rewards, starts
from rlgym_sb3.tasks.actions import Action
from tests.playing import IDLE, STRAIGHT_BOOST, record, same_action


def flat(state, height=1):
    return state.cars.boost_amount * 0 + height


@pytest.mark.parametrize(
    "written",
    [
        {"goal": 1, "touch_strength": {"weight": 2, "full_speed": 900}},
        {rewards.Goal: 1, rewards.TouchStrength(full_speed=900): 2},
        ["goal", rewards.TouchStrength(full_speed=900, weight=2)],
        [("goal", 1), (rewards.TouchStrength(full_speed=900), np.float32(2))],
        [{"goal": "1e0"}, {"type": "touch_strength", "weight": 2, "full_speed": 900}],
    ],
)
def test_every_way_of_writing_rewards_gives_the_same_task(written):
    expected = {"goal": rewards.Goal(), "touch_strength": rewards.TouchStrength(full_speed=900, weight=2)}
    assert Task(rewards=written).rewards == expected


def test_ends_can_be_a_list_or_a_dict():
    expected = (ends.Goal(), ends.Timeout(seconds=5))
    assert Task(ends=["goal", {"timeout": 5}]).ends == expected
    assert Task(ends={"goal": None, "first_touch": False, "timeout": {"seconds": 5}}).ends == expected
    assert Task(ends={"goal": True, "timeout": 5}).ends == expected


def test_each_term_has_a_label_of_its_own():
    task = Task(rewards=["touch", "touch", flat, lambda state: 0, {"touch_2": flat}, {"mine": {"type": "goal"}}])
    assert list(task.rewards) == ["touch", "touch_3", "flat", "lambda", "touch_2", "mine"]


def test_a_task_survives_copying_and_is_not_changed_by_replace():
    task = Task(rewards={rewards.Hook(flat, kwargs={"height": 3}): 2}, team_size=[1, "2v1"], hitbox=["Merc", "plank"])
    assert pickle.loads(pickle.dumps(task)) == copy.deepcopy(task) == task.replace() != task.replace(tick_skip=4)
    assert task.tick_skip == 8


@pytest.mark.parametrize(
    ("written", "shapes"),
    [(2, [(2, 2)]), ("2v1", [(2, 1)]), ((0, 3), [(0, 3)]), ([1, 2, "3V1"], [(1, 1), (2, 2), (3, 1)])],
)
def test_team_sizes(make, written, shapes):
    env = make(Task(team_size=written), len(shapes))
    teams = [env.get_attr("agents", env.rows_of(match)[0])[0] for match in range(len(shapes))]
    assert teams == [[f"blue-{i}" for i in range(b)] + [f"orange-{i}" for i in range(o)] for b, o in shapes]
    assert record(env, 3).shape[1] == sum(map(sum, shapes))


def test_mixed_sizes_get_matches_by_their_frequency(make):
    with pytest.warns(UserWarning, match="4v4 is too rare"):
        env = make(Task(team_size={1: 0.5, 2: 0.3, 3: 0.2, 4: 0.001, 5: 0}), 10)
    assert [len(env.rows_of(match)) for match in range(10)] == [2] * 5 + [4] * 3 + [6] * 2


def test_each_car_draws_a_hitbox_for_each_episode(make):
    env = make(Task(hitbox=["dominus", "merc"], ends={"timeout": 1}), 1, seed=0)
    heights = {}
    for _ in range(10):
        record(env, 10)
        for car in env.get_attr("state", 0)[0].cars.values():
            heights[car.hitbox_type] = car.physics.position[2]
    assert set(heights) == {1, 5}
    assert heights[1] != heights[5]


def after_a_second(make, action, **mutators):
    def set_up(state):
        state.ball.position, state.ball.angular_velocity = (0, 0, 1500), 1
        state.cars.position, state.cars.euler_angles, state.cars.boost_amount = (3072, -4500, 17), (0, np.pi / 2, 0), 50

    env = make(Task(team_size="1v0", starts=set_up, mutators=mutators, tick_skip=120), 1)
    env.reset()
    env.step([action])
    [state] = env.get_attr("state")
    return (
        state.ball.linear_velocity[2],
        state.cars["blue-0"].boost_amount,
        state.cars["blue-0"].physics.linear_velocity[1],
    )


def test_mutators_change_the_physics(make):
    fall, boost, speed = after_a_second(make, STRAIGHT_BOOST, boost_pads=False)
    assert (fall, boost) == pytest.approx((-640, 50 - 33), abs=3)
    assert after_a_second(make, STRAIGHT_BOOST)[1] > 70
    assert after_a_second(make, IDLE, gravity=0.5)[0] == pytest.approx(fall / 2, abs=1)
    assert after_a_second(make, STRAIGHT_BOOST, boost_pads=False, boost_consumption=0)[1] == 50
    assert after_a_second(make, STRAIGHT_BOOST, boost_strength=1.5)[2] > speed + 200
    assert after_a_second(make, IDLE, boost_recharge=20)[1] == pytest.approx(50 + 20 * 0.75, abs=1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rewards": {"tuoch": 1}}, "rewards: unknown reward 'tuoch'. Did you mean 'touch'?"),
        ({"rewards": {"goal": float("nan")}}, "rewards: goal: weight: .* not nan"),
        ({"rewards": {"goal": None}}, "goal: weight: .* not None"),
        ({"rewards": {"goal": True}}, "should be a number, not True"),
        ({"rewards": {"shot": {"second": 1}}}, "shot: unknown key 'second'. Did you mean 'seconds'?"),
        ({"rewards": {"touch": {"team_spirit": 2}}}, "team_spirit: .* 1, not 2"),
        ({"rewards": {TouchReward(): 1}}, "TouchReward is an RLGym component"),
        ({"rewards": {"a,b": {"type": "goal"}}}, "a label is"),
        ({"rewards": ["goal"] * 10_000}, "at most 256"),
        ({"rewards": None}, "nothing follows it"),
        ({"rewards": {flat: {"kwargs": {"hieght": 1}}}}, "unexpected keyword argument 'hieght'"),
        ({"rewards": lambda car, state: 0}, "called with the batch state"),
        ({"rewards": "tests.tasks.test_task:flatt"}, "Did you mean 'flat'?"),
        ({"rewards": starts.Kickoff()}, "is no reward"),
        ({"starts": {"kickof": 1}}, "Did you mean 'kickoff'?"),
        ({"starts": {"kickoff": 0}}, "at least one start"),
        ({"starts": {"kickoff": -1}}, "starts: kickoff: weight"),
        ({"starts": {"aerial": {"height": [500, 5000]}}}, r"from 300 to 1900, not \[500, 5000\]"),
        ({"starts": {"aerial": {"height": [900, 500]}}}, "a least and a most"),
        ({"observation": "relativ"}, "Did you mean 'relative'?"),
        ({"observation": []}, "at least one part"),
        ({"observation": {"default": 1}, "team_size": ["1v1", "2v2"]}, "another size for each team size"),
        ({"action": "continous"}, "Did you mean 'continuous'?"),
        ({"action": {"multi_discrete": 1}}, "bins"),
        ({"action": ["lookup", "continuous"]}, "should be one of"),
        ({"ends": "timeout"}, "timeout: seconds: Field required"),
        ({"ends": ["timeout:300"]}, "write 'timeout: 300'"),
        ({"ends": {"timeout": -1}}, "timeout: seconds"),
        ({"ends": {"goal": 5}}, "takes its parameters by name"),
        ({"team_size": 6}, "team_size: .* 5, not 6"),
        ({"team_size": "0v0"}, "needs a car"),
        ({"team_size": [1, 2]}, "ambiguous: write '1v2'"),
        ({"team_size": {1: -1}}, "frequency of 1v1"),
        ({"team_size": True}, "should be a size"),
        ({"hitbox": "dominos"}, "Did you mean 'dominus'?"),
        ({"mutators": {"gravty": 1}}, "Did you mean 'gravity'?"),
        ({"mutators": {"gravity": 1e9}}, "gravity: .* 10"),
        ({"tick_skip": 0}, "tick_skip"),
        ({"teamsize": 2}, "unknown key 'teamsize'. Did you mean 'team_size'?"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(UsageError, match=message):
        Task(**settings)


FAMILIES = (rewards.Reward, starts.Start, ends.End, observations.Observation, Action)
WORDS = sorted(
    {word for family in FAMILIES for name, part in family.members().items() for word in (name, *part.model_fields)}
    | {"type", "2v1", "merc", "gravity", "boost_strength", ":", "a:b", ""}
)
JUNK = st.recursive(
    st.sampled_from(WORDS) | st.integers(-2, 2000) | st.floats() | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*WORDS, 1]), inner, max_size=2),
    max_leaves=5,
)


@settings(max_examples=1500)
@given(key=st.sampled_from(list(Task.model_fields)), value=JUNK)
def test_any_setting_is_refused_clearly_or_can_be_played(key, value):
    try:
        task = Task(**{key: value})
    except UsageError as error:
        assert key in str(error)  # noqa: PT017
        return
    with RLGymVecEnv(task, 16, n_workers=0, seed=0) as env:
        env.reset()
        assert np.isfinite(env.step(np.array([env.action_space.sample()] * env.num_envs))[0]).all()


def test_extreme_mutators_can_be_played(make):
    for gravity in (-10, 0, 10):
        mutators = {"gravity": gravity, "boost_strength": 100, "boost_consumption": 0, "dodge_deadzone": 0}
        env = make(Task(team_size=5, mutators=mutators, starts=["random", "save", "aerial"]), 3, seed=0)
        assert np.isfinite(record(env, 100)).all()
        assert np.isfinite(env.step(same_action(env, STRAIGHT_BOOST))[0]).all()
