"""Reads a model's zip file and VecNormalize's pickle, as SB3 wrote them. Only code in them needs trust."""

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
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.save_util import load_from_zip_file

from rlgym_sb3.agents.policy.spec import PolicySpec, require_finite
from rlgym_sb3.agents.storage.safe_pickle import attributes_of, read_pickle
from rlgym_sb3.backends.buffers import Array
from rlgym_sb3.common.errors import UsageError


@dataclass(frozen=True)
class SavedNormalizer:
    """The attributes of a VecNormalize that give its model's inputs and values their meaning."""

    norm_obs: bool
    norm_obs_keys: list[str] | None
    clip_obs: float
    epsilon: float
    obs_rms: RunningMeanStd | dict[str, RunningMeanStd]
    ret_rms: RunningMeanStd

    @classmethod
    def read(cls, file: Path) -> "SavedNormalizer":
        def pick(normalizer: Any) -> list[Any]:
            return [attributes_of(normalizer).get(field.name) for field in fields(cls)]

        with file.open("rb") as stream:
            saved = cls(*read_pickle(stream, str(file), pick))
        if not isinstance(saved.ret_rms, RunningMeanStd):
            raise UsageError(f"{file} holds no VecNormalize")
        return saved


class SavedModel:
    """It reads only the attributes that a policy needs, and so no schedule, noise, optimiser class or logger."""

    def __init__(self, file: Path) -> None:
        self.file = file
        try:
            with zipfile.ZipFile(file) as archive:
                self._stored: dict[str, Any] = json.loads(archive.read("data"))
            self.steps = int(self._stored["num_timesteps"])
            self.design = self._design()
            self.network: BasePolicy = self.design.build(weights_in(file))
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(
                f"{file} is not a model that SB3 can load: {type(error).__name__}: {error!s:.500}"
            ) from error
        require_finite(self.network.state_dict(), f"the training of {file} has diverged")

    def normalizer(self) -> SavedNormalizer | None:
        """The VecNormalize that it was trained behind, from where CheckpointCallback or rl-zoo saves that."""
        if self._stored.get("_last_original_obs") is None:
            return None
        folder, name = self.file.parent, re.sub(r"(_\d+_steps)?\.zip$", r"_vecnormalize\1.pkl", self.file.name)
        of_runs = [settings.with_name("vecnormalize.pkl") for settings in folder.glob("*/config.yml")]
        places = [folder / name, folder / self.file.stem / "vecnormalize.pkl", folder / "vecnormalize.pkl"]
        if file := next(filter(Path.is_file, places + (of_runs if len(of_runs) == 1 else [])), None):
            return SavedNormalizer.read(file)
        # An off-policy model keeps an original observation even without a VecNormalize: the one of the step before.
        if "buffer_size" not in self._stored or _is_normalised(
            self._attribute("_last_obs"), self._attribute("_last_original_obs"), self.design.observation_space
        ):
            raise UsageError(
                f"{self.file} was trained behind VecNormalize, whose file is missing. Put that beside it as {name}. "
                "If it normalised only rewards, the file of any VecNormalize with norm_obs=False serves."
            )
        return None

    def _design(self) -> PolicySpec:
        attributes = {name: self._attribute(name) for name in ("policy_class", "observation_space", "action_space")}
        # Any other mapping, such as an OrderedDict, is still a stand-in when it is picked from.
        kwargs = self._attribute(
            "policy_kwargs", lambda kwargs: PolicySpec.without_optimizer(kwargs) if isinstance(kwargs, dict) else kwargs
        )
        return PolicySpec.of({**attributes, "policy_kwargs": kwargs, "use_sde": self._attribute("use_sde")})

    def _attribute(self, name: str, pick: Callable[[Any], Any] = lambda whole: whole) -> Any:
        stored = self._stored.get(name)
        if isinstance(stored, dict) and ":serialized:" in stored:
            return read_pickle(io.BytesIO(base64.b64decode(stored[":serialized:"])), f"the {name} of {self.file}", pick)
        return pick(stored)


def weights_in(file: Path) -> Any:
    """The policy's. SB3 has torch load tensors with `weights_only`, which runs no code."""
    return load_from_zip_file(file, load_data=False, device="cpu")[1]["policy"]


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
