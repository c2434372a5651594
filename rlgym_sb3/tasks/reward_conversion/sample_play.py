"""Real play on which a user's reward function and the built-in terms are compared."""

import json
import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from rlgym.rocket_league.api import Car, GameState
from rlgym.rocket_league.common_values import TICKS_PER_SECOND

from rlgym_sb3 import _core, drop_ins
from rlgym_sb3.common.random_state import callers_streams_kept
from rlgym_sb3.game.records import Array, agents_of
from rlgym_sb3.tasks.ends import Goal
from rlgym_sb3.tasks.reward_conversion.scenarios import SCENARIOS, Controls, Scenario, ScenarioSetup
from rlgym_sb3.tasks.rewards import Reward
from rlgym_sb3.tasks.rules import BOOST_RULES, HITBOXES
from rlgym_sb3.tasks.starts import Start

if TYPE_CHECKING:
    from rlgym_sb3.tasks.task import Task

_LATEST_TICK = 600 * TICKS_PER_SECOND


class Episode(NamedTuple):
    scenario: str
    agents: Sequence[Hashable]
    records: list[bytes]
    """The first is the start."""
    controls: list[Array]
    """(cars, 8) for each step."""
    terminates: bool
    """Otherwise its last step truncates it."""


class SamplePlay:
    """Every scenario, with the team sizes, tick skip, hitboxes and mutators of a task. It is the same every time."""

    def __init__(self, task: "Task") -> None:
        with callers_streams_kept():
            np.random.seed(0)
            self.episodes = [episode for shape in task.shapes() for episode in _episodes(task, *shape)]
        self.team_sizes = list(task.shapes())
        self.steps = sum(len(episode.controls) for episode in self.episodes)
        self._core = _core.Episodes([(episode.records, episode.terminates) for episode in self.episodes])

    def paid_by_term(self, term: Reward) -> Array:
        """One value for each car in each step of each episode."""
        return self._core.pay(json.dumps(term.for_core())).astype(float)

    def paid_by_function(self, function: Any, shared_info: dict[str, Any]) -> Array:
        """The same for an RLGym reward function, which is called as an env would call it."""
        paid: list[float] = []
        for _, agents, records, _, terminates in self.episodes:
            function.reset(list(agents), _core.game_state_of(records[0], agents), shared_info)
            for step, record in enumerate(records[1:], 2):
                ends = step == len(records)
                flags = (dict.fromkeys(agents, ends and terminates), dict.fromkeys(agents, ends and not terminates))
                rewards = function.get_rewards(list(agents), _core.game_state_of(record, agents), *flags, shared_info)
                paid += (float(rewards[agent]) for agent in agents)
        return np.array(paid)


def _episodes(task: "Task", blue: int, orange: int) -> Iterator[Episode]:
    rules = task.mutators
    engine = drop_ins.RocketSimEngine(**rules.model_dump(include=BOOST_RULES))
    agents, rng = agents_of(blue, orange), np.random.default_rng(0)
    heroes = cycle(agents)
    goals_terminate = any(isinstance(end, Goal) and not end.truncates for end in task.ends)
    for scenario in SCENARIOS:
        for _ in range(scenario.repeats):
            start = json.dumps(Start.members()[scenario.start]().for_core())
            drawn = _core.draw_start(start, blue, orange, rules.gravity, int(rng.integers(2**63)))
            state = _core.game_state_of(drawn, agents)
            state.config.boost_consumption, state.config.dodge_deadzone = rules.boost_consumption, rules.dodge_deadzone
            state.tick_count = int(rng.integers(_LATEST_TICK)) if rng.random() < 0.3 else 0
            for car in state.cars.values():
                car.hitbox_type = HITBOXES.index(rng.choice(task.hitbox))
            scenario.arrange(setup := ScenarioSetup(state, next(heroes), rng))
            records, controls = _play(engine, setup, scenario, task.tick_skip)
            terminates = goals_terminate if engine.state.goal_scored else rng.random() < 0.5
            yield Episode(scenario.arrange.__name__, agents, records, controls, terminates)


def _play(engine: Any, setup: ScenarioSetup, scenario: Scenario, tick_skip: int) -> tuple[list[bytes], list[Array]]:
    state = engine.set_state(setup.state, {})
    agents = list(state.cars)
    records, history = [_core.record_of(state, agents)], []
    for tick in range(0, math.ceil(scenario.seconds * TICKS_PER_SECOND), tick_skip):
        chosen = [
            setup.drivers[agent](car, tick / TICKS_PER_SECOND) if agent in setup.drivers else _chase(car, state, setup)
            for agent, car in state.cars.items()
        ]
        history.append(controls := np.array(chosen, np.float32))
        state = engine.step(dict(zip(agents, controls[:, None].repeat(tick_skip, axis=1), strict=True)), {})
        records.append(_core.record_of(state, agents))
        if state.goal_scored:
            break
    return records, history


def _chase(car: Car, state: GameState, setup: ScenarioSetup) -> Controls:
    """With random controls mixed in, for jumps and flips."""
    if setup.rng.random() < 0.15:
        return Controls(*setup.rng.integers(-1, 2, 5), *setup.rng.integers(2, size=3))
    ahead, right, _ = (state.ball.position - car.physics.position) @ car.physics.rotation_mtx
    angle = math.atan2(right, ahead)
    return Controls(throttle=1, steer=max(-1.0, min(3 * angle, 1.0)), boost=abs(angle) < 0.3)
