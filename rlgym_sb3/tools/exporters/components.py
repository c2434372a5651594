"""An agent's observation, masks and action parser as ordinary RLGym components."""

from rlgym_sb3.agents.agent import GameSpec
from rlgym_sb3.agents.code.pickler import keep
from rlgym_sb3.agents.code.saved_code import SavedCode
from rlgym_sb3.agents.components.from_task import TaskComponents
from rlgym_sb3.game.scoreboard import SCOREBOARD
from rlgym_sb3.tasks.observations import Hook
from rlgym_sb3.twins.actions import lookup_masks
from rlgym_sb3.twins.joined_observations import HookObs, JoinedObs
from rlgym_sb3.twins.scoreboard import Scoreboard


def components_of(game: GameSpec, is_masked: bool) -> SavedCode:
    """The objects of `EnvComponents`."""
    if not isinstance(game.components, TaskComponents):
        assert game.code is not None
        return game.code
    # A hook's twin would otherwise bring along its part of the task, and with that most of this package.
    builders = [
        HookObs(None, part.hook(part.label())) if isinstance(part, Hook) else part.unshuffled().to_rlgym()
        for part in game.components.observation
    ]
    action = game.components.action
    return keep(
        {
            "obs_builder": builders[0] if len(builders) == 1 else JoinedObs(*builders),
            "action_parser": action.whole_parser(game.components.observation, game.tick_skip, game.parser_delay),
            "shared_info_provider": None,
            "shared_info": {SCOREBOARD: Scoreboard()},
            "action_masks": getattr(action.to_rlgym(), "action_masks", lookup_masks) if is_masked else None,
        }
    )
