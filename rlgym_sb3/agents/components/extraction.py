"""Takes the components out of a match of a user's env. This runs in a worker, so it loads no torch."""

from typing import Any

from rlgym_sb3.agents.code.pickler import keep
from rlgym_sb3.agents.code.saved_code import SavedCode
from rlgym_sb3.agents.components.base import EngineSpec, Spaces
from rlgym_sb3.agents.components.env_overrides import work_outside_components
from rlgym_sb3.agents.components.fingerprint import Fingerprint
from rlgym_sb3.agents.components.from_env import EnvComponents
from rlgym_sb3.agents.components.initial_state import parts_of
from rlgym_sb3.agents.players.base import PlayerError
from rlgym_sb3.backends.workers.match import RLGymMatch
from rlgym_sb3.drop_ins import RocketSimEngine
from rlgym_sb3.game.control_delays import has_rlbot_delay
from rlgym_sb3.game.team_sizes import TeamSize


def keep_components(
    spaces: Spaces, shape: TeamSize, is_masked: bool, match: RLGymMatch
) -> tuple[SavedCode, Fingerprint, EngineSpec] | str:
    """The components with the fingerprint of the live ones and the engine, or else why they cannot be kept."""
    if reason := work_outside_components(match, spaces.action):
        return reason
    masks = match.env_spec.action_masks if is_masked else None
    whole = {"factory": match.env_spec.factory}
    # The factory brings the whole env along, so it serves only where a part cannot be pickled, or masks need the env.
    needs_env = is_masked and masks is None and match.own_masks is not None
    choices: list[dict[str, Any]] = [whole] if needs_env else [*parts_of(match), whole]
    reasons = []
    for objects in ({**choice, "action_masks": masks} for choice in choices):
        try:
            kept = keep(objects)
            live = Fingerprint.of(EnvComponents(spaces, objects), shape, is_masked)
            change = live.change_in(Fingerprint.of(EnvComponents(spaces, kept.open()), shape, is_masked))
        except PlayerError as error:
            reasons.append(f"without the env's mutator, rewards and engine, the agent {error}")
        except Exception as error:
            reasons.append(f"{type(error).__name__}: {error}")
        else:
            if change is None:
                return kept, live, _engine_of(match.env.transition_engine)
            reasons.append(f"in a copy of them, {change}")
    return reasons[-1]


def _engine_of(engine: Any) -> EngineSpec:
    return EngineSpec("rust" if isinstance(engine, RocketSimEngine) else "rlgym", has_rlbot_delay(engine))
