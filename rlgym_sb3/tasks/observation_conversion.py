"""Finds the parts of a task that observe as an RLGym observation builder does."""

from collections.abc import Iterator
from typing import Any

from rlgym.rocket_league import obs_builders

from rlgym_sb3 import drop_ins
from rlgym_sb3.tasks import observations
from rlgym_sb3.tasks.conversion import Refuse, full_name
from rlgym_sb3.twins.advanced import AdvancedObs
from rlgym_sb3.twins.ball_prediction import BallPredictionObs
from rlgym_sb3.twins.compact import CompactObs, FurtherCarsObs
from rlgym_sb3.twins.default_v1 import DefaultV1Obs
from rlgym_sb3.twins.details import DetailsObs
from rlgym_sb3.twins.entities import EntitiesObs
from rlgym_sb3.twins.info_observations import PreviousActionObs, ScoreboardObs
from rlgym_sb3.twins.joined_observations import HookObs, JoinedObs, ReflectedObs
from rlgym_sb3.twins.observations import RelativeDefaultObs, RelativeObs
from rlgym_sb3.twins.places import ShuffledObs

# rlgym-tools is optional, so its classes and functions go by name.
_TOOLS_BUILDER = "rlgym_tools.rocket_league.obs_builders.relative_default_obs.RelativeDefaultObs"
_TOOLS_USUAL_FRAME = "rlgym_tools.rocket_league.math.relative.relative_physics"


def observations_of(builder: Any, refuse: Refuse) -> Iterator[observations.Observation]:
    """Classes are matched exactly, since a subclass may do anything."""
    kind, is_of_tools = type(builder), full_name(type(builder)) == _TOOLS_BUILDER
    if kind is JoinedObs:
        parts = [part for inner in builder.builders for part in observations_of(inner, refuse)]
        yield from observations.with_reflection(parts, builder.reflects_all_parts)
    elif kind is ReflectedObs:
        yield from observations_of(builder.builder, refuse)
    elif kind is ShuffledObs:
        yield from (part.replace(shuffle=True) for part in observations_of(builder.builder, refuse))
    elif kind in (obs_builders.DefaultObs, drop_ins.DefaultObs):
        yield observations.Default(**drop_ins.default_obs_settings(builder))
    elif is_of_tools and full_name(builder.relative_fn) != _TOOLS_USUAL_FRAME:
        refuse("observation", builder, "leave out dodge_relative, which has no effect in rlgym-tools 2.6")
    elif kind is RelativeDefaultObs or is_of_tools:
        yield observations.Default(**drop_ins.default_obs_settings(builder), frame="car")
    elif kind is DefaultV1Obs:
        scales = dict(zip(("pos_coef", "lin_vel_coef", "ang_vel_coef"), builder.scales.tolist(), strict=True))
        yield observations.DefaultV1(padding=builder.zero_padding or 0, **scales)
    elif kind is RelativeObs:
        yield observations.Relative(padding=builder.zero_padding or 0)
    elif kind is CompactObs:
        yield observations.Compact(others=builder.others, symmetric=builder.symmetric)
    elif kind is DetailsObs:
        yield observations.Details()
    elif kind is FurtherCarsObs:
        yield observations.FurtherCars(padding=builder.padding)
    elif kind is EntitiesObs:
        yield observations.Entities(padding=builder.zero_padding, pads=builder.pads)
    elif kind is BallPredictionObs:
        yield observations.BallPrediction(seconds=builder.seconds, frame=builder.frame, velocities=builder.velocities)
    elif kind is AdvancedObs:
        yield observations.Advanced(padding=builder.zero_padding or 0, opposite_pad_timers=builder.opposite_pad_timers)
    elif kind is PreviousActionObs:
        yield observations.PreviousAction()
    elif kind is ScoreboardObs:
        yield observations.Scoreboard()
    elif kind is HookObs:
        yield builder.part
    else:
        refuse("observation", builder, "")
