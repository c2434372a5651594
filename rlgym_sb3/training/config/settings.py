"""The settings that a run has whatever its algorithm. Keys have rl-zoo's names where it has them.

Validation, the flags, `--help` and the reference page all come from here, so this module must not load torch.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rlgym_sb3.common.defaults import (
    DEVICE_PATTERN,
    USUAL_DISTILL_STEPS,
    USUAL_LADDER,
    USUAL_POOL_SIZE,
    USUAL_SNAPSHOT_FREQ,
    USUAL_START,
    DuelStart,
)
from rlgym_sb3.common.errors import unknown_name
from rlgym_sb3.common.validation import Whole, describe
from rlgym_sb3.training.config.schedules import (
    Constant,
    Piecewise,
    Schedule,
    ScheduledFraction,
    ScheduledNumber,
    ScheduledOrNone,
    ScheduledReal,
    ScheduleField,
)
from rlgym_sb3.training.config.values import (
    ENDLESS,
    Arguments,
    Budget,
    Classes,
    Count,
    Finite,
    Flag,
    Number,
    Positive,
    Section,
    Settings,
    Steps,
    unpack,
)

S = TypeVar("S", bound="RunSettings")

MIXES = ("reward_weights", "start_weights", "task_parameters", "opponents", "shared_info")
"""The settings that are dicts of schedules."""
ALTERNATIVES = {
    "min_envs": "n_envs",
    "half_life": "gamma",
    "rollout_steps": "n_steps",
    "update_ratio": "gradient_steps",
    "exploration_steps": "exploration_fraction",
}
"""Each is another way to give one of SB3's arguments."""
EXPLORATION = ("exploration_steps", "exploration_fraction")

_ALSO_IN_STAGES = (
    *("n_envs", "min_envs", "n_steps", "rollout_steps"),
    *("batch_size", "n_epochs", "gradient_steps", "update_ratio"),
)


def _never_if_negative(value: Any) -> Any:
    """As rl-zoo's flags have it."""
    return 0 if isinstance(value, int | float) and value < 0 else value


def _without_nulls(mix: Any) -> Any:
    """null takes an item out, as a flag has no other way to."""
    if isinstance(mix, dict):
        return {name: value for name, value in mix.items() if value is not None}
    return {} if mix is None else mix


def _dotted(mix: Any) -> Any:
    for name, value in mix.items() if isinstance(mix, dict) else ():
        if name in ("rewards", "starts", "ends"):
            raise ValueError(f"write each name whole, with dots, as in {name}.LABEL.PARAMETER, not {value!r:.100}")
    return mix


