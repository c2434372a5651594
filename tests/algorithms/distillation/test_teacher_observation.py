"""A copy of the teacher has no loss only if the teacher sees each row exactly as it did in its own training."""

import numpy as np
import pytest
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
from rlgym.rocket_league.obs_builders import DefaultObs
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor, VecNormalize

from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.envs.opponents.callback import OpponentsCallback
from tests.algorithms.distillation.pupils import SHORT, new_model, opinionated, reports_of

MIXED = SHORT.replace(team_size=[1, 2, "2v1"])


class RememberingParser(LookupTableAction):
    def reset(self, agents, initial_state, shared_info):
        shared_info["last"] = {}

    def parse_actions(self, actions, state, shared_info):
        shared_info["last"] = {agent: int(action[0]) for agent, action in actions.items()}
        return super().parse_actions(actions, state, shared_info)


class ObsWithLastAction(DefaultObs):
    def build_obs(self, agents, state, shared_info):
        built, last = super().build_obs(agents, state, shared_info), shared_info.get("last", {})
        return {agent: np.append(own, last.get(agent, 0) / 10) for agent, own in built.items()}

    def get_obs_space(self, agent):
        return "real", -1


def env_with_last_action():
    env = SHORT.to_rlgym()
    env.obs_builder, env.action_parser = ObsWithLastAction(), RepeatAction(RememberingParser(), 8)
    return env


def assert_a_copy_has_no_loss(env, algo=PPO, **settings):
    normalized = VecNormalize(VecMonitor(env), training=False)
    normalized.obs_rms.mean += 0.3
    model = opinionated(new_model(VecFrameStack(normalized, 2), algo, **settings))
    teacher = agent_of(model)
    [same] = reports_of(teacher, model, 16 * env.num_envs)
    [other] = reports_of(teacher, opinionated(new_model(model.env, algo, seed=1)), 16 * env.num_envs)
    assert same.loss < 1e-5 < 0.1 < other.loss
    assert same.agreement > 0.99 > other.agreement
    return model


@pytest.mark.parametrize(
    ("algo", "action"),
    [(PPO, "lookup"), (PPO, "continuous"), (MaskablePPO, "multi_discrete"), (RecurrentPPO, "lookup")],
)
def test_in_mixed_team_sizes(make, algo, action):
    assert_a_copy_has_no_loss(make(MIXED.replace(action=action), 6, n_workers=1, seed=0), algo)


def test_in_workers_whose_matches_draw_their_team_sizes(make):
    assert_a_copy_has_no_loss(make(MIXED.to_rlgym, 6, n_workers=1, seed=0))


def test_with_an_observation_that_reads_what_the_parser_remembers(make):
    assert_a_copy_has_no_loss(make(env_with_last_action, 2, n_workers=0, seed=0))


@pytest.mark.filterwarnings("error:A frozen policy")
def test_against_opponents_that_change_sides(make):
    env = make(MIXED, 9, n_workers=1, seed=0, opponents={"chaser": 0.4, "past": 0.4})
    model = assert_a_copy_has_no_loss(env, n_steps=64)
    assert env._past.pool == []
    model.learn(1, OpponentsCallback())


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
def test_in_a_gymnasium_env():
    assert_a_copy_has_no_loss(make_vec_env("CartPole-v1", 4, seed=0, env_kwargs={"max_episode_steps": 5}))
