"""Builds an ordinary RLGym env out of a task's twins."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from rlgym.api import DoneCondition, RewardFunction, RLGym, StateMutator, TransitionEngine
from rlgym.rocket_league import sim
from rlgym.rocket_league.done_conditions import AnyCondition
from rlgym.rocket_league.reward_functions import CombinedReward
from rlgym.rocket_league.state_mutators import MutatorSequence

from rlgym_sb3 import drop_ins
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.control_delays import has_rlbot_delay
from rlgym_sb3.tasks.ends import Goal
from rlgym_sb3.tasks.rewards import Reward
from rlgym_sb3.tasks.rules import BOOST_RULES, HITBOXES
from rlgym_sb3.tasks.starts import Kickoff
from rlgym_sb3.twins.following import ScoreKeeper
from rlgym_sb3.twins.joined_observations import JoinedObs
from rlgym_sb3.twins.kickoffs import KickoffAfterGoal
from rlgym_sb3.twins.rewards import JudgedReward
from rlgym_sb3.twins.starts import Rules, StartMix, TeamSizeMix

if TYPE_CHECKING:
    from rlgym_sb3.tasks.task import Task


def to_rlgym(task: "Task", engine: TransitionEngine | None) -> RLGym:
    builders = [part.to_rlgym() for part in task.padded_observation()]
    terms = _terms(task.rewards)
    game_seconds = task.game_seconds()
    has_one_kickoff = game_seconds is None and any(isinstance(end, Goal) for end in task.ends)
    make_env = RLGym if has_one_kickoff else partial(KickoffAfterGoal, Kickoff().to_rlgym())
    engine = _engine(task, engine)
    return make_env(
        state_mutator=_mutator(task),
        obs_builder=builders[0] if len(builders) == 1 else JoinedObs(*builders),
        action_parser=task.action.whole_parser(task.observation, task.tick_skip, _delay_of_parser(task, engine)),
        reward_fn=JudgedReward(*terms, judge=CombinedReward(*_terms(task.success)))
        if task.success
        else CombinedReward(*terms),
        transition_engine=engine,
        shared_info_provider=ScoreKeeper(game_seconds),
        termination_cond=_condition(task, truncates=False),
        truncation_cond=_condition(task, truncates=True),
    )


def _terms(rewards: Mapping[str, Reward]) -> list[tuple[RewardFunction, float]]:
    """The weights are `CombinedReward`'s, so that they can be changed as any RLGym env's can."""
    return [(part.replace(weight=1).to_rlgym(label), part.weight) for label, part in rewards.items()]


def _mutator(task: "Task") -> StateMutator:
    starts = [start.to_rlgym(label) for label, start in task.starts.items()]
    return MutatorSequence(
        TeamSizeMix(task.shapes()),
        Rules([HITBOXES.index(name) for name in task.hitbox], dict(task.mutators)),
        StartMix(starts, [start.weight for start in task.starts.values()]),
    )


def _condition(task: "Task", truncates: bool) -> DoneCondition:
    return AnyCondition(*(end.to_rlgym() for end in task.ends if end.truncates == truncates))


def _delay_of_parser(task: "Task", engine: TransitionEngine) -> int:
    if task.action_delay == 0 and has_rlbot_delay(engine):
        raise UsageError("an action_delay of 0 needs an engine with rlbot_delay=False. Leave it out, or give it that.")
    return task.action_delay - has_rlbot_delay(engine) if task.action_delay > 1 else 0


def _engine(task: "Task", given: TransitionEngine | None) -> TransitionEngine:
    rules = task.mutators.model_dump(include=BOOST_RULES, exclude_defaults=True)
    rlbot_delay = task.action_delay > 0
    if given is None:
        return drop_ins.RocketSimEngine(rlbot_delay, **rules) if rules else sim.RocketSimEngine(rlbot_delay)
    if not rules.items() <= getattr(given, "_boost_rules", {}).items():
        raise UsageError(f"the engine lacks the task's mutators {rules}. Leave it out, or give them to the drop-in.")
    return given
