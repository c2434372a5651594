"""An agent observes only for its own cars, in workers or on a device, and plays just as it would without."""

import os
import random
import sys
from contextlib import closing

import numpy as np
import pytest
import torch
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from rlgym_sb3.agents.components.from_env import EnvComponents
from rlgym_sb3.agents.components.own_cars import Shortcuts
from rlgym_sb3.agents.players.base import PlayerError
from rlgym_sb3.agents.players.duel_starts import draw_start
from rlgym_sb3.backends.workers.pool import PoolLease
from rlgym_sb3.backends.workers.shards import worker_count
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.game.records import fields_of
from rlgym_sb3.twins.actions import lookup_masks
from tests import pretend_gpu
from tests.agents.envs import DictObs, ExtraObs, delayed_env, noisy_env, soccar
from tests.agents.models import global_streams, lively

pytestmark = pytest.mark.usefixtures("short_probe", "kept_workers")


@pytest.fixture(scope="module")
def kept_workers():
    with closing(PoolLease()):
        yield


def play(agent, n_workers, n_matches=9):
    """In turns, some of the matches, with blue's car, orange's or both."""
    rng, decisions = np.random.default_rng(0), []
    cars = np.resize(np.array([[1, 0], [0, 1], [1, 1], [0, 1]], bool), (n_matches, 2))
    with worker_count(n_workers), closing(agent.driver((1, 1), n_matches, rng)) as driver:
        driver.begin(np.arange(n_matches))
        for step in range(6):
            matches = rng.permutation(n_matches)[step:]
            records = np.concatenate([draw_start("shifted", (1, 1), rng) for _ in matches])
            decisions += driver.decide(matches, records, cars[matches]).tolist()
            driver.begin(matches[:1])
    return decisions


class CountsAgents(ExtraObs):
    def build_obs(self, agents, state, shared_info):
        return {agent: row * len(agents) for agent, row in super().build_obs(agents, state, shared_info).items()}


class NotesRareEvents(ExtraObs):
    def reset(self, agents, initial_state, shared_info):
        self.has_flown = False

    def _build_obs(self, agent, state, shared_info):
        self.has_flown |= bool(state.cars[agent].physics.position[2] > 1500)
        return super()._build_obs(agent, state, shared_info) * (1 + self.has_flown)


class NotesInSharedInfo(ExtraObs):
    def reset(self, agents, initial_state, shared_info):
        shared_info["has_flown"] = False

    def _build_obs(self, agent, state, shared_info):
        shared_info["has_flown"] |= bool(state.cars[agent].physics.position[2] > 1500)
        return super()._build_obs(agent, state, shared_info) * (1 + shared_info["has_flown"])


def decorated(method):
    return lambda *arguments: method(*arguments)


class HidesItsReset(ExtraObs):
    reset = decorated(NotesInSharedInfo.reset)


class CallsItsParent(ExtraObs):
    def reset(self, agents, initial_state, shared_info):
        super().reset(agents, initial_state, shared_info)


def leave_a_note(agent, state, shared_info):
    shared_info[agent] = state.cars[agent].boost_amount
    return [0]


class SumsActions(RepeatAction):
    def parse_actions(self, actions, state, shared_info):
        return super().parse_actions(dict.fromkeys(actions, np.array([len(actions)])), state, shared_info)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: soccar(ExtraObs(lambda *_: [1])), (True, True)),
        (lambda: soccar(ExtraObs(lambda *_: [1]), SumsActions(LookupTableAction())), (True, False)),
        (delayed_env, (True, False)),
        (lambda: soccar(CountsAgents(lambda *_: [1])), (False, False)),
        (lambda: soccar(NotesRareEvents(lambda *_: [1])), (False, True)),
        (lambda: soccar(NotesInSharedInfo(lambda *_: [1])), (False, True)),
        (lambda: soccar(HidesItsReset(lambda *_: [1])), (False, True)),
        (lambda: soccar(CallsItsParent(lambda *_: [1])), (True, True)),
        (lambda: soccar(ExtraObs(leave_a_note)), (False, False)),
        (noisy_env, (False, False)),
    ],
)
def test_other_cars_are_left_out_only_where_that_changes_nothing(make, monkeypatch, build, expected):
    agent = agent_of(lively(make(build, 1, n_workers=0)))
    assert agent.training_spec.game.components.shortcuts((1, 1), (False, True)) == expected
    decisions = play(agent, 0, 7)
    monkeypatch.setattr(EnvComponents, "shortcuts", lambda *_: Shortcuts())
    assert play(agent, 0, 7) == decisions


