"""Each algorithm's own settings. Those without a description are its arguments in SB3, with the same defaults."""

import inspect
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, PlainValidator, model_validator
from sb3_contrib import QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm

from rlgym_sb3.agents.policy.networks import NetworkOptions
from rlgym_sb3.algorithms.ppo.precision import Precision
from rlgym_sb3.backends.groups import MAX_GROUPS
from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.common.temperature import Temperature
from rlgym_sb3.common.validation import Whole
from rlgym_sb3.training.config.references import resolve
from rlgym_sb3.training.config.schedules import (
    Constant,
    Schedule,
    ScheduledFraction,
    ScheduledNumber,
    ScheduledOrNone,
    ScheduledPositive,
    ScheduledReal,
    ScheduleField,
)
from rlgym_sb3.training.config.settings import RunSettings
from rlgym_sb3.training.config.values import (
    Arguments,
    Count,
    Finite,
    Fraction,
    Number,
    Positive,
    Settings,
    Steps,
    check,
    unpack,
)

_USUAL_NOISE = 0.1
_FAST_PPO = "the algorithm ppo or ppo_mask"
_Layers = Annotated[list[Count], Field(max_length=100)]
_KEYS_OF_KIND: list[tuple[Any, str]] = [
    (bool, "ortho_init use_sde full_std use_expln squash_output share_features_extractor normalize_images"),
    (bool, "shared_lstm enable_critic_lstm batch_norm"),
    (Count, "n_critics n_quantiles lstm_hidden_size n_lstm_layers"),
    (Steps, "renorm_warmup_steps"),
    (Finite, "log_std_init clip_mean"),
    (Fraction, "batch_norm_momentum"),
    (Positive, "batch_norm_eps"),
    (str, "activation_fn features_extractor_class optimizer_class"),
    (Arguments, "features_extractor_kwargs optimizer_kwargs lstm_kwargs"),
    (_Layers, "net_arch"),
]
_KINDS = {key: kind for kind, keys in _KEYS_OF_KIND for key in keys.split()}


def _read_train_freq(value: Any) -> int | list[Any]:
    match value:
        case [count, "step"]:
            return int(check(Count, count))
        case [count, "episode"]:
            return [check(Count, count), "episode"]
    return int(check(Count, value))


def _read_temperature(value: Any) -> float | str:
    if isinstance(value, str) and value.startswith("auto"):
        return value if value == "auto" else f"auto_{check(Positive, value.removeprefix('auto_'))}"
    return float(check(Number, value))


