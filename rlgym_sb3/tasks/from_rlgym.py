"""Reads a task's settings out of an RLGym env that is made of stock parts.

Classes are matched exactly, since a subclass may do anything. Those of rlgym-tools go by name, as it is optional.
"""

import statistics
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from rlgym.rocket_league import sim
from rlgym.rocket_league.common_values import TICKS_PER_SECOND
from rlgym.rocket_league.done_conditions import AnyCondition, GoalCondition, NoTouchTimeoutCondition, TimeoutCondition
from rlgym.rocket_league.reward_functions import CombinedReward, GoalReward, TouchReward
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, MutatorSequence

from rlgym_sb3 import drop_ins
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.factories import call_factory
from rlgym_sb3.game.gym_wrapper import unwrapped
from rlgym_sb3.tasks import ends, rewards
from rlgym_sb3.tasks.observation_conversion import observations_of
from rlgym_sb3.tasks.parser_conversion import settings_of_parser
from rlgym_sb3.tasks.rules import HITBOXES
from rlgym_sb3.tasks.start_conversion import settings_of_start
from rlgym_sb3.twins.ends import BallLandedCondition, FirstTouchCondition, GameOverCondition, HookCondition
from rlgym_sb3.twins.following import STOCK_PROVIDERS
from rlgym_sb3.twins.rewards import GoalTwin, JudgedReward, RewardTwin
from rlgym_sb3.twins.starts import Rules, TeamSizeMix

Labelled = Iterator[tuple[str | None, Any]]


def settings_of_env(env: Any, overrides: Mapping[str, Any]) -> dict[str, Any]:
    built = call_factory(env) if callable(env) else env
    env = unwrapped(built)
    if not hasattr(env, "transition_engine"):
        raise UsageError(f"Task.from_rlgym takes an RLGym env or the function that builds it, not {built!r:.200}")
    reader = _Reader()
    reader.read_env(env, overrides)
    if unconverted := {setting: parts for setting, parts in reader.unconverted.items() if setting not in overrides}:
        lines = "".join(f"\n  {setting}: {', '.join(parts)}" for setting, parts in unconverted.items())
        raise UsageError(
            f"A task has nothing that does the same as these parts of the env:{lines}\n"
            "Pass your own value for each such setting, as in Task.from_rlgym(env, rewards={...}), with hooks for "
            "what is not built in. A task has no engine or shared info to set: take those parts out of the env."
        )
    if env.renderer is not None:
        warnings.warn("A task has no renderer, so the env's is left out.", stacklevel=3)
    return {**reader.settings, **overrides}


def settings_of_components(builder: Any, parser: Any, provider: Any) -> dict[str, Any] | None:
    """Those of a task that observes and acts as these do, if they are stock."""
    reader = _Reader()
    reader.read_components(builder, parser, provider)
    return None if reader.unconverted else reader.settings


