"""Takes an env out of rlgym-ppo's wrapper, and refuses any wrapper that does more. Exported bots have a copy of this.

The stock wrapper merges the agents' flags, so it is the env inside that must be stepped. People paste and rename it,
so it is known by its behaviour: a copy of it is run around a scripted env, and must pass everything on unchanged.
"""

import copy
import itertools
import pickle
import random
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from rlgym_sb3.common.errors import UsageError

_STEPS = 96
"""Enough for each of a lookup table's actions."""
_OPEN_TO_WRAPPERS = ("action_space", "action_spaces", "observation_space", "observation_spaces")


def unwrapped(built: Any) -> Any:
    """The RLGym env that a factory's result is or holds."""
    if (env := getattr(built, "rlgym_env", built)) is built:
        return built
    if (hasattr(built, "step") or hasattr(built, "reset")) and (difference := _difference(built, env)):
        raise UsageError(
            f"{type(built).__name__} does not behave as rlgym-ppo's RLGymV2GymWrapper does: {difference}. Only the env "
            "inside a wrapper is played, so that would be lost. Move it into the env's reward function, observation "
            "builder, action parser, mutator or done conditions, or use opponents=, and return the RLGym env itself."
        )
    return unwrapped(env)


class _DifferenceError(Exception):
    """What the wrapper does that the stock one does not."""


def _difference(wrapper: Any, env: Any) -> str | None:
    if "rlgym_env" not in getattr(wrapper, "__dict__", ()):
        return "it holds the env through something else"
    scripted = _ScriptedEnv(env)
    try:
        _Trial(wrapper, env, scripted).run()
    except _DifferenceError as error:
        scripted.findings.append(str(error))
    except Exception as error:
        scripted.findings.append(f"called as that one is, it raises {type(error).__name__}: {error}")
    return next(iter(scripted.findings), None)


class _Sealed:
    """A wrapper that looks inside may act on what is too rare for a trial to show, such as a goal."""

    __slots__ = ("_name", "findings")

    def __init__(self, name: str, findings: list[str]) -> None:
        self._name, self.findings = name, findings

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("__"):
            self.findings.append(f"it uses {self._name}.{name}")
        raise AttributeError(name)


class _ScriptedEnv(_Sealed):
    __slots__ = ("agents", "calls", "result", "state", *_OPEN_TO_WRAPPERS)

    def __init__(self, env: Any) -> None:
        super().__init__("rlgym_env", [])
        self.agents: list[Hashable] = list(getattr(env, "agents", ())) or ["blue-0", "orange-0"]
        self.state = _Sealed("rlgym_env.state", self.findings)
        self.calls: list[Any] = []
        self.result: list[dict[Hashable, Any]] = []
        for name in _OPEN_TO_WRAPPERS:
            with suppress(AttributeError, NotImplementedError):
                setattr(self, name, getattr(env, name))

    def reset(self) -> Any:
        self.calls.append(None)
        return self.result[0]

    def step(self, actions: Any) -> Any:
        self.calls.append(actions)
        return tuple(self.result)


