from rlgym.rocket_league.action_parsers import RepeatAction

from rlgym_sb3.twins.actions import MultiDiscreteAction
from tests.agents.envs import ExtraObs, soccar


def build_env():
    return soccar(ExtraObs(lambda *_: [1]), RepeatAction(MultiDiscreteAction(), 8))
