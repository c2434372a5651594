"""Reads a model's zip file and VecNormalize's pickle, as any release of SB3 wrote them. Only code needs trust."""

import base64
import io
import json
import re
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from rlgym_sb3.agents.policy.spec import PolicySpec, require_finite
from rlgym_sb3.agents.policy.weight_average import playing_weights
from rlgym_sb3.agents.storage.rl_zoo_run import RlZooRun
from rlgym_sb3.agents.storage.safe_pickle import attributes_of, read_pickle
from rlgym_sb3.agents.storage.sb3_history import present_design, present_kwargs, present_parameters
from rlgym_sb3.backends.buffers import Array, arrays_of
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.expressions import read_expression

# rl-zoo's name, that of SB3's manual and of the Hub, and the statistics alone, as rl-zoo first saved them.
_NORMALIZER_FILES = ("vecnormalize.pkl", "vec_normalize.pkl", "obs_rms.pkl")


@dataclass(frozen=True)
class SavedNormalizer:
    """The attributes of a VecNormalize that give its model's inputs and values their meaning."""

    obs_rms: RunningMeanStd | dict[str, RunningMeanStd]
    ret_rms: RunningMeanStd
    norm_obs: bool = True
    clip_obs: float = 10.0
    epsilon: float = 1e-8

    @classmethod
    def read(cls, file: Path, arguments: Mapping[str, Any]) -> "SavedNormalizer":
        """:param arguments: VecNormalize's, for a file that has only the statistics."""
        if file.name == "obs_rms.pkl":
            returns = file.with_name("ret_rms.pkl")
            given = {key: arguments[key] for key in ("norm_obs", "clip_obs", "epsilon") if key in arguments}
            return cls(_moments_in(file), _moments_in(returns) if returns.is_file() else RunningMeanStd(), **given)

        def pick(normalizer: Any) -> list[Any]:
            return [attributes_of(normalizer).get(field.name) for field in fields(cls)]

        with file.open("rb") as stream:
            saved = cls(*read_pickle(stream, str(file), pick))
        if not isinstance(saved.ret_rms, RunningMeanStd):
            raise UsageError(f"{file} holds no VecNormalize")
        return saved

    @property
    def norm_obs_keys(self) -> list[str] | None:
        return list(self.obs_rms) if isinstance(self.obs_rms, dict) else None

    def around(self, env: VecEnv, model: Path) -> VecNormalize:
        by_key = self.obs_rms if isinstance(self.obs_rms, dict) else {"": self.obs_rms}
        shapes = {key: np.shape(moments.mean) for key, moments in by_key.items()}
        if not has_shapes(env.observation_space, shapes):
            raise UsageError(
                f"{model} was trained behind a VecNormalize for observations of shape "
                f"{', '.join(map(str, shapes.values()))}, but the env has {env.observation_space}. Pass the VecEnv "
                "that it was trained on, in its wrappers, with VecNormalize.load in its place among them."
            )
        arguments: dict[str, Any] = {name: getattr(self, name) for name in ("clip_obs", "epsilon", "norm_obs_keys")}
        normalizer = VecNormalize(env, training=False, **arguments)
        normalizer.obs_rms = self.obs_rms  # type: ignore[assignment]
        return normalizer


