"""The first speed: an RLGym env as it is, in worker processes.

python -m rlgym_sb3.train --env examples.speed1_rlgym_env:build_env
"""

from rlgym.api import RLGym
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
from rlgym.rocket_league.done_conditions import GoalCondition, NoTouchTimeoutCondition
from rlgym.rocket_league.obs_builders import DefaultObs
from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence

from examples.custom_rewards import BehindBall, LiftingTouch, NearBall


def build_env() -> RLGym:
    return RLGym(
        state_mutator=MutatorSequence(FixedTeamSizeMutator(1, 1), KickoffMutator()),
        obs_builder=DefaultObs(zero_padding=1),
        action_parser=RepeatAction(LookupTableAction(), repeats=8),
        reward_fn=CombinedReward((GoalReward(), 10), (NearBall(), 0.1), (BehindBall(), 0.02), (LiftingTouch(), 1)),
        termination_cond=GoalCondition(),
        truncation_cond=NoTouchTimeoutCondition(30),
        transition_engine=RocketSimEngine(),
    )
