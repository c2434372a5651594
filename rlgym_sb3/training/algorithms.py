"""The algorithms that `train` knows, and how settings become a model.

The checks refuse, with the remedy, what SB3 would fail on later or less clearly.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from rlgym_sb3.agents.policy.layers import EXPANSION
from rlgym_sb3.algorithms.ppo.algorithm import PPO, MaskablePPO
from rlgym_sb3.algorithms.q_learning.algorithm import DQN, QRDQN
from rlgym_sb3.backends.base import available_memory
from rlgym_sb3.common.devices import torch_device
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.training.config import algorithm_settings as schemas
from rlgym_sb3.training.config.algorithm_settings import AlgorithmSettings, OffPolicySettings, OnPolicySettings
from rlgym_sb3.training.config.combinations import check_combinations
from rlgym_sb3.training.config.references import resolve, with_classes
from rlgym_sb3.training.config.settings import ALTERNATIVES, RunSettings

_ANY = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_NOISES = {"normal": NormalActionNoise, "ornstein-uhlenbeck": OrnsteinUhlenbeckActionNoise}
# sb3-contrib normalises the advantage of a last batch of one sample too, which makes every weight NaN.
_NORMALISE_ANY_BATCH = (schemas.RecurrentPPOSettings, schemas.MaskablePPOSettings)
Space = spaces.Space[Any]

# Of SB3's NatureCNN.
_LEAST_IMAGE_SIDE = 36
# A float32 weight, its gradient and Adam's two moments.
_BYTES_A_WEIGHT = 16
# The action, the reward, the value and the like.
_OTHER_BYTES_A_STEP = 28


class Algorithm(NamedTuple):
    schema: type[AlgorithmSettings]
    actions: tuple[type, ...]
    subclass: type[BaseAlgorithm] | None = None
    """What is built in place of SB3's own class."""

    def check(self, env: VecEnv, settings: AlgorithmSettings, rows: int) -> None:
        """:param rows: Those that an env like this one will have under these settings."""
        is_masked = _is_masked(settings, env)
        _check_spaces(self.schema.STOCK, self.actions, env, is_masked)
        check_combinations(settings, env.observation_space, env.action_space, is_masked)
        _check_rollout(settings, _sizes(settings, rows)["n_steps"] * rows)
        policy = settings.policy or _suitable_policy(self.schema.STOCK, env.observation_space)
        if policy in self.schema.STOCK.policy_aliases:
            _check_policy(policy, env.observation_space)
            _check_memory(_arguments(settings, env, rows), policy, env, rows)

    def build(
        self, env: VecEnv, stages: Sequence[AlgorithmSettings], hyperparams: Mapping[str, Any], seed: int
    ) -> BaseAlgorithm:
        """An untrained model.

        :param stages: The present settings, and then those of the stages to come.
        :param hyperparams: The present value of each setting that can follow a schedule.
        """
        settings = stages[0]
        model_class = MaskablePPO if _is_masked(settings, env) else self.subclass or self.schema.STOCK
        policy = settings.policy or _suitable_policy(model_class, env.observation_space)
        arguments = _arguments(settings, env, env.num_envs) | dict(hyperparams)
        if isinstance(settings, OffPolicySettings):
            # SB3 chooses the kind of replay buffer by this, and the kind for n-step returns serves any n.
            arguments["n_steps"] = max(_sizes(stage, env.num_envs)["n_steps"] for stage in stages)
        arguments["policy"] = policy if policy in model_class.policy_aliases else resolve(policy)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "You are trying to run .* on the GPU")  # true only of few rows
                if _evens_batches(settings):
                    warnings.filterwarnings("ignore", "You have specified a mini-batch size")
                model = model_class(env=env, seed=seed, device=torch_device(settings.device), **arguments)
        except (AssertionError, TypeError, ValueError) as error:  # how SB3 refuses its arguments
            raise UsageError(f"{model_class.__name__} cannot train this env with these settings: {error}") from error
        model._stats_window_size = settings.stats_window_size or max(100, env.num_envs)  # DDPG has no argument for it.
        resize(model, settings)
        return model


ALGORITHMS = {
    "ppo": Algorithm(schemas.PPOSettings, _ANY, PPO),
    "a2c": Algorithm(schemas.A2CSettings, _ANY),
    "dqn": Algorithm(schemas.DQNSettings, (spaces.Discrete,), DQN),
    "ddpg": Algorithm(schemas.DDPGSettings, (spaces.Box,)),
    "td3": Algorithm(schemas.TD3Settings, (spaces.Box,)),
    "sac": Algorithm(schemas.SACSettings, (spaces.Box,)),
    "ppo_mask": Algorithm(schemas.MaskablePPOSettings, _ANY[1:], MaskablePPO),
    "ppo_lstm": Algorithm(schemas.RecurrentPPOSettings, _ANY),
    "qrdqn": Algorithm(schemas.QRDQNSettings, (spaces.Discrete,), QRDQN),
    "tqc": Algorithm(schemas.TQCSettings, (spaces.Box,)),
    "trpo": Algorithm(schemas.TRPOSettings, _ANY),
    "crossq": Algorithm(schemas.CrossQSettings, (spaces.Box,)),
}