def test_a_builder_is_asked_only_for_the_driven_car(make, capsys):
    agent = agent_of(lively(make(lambda: soccar(ExtraObs(lambda car, *_: print(car) or [0])), 1, n_workers=0)))
    driver, match, rng = agent.driver((1, 1), 1, np.random.default_rng(0)), np.zeros(1, int), np.random.default_rng(0)
    for _ in range(2):
        capsys.readouterr()
        driver.decide(match, draw_start("shifted", (1, 1), rng), np.array([[False, True]]))
    assert capsys.readouterr().out == "orange-0\n"


@pytest.mark.parametrize(
    ("build", "algorithm", "policy"),
    [
        (noisy_env, PPO, "MlpPolicy"),
        (delayed_env, MaskablePPO, "MlpPolicy"),
        (lambda: soccar(DictObs(1)), PPO, "MultiInputPolicy"),
    ],
)
def test_the_number_of_workers_changes_nothing(make, build, algorithm, policy):
    agent = agent_of(lively(make(build, 1, n_workers=0, action_masks=lookup_masks), algorithm, policy))
    before, decisions = global_streams(), play(agent, 0)
    assert len({str(row) for row in decisions}) > 2
    assert play(agent, 2) == play(agent, 3) == decisions
    assert global_streams() == before


def test_an_error_in_a_worker_has_its_match_and_its_traceback(make):
    def fussy(agent, state, shared_info):
        if state.tick_count == 77:
            raise ValueError(f"in {os.getpid()}, which has {'' if 'torch' in sys.modules else 'no '}torch")
        return [random.random()]

    agent, rng = agent_of(lively(make(lambda: soccar(ExtraObs(fussy)), 1, n_workers=0))), np.random.default_rng(0)
    matches, records = np.arange(8), np.concatenate([draw_start("shifted", (1, 1), rng)] * 8)
    fields_of(records, 2)["tick_count"][5] = 77
    with worker_count(2), closing(agent.driver((1, 1), 8, rng)) as driver:
        driver.begin(matches)
        with pytest.raises(PlayerError, match=r"(?s)raised ValueError: .* no torch.*in fussy\n +raise Value") as raised:
            driver.decide(matches, records, np.ones((8, 2), bool))
    assert raised.value.match == 5


def test_opponents_play_alike_in_workers_and_in_the_caller(make):
    agent, seen = agent_of(lively(make(noisy_env, 1, n_workers=0))), []
    for n_workers in (0, 2):
        env = make("Soccar1v1-v0", 8, n_workers=n_workers, seed=0, opponents={agent: 1})
        env.reset()
        seen.append([env.step(np.zeros(8, int))[0] for _ in range(10)])
        assert len(env._backend._driving._parts[0].driver.components._shards._workers) == n_workers
    np.testing.assert_array_equal(*seen)


@pytest.mark.parametrize("samples", [False, True])
def test_the_quick_way_to_an_action_is_the_modules_own(make, samples):
    model = lively(make("Soccar1v1-v0", 1), MaskablePPO, policy_kwargs={"activation_fn": torch.nn.ReLU})
    policy, rng = agent_of(model, deterministic=not samples).policy, np.random.default_rng(0)
    given = np.arange(500), rng.normal(size=(500, *model.observation_space.shape)), rng.random((500, 90)) < 0.5
    quick, whole = (policy.in_play(500, np.random.default_rng(1)) for _ in range(2))
    assert policy.module().has_quick_actions
    np.testing.assert_array_equal(quick.act(*given), whole.step(*given).action)


def test_a_decision_on_a_gpu_is_the_same_and_waits_only_for_one_download(make, pretend):
    env = VecFrameStack(VecNormalize(make("Soccar1v1-v0", 1)), 2)
    agent = agent_of(lively(env, RecurrentPPO, "MlpLstmPolicy"))
    moved = agent.to(torch.device("cuda"))
    pretend_gpu.syncs.clear()
    assert play(moved, 0) == play(agent, 0)
    waits = [(kind, count) for (kind, module, _), count in pretend_gpu.syncs.items() if module.endswith("transfer")]
    assert waits == [("download", 6)]
    assert moved.policy.network.device.type == "cpu"
