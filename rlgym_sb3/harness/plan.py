"""Works out a new run from the command's arguments."""

import math
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlgym_sb3.agents.agent import Agent
from rlgym_sb3.agents.training_state import TRAINING_FOLDER
from rlgym_sb3.errors import UsageError
from rlgym_sb3.harness.algorithms import find_algorithm
from rlgym_sb3.harness.checkpoints.checkpoint import Checkpoint
from rlgym_sb3.harness.checkpoints.restoring import OTHER_DESIGN
from rlgym_sb3.harness.config.algorithm_settings import AlgorithmSettings, PPOSettings
from rlgym_sb3.harness.config.edits import differences, with_flags_in_all_stages
from rlgym_sb3.harness.config.entries import Entry, read_entry, shipped_file, validated, with_flags
from rlgym_sb3.harness.config.references import as_data, with_classes
from rlgym_sb3.harness.config.settings import displaced_by
from rlgym_sb3.harness.config.values import ENDLESS
from rlgym_sb3.harness.curriculum import Curriculum, Progress
from rlgym_sb3.harness.env_sources import EnvSource, NamedEnv, import_packages, resolve_env
from rlgym_sb3.harness.envs import configured
from rlgym_sb3.harness.inheritance import Inheritance
from rlgym_sb3.harness.run_folder import Record
from rlgym_sb3.players.names import load_agent
from rlgym_sb3.shipped import is_checkout, package_versions
from rlgym_sb3.tasks.files import stored_task
from rlgym_sb3.tasks.task import Task

SEED_LIMIT = 2**32  # SB3 hands the seed to np.random.seed
SPENT_SHARE = 0.05
"""A learning rate that has fallen below this share of its highest has run down."""
_IN_OTHER_TRAINERS: dict[str, Any] = {"precondition": False, "stages": []}


@dataclass
class Plan:
    """All that a training needs to begin, or to go on."""

    record: Record
    """Its paths are absolute until it is stored."""
    env_id: str
    source: EnvSource
    """With `env_kwargs` applied, unless it is a Gymnasium id."""
    settings: AlgorithmSettings
    checkpoint: Checkpoint | None = None
    inheritance: Inheritance | None = None
    teacher: Agent | None = None
    notes: list[str] = field(default_factory=list)
    carried: dict[str, Any] = field(default_factory=dict)
    """The settings that an imported agent has laid over the record's entry, as flags."""
    changes: list[str] = field(default_factory=list)
    """Since the checkpoint."""
    projected_end: Callable[[int], float] | None = None
    """Under a budget in seconds: from the present step count, the one at which the time will be up."""

    @property
    def steps(self) -> int:
        return self.checkpoint.state.steps if self.checkpoint else self.record.first_step

    @property
    def end(self) -> float:
        budget = self.settings.n_timesteps
        return math.inf if budget == ENDLESS else self.record.first_step + budget

    def curriculum(self) -> Curriculum:
        inherited = Progress(stage_name=self.inheritance.stage_name if self.inheritance else None)
        progress = self.checkpoint.state.progress if self.checkpoint else inherited
        return Curriculum(self.settings, (self.record.first_step, self.end), progress, self.steps)

    def note_spent_learning_rate(self) -> None:
        """Where most of the steps to come lie beyond a schedule that was made for a shorter training."""
        *_, settings = self.settings.in_stages()
        if not isinstance(points := settings.stored()["learning_rate"], dict):
            return
        last = max(points)
        if points[last] < SPENT_SHARE * max(points.values()) and self.end - last > last - self.steps:
            self.notes.append(
                f"The learning rate stays at {points[last]:g} from step {last:,}, so little will be learned after "
                "that. Give another with -params, as in learning_rate:lin_3e-4."
            )


