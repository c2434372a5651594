"""Rows against an opponent are those of a plain loop that plays one tick at a time and calls the bot by hand."""

import copy
from collections import Counter

import numpy as np
import pytest
from rlgym.rocket_league.obs_builders import DefaultObs
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import VecFrameStack

from rlgym_sb3 import RLGymVecEnv, Task, load_agent, save_agent
from rlgym_sb3.common.random_state import callers_streams_kept, streams_of
from rlgym_sb3.drop_ins import RocketSimEngine
from rlgym_sb3.twins.actions import lookup_masks
from tests.agents.envs import TABLE, delayed_env
from tests.agents.models import lively
from tests.envs.opponents.games import EPISODE_STEPS, SCRAMBLE, Fidget, in_rust_physics, on

pytestmark = pytest.mark.usefixtures("short_probe")


class SerialEpisode:
    def __init__(self, engine, start, bot, learners_team, seen):
        self.engine, self.bot, self.seen = engine, bot, seen
        self.state = self.engine.set_state(start, {})
        self.learners = [agent for agent, car in start.cars.items() if bot is None or car.team_num == learners_team]
        self.padding = max(Counter(car.team_num for car in start.cars.values()).values())
        self.unseen, self.controls, self.totals = Counter(), {}, Counter()
        if bot is not None:
            bot.reset()

    def observations(self):
        return list(DefaultObs(self.padding).build_obs(self.learners, self.state, {}).values())

    def masks(self):
        return [lookup_masks(self.state, {})[agent] for agent in self.learners]

    def step(self, actions):
        """Returns each reward term of each of the learner's cars."""
        self.controls.update(zip(self.learners, TABLE[actions], strict=True))
        touches = Counter()
        for tick in range(8):
            if self.bot is not None and self.state.tick_count % self.bot.tick_skip == 0:
                self.seen["a touch before a split"] += bool(tick and touches)
                self.decide()
            self.state = self.engine.step(
                {agent: np.array([given], float) for agent, given in self.controls.items()}, {}
            )
            for counter in (touches, self.unseen):
                counter += {agent: car.ball_touches for agent, car in self.state.cars.items()}
        teams = np.array([self.state.cars[agent].team_num for agent in self.learners])
        self.leads = self.state.goal_scored * np.where(teams == self.state.scoring_team, 1, -1)
        terms = {"goal": 10.0 * self.leads, "touch": np.array([0.1 * (touches[agent] > 0) for agent in self.learners])}
        self.totals = {name: self.totals[name] + values for name, values in terms.items()}
        self.seen["touch"] += terms["touch"].any()
        return terms

    def decide(self):
        shown = copy.deepcopy(self.state)
        for agent, car in shown.cars.items():
            car.ball_touches = self.unseen.pop(agent, 0)
        self.controls.update({agent: self.bot(agent, shown) for agent in shown.cars if agent not in self.learners})


def follow(env, bots, steps, team_size=1):
    """Checks every row at every step. Returns a count of what happened."""
    seen, rng, turns = Counter(), np.random.default_rng(0), Counter()
    # An arena's earlier states show in its last digits, so each engine here goes through all that its match does.
    engines = [RocketSimEngine() for _ in bots]
    scrambles = in_rust_physics(SCRAMBLE.replace(team_size=team_size))

    def begin(match):
        [start] = env.get_attr("state", env.rows_of(match)[0])
        teams = Counter(car.team_num for car in start.cars.values())
        turns[match] += 1
        learners_team = (turns[match] - 1) % 2 if teams[0] == teams[1] else 0
        return SerialEpisode(engines[match], start, bots[match], learners_team, seen)

    observations = env.reset()
    episodes = [begin(match) for match in range(env.n_matches)]
    for _ in range(steps):
        np.testing.assert_allclose(observations, np.concatenate([one.observations() for one in episodes]), atol=1e-5)
        for match, episode in enumerate(episodes):
            if episode.state.tick_count == 0:
                with callers_streams_kept(), streams_of(int(rng.integers(2**32))):
                    scrambles.reset()
                env.env_method("set_state", copy.deepcopy(scrambles.state), indices=env.rows_of(match)[0])
                episode.state = episode.engine.set_state(scrambles.state, {})
        np.testing.assert_array_equal(env.action_masks(), np.concatenate([one.masks() for one in episodes]))
        actions = rng.integers(90, size=env.num_envs)
        observations, rewards, dones, infos = env.step(actions)
        for match, episode in enumerate(episodes):
            rows = env.rows_of(match)
            terms = episode.step(actions[rows])
            np.testing.assert_allclose([env.reward_terms()[name][rows] for name in terms], [*terms.values()], 1e-6)
            np.testing.assert_allclose(rewards[rows], sum(terms.values()), 1e-6)
            is_over = episode.state.goal_scored or episode.state.tick_count == 8 * EPISODE_STEPS
            assert list(dones[rows]) == [is_over] * len(rows)
            for index, info in enumerate(infos[row] for row in rows):
                assert ("opponent" in info) == (is_over and episode.bot is not None)
                if is_over:
                    np.testing.assert_allclose(info["terminal_observation"], episode.observations()[index], atol=1e-5)
                    assert info["TimeLimit.truncated"] == (not episode.state.goal_scored)
                    assert info["reward_terms"] == pytest.approx(
                        {key: totals[index] for key, totals in episode.totals.items()}
                    )
                if "opponent" in info:
                    assert info["goal_difference"] == episode.leads[index]
                    seen[info["goal_difference"]] += 1
            if is_over:
                episodes[match] = begin(match)
    return +seen


def opposed(make, back_end, task, opponents, n_workers=0):
    masks = {} if back_end == "native" else {"action_masks": lookup_masks}
    return make(on(back_end, task.replace(starts="kickoff")), n_workers=n_workers, seed=0, opponents=opponents, **masks)


def test_bots_of_any_tick_skip(make, back_end, n_workers):
    bots = [Fidget(1), Fidget(4), None, Fidget(12), Fidget(16), Fidget(8), Fidget(5)]
    seen = follow(opposed(make, back_end, SCRAMBLE, bots, n_workers), copy.deepcopy(bots), 70)
    assert seen.keys() == {"touch", "a touch before a split", -1, 0, 1}


@pytest.mark.parametrize("team_size", [2, "1v2", "2v1"])
def test_teams_of_several_cars(make, back_end, team_size):
    bots = [Fidget(3), None, Fidget(12)]
    seen = follow(
        opposed(make, back_end, SCRAMBLE.replace(team_size=team_size), bots), copy.deepcopy(bots), 40, team_size
    )
    assert seen["a touch before a split"]


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents")
    with RLGymVecEnv(Task(observation="relative", action="multi_discrete", tick_skip=6), 1) as env:
        model = lively(VecFrameStack(env, 2), RecurrentPPO, "MlpLstmPolicy", policy_kwargs={"lstm_hidden_size": 8})
        save_agent(model, folder / "other_task", deterministic=True)
    with RLGymVecEnv(delayed_env, 1, n_workers=0) as env:
        save_agent(lively(env), folder / "delayed", deterministic=True)
    return [folder / "other_task", folder / "delayed"]


def test_frozen_agents_with_their_own_observation_parser_and_tick_skip(make, back_end, agents):
    assert follow(opposed(make, back_end, SCRAMBLE, agents), list(map(load_agent, agents)), 50)["touch"]