class _Trial:
    """A copy of a wrapper around a scripted env. Its methods raise `_DifferenceError`."""

    def __init__(self, wrapper: Any, env: Any, scripted: _ScriptedEnv) -> None:
        self._env, self._wrapper = scripted, object.__new__(type(wrapper))
        for name, value in vars(wrapper).items():
            copied = copy.copy(value) if isinstance(value, dict | list | np.ndarray) else value
            vars(self._wrapper)[name] = scripted if value is env else copied
        draws, n_agents = np.random.default_rng(0), len(scripted.agents)
        shape = getattr(getattr(wrapper, "observation_space", None), "shape", None) or (8,)
        self._observations = _of_every_size(draws, (4, n_agents, *shape))
        self._rewards = _of_every_size(draws, (_STEPS, n_agents))
        self._rewards[1::4] = 0
        self._actions = _actions_for(wrapper, env, scripted.agents, draws)

    def run(self) -> None:
        nobody, first, everyone = (np.arange(len(self._env.agents)) < count for count in (0, 1, len(self._env.agents)))
        self._reset()
        self._step(0, nobody, nobody)
        memory = self._memory()
        for ends in itertools.product((nobody, first, first[::-1], everyone), repeat=2):
            self._step(1, *ends)
            self._reset()
        for step in reversed(range(_STEPS)):
            self._step(step, nobody, nobody)
        # The last step is the same as the first. A count or a generator may act later than any trial lasts.
        for name, value in self._memory().items():
            _require(value == memory.get(name), f"it changes {name} as it is stepped")

    def _reset(self) -> None:
        self._script(self._observations[0])
        result = self._wrapper.reset()
        _require(self._env.calls == [None], "its reset is not one reset of the env")
        observations = result[0] if isinstance(result, tuple) else result  # Gymnasium's form has an info too.
        _require(np.array_equal(observations, self._observations[0]), "its reset gives other observations")

    def _step(self, step: int, terminated: Any, truncated: Any) -> None:
        seen, paid, actions = self._observations[step % 4], self._rewards[step], self._actions[step]
        self._script(seen, paid.tolist(), terminated.tolist(), truncated.tolist())
        observations, rewards, *ends, _ = self._wrapper.step(actions.copy())
        calls = self._env.calls
        _require(len(calls) == 1 and calls[0] is not None, "its step is not one step of the env")
        passed = [np.ravel(calls[0].get(agent)) for agent in self._env.agents]
        _require(all(map(np.array_equal, passed, actions)), "it changes the actions")
        _require(np.array_equal(observations, seen), "it changes the observations")
        _require(np.array_equal(rewards, paid), "it changes the rewards")
        # rlgym-ppo also takes Gym's older form, with one flag for both.
        expected = [terminated.any(), truncated.any()] if len(ends) > 1 else [(terminated | truncated).any()]
        _require(ends == expected, "it changes when an episode ends")

    def _script(self, observations: Any, *others: list[Any]) -> None:
        self._env.calls = []
        self._env.result = [
            dict(zip(self._env.agents, values, strict=True)) for values in (observations.copy(), *others)
        ]

    def _memory(self) -> dict[str, bytes]:
        values = {f"self.{name}": value for name, value in vars(self._wrapper).items() if value is not self._env}
        values |= {"the state of random": random.getstate(), "the state of np.random": np.random.get_state(False)}
        memory = {}
        for name, value in values.items():
            with suppress(Exception):  # such as an open file
                memory[name] = b"" if callable(value) else pickle.dumps(value)
        return memory


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise _DifferenceError(otherwise)


def _of_every_size(draws: np.random.Generator, shape: tuple[int, ...]) -> Any:
    """So that clipping and rounding show. They fit float32, which observations and rewards become anyway."""
    return (draws.normal(size=shape) * 10 ** draws.uniform(-4, 6, shape)).astype(np.float32).astype(float)


def _actions_for(wrapper: Any, env: Any, agents: list[Hashable], draws: np.random.Generator) -> Any:
    """(steps, agents, numbers), in floats as rlgym-ppo gives them."""
    try:
        declared = env.action_space(agents[0])
    except NotImplementedError:
        declared = None
    kind, size = declared if isinstance(declared, tuple) else ("", getattr(declared, "n", declared))
    if not isinstance(size, int | np.integer):
        size = 3
    elif (n_actions := getattr(getattr(wrapper, "action_space", None), "n", size)) != size:
        raise _DifferenceError(f"it has {n_actions} actions, and the env has {size}")
    if kind in ("real", "continuous", "box") and not getattr(wrapper, "is_discrete", False):
        return draws.uniform(-1, 1, (_STEPS, len(agents), size)).astype(np.float32)
    return (np.add.outer(np.arange(_STEPS), np.arange(len(agents)) * 7)[..., None] % max(size, 1)).astype(np.float32)