class _Reader:
    def __init__(self) -> None:
        self.unconverted: defaultdict[str, list[str]] = defaultdict(list)
        self.settings: dict[str, Any] = {"mutators": {}, "tick_skip": 1}
        self._rlbot_delay = True

    def read_components(self, builder: Any, parser: Any, provider: Any) -> None:
        if type(provider) not in STOCK_PROVIDERS:
            self._refuse("shared info", provider)
        self.settings["observation"] = parts = list(observations_of(builder, self._refuse))
        is_symmetric = any(part.reflects_actions for part in parts)
        self.settings |= settings_of_parser(parser, is_symmetric, self._rlbot_delay, self._refuse)

    def read_env(self, env: Any, overrides: Mapping[str, Any]) -> None:
        self._read_engine(env.transition_engine)
        self._read_mutator(env.state_mutator)
        if "team_size" not in self.settings:
            self.unconverted["team_size"].append("no stock mutator adds the cars")
        if "starts" not in self.settings and "starts" not in self.unconverted:
            self.unconverted["starts"].append("no mutator places the cars")
        self.read_components(env.obs_builder, env.action_parser, env.shared_info_provider)
        self._tick_skip = overrides.get("tick_skip", self.settings["tick_skip"])
        self.settings["ends"] = [*self._ends(env.termination_cond, False), *self._ends(env.truncation_cond, True)]
        self.settings["rewards"] = _listed(self._rewards(env.reward_fn, "rewards"))
        if type(env.reward_fn) is JudgedReward:
            self.settings["success"] = _listed(self._rewards(env.reward_fn.judge, "success"))

    def _refuse(self, setting: str, part: Any, detail: str = "") -> None:
        self.unconverted[setting].append(type(part).__name__ + (f" ({detail})" if detail else ""))

    def _read_engine(self, engine: Any) -> None:
        if type(engine) not in (sim.RocketSimEngine, drop_ins.RocketSimEngine):
            self._refuse("engine", engine)
        else:
            self._rlbot_delay = bool(engine.config["rlbot_delay"])
        self.settings["mutators"].update(getattr(engine, "_boost_rules", {}))

    def _read_mutator(self, mutator: Any) -> None:
        kind, settings = type(mutator), self.settings
        if kind is MutatorSequence:
            for inner in mutator.mutators:
                self._read_mutator(inner)
        elif kind is FixedTeamSizeMutator:
            settings["team_size"] = (mutator.blue_size, mutator.orange_size)
        elif kind is TeamSizeMix or _is_tool(mutator, "VariableTeamSizeMutator"):
            settings["team_size"] = mutator.mode_weights
        elif kind is Rules:
            settings["hitbox"] = [HITBOXES[number] for number in mutator.hitboxes]
            settings["mutators"].update(mutator.config)
        elif _is_tool(mutator, "HitboxMutator"):
            settings["hitbox"] = HITBOXES[mutator.hitbox_type]
        elif _is_tool(mutator, "ConfigMutator"):
            settings["mutators"].update(vars(mutator))
        else:
            settings |= settings_of_start(mutator, settings, self._refuse)

    def _ends(self, condition: Any, truncates: bool) -> Iterator[ends.End]:
        kind = type(condition)
        if kind is AnyCondition:
            for inner in condition.conditions:
                yield from self._ends(inner, truncates)
        elif kind is GoalCondition:
            yield ends.Goal(truncates=truncates)
        elif kind is TimeoutCondition:
            yield ends.Timeout(seconds=condition.timeout_seconds, truncates=truncates)
        elif kind is NoTouchTimeoutCondition:
            yield ends.NoTouch(seconds=condition.timeout_seconds, truncates=truncates)
        elif kind in (FirstTouchCondition, BallLandedCondition, GameOverCondition, HookCondition):
            yield condition.part.replace(truncates=truncates)
        elif condition is not None:
            self._refuse("ends", condition)

    def _rewards(self, function: Any, setting: str, weight: float = 1.0) -> Labelled:
        kind = type(function)
        if kind in (CombinedReward, JudgedReward):
            for inner, inner_weight in zip(function.reward_fns, function.weights, strict=True):
                yield from self._rewards(inner, setting, weight * inner_weight)
        elif kind is GoalReward:
            yield None, rewards.Goal(weight=weight)
        elif kind is TouchReward:
            yield None, rewards.Touch(weight=weight)
        elif kind in (RewardTwin, GoalTwin):
            yield function.label, function.part.replace(weight=weight * function.part.weight)
        elif _is_tool(function, "VelocityPlayerToBallReward"):  # It pays by the second.
            weight *= self._tick_skip / TICKS_PER_SECOND
            yield None, rewards.SpeedToBall(weight=weight, allow_negative=function.include_negative_values)
        elif _is_tool(function, "DistributeRewardsWrapper"):
            yield from self._shared_rewards(function, setting, weight)
        else:
            self._refuse(setting, function)

    def _shared_rewards(self, wrapper: Any, setting: str, weight: float) -> Labelled:
        terms = list(self._rewards(wrapper.reward_fn, setting, weight * wrapper.team_coef))
        if (
            wrapper.agg_method is not statistics.fmean
            or abs(wrapper.selfishness + wrapper.selflessness - 1) > 1e-9
            or wrapper.opp_coef not in (0, wrapper.team_coef)
            or any(part.zero_sum or part.team_spirit for _, part in terms)
        ):
            self._refuse(setting, wrapper, "it shares in a way that zero_sum and team_spirit cannot")
            return
        for label, part in terms:
            yield label, part.replace(zero_sum=wrapper.opp_coef != 0, team_spirit=wrapper.selflessness)


def _is_tool(part: Any, name: str) -> bool:
    return type(part).__name__ == name and type(part).__module__.startswith("rlgym_tools.")


def _listed(parts: Labelled) -> list[Any]:
    """As a task reads them. A label that is only the part's own name may be repeated."""
    return [part if label in (None, part.label()) else {label: part} for label, part in parts]
