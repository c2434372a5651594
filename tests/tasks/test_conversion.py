from functools import partial

import numpy as np
import pytest
from rlgym.api import RLGym
from rlgym.rocket_league.done_conditions import AllCondition, GoalCondition
from rlgym.rocket_league.obs_builders import DefaultObs
from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward, TouchReward
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import KickoffMutator, MutatorSequence
from rlgym_tools.rocket_league.reward_functions.distribute_rewards_wrapper import DistributeRewardsWrapper
from rlgym_tools.rocket_league.reward_functions.velocity_player_to_ball_reward import VelocityPlayerToBallReward
from rlgym_tools.rocket_league.state_mutators.config_mutator import ConfigMutator
from rlgym_tools.rocket_league.state_mutators.hitbox_mutator import HitboxMutator
from rlgym_tools.rocket_league.state_mutators.random_physics_mutator import RandomPhysicsMutator
from rlgym_tools.rocket_league.state_mutators.variable_team_size_mutator import VariableTeamSizeMutator

from examples import speed1_rlgym_env, speed3_task
from examples.quickstart_env import build_env
from rlgym_sb3 import Task, check_hook, drop_ins
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.tasks.registry import TASKS
from tests.real_play import rows
from tests.tasks.test_files import EVERYTHING
from tests.tasks.test_registry import steer_at_the_ball

pytestmark = pytest.mark.usefixtures("short_probe")


def resolved(task):
    in_rlgyms_order = sorted(task.ends, key=lambda end: end.truncates)
    return task.replace(observation=task.padded_observation(), ends=in_rlgyms_order)


@pytest.mark.parametrize("size", [1, 2])
def test_the_quick_start_env_is_the_quickstart_task(size):
    expected = resolved(TASKS[f"Quickstart{size}v{size}-v0"])
    assert Task.from_rlgym(build_env(size)) == Task.from_rlgym(partial(build_env, size)) == expected


@pytest.mark.parametrize("task", [*TASKS.values(), EVERYTHING, speed3_task.task])
def test_a_task_goes_to_an_env_that_plays_and_comes_back(make, task):
    assert isinstance(task.to_rlgym(), RLGym)
    assert Task.from_rlgym(task.to_rlgym()) == resolved(task)
    twins, native = make(task.to_rlgym, 2, n_workers=0, seed=0), make(task, 3)
    assert (twins.observation_space, twins.action_space) == (native.observation_space, native.action_space)
    twins.reset()
    twins.step(np.array([twins.action_space.sample()] * twins.num_envs))
    assert twins.reward_weights() == native.reward_weights()
    assert twins.start_weights() == native.start_weights()
    assert list(twins.reward_terms()) == list(native.reward_terms())


def test_the_engine_is_rlgyms_unless_it_lacks_a_mutator():
    assert type(Task(mutators={"gravity": 0.5}).to_rlgym().transition_engine) is RocketSimEngine
    assert type(Task(mutators={"boost_pads": False}).to_rlgym().transition_engine) is drop_ins.RocketSimEngine


def test_a_drills_env_judges_success_in_workers(make):
    env = make(TASKS["TouchBall-v0"].to_rlgym, 8, seed=0, metrics=lambda _, info: {"is_success": info["is_success"]})
    observations, outcomes = env.reset(), []
    for _ in range(250):
        observations, _, dones, infos = env.step(steer_at_the_ball(observations))
        outcomes += [(infos[row]["is_success"], infos[row]["reward_terms"]["touch"]) for row in np.flatnonzero(dones)]
    assert set(outcomes) == {(0, 0), (1, 10)}


