"""The current settings and the space around them, from which each trial's run is planned."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from optuna.trial import FixedTrial, FrozenTrial

from rlgym_sb3.common.defaults import DuelStart
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.installation import shipped_folder
from rlgym_sb3.common.yaml_file import read_yaml
from rlgym_sb3.tasks.parameters import parameters_of
from rlgym_sb3.tasks.task import Task
from rlgym_sb3.tools.tuning.space import (
    ChoiceDimension,
    Dimension,
    Param,
    RangeDimension,
    numbered_if_secret,
    overlap,
    read_space,
    read_stored_space,
)
from rlgym_sb3.training.config.algorithm_settings import AlgorithmSettings
from rlgym_sb3.training.config.edits import differences, setting_at, with_flags_in_all_stages
from rlgym_sb3.training.config.entries import IN_THE_FLAGS, Entry, shipped_entries, validated, with_flags
from rlgym_sb3.training.config.references import as_data
from rlgym_sb3.training.config.schedules import Linear
from rlgym_sb3.training.config.values import ENDLESS, MOST_STEPS
from rlgym_sb3.training.env_names import resolve_env
from rlgym_sb3.training.runs.new_run import plan_new_run
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.runs.trust import code_named_by

OF_THE_MACHINE = (
    *("device", "num_threads", "n_workers", "vec_env", "env_timeout"),
    *("tensorboard_log", "track", "wandb", "save_freq", "save_minutes", "save_replay_buffer"),
)
"""The settings in which the tuners of one study may differ."""

Changes = Mapping[str, Any]


class Search:
    """:param space: A file's name, its content, or None for the algorithm's own."""

    def __init__(
        self, algo: str, envs: Sequence[str], conf_file: str | None, flags: Changes, start: str | None, space: Any
    ) -> None:
        self.flags = flags
        self.by_env = [plan_new_run(algo, env, conf_file, flags, 0, start or None, None) for env in envs]
        """The run that `train` would make in each env."""
        self.start = None
        """What each trial starts from."""
        if warm_start := self.current.warm_start:
            # A run that is still training has a new latest checkpoint every so often.
            self.start = str((warm_start.checkpoint.file if warm_start.checkpoint else warm_start.path).resolve())
        self._local = {key: value for key, value in flags.items() if key.partition(".")[0] in OF_THE_MACHINE}
        self._entry = _common_entry(self.by_env)
        self._apply_flags()
        self._is_entry_shipped, is_space_shipped = not conf_file, space is None
        if space is None:
            space = shipped_folder("hyperparams") / "search_spaces" / f"{algo}.yml"
        self._place = str(space) if isinstance(space, str | Path) else "search_space"
        content = read_yaml(Path(space).expanduser()) if isinstance(space, str | Path) else space
        known = type(self.current.settings).model_fields
        try:
            dimensions = read_space(content, resolve_env(envs[0]).entry_keys, known)
        except ValueError as error:
            raise UsageError(f"{self._place}: {error}") from None
        entries = (content, *content.values()) if is_space_shipped else ()  # A checkout's file may have been edited.
        self._shipped_keys = {key for entry in entries if isinstance(entry, dict) for key in entry}
        self._fixed = [*flags, *(("policy_kwargs", "use_sde") if self.start and is_space_shipped else ())]
        self.pinned = list(filter(self._is_fixed, dimensions))
        self._dimensions = {key: dimension for key, dimension in dimensions.items() if key not in self.pinned}
        self.space = {key: self._fitted(key, dimension) for key, dimension in self._dimensions.items()}
        if not self.space:
            raise UsageError(f"{self._place}: the flags fix every setting in it, which leaves nothing to search")
        self._check_values()

    @property
    def current(self) -> RunConfig:
        return self.by_env[0]

    def entry_with(self, changes: Changes) -> dict[str, Any]:
        """A whole entry, as a file would have it."""
        entry = with_flags(self._entry, changes)
        if (settings := self._settings_with(changes)).stages:
            entry["stages"] = settings.stored()["stages"]
        return dict(as_data(entry))

    def entry_of(self, trial: FrozenTrial) -> dict[str, Any]:
        """From this command's settings and the trial's place in the space.

        The entry that is stored with a trial may be a stranger's, and has another machine's settings and credentials.
        """
        if trial.user_attrs.get("is_current"):
            return self.entry_with({})
        try:
            place = FixedTrial(trial.params)
            changes = {key: dimension.suggest(key, place) for key, dimension in self.space.items()}
        except (ValueError, TypeError):
            raise UsageError(f"trial {trial.number} of the study does not lie in its search space") from None
        return self.entry_with(changes)

    def hide_credentials(self) -> None:
        """From the choices that the study stores."""
        for key, choices in self.space.items():
            if isinstance(choices, ChoiceDimension):
                self.space[key] = replace(choices, params=numbered_if_secret(key, choices.params))

    def keep_shipped_settings(self, begun: Changes, asked: Changes) -> list[str]:
        """A study outlives the shipped entry that it began from. Returns the keys that go back to the study's values.

        :param begun: The study's settings. They may be a stranger's, so no code is taken that the flags do not name.
        :param asked: This command's, in the same form.
        """
        entries = shipped_entries(self.current.record.algo).values() if self._is_entry_shipped else ()
        shipped = {key for entry in entries for key in entry} - {"n_timesteps", "env_kwargs", *self.flags}
        kept = [key for key in {**begun, **self._entry} if key in shipped and begun.get(key) != asked.get(key)]
        values = {key: begun[key] for key in kept if key in begun}
        if not kept or set(code_named_by(values)) - set(code_named_by(self.flags)):
            return []
        self._entry = {key: value for key, value in self._entry.items() if key not in kept}
        as_in_a_file = self._settings_with(values).stored()  # JSON has made text of a schedule's step counts.
        self.keep_settings({key: as_in_a_file.get(key) for key in values})
        return kept

    def keep_settings(self, settings: Changes) -> None:
        """Trials must train as the study's earlier ones did."""
        self._entry = with_flags(self._entry, settings)
        self._apply_flags()
        stored = Entry("the study's settings", self._entry)
        self.by_env = [
            plan_new_run(run.record.algo, run.record.env, None, self.flags, 0, self.start, None, stored)
            for run in self.by_env
        ]
        self.space = {key: self._fitted(key, self._dimensions[key]) for key in self.space}

    def keep_shipped_space(self, begun: Changes) -> None:
        """A study outlives the shipped space too. Its own may be a stranger's, so it is not taken if it names code."""
        if not begun.keys() <= self._shipped_keys:
            return
        with suppress(ValueError):  # The study's own check then refuses the command.
            dimensions = read_stored_space(begun)
            if not any(code_named_by({key: value}) for key, each in dimensions.items() for value in each.samples):
                self._dimensions = {key: each for key, each in dimensions.items() if not self._is_fixed(key)}
                self.space = {key: self._fitted(key, each) for key, each in self._dimensions.items()}

    def keep_start(self, start: DuelStart) -> None:
        """Trials must be judged as the study's earlier ones were."""
        if self.flags.get("eval_start", start) != start:
            raise UsageError(f"eval_start: this study's duels begin from {start} starts. Give another --study-name.")
        self._local["eval_start"] = start

    def plan(self, entry: Changes, seed: int, changes: Changes | None = None, env: int = 0) -> RunConfig:
        record, stored = self.by_env[env].record, Entry("the trial's settings", dict(entry))
        if self.current.settings.n_timesteps == ENDLESS:  # A trial has an end, which its schedules may need.
            stored.content["n_timesteps"] = MOST_STEPS
        flags = {**self._local, **(changes or {})}
        return plan_new_run(record.algo, record.env, None, flags, seed, self.start, None, stored)

    def current_values(self) -> dict[str, Any]:
        """Of the space's keys, as a file would have them, whether or not they lie in the space."""
        values = {key: self._current_value(key) for key in self.space}
        return {key: value.stored() if isinstance(value, Linear) else value for key, value in values.items()}

    def current_params(self) -> dict[str, Param]:
        """Those of the current settings that lie in the space."""
        params: dict[str, Param] = {}
        for key, dimension in self.space.items():
            now = self._current_value(key)
            if isinstance(dimension, RangeDimension):
                params |= {} if (number := dimension.param_of(now)) is None else {key: number}
                continue
            for param, value in zip(dimension.params, dimension.samples, strict=True):
                with suppress(UsageError):
                    # An argument that is left out has its own default, which need not be None.
                    is_written = now is not None and value == now
                    if is_written or self._settings_with({key: value}) == self._settings_with({}):
                        params.setdefault(key, param)
        return params

    def check_by_building(self, build: Callable[[RunConfig], object]) -> None:
        """For what only an env or a model knows, such as a reward's name. `build` raises UsageError."""

        def refusal(changes: Changes) -> UsageError | None:
            return _refusal(lambda: [build(self.plan(self._entry, 0, changes, env)) for env in range(len(self.by_env))])

        refused = [(changes, error) for changes in self._combinations() if (error := refusal(changes))]
        for changes, _ in refused:
            for key, value in changes.items():
                if not _refusal(self._settings_with, {key: value}) and (error := refusal({key: value})):
                    raise self._mistake(key, value, error)
        if len(refused) == len(self._combinations()):
            raise UsageError(reason_for(refused[0][1]), place=self._place)

    def _is_fixed(self, key: str) -> bool:
        return any(overlap(key, other) for other in self._fixed)

    def _apply_flags(self) -> None:
        self._entry = self.entry_with({key: value for key, value in self.flags.items() if key not in self._local})
        self._stage = self.plan(self._entry, 0).curriculum().progress.stage if self.start else 0

    def _combinations(self) -> list[dict[str, Any]]:
        """A few that between them have every choice, and both ends of every range."""
        samples = {key: dimension.samples for key, dimension in self.space.items()}
        return [
            {key: values[n % len(values)] for key, values in samples.items()}
            for n in range(max(map(len, samples.values())))
        ]

    def _check_values(self) -> None:
        combinations = self._combinations()
        for key, dimension in self.space.items():
            for value in dimension.samples:
                error = _refusal(self._settings_with, {key: value})
                # It may need another of the space's keys, as noise_std needs noise_type.
                if error and all(_refusal(self._settings_with, others | {key: value}) for others in combinations):
                    raise self._mistake(key, value, error)

    def _mistake(self, key: str, value: Any, error: UsageError) -> UsageError:
        reason = error.reason if error.key == key else reason_for(error)
        return UsageError(f"{key} cannot be {value!r:.100}: {reason}", place=self._place)

    def _settings_with(self, changes: Changes) -> AlgorithmSettings:
        settings = validated(type(self.current.settings), Entry("the current settings", self._entry), changes)
        return with_flags_in_all_stages(settings, changes)

    def _fitted(self, key: str, dimension: Dimension) -> Dimension:
        """The setting's own type says whether a range is of whole numbers: 0 to 1 may not be, and 1e3 to 1e5 may."""
        if isinstance(dimension, ChoiceDimension):
            return dimension
        span, is_whole, now = dimension.span, dimension.is_whole, self._current_value(key)
        if span.linear or (span.linear is None and isinstance(now, Linear)):
            return replace(dimension, is_whole=False, is_linear=True)
        with suppress(UsageError):  # The check of its values will say why.
            is_whole = isinstance(self._value_in(self._settings_with({key: dimension.samples[0]}), key), int)
        # The schema leaves an env's arguments as they are written, so their current values tell more.
        if isinstance(now, float):
            is_whole = False
        elif isinstance(now, int) and isinstance(self.current.source, Task) and key.startswith("env_kwargs."):
            is_whole = True
        if is_whole and not all(float(end).is_integer() for end in (span.low, span.high, span.step or 1)):
            raise UsageError(f"{self._place}: {key} is a whole number, so its low, high and step must be too")
        return replace(dimension, is_whole=is_whole)

    def _current_value(self, key: str) -> Any:
        value, task = self._value_in(self.current.settings, key), self.current.source
        name, _, item = key.partition(".")
        if value is None and isinstance(task, Task):
            if name == "task_parameters":
                return parameters_of(task).get(item)
            parts: Any = {"reward_weights": task.rewards, "start_weights": task.starts}.get(name, {})
            return parts[item].weight if item in parts else dict(task).get(item) if name == "env_kwargs" else None
        return value

    def _value_in(self, settings: AlgorithmSettings, key: str) -> Any:
        """In the stage that a trial begins in. It has its stored form, unless it is a `Linear` schedule."""
        stages = list(settings.in_stages())
        stage = stages[min(self._stage, len(stages) - 1)]  # a space may have other stages
        schedule = stage.schedules().get(key)
        return schedule if isinstance(schedule, Linear) else setting_at(stage.stored(), key)


def _common_entry(by_env: Sequence[RunConfig]) -> dict[str, Any]:
    """A study looks for one entry that suits all of its envs, and so begins from one."""
    first, *others = by_env
    for index, other in enumerate(others, 1):
        if other.env_id in (earlier.env_id for earlier in by_env[:index]):
            raise UsageError(f"--env: two of the envs have the id {other.env_id}")
        if change := next(differences(first.record.settings, other.record.settings), None):
            raise UsageError(
                f"--env: a study of several envs tunes one entry, and {first.env_id} and {other.env_id} have different "
                f"settings ({change[1]:.200}). Give a --conf-file whose only entry is called default."
            )
    return with_flags(first.record.entry, first.carried)


def _refusal(attempt: Callable[..., object], *arguments: Any) -> UsageError | None:
    try:
        attempt(*arguments)
    except UsageError as error:
        return error
    return None


def reason_for(error: UsageError) -> str:
    """A trial's changes go the way of flags, but the user has typed none."""
    return error.detail if error.place == IN_THE_FLAGS else str(error)