def find_algorithm(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise UsageError(unknown_name("algorithm", name, ALGORITHMS))
    return ALGORITHMS[name]


def resize(model: Any, settings: AlgorithmSettings) -> None:
    """Between two rollouts, give a model the rollout and batch sizes of `settings`. The env's episodes go on."""
    n_steps_before = model.n_steps
    vars(model).update(_sizes(settings, model.n_envs))
    if model.n_steps == n_steps_before:
        return
    if not isinstance(settings, OffPolicySettings):
        model.rollout_buffer = _new_rollout_buffer(model)
    elif settings.replay_buffer_class is None:  # Here, n_steps is the length of a return.
        model.replay_buffer.n_steps = model.n_steps
        if "n_steps" in model.replay_buffer_kwargs:
            model.replay_buffer_kwargs["n_steps"] = model.n_steps


def _new_rollout_buffer(model: Any) -> Any:
    old, arguments = model.rollout_buffer, dict(model.rollout_buffer_kwargs)
    if isinstance(model, RecurrentPPO):
        arguments["hidden_state_shape"] = (model.n_steps, *old.hidden_state_shape[1:])
    arguments |= {name: getattr(model, name) for name in ("device", "gamma", "gae_lambda", "n_envs")}
    return type(old)(model.n_steps, model.observation_space, model.action_space, **arguments)


def _is_masked(settings: AlgorithmSettings, env: VecEnv) -> bool:
    """Continuous actions have nothing to rule out, so `use_masking` does not keep an entry from serving them."""
    is_asked = getattr(settings, "use_masking", False) and not isinstance(env.action_space, spaces.Box)
    return is_asked or isinstance(settings, schemas.MaskablePPOSettings)


def _arguments(settings: AlgorithmSettings, env: VecEnv, rows: int) -> dict[str, Any]:
    not_sb3s = {*RunSettings.model_fields, *ALTERNATIVES, "noise_type", "noise_std", "use_masking"} - {"policy_kwargs"}
    if _is_masked(settings, env):
        not_sb3s |= {"use_sde", "sde_sample_freq"}
    arguments = with_classes(settings.model_dump(exclude=not_sb3s)) | _sizes(settings, rows)
    if isinstance(settings, OffPolicySettings):
        arguments["gradient_steps"] = 1  # set before each rollout
        if isinstance(settings.train_freq, list):
            if rows > 1:
                raise UsageError(f"train_freq in episodes needs one row, and there are {rows}: give steps")
            arguments["train_freq"] = tuple(settings.train_freq)
    if isinstance(settings, schemas.ContinuousSettings) and settings.noise_type:
        mean = np.zeros(env.action_space.shape or ())
        arguments["action_noise"] = _NOISES[settings.noise_type](mean, mean + settings.noise_std)
    return arguments


def _sizes(settings: AlgorithmSettings, rows: int) -> dict[str, int]:
    """SB3's `n_steps`, and its `batch_size` where the algorithm has one."""
    sizes = {key: getattr(settings, key) for key in ("n_steps", "batch_size") if hasattr(settings, key)}
    if isinstance(settings, OnPolicySettings):
        if settings.rollout_steps:
            sizes["n_steps"] = math.ceil(settings.rollout_steps / rows)
        steps = sizes["n_steps"] * rows
        if "batch_size" in sizes and _evens_batches(settings):
            sizes["batch_size"] = math.ceil(steps / max(1, round(steps / sizes["batch_size"])))
        if isinstance(settings, _NORMALISE_ANY_BATCH) and settings.normalize_advantage:
            while steps > 1 and steps % sizes["batch_size"] == 1:
                sizes["batch_size"] += 1
    return sizes


def _evens_batches(settings: AlgorithmSettings) -> bool:
    """Where the user has not counted the rows, a rollout may leave a last batch of a few, whose update is noise."""
    return bool(getattr(settings, "rollout_steps", None) or settings.opponents)


def _suitable_policy(model_class: type[BaseAlgorithm], observations: spaces.Space[Any]) -> str:
    kind = "MultiInput" if isinstance(observations, spaces.Dict) else "Mlp"
    if is_image_space(observations) and _is_large_enough_for_a_cnn(observations):
        kind = "Cnn"
    aliases = model_class.policy_aliases
    return next((alias for alias in aliases if alias.startswith(kind)), next(iter(aliases)))


def _check_spaces(model_class: type[BaseAlgorithm], kinds: tuple[type, ...], env: VecEnv, is_masked: bool) -> None:
    actions = env.action_space
    if not isinstance(actions, kinds):
        parser = "continuous" if spaces.Box in kinds else "lookup"
        raise UsageError(
            f"{model_class.__name__} needs {' or '.join(kind.__name__ for kind in kinds)} actions, and this env has "
            f"{actions}. For a task, add env_kwargs: {{action: {parser}}}, or --env-kwargs action:{parser}."
        )
    if isinstance(actions, spaces.Box) and not actions.is_bounded():
        raise UsageError(
            f"SB3 needs bounded actions, and this env has {actions}. "
            "Give the action parser's get_action_space finite bounds, such as Box(-1, 1)."
        )
    for space in (actions, *_parts(env.observation_space)):
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and (
            np.any(space.start) or np.ndim(space.start) > 1
        ):
            raise UsageError(f"SB3 needs discrete spaces to be flat and to start at 0, and this env has {space}.")
    if is_masked and not env.has_attr("action_masks"):
        raise UsageError(
            "ppo_mask and use_masking need action masks, and this env has none. For an RLGym env with "
            "LookupTableAction, add action_masks: rlgym_sb3.twins.actions:lookup_masks."
        )


def _check_policy(policy: str, observations: Space) -> None:
    remedy = "Leave policy out, and one that suits is chosen."
    if isinstance(observations, spaces.Dict) != policy.startswith("MultiInput"):
        raise UsageError(f"policy: {policy} does not suit the observations {observations}. {remedy}")
    if policy.startswith("Cnn") and not is_image_space(observations):
        raise UsageError(f"policy: {policy} needs uint8 images and no norm_obs, not {observations}. {remedy}")
    for part in _parts(observations):
        if not policy.startswith("Mlp") and is_image_space(part) and not _is_large_enough_for_a_cnn(part):
            raise UsageError(
                f"policy: {policy} needs images of at least {_LEAST_IMAGE_SIDE} pixels a side, not {part}. "
                "Return smaller ones as floats."
            )


def _check_rollout(settings: AlgorithmSettings, steps: int) -> None:
    """One advantage has no deviation. Only some of SB3's algorithms check this, and none does for a later stage."""
    least = getattr(settings, "sub_sampling_factor", 1)
    if steps <= least and isinstance(settings, OnPolicySettings) and settings.normalize_advantage:
        bound = "1" if least == 1 else "sub_sampling_factor"
        raise UsageError(
            f"with normalize_advantage, the steps of a rollout must be greater than {bound}, in all stages. "
            "Raise n_steps or rollout_steps."
        )


def _is_large_enough_for_a_cnn(images: Space) -> bool:
    """SB3 takes the shortest side for the channels."""
    return sorted(images.shape or ())[1] >= _LEAST_IMAGE_SIDE


def _check_memory(arguments: Mapping[str, Any], policy: str, env: VecEnv, rows: int) -> None:
    parts, layers = _parts(env.observation_space), arguments["policy_kwargs"].get("net_arch", [])
    networks = list(layers.values()) if isinstance(layers, dict) else [layers, layers]
    if arguments["policy_kwargs"].get("residual"):
        networks = [[size for width in widths for size in (width, EXPANSION * width, width)] for widths in networks]
    observation = sum(math.prod(part.shape or ()) * np.dtype(part.dtype).itemsize for part in parts)
    inputs = sum(int(spaces.flatdim(part)) for part in parts if policy.startswith("Mlp") or not is_image_space(part))
    steps = arguments.get("buffer_size") or arguments["n_steps"] * rows
    # A replay buffer holds each next observation too, and a rollout's are copied before an update.
    copies = 1 if arguments.get("optimize_memory_usage") else 2
    # Several rollouts are kept apart, and joined.
    copies *= arguments.get("n_rollouts", 1)
    weights = sum((before + 1) * after for widths in networks for before, after in pairwise([inputs, *widths]))
    batch = arguments.get("batch_size", steps)
    batch = batch if "buffer_size" in arguments else min(steps, batch, arguments.get("micro_batch_size") or batch)
    buffer = "buffer_size" if "buffer_size" in arguments else "rollout_steps, or n_steps or n_envs"
    buffer = f"n_rollouts, {buffer}" if arguments.get("n_rollouts", 1) > 1 else buffer
    needs = {
        buffer: steps * (copies * observation + _OTHER_BYTES_A_STEP),
        "net_arch": _BYTES_A_WEIGHT * weights,
        "batch_size or net_arch": batch * sum(map(sum, networks)) * np.float32().itemsize,
    }
    needed, available = sum(needs.values()), available_memory()
    if needed > available:
        raise UsageError(
            f"These settings need at least {min(needed, 10**21) / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is available. Lower {max(needs, key=needs.__getitem__)}."
        )


def _parts(space: Space) -> list[Space]:
    return list(space.values()) if isinstance(space, spaces.Dict) else [space]
