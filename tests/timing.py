"""A match played one tick at a time, in which each car's timing is worked out by hand. It is the tests' oracle."""

from typing import NamedTuple

import numpy as np
from rlgym.rocket_league.obs_builders import DefaultObs

from rlgym_sb3 import Task
from tests.agents.envs import TABLE

AGENTS = ("blue-0", "orange-0")


def last_controls(state):
    return state.cars.controls


def seeing_its_controls(**settings):
    return Task(observation=["default", last_controls], **settings)


class Timed(NamedTuple):
    decide: object
    """Takes the agent id, the state and the controls that it last chose."""
    tick_skip: int
    delay: int


def observation_of(agent, state, chosen):
    return np.concatenate([DefaultObs(1).build_obs([agent], state, {})[agent], chosen])


def timed_model(model, tick_skip, delay, table=TABLE):
    """A model of `seeing_its_controls`."""
    return Timed(lambda *seen: table[model.predict(observation_of(*seen), deterministic=True)[0]], tick_skip, delay)


def timed_bot(bot, delay=1):
    return Timed(lambda agent, state, _: bot(agent, state), bot.tick_skip, delay)


class TickByTick:
    """:param engine: One without `rlbot_delay`."""

    def __init__(self, engine, start, players):
        self.engine, self.players, self.state = engine, players, engine.set_state(start, {})
        self.chosen = dict.fromkeys(players, np.zeros(8))
        self.acting, self.due = dict(self.chosen), {}

    def play(self, ticks):
        for _ in range(ticks):
            tick = self.state.tick_count
            for agent, player in self.players.items():
                if tick % player.tick_skip == 0:
                    self.chosen[agent] = np.array(player.decide(agent, self.state, self.chosen[agent]), float)
                    self.due[agent, tick + player.delay] = self.chosen[agent]
                self.acting[agent] = self.due.pop((agent, tick), self.acting[agent])
            self.state = self.engine.step({agent: controls[None] for agent, controls in self.acting.items()}, {})
        return self.state


def motion_of(state):
    cars = [car.physics for car in state.cars.values()]
    return np.array([[car.position, car.linear_velocity, car.angular_velocity] for car in cars])


class Weaver:
    """A bot whose controls change at every decision."""

    def __init__(self, tick_skip, action_delay=None):
        self.tick_skip, self.action_delay = tick_skip, action_delay

    def __call__(self, agent, state):
        steer = np.sin(state.tick_count * 1.7 + 1)
        return [1, steer, 0, steer, 0, 0, steer > 0, steer < -0.8]