Interval = Annotated[Steps, BeforeValidator(_never_if_negative)]
_WITHOUT_NULLS = BeforeValidator(_without_nulls)
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Normalize(Settings):
    """The arguments of SB3's VecNormalize. `true` and `false` set the first two."""

    norm_obs: bool = True
    norm_reward: bool = True
    clip_obs: Positive = 10.0
    clip_reward: Positive = 10.0
    epsilon: Positive = 1e-8
    norm_obs_keys: list[str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_flag(cls, value: Any) -> Any:
        value = unpack(value)
        return {"norm_obs": value, "norm_reward": value} if isinstance(value, bool) else value


class Until(Settings):
    """When a stage ends: at a step count, or when a metric passes a threshold, whichever comes first."""

    steps: Steps | None = None
    """The steps since the run began."""
    metric: str | None = None
    """A key of the log, such as `eval/rating`."""
    above: Finite | None = None
    """The metric's threshold, if it must rise."""
    below: Finite | None = None
    """The metric's threshold, if it must fall."""

    @model_validator(mode="after")
    def _check_whole(self) -> "Until":
        thresholds = (self.above is not None) + (self.below is not None)
        if thresholds != (self.metric is not None) or (self.metric is None and self.steps is None):
            raise ValueError("give steps, or a metric with either above or below, or both")
        return self


class Stage(Settings):
    """One stage of a curriculum. Its other keys are the settings that it changes, from its start on."""

    model_config = ConfigDict(extra="allow")

    name: Annotated[str, Field(max_length=100)] | None = None
    """A resume finds its stage by this, if stages have been added before it."""
    until: Until | None = None
    """When the stage ends, and the next one begins."""

    def stored(self) -> dict[str, Any]:
        return self.model_dump(include={"name", "until"}, exclude_none=True) | (self.model_extra or {})


class RunSettings(Settings):
    n_timesteps: Annotated[Budget, Flag(Section.SUBJECT, "STEPS", "-n", words=(ENDLESS, "inf"))]
    """The steps to train for, counted over all rows, or `endless`. As a flag of a study, it is each trial's budget."""
    policy: str | None = None
    """One of SB3's names, or your class. By default the one that suits the observations."""
    policy_kwargs: Arguments = Field(default={})
    """The policy's arguments, such as `net_arch` and `activation_fn`."""
    gamma: ScheduledFraction = Constant(0.99)
    """The discount, for the algorithm and for reward normalisation."""
    half_life: ScheduledOrNone = None
    """In place of `gamma`: the seconds after which a reward counts half."""
    device: Annotated[str, Field(pattern=DEVICE_PATTERN), Flag(Section.MACHINE)] = "auto"
    """`cpu`, `cuda`, `cuda:N`, or `auto`, which takes a CUDA GPU if there is one."""
    num_threads: Annotated[Annotated[Count, Field(le=1024)] | None, Flag(Section.MACHINE)] = None
    """torch's threads. By default one for each physical core that this process may use."""

    n_envs: Count | None = None
    """The number of matches, or of Gymnasium envs. By default 32 matches a core, or one env."""
    min_envs: Count | None = None
    """In place of `n_envs`: the fewest matches. More cores get 32 each, while a row keeps 16 of `rollout_steps`."""
    env_kwargs: Annotated[Arguments, Flag(Section.SUBJECT)] = Field(default={})
    """Changes to a task's settings, or the arguments of a factory or a Gymnasium env."""
    normalize: Normalize = Normalize(norm_obs=False, norm_reward=False)
    """`true`, `false`, or VecNormalize's arguments."""
    frame_stack: Annotated[Count, Field(le=1000)] | None = None
    """The observations that the policy sees at once."""
    vec_env_wrapper: Classes = Field(default=[])
    """VecEnv wrappers, which go inside VecNormalize: dotted names, each with or without arguments."""
    callback: Classes = Field(default=[])
    """SB3 callbacks: dotted names, each with or without arguments."""

    n_workers: Annotated[Whole, Field(ge=0)] | None = None
    """Threads or processes for the matches. By default one a core."""
    env_timeout: Positive | None = 120.0
    """Seconds that a worker process may take over a step."""
    metrics: str | None = None
    """`module:name` of a function whose values are logged as `metrics/<name>`."""
    action_masks: str | None = None
    """`module:name` of the function that gives a factory's env its masks."""
    reward_reducer: str | None = None
    """`module:name` of the function that makes one number of a factory's rewards."""

    gym_packages: Annotated[Names, Flag(Section.SUBJECT, "MODULE")] = Field(default=[])
    """Modules to import, which register Gymnasium envs."""
    env_wrapper: Classes = Field(default=[])
    """Wrappers for each Gymnasium env, which go outside its Monitor."""
    monitor_kwargs: Arguments = Field(default={})
    """Monitor's arguments. Each of its `info_keywords` is logged as `metrics/<name>`."""
    vec_env: Annotated[Literal["dummy", "subproc"], Flag(Section.MACHINE)] = "dummy"
    """Whether Gymnasium envs step in this process or each in its own."""

    reward_weights: Annotated[dict[str, ScheduledReal], _WITHOUT_NULLS] = Field(default={})
    """Weights for these reward terms, in place of the env's own."""
    start_weights: Annotated[dict[str, ScheduledNumber], _WITHOUT_NULLS] = Field(default={})
    """Weights for these starts, in place of the env's own."""
    task_parameters: Annotated[dict[str, ScheduledReal], _WITHOUT_NULLS, BeforeValidator(_dotted)] = Field(default={})
    """Take the place of a task's other numbers, such as `team_spirit` or `ends.timeout.seconds`."""
    opponents: Annotated[dict[str, ScheduledFraction], _WITHOUT_NULLS] = Field(default={})
    """The share of the matches that each opponent plays."""
    shared_info: Annotated[dict[str, ScheduledReal], _WITHOUT_NULLS] = Field(default={})
    """Numbers for the `shared_info` of a factory's env."""
    stages: Annotated[list[Stage], Field(max_length=100)] = Field(default=[])
    """Changes to the settings, each with the condition on which the next begins."""
    snapshot_freq: Count = USUAL_SNAPSHOT_FREQ
    """Steps between two snapshots for the opponent `past`."""
    pool_size: Count = USUAL_POOL_SIZE
    """The most snapshots that `past` keeps."""
    distill_steps: Steps = USUAL_DISTILL_STEPS
    """The steps of pure imitation with which `--distill` begins."""

    eval_freq: Annotated[Interval | None, Flag(Section.EVALUATION, "STEPS")] = None
    """Steps between two evaluations; 0 is never. By default 2 million, where any is skipped that would take evaluation
    past 5% of the time. For a Gymnasium env it is 25,000."""
    eval_episodes: Annotated[Count | None, Flag(Section.EVALUATION)] = None
    """An evaluation's episodes, or its duels against each opponent. By default 64, or 5 for a Gymnasium env."""
    eval_opponents: Annotated[Names, Field(min_length=1), Flag(Section.EVALUATION, "NAME")] = Field(
        default=list(USUAL_LADDER)
    )
    """The fixed opponents that each evaluation plays against."""
    eval_start: Annotated[DuelStart, Flag(Section.EVALUATION)] = USUAL_START
    """Where an evaluation's duels begin. `mixed` is half `exact` kickoffs and half `open` play."""
    eval_clip: Annotated[Number, Field(le=600), Flag(Section.EVALUATION, "SECONDS")] = 0
    """Seconds of play to record at each evaluation, for the run's `clips/`, TensorBoard and W&B."""
    n_eval_envs: Annotated[Count, Flag(Section.EVALUATION)] = 1
    """The number of Gymnasium envs in an evaluation."""
    eval_env_kwargs: Annotated[Arguments, Flag(Section.EVALUATION)] = Field(default={})
    """Changes to `env_kwargs` for the evaluation of a Gymnasium env, or of a task with one team."""

    save_freq: Annotated[Interval, Flag(Section.SAVING, "STEPS")] = 0
    """Steps between two checkpoints; 0 leaves it to `save_minutes`."""
    save_minutes: Number = 5.0
    """The most minutes between two checkpoints; 0 is no limit."""
    keep_last: Count = 5
    """How many of the latest checkpoints are kept."""
    milestone_freq: Interval = 50_000_000
    """Steps between two checkpoints that are kept for good; 0 is never."""
    save_replay_buffer: Annotated[bool, Flag(Section.SAVING)] = False
    """Whether checkpoints hold an off-policy algorithm's replay buffer."""

    log_interval: Annotated[Interval | None, Flag(Section.LOGGING)] = None
    """Rollouts, or off-policy episodes, between two lines of the log. By default SB3's, for each row off-policy."""
    stats_window_size: Count | None = None
    """The episodes that `rollout/` figures average. By default 100, or one for each row."""
    tensorboard_log: Annotated[str | None, Flag(Section.LOGGING, "FOLDER", "-tb")] = None
    """A folder for TensorBoard's files, in place of the run's."""
    track: Annotated[bool, Flag(Section.LOGGING)] = False
    """Whether to log to Weights & Biases."""
    wandb: Arguments = Field(default={})
    """Arguments for `wandb.init`, such as `project`, `entity`, `group`, `tags` and `mode`."""

    @classmethod
    @cache
    def scheduled_keys(cls) -> list[str]:
        fields = cls.model_fields.items()
        return [key for key, field in fields if any(isinstance(mark, ScheduleField) for mark in field.metadata)]

    @property
    def envs_asked(self) -> tuple[int | None, int | None]:
        """Stages in which this is the same share one env."""
        return self.n_envs, self.min_envs

    def schedules(self) -> dict[str, Schedule]:
        """Those of the settings and of the mixes' items, by dotted key. A setting that is None has none."""
        schedules = {key: getattr(self, key) for key in self.scheduled_keys()}
        schedules |= {f"{mix}.{name}": item for mix in MIXES for name, item in getattr(self, mix).items()}
        return {key: schedule for key, schedule in schedules.items() if schedule is not None}

    def by_step_count(self) -> dict[str, Any]:
        """The stored form of whatever goes by step counts, by dotted key. Of the stages, it has their ends."""
        stored = self.stored()
        schedules = self.schedules().items()
        found: dict[str, Any] = {key: value.stored() for key, value in schedules if isinstance(value, Piecewise)}
        if self.stages:
            found["stages"] = stage_ends(stored)
        return found | {key: stored[key] for key in EXPLORATION if stored.get(key) is not None}

    def stored(self) -> dict[str, Any]:
        """Its form in a file. Defaults are written out, so that a run outlives a change in them."""
        content = self.model_dump()
        content["stages"] = [stage.stored() for stage in self.stages]
        for ours, theirs in ALTERNATIVES.items():
            if ours in content:
                del content[ours if content[ours] is None else theirs]
        return content

    @classmethod
    def brought_up_to_date(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """With the default of each setting that is newer than what was stored, so that it is not taken for an edit."""
        left_out = {*ALTERNATIVES, *ALTERNATIVES.values()}
        return cls.model_construct().model_dump(exclude={*stored, *left_out}) | stored

    def in_stages(self: S) -> Iterator[S]:
        """The settings that are in force in each stage, or just these if there are none."""
        content = {**self.stored(), "stages": []}
        for stage in self.stages or [Stage()]:
            changes = stage.model_extra or {}
            mixes = {key: content[key] | mix for key, mix in changes.items() if key in MIXES and isinstance(mix, dict)}
            content = overridden(content, changes | mixes)
            yield self.model_validate(content) if self.stages else self

    def items_of(self, mix: str) -> dict[str, Schedule]:
        """Those that a dict of schedules has in any stage."""
        return {name: schedule for stage in self.in_stages() for name, schedule in getattr(stage, mix).items()}

    @model_validator(mode="after")
    def _check_alternatives(self: S) -> S:
        for ours, theirs in ALTERNATIVES.items():
            if theirs in self.model_fields_set and None not in (getattr(self, ours, None), getattr(self, theirs)):
                raise ValueError(f"{ours} takes the place of {theirs}: give only one")
        return self

    @model_validator(mode="after")
    def _check_stages(self: S) -> S:
        allowed = [*self.scheduled_keys(), *MIXES, *(key for key in _ALSO_IN_STAGES if key in type(self).model_fields)]
        names, in_stages = [stage.name for stage in self.stages if stage.name], self.in_stages()
        if len(set(names)) < len(names):
            raise ValueError("stages: two have the same name")
        for index, stage in enumerate(self.stages):
            if (stage.until is None) != (index == len(self.stages) - 1):
                raise ValueError(f"stages.{index}: each stage needs an until, except the last, which can have none")
            for key in (stage.model_extra or {}).keys() - allowed:
                raise ValueError(f"stages.{index}: {unknown_name('key for a stage', key, ['name', 'until', *allowed])}")
            try:
                next(in_stages)
            except ValidationError as error:
                raise ValueError(f"stages.{index}: {describe(error, type(self))}") from None
        return self


def stage_ends(content: Mapping[str, Any]) -> list[Any]:
    return [stage.get("until") for stage in content.get("stages") or ()]


def overridden(content: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    displaced = displaced_by(changes)
    return {key: value for key, value in content.items() if key not in displaced} | dict(changes)


def displaced_by(changes: Mapping[str, Any]) -> set[str]:
    """The other ways of giving the same settings."""
    pairs = [*ALTERNATIVES.items(), *((theirs, ours) for ours, theirs in ALTERNATIVES.items())]
    return {other for key, other in pairs if changes.get(key) is not None}
