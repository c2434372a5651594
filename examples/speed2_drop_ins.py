"""The second speed: the same env with two imports changed, so that Rust does the physics and the observations.

python -m rlgym_sb3.train --env examples.speed2_drop_ins:build_env
"""

from rlgym.api import RLGym
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
from rlgym.rocket_league.done_conditions import GoalCondition, NoTouchTimeoutCondition
from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence

from examples.custom_rewards import BehindBall, LiftingTouch, NearBall
from rlgym_sb3.drop_ins import DefaultObs, RocketSimEngine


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
