"""Takes the components out of a match of a user's env. This runs in a worker, so it loads no torch."""

from contextlib import suppress
from typing import Any

from rlgym_sb3.agents.code_keeper import keep
from rlgym_sb3.agents.components import Engine, Spaces
from rlgym_sb3.agents.env_components import EnvComponents
from rlgym_sb3.agents.env_methods import work_outside_components
from rlgym_sb3.agents.fingerprint import Fingerprint
from rlgym_sb3.agents.fresh_parts import parts_of
from rlgym_sb3.agents.kept_code import KeptCode
from rlgym_sb3.batch.workers.match import RLGymMatch
from rlgym_sb3.drop_ins import RocketSimEngine
from rlgym_sb3.players.interface import PlayerError
from rlgym_sb3.tasks.team_sizes import Shape


def keep_components(
    spaces: Spaces, shape: Shape, is_masked: bool, match: RLGymMatch
) -> tuple[KeptCode, Fingerprint, Engine] | str:
    """The components with the fingerprint of the live ones and the engine, or else why they cannot be kept."""
    if reason := work_outside_components(match, spaces.action):
        return reason
    masks = match.recipe.action_masks if is_masked else None
    whole = {"factory": match.recipe.factory}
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


def config_of(engine: Any) -> dict[str, Any]:
    """RLGym's base class has the property, and an engine need not implement it."""
    with suppress(AttributeError, NotImplementedError):
        return config if isinstance(config := engine.config, dict) else {}
    return {}


def _engine_of(engine: Any) -> Engine:
    has_delay = bool(config_of(engine).get("rlbot_delay", True))
    return Engine("rust" if isinstance(engine, RocketSimEngine) else "rlgym", has_delay)
