"""The schema of an entry in hyperparams/<algo>.yml. Keys have rl-zoo's names."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, TypeAdapter, model_validator

from rlgym_sb3.evaluation.callback import USUAL_EPISODES, USUAL_EVAL_FREQ, USUAL_LADDER
from rlgym_sb3.opponents.callback import USUAL_POOL_SIZE, USUAL_SNAPSHOT_FREQ
from rlgym_sb3.validation import Whole, refuse_flag

_POSITIVE: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(gt=0, allow_inf_nan=False)])


def _read_schedule(value: Any) -> float | str:
    try:
        if isinstance(value, str) and value.startswith("lin_"):
            return f"lin_{_POSITIVE.validate_python(value.removeprefix('lin_'))}"
        return _POSITIVE.validate_python(refuse_flag(value))
    except ValueError:
        raise ValueError(f"should be a number above 0, or lin_ and such a number, not {value!r}") from None


Count = Annotated[int, Field(ge=1), BeforeValidator(refuse_flag)]
Number = Annotated[float, Field(ge=0), BeforeValidator(refuse_flag)]
Fraction = Annotated[Number, Field(le=1)]
Schedule = Annotated[Any, PlainValidator(_read_schedule)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Normalize(Settings):
    """The arguments of SB3's VecNormalize. `true` and `false` set both."""

    norm_obs: bool = True
    norm_reward: bool = True

    @model_validator(mode="before")
    @classmethod
    def _expand_flag(cls, value: Any) -> Any:
        return {"norm_obs": value, "norm_reward": value} if isinstance(value, bool) else value


class PolicyKwargs(Settings):
    net_arch: list[Count] = Field(default=[64, 64])
    """The hidden layers of the actor, and of the separate critic."""
    activation_fn: Literal["ELU", "GELU", "LeakyReLU", "Mish", "ReLU", "SiLU", "Tanh"] = "Tanh"
    """A class in torch.nn."""


class RunSettings(Settings):
    """What the harness itself reads, whatever the algorithm."""

    n_timesteps: Count
    """Steps to train for, counted over all rows."""
    n_envs: Count | None = None
    """Matches. By default RLGymVecEnv chooses."""
    policy: Literal["MlpPolicy", "CnnPolicy", "MultiInputPolicy"] | None = None
    """By default MultiInputPolicy for dict observations, and otherwise MlpPolicy."""
    policy_kwargs: PolicyKwargs = PolicyKwargs()
    normalize: Normalize = Normalize(norm_obs=False, norm_reward=False)
    gamma: Fraction = 0.99
    """The discount, for the algorithm and for reward normalisation."""
    opponents: dict[str, Fraction] = Field(default={})
    """The share of the matches that each opponent plays."""
    snapshot_freq: Count = USUAL_SNAPSHOT_FREQ
    """Steps between two snapshots for the opponent `past`."""
    pool_size: Count = USUAL_POOL_SIZE
    """The most snapshots that `past` keeps."""
    eval_freq: Annotated[Whole, Field(ge=0)] = USUAL_EVAL_FREQ
    """Steps between two evaluations. 0 is never."""
    eval_episodes: Count = USUAL_EPISODES
    """The episodes of an evaluation, or its duels against each rung of the ladder."""
    eval_opponents: Annotated[list[str], Field(min_length=1)] = list(USUAL_LADDER)
    """The ladder's fixed rungs."""

    def rollout_size(self, n_rows: int) -> int:
        """The steps that are collected before each update, or 0 for an algorithm that has no rollouts."""
        return 0


class PPOSettings(RunSettings):
    """The arguments of SB3's PPO, with its defaults."""

    n_steps: Count = 2048
    """Steps of each row in a rollout."""
    batch_size: Annotated[Count, Field(ge=2)] = 64
    n_epochs: Count = 10
    learning_rate: Schedule = 3e-4
    """A number, or `lin_X` to fall from X, at the first update, towards 0 at the end of the run."""
    clip_range: Schedule = 0.2
    gae_lambda: Fraction = 0.95
    ent_coef: Number = 0.0
    vf_coef: Number = 0.5
    max_grad_norm: Number = 0.5
    target_kl: Number | None = None

    def rollout_size(self, n_rows: int) -> int:
        return self.n_steps * n_rows