class SavedModel:
    """It reads only the attributes that a policy needs, and so no schedule, noise, optimiser class or logger."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.run = RlZooRun.holding(file)
        try:
            with zipfile.ZipFile(file) as archive:
                self.stored: dict[str, Any] = json.loads(archive.read("data"))
            self.steps = int(self.stored["num_timesteps"])
            self.design = present_design(self._design(), weights := weights_in(file))
            self.network: BasePolicy = self.design.build(weights)
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(
                f"{file} is not a model that SB3 can load: {type(error).__name__}: {error!s:.500}"
            ) from error
        require_finite(self.network.state_dict(), f"the training of {file} has diverged")

    def normalizer(self) -> SavedNormalizer | None:
        """The VecNormalize that it was trained behind, from where CheckpointCallback or rl-zoo saves that."""
        arguments = _normalize_of(self.run) if self.run else None
        if arguments is None and self.stored.get("_last_original_obs") is None:
            return None
        folder, name = self.file.parent, re.sub(r"(_\d+_steps)?\.zip$", r"_vecnormalize\1.pkl", self.file.name)
        run = self.run or RlZooRun.at(folder)
        folders = [folder / self.file.stem, *([run.settings_folder] if run else []), folder]
        places = [folder / name, *(each / usual for each in folders for usual in _NORMALIZER_FILES)]
        if file := next(filter(Path.is_file, places), None):
            return SavedNormalizer.read(file, arguments or {})
        if self._seems_normalised() if arguments is None else arguments.get("norm_obs", True):
            raise UsageError(
                f"{self.file} was trained behind VecNormalize, whose file is missing. Put that beside it as {name}. "
                "If it normalised only rewards, the file of any VecNormalize with norm_obs=False serves."
            )
        return None

    def _seems_normalised(self) -> bool:
        """By its last observation. Many bots normalise only their rewards, and never save that VecNormalize."""
        seen = self._attribute("_last_obs")
        if "buffer_size" in self.stored:
            # An off-policy model keeps an original observation even without a VecNormalize: that of the step before.
            return _is_normalised(seen, self._attribute("_last_original_obs"), self.design.observation_space)
        return seen is None or not all(map(_is_raw, arrays_of(seen)))

    def _design(self) -> PolicySpec:
        def pick(kwargs: Any) -> Any:
            # Any other mapping, such as an OrderedDict, is still a stand-in when it is picked from.
            return present_kwargs(PolicySpec.without_optimizer(kwargs)) if isinstance(kwargs, dict) else kwargs

        attributes = {name: self._attribute(name) for name in ("policy_class", "observation_space", "action_space")}
        kwargs = self._attribute("policy_kwargs", pick)
        return PolicySpec.of({**attributes, "policy_kwargs": kwargs, "use_sde": self._attribute("use_sde")})

    def _attribute(self, name: str, pick: Callable[[Any], Any] = lambda whole: whole) -> Any:
        stored = self.stored.get(name)
        if isinstance(stored, dict) and ":serialized:" in stored:
            return read_pickle(io.BytesIO(base64.b64decode(stored[":serialized:"])), f"the {name} of {self.file}", pick)
        return pick(stored)


def tensors_in(file: Path, device: torch.device | str = "cpu") -> tuple[dict[str, Any], dict[str, Any]]:
    """The state of the policy and of the optimisers, and any other variables.

    SB3 has torch load them with `weights_only`, which runs no code.
    """
    _, parameters, variables = load_from_zip_file(file, load_data=False, device=device)
    return present_parameters(parameters), variables or {}


def weights_in(file: Path) -> Any:
    """Those that play."""
    return weights_among(tensors_in(file)[0])


def weights_among(parameters: Mapping[str, Any]) -> Any:
    return playing_weights(parameters["policy"], parameters.get("policy.optimizer", {}).get("state", {}).values())


def sees_alike(first: spaces.Space[Any], second: spaces.Space[Any]) -> bool:
    """Whether a policy for one observation space serves the other. Bounds change between an env's releases."""
    return _shapes_in(first) == _shapes_in(second)


def has_shapes(space: spaces.Space[Any], shapes: Mapping[str, tuple[int, ...]]) -> bool:
    """:param shapes: Of some of its parts. The key of a space that is no dict is empty."""
    return shapes.items() <= _shapes_in(space).items()


def _shapes_in(space: spaces.Space[Any]) -> dict[str, Any]:
    """A part that is no Box stands for itself."""
    parts = space.spaces if isinstance(space, spaces.Dict) else {"": space}
    return {key: part.shape if isinstance(part, spaces.Box) else part for key, part in parts.items()}


def _normalize_of(run: RlZooRun) -> dict[str, Any] | None:
    """VecNormalize's arguments, if the run had one."""
    if not (written := run.setting("normalize")):
        return None
    try:
        arguments = read_expression(written) if isinstance(written, str) else written
    except ValueError as error:
        raise UsageError(str(error), place=str(run.settings_folder), key="normalize") from None
    return arguments if isinstance(arguments, dict) else {}


def _moments_in(file: Path) -> RunningMeanStd:
    """Whichever package's RunningMeanStd it holds."""
    moments = RunningMeanStd()
    with file.open("rb") as stream:
        moments.mean, moments.var, moments.count = read_pickle(
            stream, str(file), lambda saved: [attributes_of(saved)[name] for name in ("mean", "var", "count")]
        )
    return moments


def _is_raw(seen: Array) -> bool:
    """Normalising gives floats, and leaves no flag at exactly 1 unless that is where it clips."""
    return bool(seen.dtype.kind != "f" or ((seen == 1).sum() > 2 and abs(seen).max() > 1))


def _is_normalised(seen: Array | Mapping[str, Array] | None, original: Any, space: spaces.Space[Any]) -> bool:
    """Whether `seen` cannot have come straight from the env that gave `original`."""
    if isinstance(seen, Mapping) and isinstance(space, spaces.Dict):
        return any(_is_normalised(seen[key], original[key], part) for key, part in space.items())
    if not isinstance(seen, np.ndarray) or not isinstance(space, spaces.Box):
        return False
    if seen.shape != original.shape:
        return True
    is_within = [((space.low <= array) & (array <= space.high)).all() for array in (original, seen)]
    has_lost_its_flags = (original == 1).sum() > 2 and not (seen == 1).any()
    return bool((is_within[0] and not is_within[1]) or (has_lost_its_flags and seen.dtype.kind == "f"))
