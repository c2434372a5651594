"""RLGym envs that tell what their engine was given, and parts such as a trainer writes. It imports no torch."""

import random
import threading

import numpy as np
from rlgym.api import ActionParser, RLGym, SharedInfoProvider, StateMutator
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
from rlgym.rocket_league.done_conditions import GoalCondition, TimeoutCondition
from rlgym.rocket_league.obs_builders import DefaultObs
from rlgym.rocket_league.reward_functions import TouchReward
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence
from rlgym_tools.rocket_league.action_parsers.delayed_action import DelayedAction
from rlgym_tools.rocket_league.done_conditions.game_condition import GameCondition
from rlgym_tools.rocket_league.shared_info_providers.scoreboard_provider import ScoreboardProvider
from rlgym_tools.rocket_league.state_mutators.game_mutator import GameMutator

from rlgym_sb3.common.random_state import callers_streams_kept, streams_of

TABLE = LookupTableAction.make_lookup_table()


class RecordingEngine(RocketSimEngine):
    def step(self, actions, shared_info):
        self.controls = {agent: np.array(own) for agent, own in actions.items()}
        return super().step(actions, shared_info)


class Toss(StateMutator):
    """So that observations keep changing, whatever the cars do."""

    def apply(self, state, shared_info):
        for body in (state.ball, *(car.physics for car in state.cars.values())):
            body.position[2] += random.choice([0, 150])
            body.linear_velocity = np.array([random.uniform(-1500, 1500), random.uniform(-1500, 1500), 0], np.float32)
            body.angular_velocity = np.random.uniform(-3, 3, 3).astype(np.float32)


def soccar(observation=None, parser=None, provider=None, team_size=1):
    """Stock parts, but for those given. An episode lasts a second."""
    engine = RecordingEngine()
    env = RLGym(
        MutatorSequence(FixedTeamSizeMutator(team_size, team_size), KickoffMutator(), Toss()),
        observation or DefaultObs(team_size),
        parser or RepeatAction(LookupTableAction(), 8),
        TouchReward(),
        engine,
        GoalCondition(),
        TimeoutCondition(1),
        provider,
    )
    env.last_controls = lambda: engine.controls
    return env


def kickoff(team_size=1):
    env = soccar(team_size=team_size)
    with callers_streams_kept(), streams_of(0):
        env.reset()
    return env.state


class ExtraObs(DefaultObs):
    """DefaultObs, and then whatever `extra(agent, state, shared_info)` gives."""

    def __init__(self, extra):
        super().__init__(1)
        self.extra = extra

    def get_obs_space(self, agent):
        return None

    def _build_obs(self, agent, state, shared_info):
        return np.append(super()._build_obs(agent, state, shared_info), self.extra(agent, state, shared_info))


class DictObs(DefaultObs):
    def get_obs_space(self, agent):
        return None

    def _build_obs(self, agent, state, shared_info):
        row = super()._build_obs(agent, state, shared_info)
        return {"cars": row[52:], "ball": row[:9]}


class StepCounter(SharedInfoProvider):
    def create(self, shared_info):
        return {}

    def set_state(self, agents, state, shared_info):
        return {**shared_info, "steps": 0}

    def step(self, agents, state, shared_info):
        return {**shared_info, "steps": shared_info["steps"] + 1}


class LockingCounter(StepCounter):
    def __init__(self):
        self.lock = threading.Lock()


def steps_and_queue(agent, state, shared_info):
    return [np.sin(shared_info["steps"]), *shared_info["delayed_actions"][agent][-1]]


def delayed_env(provider=StepCounter):
    return soccar(ExtraObs(steps_and_queue), DelayedAction(RepeatAction(LookupTableAction(), 8), 3), provider())


def score_and_clock(agent, state, shared_info):
    board = shared_info["scoreboard"]
    return [board.blue_score, board.orange_score, min(board.game_timer_seconds, 999)]


class ShotAtGoal(StateMutator):
    def apply(self, state, shared_info):
        state.ball.position, state.ball.linear_velocity = np.float32([600, 4800, 100]), np.float32([0, 2000, 0])


def scored_game(provider=ScoreboardProvider, seconds=120):
    """rlgym-tools' whole game, in which blue scores at once after each kickoff."""
    env = soccar(ExtraObs(score_and_clock), provider=provider())
    env.state_mutator = MutatorSequence(
        FixedTeamSizeMutator(1, 1), KickoffMutator(), GameMutator(seconds), ShotAtGoal()
    )
    env.termination_cond, env.truncation_cond = GameCondition(), None
    return env


def noisy_env():
    return soccar(ExtraObs(lambda *_: [random.random(), np.random.randn()]))


class OneMacro(ActionParser):
    """Of its many actions, only the last changes the controls within a step."""

    def get_action_space(self, agent):
        return "discrete", 1000

    def reset(self, agents, initial_state, shared_info):
        pass

    def parse_actions(self, actions, state, shared_info):
        return {agent: TABLE[[18] * 6 + [30 if action == 999 else 18] * 2] for agent, [action] in actions.items()}
