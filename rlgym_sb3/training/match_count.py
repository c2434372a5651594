"""The number of matches that `min_envs` gives on a machine."""

import math
from collections.abc import Sequence

from rlgym_sb3.tasks.task import Task
from rlgym_sb3.training.config.settings import RunSettings

# With fewer, the advantages of most steps would rest on the critic's guess at the end of the rollout.
_LEAST_STEPS_A_ROW = 16
# An RLGym env's are not known until its matches are built.
_USUAL_CARS = 4


def match_count(
    settings: RunSettings, stages: Sequence[RunSettings], source: object, usual: int, n_ranks: int = 1
) -> int:
    """A rollout keeps its size, so more matches change only how long each row plays in it.

    :param settings: The present one of `stages`. All that share its env count, so that a resume has as many matches.
    :param usual: The matches that this process's cores call for.
    :param n_ranks: They share `min_envs`, as they share the rollout.
    """
    if settings.min_envs is None:
        return settings.n_envs or usual
    cars = max(map(sum, source.shapes())) if isinstance(source, Task) else _USUAL_CARS
    sharing = (stage for stage in stages if stage.envs_asked == settings.envs_asked)
    steps = min(getattr(stage, "rollout_steps", None) or 0 for stage in sharing)
    return max(math.ceil(settings.min_envs / n_ranks), min(usual, steps // (n_ranks * cars * _LEAST_STEPS_A_ROW)))