@pytest.mark.filterwarnings("error")
def test_parts_of_rlgym_tools_convert_to_what_they_did():
    env = build_env()
    env.state_mutator = MutatorSequence(
        VariableTeamSizeMutator({(1, 1): 3, (2, 1): 1}), HitboxMutator("plank"), ConfigMutator(0.8), KickoffMutator()
    )
    env.obs_builder = DefaultObs(3, pos_coef=np.array([1 / 4096, 1 / 5120, 1 / 2044]), boost_coef=0.02)
    shaped = CombinedReward((VelocityPlayerToBallReward(False), 3), TouchReward())
    env.reward_fn = CombinedReward((GoalReward(), 5), (DistributeRewardsWrapper(shaped, selflessness=0.3), 2))
    task = Task.from_rlgym(env)
    assert (task.team_size, task.hitbox, task.mutators.gravity) == ({"1v1": 3, "2v1": 1}, ("plank",), 0.8)
    assert check_hook(task.rewards, env.reward_fn, task, steps=80).largest_difference < 1e-5
    assert check_hook(task.observation, env.obs_builder, task, steps=80).largest_difference < 1e-5


class TunedTouch(TouchReward):
    def get_rewards(self, agents, *arguments):
        return {agent: paid + 0.1 for agent, paid in super().get_rewards(agents, *arguments).items()}


def test_every_part_that_cannot_be_converted_is_named():
    env = build_env()
    env.state_mutator = MutatorSequence(env.state_mutator, RandomPhysicsMutator())
    env.reward_fn = CombinedReward(GoalReward(), TunedTouch(), DistributeRewardsWrapper(GoalReward(), agg_method=len))
    env.termination_cond = AllCondition(GoalCondition())
    env.transition_engine = type("MyEngine", (RocketSimEngine,), {})()
    with pytest.raises(UsageError) as raised:
        Task.from_rlgym(env)
    assert [line.strip() for line in str(raised.value).partition("\n\n")[0].splitlines()[1:-1]] == [
        "engine: MyEngine",
        "starts: RandomPhysicsMutator",
        "ends: AllCondition",
        "rewards: TunedTouch, DistributeRewardsWrapper",
    ]
    assert "DistributeRewardsWrapper: its agg_method is neither a mean nor a sum" in str(raised.value)


def test_a_setting_replaces_the_part_that_cannot_be_converted():
    with pytest.raises(UsageError, match="rewards: NearBall, BehindBall, LiftingTouch"):
        Task.from_rlgym(speed1_rlgym_env.build_env)
    assert Task.from_rlgym(speed1_rlgym_env.build_env, rewards=speed3_task.task.rewards) == resolved(speed3_task.task)


def moved(state):
    return np.linalg.norm(state.cars.position - state.previous.cars.position, axis=-1) / 100


def test_a_task_and_its_env_play_the_same_episodes(make):
    task = Task(
        team_size="2v1",
        observation=["relative", lambda state: moved(state)[..., None]],
        rewards={"touch_strength": {"zero_sum": True}, "shot": 1, "goal": 10, moved: {"team_spirit": 0.5}},
        starts="shot",
        ends=["goal", {"timeout": 2}, lambda state: state.cars.position[..., 2] > 200],
    )
    env, twin, flags = make(task, 1, seed=0), task.to_rlgym(drop_ins.RocketSimEngine()), set()
    observations = env.reset()
    for _ in range(20):
        twin.reset()
        twin.set_state(env.get_attr("state", 0)[0])
        done = False
        while not done:
            actions = steer_at_the_ball(observations)
            seen, paid, terminated, truncated = map(
                rows, twin.step(dict(zip(twin.agents, actions[:, None], strict=True)))
            )
            observations, rewards, [done, *_], infos = env.step(actions)
            last = [info.get("terminal_observation", own) for info, own in zip(infos, observations, strict=True)]
            np.testing.assert_allclose(last, seen, atol=1e-3)
            np.testing.assert_allclose(rewards, paid, atol=1e-3)
            assert done == (terminated | truncated).any()
        assert [info["TimeLimit.truncated"] for info in infos] == (~terminated).tolist()
        flags |= set(terminated)
    assert flags == {False, True}


def test_an_engine_without_the_tasks_mutators_is_refused():
    with pytest.raises(UsageError, match="lacks the task's mutators"):
        Task(mutators={"boost_recharge": 5}).to_rlgym(drop_ins.RocketSimEngine())
