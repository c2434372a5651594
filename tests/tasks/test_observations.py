"""Every observation in each place where one is used."""

import numpy as np
import pytest
from rlgym_tools.rocket_league.obs_builders.relative_default_obs import RelativeDefaultObs
from stable_baselines3 import PPO

from rlgym_sb3 import Task, drop_ins, load_agent, load_task, save_agent
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks.observations import BallPrediction, Default, Entities, Observation
from tests.real_play import histories, rows
from tests.tasks.test_symmetry import ACTIONS, START, SYMMETRIC, assert_see_the_same
from tests.twins.test_compact import REFLECTION, YAWS
from tests.twins.test_observations import assert_twin_agrees

pytestmark = pytest.mark.usefixtures("short_probe")

PARTS = [
    SYMMETRIC,
    *(member() for name, member in Observation.members().items() if name != "hook"),
    Default(frame="car"),
    Entities(padding=2, pads=True),
    BallPrediction(seconds=[0.1, 2], frame="car", velocities=True),
]
SHUFFLED = [part.replace(shuffle=True) if hasattr(part, "shuffle") else part for part in PARTS]


def task_of(parts, start=START):
    return Task(observation=parts, starts={"states": {"source": np.array([start])}})


def test_a_start_and_its_reflection_look_alike(make):
    reflected = START * REFLECTION
    reflected[YAWS] += np.pi
    envs = [make(task_of(PARTS, start), 1, seed=0) for start in (START, reflected)]
    np.testing.assert_allclose(*([env.reset(), *(env.step(a)[0] for a in ACTIONS)] for env in envs), atol=0.02)


def test_twins_and_a_stored_agent_see_what_the_task_does_in_the_cars_order(make, tmp_path):
    env, twin = make(task_of(PARTS), 1, seed=0), task_of(PARTS).to_rlgym(drop_ins.RocketSimEngine())
    save_agent(PPO("MlpPolicy", make(task_of(SHUFFLED), 1), n_steps=32), tmp_path / "agent")
    assert_see_the_same(env, twin, load_agent(tmp_path / "agent"))


def test_an_agent_is_an_opponent(make, tmp_path):
    task = Task(team_size=2, observation=SHUFFLED)
    save_agent(PPO("MlpPolicy", make(task, 1), n_steps=32), tmp_path / "agent")
    env = make(Task(team_size=2), 1, opponents={str(tmp_path / "agent"): 1}, seed=0)
    env.reset()
    for _ in range(15):
        env.step(np.full(env.num_envs, 8))
    speeds = [np.linalg.norm(car.physics.linear_velocity) for car in env.get_attr("state", 0)[0].cars.values()]
    assert sum(speed > 20 for speed in speeds) == 2


def test_they_come_back_from_a_file_and_from_rlgym(tmp_path):
    task = Task(observation=SHUFFLED)
    task.save(tmp_path / "task.yml")
    assert list(load_task(tmp_path / "task.yml").observation) == task.padded_observation()
    assert list(Task.from_rlgym(task.to_rlgym()).observation) == task.padded_observation()


@pytest.mark.parametrize("settings", [{}, {"zero_padding": None, "pos_coef": np.array([1, 2, 3]) / 5000}], ids=str)
def test_the_observation_of_rlgym_tools_converts_to_one_that_equals_it(settings):
    env = Task().to_rlgym()
    env.obs_builder = original = RelativeDefaultObs(**settings)
    [part] = Task.from_rlgym(env).observation
    played = histories(4, 100, team_size=2, observation=[part])
    for state, observations, *_ in (step for history in played for step in history):
        np.testing.assert_allclose(observations, rows(original.build_obs(list(state.cars), state, {})), atol=1e-4)
    assert_twin_agrees(part, played, atol=1e-4)

    env.obs_builder = RelativeDefaultObs(dodge_relative=True)
    with pytest.raises(UsageError, match=r"observation: RelativeDefaultObs \(leave out dodge_relative"):
        Task.from_rlgym(env)
