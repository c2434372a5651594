import gymnasium
import numpy as np
import pytest

from rlgym_sb3 import Task, load_task, register_task
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks.registry import TASKS
from tests.playing import record

DRILLS = ["TouchBall-v0", "Shoot-v0", "Save-v0", "Aerial-v0"]


@pytest.mark.parametrize(
    ("task_id", "cars", "features"),
    [
        ("Quickstart1v1-v0", 2, 92),
        ("Quickstart2v2-v0", 4, 132),
        ("Soccar1v1-v0", 2, 93),
        ("Soccar1v1-v1", 2, 144),
        ("Soccar2v2-v0", 4, 93),
        ("Soccar2v2-v1", 4, 159),
        ("Soccar3v3-v0", 6, 93),
        ("Soccar3v3-v1", 6, 189),
        *((drill, 1, 97) for drill in DRILLS),
    ],
)
def test_registered_tasks_play(make, task_id, cars, features):
    env = make(task_id, 2, seed=0)
    assert record(env, 20).shape == (21, 2 * cars, features + 2)
    assert env.get_attr("task", 0) == [TASKS[task_id]]
    assert (task_id in gymnasium.registry) == (cars == 1)


def outcomes(env, policy, episodes=3):
    """The infos of each row's first episodes, so that short ones count for no more than long ones."""
    observations, finished = env.reset(), [[] for _ in range(env.num_envs)]
    while min(map(len, finished)) < episodes:
        observations, _, dones, infos = env.step(policy(observations))
        for row in np.flatnonzero(dones):
            finished[row].append(infos[row])
    return [info for own in finished for info in own[:episodes]]


@pytest.mark.parametrize("action", ["lookup", "continuous"])
@pytest.mark.parametrize("drill", DRILLS)
def test_a_random_policy_succeeds_in_under_a_tenth_of_episodes(make, drill, action):
    env, rng = make(load_task(drill).replace(action=action), 200, seed=0), np.random.default_rng(0)
    infos = outcomes(env, lambda _: rng.integers(90, size=200) if action == "lookup" else rng.uniform(-1, 1, (200, 8)))
    assert np.mean([info["is_success"] for info in infos]) < 0.1


def steer_at_the_ball(observations):
    return np.select([observations[:, 79] > 0.1, observations[:, 79] < -0.1], [20, 12], 18)


@pytest.mark.parametrize(
    ("drill", "is_success"),
    [
        ("TouchBall-v0", lambda terms: terms["touch"] > 0),
        ("Shoot-v0", lambda terms: terms["goal"] > 0),
        ("Save-v0", lambda terms: terms["save"] > 0 and terms["concede"] == 0),
    ],
)
def test_success_is_what_the_drill_is_about(make, drill, is_success):
    rng = np.random.default_rng(0)
    infos = outcomes(make(drill, 300, seed=0), lambda _: rng.integers(90, size=300))
    assert [info["is_success"] for info in infos] == [is_success(info["reward_terms"]) for info in infos]
    assert {info["is_success"] for info in infos} == {False, True}


@pytest.mark.parametrize(("height", "expected"), [(800, True), (200, False)])
def test_an_aerial_succeeds_only_when_it_is_high(make, height, expected):
    def fly_at_the_ball(state):
        state.ball.position, state.cars.position = (0, 0, height), (0, -200, height)
        state.cars.linear_velocity = (0, 1000, 0)

    infos = outcomes(make(load_task("Aerial-v0").replace(starts=fly_at_the_ball), 1), steer_at_the_ball)
    assert {info["is_success"] for info in infos} == {expected}


@pytest.fixture
def own_id():
    yield "Mine-v0"
    TASKS.pop("Mine-v0", None)
    gymnasium.registry.pop("Mine-v0", None)


@pytest.mark.filterwarnings("error:.*Overriding")
def test_a_users_id_works_everywhere_and_can_be_registered_again(make, own_id):
    register_task(own_id, Task(team_size="1v0"))
    register_task(own_id, Task(team_size="0v1", action="continuous"))
    assert gymnasium.make(own_id).action_space.shape == make(own_id, 1).action_space.shape == (8,)
    register_task(own_id, Task(team_size=2))
    assert make(own_id, 1).num_envs == 4
    assert own_id not in gymnasium.registry


@pytest.mark.parametrize(
    ("task_id", "task", "message"),
    [
        ("Soccar1v1-v0", Task(), "built in"),
        ("../up", Task(), "letters, digits"),
        ("CartPole-v1", Task(team_size="1v0"), "Gymnasium has another env"),
        ("Mine-v0", "task.yml", "takes a Task"),
    ],
)
def test_a_bad_registration_is_refused(task_id, task, message):
    with pytest.raises(UsageError, match=message):
        register_task(task_id, task)


def test_editing_a_loaded_task_does_not_change_the_registered_one():
    load_task("Soccar1v1-v0").rewards.clear()
    assert "goal" in load_task("Soccar1v1-v0").rewards