class AlgorithmSettings(RunSettings):
    STOCK: ClassVar[type[BaseAlgorithm]]

    @model_validator(mode="before")
    @classmethod
    def _check_policy(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        aliases, name = cls.STOCK.policy_aliases, content.get("policy")
        # rl-zoo's own default for ppo_lstm is MlpPolicy.
        if isinstance(name, str) and (recurrent := name.replace("Policy", "LstmPolicy")) in aliases:
            content, name = {**content, "policy": recurrent}, recurrent
        is_custom = isinstance(name, str) and ("." in name or ":" in name)
        if isinstance(name, str) and not is_custom and name not in aliases:
            raise UsageError(unknown_name("policy", name, aliases), key="policy")
        if content.get("policy_kwargs") is None:
            return content
        known = None if is_custom else list(inspect.signature(next(iter(aliases.values()))).parameters)[3:]
        if known is not None and issubclass(cls, FastPPOSettings):
            known += NetworkOptions.model_fields
        return {**content, "policy_kwargs": _checked_policy_kwargs(content["policy_kwargs"], known)}


class _Exploring(Settings):
    use_sde: bool = False
    sde_sample_freq: Annotated[Whole, Field(ge=-1)] = -1


class OnPolicySettings(AlgorithmSettings):
    learning_rate: ScheduledNumber = Constant(3e-4)
    n_steps: Count = 2048
    rollout_steps: Count | None = None
    """In place of `n_steps`: a rollout's steps over all rows, however many there are."""
    gae_lambda: ScheduledFraction = Constant(0.95)
    normalize_advantage: bool = True


class _CustomBuffer(Settings):
    rollout_buffer_class: str | None = None
    rollout_buffer_kwargs: Arguments = Field(default={})


class _ClippedSettings(OnPolicySettings):
    batch_size: Annotated[Count, Field(ge=2)] = 64
    n_epochs: Count = 10
    clip_range: ScheduledPositive = Constant(0.2)
    clip_range_vf: ScheduledOrNone = None
    ent_coef: ScheduledReal = Constant(0.0)
    vf_coef: ScheduledNumber = Constant(0.5)
    max_grad_norm: ScheduledPositive = Constant(0.5)
    target_kl: ScheduledOrNone = None


class FastPPOSettings(_CustomBuffer, _ClippedSettings):
    critic_learning_rate: ScheduledOrNone = None
    """A separate learning rate for the critic. `learning_rate` is then the actor's."""
    critic_max_grad_norm: ScheduledOrNone = None
    """A separate limit on the critic's gradient. `max_grad_norm` then limits the rest of the gradient."""
    n_rollouts: Count = 1
    """Each update trains on this many of the latest rollouts."""
    micro_batch_size: Count | None = None
    """The most samples in memory at once. A larger batch's gradient is accumulated."""
    n_groups: Annotated[Count, Field(le=MAX_GROUPS)] | None = None
    """Groups of matches that take turns in the physics and the policy. By default 2, wherever that is faster."""
    precision: Precision = "auto"
    """The type that hidden layers compute in, where the hardware has it. `auto` is `tf32` on a GPU, or `float32`."""
    precondition: bool = False
    """Adam works along the principal axes of each weight matrix's gradients. It suits three times the learning rate."""
    advantage_filter: Annotated[Schedule, ScheduleField(Annotated[Number, Field(lt=1)])] = Constant(0.0)
    """The share of the samples that an update leaves out: those whose advantages are nearest to the mean."""
    teacher_coef: ScheduledNumber = Constant(0.0)
    """The weight in the loss of the divergence from the teacher that `--distill` names."""
    ema_steps: Steps = 0
    """The steps over which the weights are averaged, for the agent that plays. 0 plays the latest weights."""
    play_temperature: Temperature = 1.0
    """The temperature at which the run's agents sample their actions. Training itself always samples at 1."""


class PPOSettings(_Exploring, FastPPOSettings):
    STOCK = PPO

    use_masking: bool = False
    """Whether discrete actions obey the env's masks. The model is then a `MaskablePPO`, as that of `ppo_mask` is."""


class MaskablePPOSettings(FastPPOSettings):
    STOCK = MaskablePPO


class RecurrentPPOSettings(_Exploring, _ClippedSettings):
    STOCK = RecurrentPPO

    n_steps: Count = 128
    batch_size: Annotated[Count, Field(ge=2)] = 128


class A2CSettings(_Exploring, _CustomBuffer, OnPolicySettings):
    STOCK = A2C

    learning_rate: ScheduledNumber = Constant(7e-4)
    n_steps: Count = 5
    gae_lambda: ScheduledFraction = Constant(1.0)
    normalize_advantage: bool = False
    ent_coef: ScheduledReal = Constant(0.0)
    vf_coef: ScheduledNumber = Constant(0.5)
    max_grad_norm: ScheduledPositive = Constant(0.5)
    rms_prop_eps: Positive = 1e-5
    use_rms_prop: bool = True


class TRPOSettings(_Exploring, _CustomBuffer, OnPolicySettings):
    STOCK = TRPO

    learning_rate: ScheduledNumber = Constant(1e-3)
    batch_size: Annotated[Count, Field(ge=2)] = 128
    cg_max_steps: Count = 15
    cg_damping: Number = 0.1
    line_search_shrinking_factor: Fraction = 0.8
    line_search_max_iter: Count = 10
    n_critic_updates: Count = 10
    target_kl: ScheduledPositive = Constant(0.01)
    sub_sampling_factor: Count = 1


class OffPolicySettings(AlgorithmSettings):
    learning_rate: ScheduledNumber = Constant(1e-3)
    buffer_size: Count = 1_000_000
    learning_starts: Steps = 100
    batch_size: Count = 256
    train_freq: Annotated[Any, PlainValidator(_read_train_freq)] = 1
    gradient_steps: Annotated[Whole, Field(ge=-1)] | None = None
    """Updates after every `train_freq` steps of each row. By default one, or one for each row of matches."""
    update_ratio: Positive | None = None
    """In place of `gradient_steps`: updates for each step, however many rows there are."""
    n_steps: Count = 1
    replay_buffer_class: str | None = None
    replay_buffer_kwargs: Arguments = Field(default={})
    optimize_memory_usage: bool = False


class QLearningSettings(OffPolicySettings):
    batch_size: Count = 32
    train_freq: Annotated[Any, PlainValidator(_read_train_freq)] = 4
    tau: ScheduledFraction = Constant(1.0)
    target_update_interval: Count = 10_000
    exploration_fraction: Annotated[Fraction, Field(gt=0)] = 0.1
    exploration_steps: Count | None = None
    """In place of `exploration_fraction`: the steps over which exploration falls."""
    exploration_initial_eps: Fraction = 1.0
    exploration_final_eps: Fraction = 0.05
    max_grad_norm: ScheduledOrNone = None
    prioritized_replay: bool = False
    """Whether transitions are replayed in proportion to their error."""
    prioritized_replay_alpha: Fraction = 0.6
    """How much a transition's error counts in prioritised replay: 0 is uniform replay."""
    prioritized_replay_beta: Fraction = 0.4
    """How much of prioritised replay's bias is corrected at first. It rises to 1 over the run."""
    prioritized_replay_eps: Positive = 1e-6
    """Added to each error, so that every transition can be replayed."""


class DQNSettings(QLearningSettings):
    STOCK = DQN

    learning_rate: ScheduledNumber = Constant(1e-4)
    max_grad_norm: ScheduledPositive = Constant(10.0)


class QRDQNSettings(QLearningSettings):
    STOCK = QRDQN

    learning_rate: ScheduledNumber = Constant(5e-5)
    exploration_fraction: Annotated[Fraction, Field(gt=0)] = 0.005
    exploration_final_eps: Fraction = 0.01


class ContinuousSettings(OffPolicySettings):
    noise_type: Annotated[
        Literal["normal", "ornstein-uhlenbeck"] | None,
        BeforeValidator(lambda value: value.strip() if isinstance(value, str) else value),
    ] = None
    """The noise that is added to actions."""
    noise_std: Number = _USUAL_NOISE
    """The standard deviation of the noise that is added to actions."""

    @model_validator(mode="after")
    def _check_noise(self) -> "ContinuousSettings":
        if self.noise_type is None and self.noise_std != _USUAL_NOISE:
            raise ValueError("noise_std needs a noise_type, such as normal")
        return self


class DDPGSettings(ContinuousSettings):
    STOCK = DDPG

    tau: ScheduledFraction = Constant(0.005)


class TD3Settings(DDPGSettings):
    STOCK = TD3  # type: ignore[assignment]

    policy_delay: Count = 2
    target_policy_noise: Number = 0.2
    target_noise_clip: Number = 0.5


class _SoftSettings(_Exploring, ContinuousSettings):
    ent_coef: Annotated[Any, PlainValidator(_read_temperature)] = "auto"
    target_entropy: Annotated[Any, PlainValidator(lambda h: h if h == "auto" else check(Finite, h))] = "auto"
    use_sde_at_warmup: bool = False


class SACSettings(_SoftSettings):
    STOCK = SAC

    learning_rate: ScheduledNumber = Constant(3e-4)
    tau: ScheduledFraction = Constant(0.005)
    target_update_interval: Count = 1


class TQCSettings(SACSettings):
    STOCK = TQC  # type: ignore[assignment]

    top_quantiles_to_drop_per_net: Steps = 2


class CrossQSettings(_SoftSettings):
    STOCK = CrossQ

    policy_delay: Count = 3


def _checked_policy_kwargs(written: Any, known: Sequence[str] | None) -> Any:
    """:param known: None for a user's own policy, which may take anything."""
    path = "policy_kwargs"
    try:
        if not isinstance(content := unpack(written), dict):
            return content  # for the schema to refuse
        checked = dict(content)
        for key in content:
            if known is not None and key not in known:
                is_ours = key in NetworkOptions.model_fields
                raise ValueError(f"{key} needs {_FAST_PPO}" if is_ours else unknown_name("key", key, known))
        for key in content.keys() & _KINDS.keys():
            path = f"policy_kwargs.{key}"
            checked[key] = _checked(key, content[key], known or ())
    except ValueError as error:
        raise UsageError(str(error), key=path) from None
    if known is not None:
        checked |= NetworkOptions.split(content)[0].model_dump(include=set(content))
    return checked


def _checked(key: str, value: Any, known: Sequence[str]) -> Any:
    if key == "net_arch" and isinstance(value, dict):
        networks = ["pi", "qf" if "n_critics" in known else "vf"]
        if "shared" in value and "layer_norm" not in known:
            raise ValueError(f"shared needs {_FAST_PPO}, and no policy class of your own")
        # SB3 would take a misspelt network for one without layers. After shared layers, a head may well have none.
        given = value.keys() - {"shared"} | (set(networks) if "shared" in value else set())
        if known and (given != set(networks) or not {"n_critics", "ortho_init"} & set(known)):
            raise ValueError(f"should be a list of sizes or, for an actor and a critic, one for each of {networks}")
        return check(dict[Literal["shared", "pi", "vf", "qf"], _Layers], value)
    value = check(_KINDS[key], value)
    # A user's module may not be there yet, but torch is.
    if isinstance(value, str) and ":" not in value and ("." not in value or value.startswith(("nn.", "th.", "torch."))):
        resolve(value)
    return value