def plan_new_run(
    algo: str,
    env: str,
    conf_file: str | None,
    flags: Mapping[str, Any],
    seed: int | None,
    trained_agent: str | None,
    teacher: str | None,
    trust: bool,
    stored: Entry | None = None,
) -> Plan:
    """:param stored: An entry from a study, in place of a file's."""
    if trained_agent and teacher:
        raise UsageError("-i takes a model as it is, and --distill teaches a new one: give only one")
    seed = secrets.randbelow(SEED_LIMIT) if seed is None else seed
    if not 0 <= seed < SEED_LIMIT:
        raise UsageError(f"the seed must be from 0 to {SEED_LIMIT - 1}, not {seed}")
    schema, source = find_algorithm(algo).schema, conf_file or shipped_file(algo)
    import_packages(flags.get("gym_packages", []))
    named = _find_env(env, source)
    entry = stored or read_entry(source, named.entry_keys)
    settings, notes = validated(schema, entry, flags), [f"Hyperparameters: {entry.place}"]
    if not conf_file and not stored and "rewards" in settings.env_kwargs and "reward_weights" in entry.content:
        # The shipped weights are for the task's own rewards.
        flags = {"reward_weights": {}, **flags}
        settings = validated(schema, entry, flags)
    inheritance = Inheritance(trained_agent, trust) if trained_agent else None
    carried = {}
    if inheritance is not None and (state := inheritance.training_state) is not None and stored is None:
        place = f"{inheritance.path / TRAINING_FOLDER}, with the settings that it had in {state.trainer}"
        carried = _carried(state.settings, schema, entry.content if conf_file else {})
        settings = validated(schema, Entry(place, with_flags(entry.content, carried)), flags)
        notes.append(f"{'Under' if conf_file else 'Over'} those: {place}")
    settings = with_flags_in_all_stages(settings, flags)
    if inheritance is not None:
        settings = _with_design_of(inheritance, settings, flags)
        notes.append(f"Starting from {inheritance.path}, with its network and its {inheritance.steps:,} steps")
    if teacher:
        notes.append("After distillation, a learning rate above about 1e-4 undoes part of it.")
    import_packages(settings.gym_packages)
    own = configured(named.source, settings.env_kwargs)
    record = Record(
        algo=algo,
        env=env,
        seed=seed,
        tracking_id=secrets.token_hex(8),
        working_folder=str(Path.cwd()),
        first_step=inheritance.steps if inheritance else 0,
        trained_agent=trained_agent,
        teacher=teacher,
        # An installed file changes only with an upgrade, which is no edit of the user's.
        conf_file=conf_file or (str(source) if is_checkout() and not stored else None),
        entry=entry.content,
        settings=settings.stored(),
        task=stored_task(own) if isinstance(own, Task) else None,
        versions=package_versions(),
    )
    plan = Plan(record, named.env_id, own, settings, None, inheritance, find_teacher(teacher, trust), notes, carried)
    if (inheritance or "n_timesteps" in flags) and "learning_rate" not in flags:
        plan.note_spent_learning_rate()
    return plan


def find_teacher(name: str | None, trust: bool) -> Agent | None:
    if name is None:
        return None
    if not isinstance(teacher := load_agent(name, trust=trust), Agent):
        raise UsageError(f"--distill takes a trained agent, and {name} is a scripted bot")
    return teacher


def _find_env(env: str, conf_file: str | Path) -> NamedEnv:
    """An id may be registered by the packages that its own entry names."""
    try:
        return resolve_env(env)
    except UsageError as unknown:
        try:
            packages = read_entry(conf_file, [env, "gymnasium", "default"]).content["gym_packages"]
        except (UsageError, KeyError):
            raise unknown from unknown.__cause__
    import_packages(packages)
    return resolve_env(env)


def _carried(settings: Mapping[str, Any], schema: type[AlgorithmSettings], own: Mapping[str, Any]) -> dict[str, Any]:
    """Those of an imported agent's that this algorithm has, and that the user's own file does not give."""
    lacking = PPOSettings.model_fields.keys() - schema.model_fields.keys()
    left_out = {*lacking, *(own.keys() - {"policy_kwargs"}), *displaced_by(own)}
    if "optimizer_" in str(own.get("policy_kwargs")):
        left_out.add("policy_kwargs")
    return {
        key: value for key, value in {**_IN_OTHER_TRAINERS, **settings}.items() if key.partition(".")[0] not in left_out
    }


def _with_design_of(inheritance: Inheritance, settings: AlgorithmSettings, flags: Mapping[str, Any]) -> Any:
    """As in rl-zoo, the network is the trained one's, whatever the file says."""
    design, stored = dict(inheritance.design), settings.stored()
    if "policy_kwargs" in design:
        optimizer = {key: own for key, own in settings.policy_kwargs.items() if key.startswith("optimizer_")}
        design["policy_kwargs"] = design["policy_kwargs"] | optimizer
    if "use_sde" in stored:
        design.setdefault("use_sde", False)
    inherited = validated(type(settings), Entry(f"-i {inheritance.path}", with_flags(stored, design)), {})
    # A class has several names.
    own, asked = (
        {**each.stored(), "policy_kwargs": as_data(with_classes(each.policy_kwargs))} for each in (inherited, settings)
    )
    for path, change in differences(own, asked):
        is_asked = any(f"{path}.".startswith(f"{flag}.") for flag in flags)
        if is_asked and not _is_default_spelt_out(path, inherited):
            raise UsageError(f"the flags ask for another network than {inheritance.path} has: {change}. {OTHER_DESIGN}")
    return inherited


def _is_default_spelt_out(path: str, inherited: AlgorithmSettings) -> bool:
    """If it is not the default after all, the weights will not fit."""
    return path == "policy_kwargs.net_arch" and "net_arch" not in inherited.policy_kwargs
