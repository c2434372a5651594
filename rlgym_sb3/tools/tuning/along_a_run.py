"""`tune --resume`: trains a run, and at intervals holds a round of branches and goes on from its winner."""

import re
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import optuna

from rlgym_sb3.common.errors import CannotWriteError, TrainingError, UsageError
from rlgym_sb3.common.importing import searching
from rlgym_sb3.tools.tuning.driver import Driver
from rlgym_sb3.tools.tuning.factors import factor_space, stretched_rate
from rlgym_sb3.tools.tuning.goals import objective_for
from rlgym_sb3.tools.tuning.jobs import Jobs
from rlgym_sb3.tools.tuning.objective import Objective
from rlgym_sb3.tools.tuning.options import StudyOptions
from rlgym_sb3.tools.tuning.report import RESULT_FILE, Row, as_conf_file, make_folder, write_files
from rlgym_sb3.tools.tuning.rounds import BRANCHES, OUTCOME, Round
from rlgym_sb3.tools.tuning.search import OF_THE_MACHINE
from rlgym_sb3.tools.tuning.storage import Address, Storage, open_storage
from rlgym_sb3.tools.tuning.study import TrialAttributes, find_study
from rlgym_sb3.training.checkpoints.checkpoint import Checkpoint
from rlgym_sb3.training.launch import LaunchOptions, continue_run
from rlgym_sb3.training.logs.console import TrainingConsole
from rlgym_sb3.training.runs.reopening import find_run, record_now
from rlgym_sb3.training.runs.resume import plan_resume
from rlgym_sb3.training.runs.run_config import RunConfig
from rlgym_sb3.training.stopping import StopOnSignal
from rlgym_sb3.training.trainer import Trainer

_OF_THE_EVALUATION = ("eval_episodes", "eval_start")
_SECONDS_BETWEEN_LOOKS = 0.5


def tune_run(run: "TunedRun", space: Any, options: StudyOptions, address: Address) -> Path:
    """Returns the report's folder."""
    first = run.plan()
    with searching(Path(first.record.working_folder)), closing(Jobs(options.n_jobs)) as jobs:
        factor_space(first, space)  # A mistake in it stops the command before the storage is made.
        objective = objective_for([first], options, jobs)
        name = options.study_name or f"{first.record.algo}-{first.env_id}-{first.record.tracking_id[:8]}"
        with open_storage(address) as storage, StopOnSignal() as stop:
            report = make_folder(options.log_folder, name)
            driver = Driver(jobs, stop, run.console.say, options.trial_timeout)
            RunTuner(run, space, objective, options, storage, name, driver, report).tune()
            run.console.say(f"Schedules for --conf-file: {report / RESULT_FILE}\nReport: {report}")
            if stop.requested:
                run.console.say("Stopped. The same command goes on.")
    return report


class TunedRun:
    """A run, and what the command asks of it.

    :param given: The `algo`, `env` and `conf_file` of the command, where it has them.
    """

    def __init__(
        self, path: Path, given: Mapping[str, Any], flags: Mapping[str, Any], console: TrainingConsole
    ) -> None:
        self.folder, self.console, self._given = find_run(path), console, given
        if path.expanduser().resolve() != self.folder.path:
            raise UsageError(f"--resume: name the run, {self.folder.path}. To go back in it, use train --rollback.")
        self.evaluation = {key: value for key, value in flags.items() if key in _OF_THE_EVALUATION}
        self._flags = {key: value for key, value in flags.items() if key not in _OF_THE_EVALUATION}
        for key in self._flags:
            if key.partition(".")[0] not in ("n_timesteps", "gym_packages", *OF_THE_MACHINE):
                file = self.folder.file("config.yml")
                raise UsageError(f"{key} is the run's own while it is tuned. To change it, edit {file}.")

    def plan(self) -> RunConfig:
        """As `train --resume` would go on with it now."""
        record = record_now(self.folder, self._given)
        if (checkpoint := Checkpoint.latest_of(self.folder)) is None:
            raise UsageError(f"{self.folder.path} has no checkpoint to branch from. Go on with train --resume first.")
        flags = stretched_rate(record, self.folder.read_config(), checkpoint.state.steps, self._flags)
        if "buffer_size" in record.settings:  # Or each branch would begin with an empty one.
            flags["save_replay_buffer"] = True
        with searching(Path(record.working_folder)):
            config = plan_resume(self.folder, record, checkpoint, flags | self._flags)
            if callable(config.source):  # Only its env shows what has been edited in a factory.
                Trainer(config).close()
                config.previous = None
        return config

    def train(self, config: RunConfig, until: int) -> bool:
        """Returns whether it got there, or to the run's end."""
        config.stops_at = until = max(until, config.steps + 1)  # An evaluation that is due needs a rollout's start.
        arguments = {"resume": str(self.folder.path), **self._flags}
        continue_run(LaunchOptions(self.console, arguments), self.folder, config, config.checkpoint)
        latest = Checkpoint.latest_of(self.folder)
        return latest is not None and latest.state.steps >= min(until, config.end)


class RunTuner:
    """It goes by the run's folder and the storage, so any tuner can take the next step."""

    def __init__(
        self,
        run: TunedRun,
        space: Any,
        objective: str,
        options: StudyOptions,
        storage: Storage,
        name: str,
        driver: Driver,
        report: Path,
    ) -> None:
        self._run, self._space, self._objective, self._options = run, space, objective, options
        self._storage, self._name, self._driver, self._report = storage, name, driver, report
        self._stop = driver.stop
        self._round: Round | None = None

    def tune(self) -> None:
        while True:
            with self._alone() as is_alone:
                round_ = self._train_to_a_round() if is_alone else None
            if round_ is None:
                return
            goal = round_.study.definition.goal
            self._run.console.say(f"Round {round_.study.name!r}: {goal.budget_in_words} a branch. Ctrl-C stops it.")
            round_.play(self._driver)

    @contextmanager
    def _alone(self) -> Iterator[bool]:
        """Waits while another tuner trains the run. It gives False if this one is stopped meanwhile."""
        locks, lock = self._storage.locks, f"the run of {self._name}"
        while True:
            with locks.turn():
                is_taken = locks.take(lock)
            if is_taken or self._stop.requested:
                break
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        try:
            yield is_taken
        finally:
            if is_taken:
                with locks.turn():
                    locks.release(lock)

    def _train_to_a_round(self) -> Round | None:
        """Returns the round that has work to do, or None once the run has ended or the tuner is stopped."""
        with self._run.folder.locked():
            while True:
                base = self._run.plan()
                self._write_report(base)
                if self._stop.requested or base.steps >= base.end:
                    return None
                last = max((steps for steps, _ in self._rounds() if steps <= base.steps), default=None)
                if last is not None and last < base.steps < last + self._options.interval:
                    self._train(base, last)
                elif (round_ := self._round_at(base)).is_over():
                    self._train(self._take_winner(round_), base.steps)
                else:
                    return round_

    def _train(self, config: RunConfig, last_round: int) -> None:
        if not self._run.train(config, last_round + self._options.interval):
            self._stop.requested = True  # One of the user's callbacks can stop it too.
        for file in (self._run.folder.path / BRANCHES).glob("*_branch_*.zip"):
            with suppress(OSError):  # Windows cannot delete one that is being read. The next round tries again.
                file.unlink()

    def _round_at(self, base: RunConfig) -> Round:
        options, run = self._options, self._run
        budget = min(options.steps_of_a_branch, base.end - base.steps)
        goal = Objective(
            objective=self._objective, minimize=options.minimize, budget=budget, unit="steps", n_evaluations=1
        )
        space = factor_space(base, self._space)
        round_ = Round(self._storage, self._name, run.folder, base, space, goal, run.evaluation, options)
        if self._round is not None and self._round.study.name == round_.study.name:
            round_.earlier_failures = self._round.earlier_failures
        self._round = round_
        return round_

    def _take_winner(self, round_: Round) -> RunConfig:
        if not (standings := round_.standings()):
            causes = (TrialAttributes.of(branch) for branch in reversed(round_.study.search.trials()))
            cause = next(facts.cause for facts in causes if facts.cause and not facts.was_interrupted)
            raise TrainingError(f"no branch has finished, so the run is as it was. The last to fail: {cause}")
        winner = next(iter(standings))
        round_.study.search.study.set_user_attr(OUTCOME, {"winner": winner, "standings": list(standings.items())})
        figures = ", ".join(f"{standing:.4g} for branch {number}" for number, standing in standings.items())
        self._run.console.say(f"The run goes on from branch {winner}. Mean {self._objective}: {figures}.")
        return round_.continuation(winner)

    def _rounds(self) -> list[tuple[int, str]]:
        """The step count and the study's name of each so far."""
        pattern = re.escape(self._name) + r" at (\d+) steps \(\w+\)"
        found = (re.fullmatch(pattern, name) for name in optuna.get_all_study_names(self._storage.trials))
        return sorted((int(match[1]), match[0]) for match in found if match)

    def _write_report(self, config: RunConfig) -> None:
        rows = [row for steps, name in self._rounds() for row in self._rows_of(steps, name)]
        count = sum(row["won"] for row in rows)
        comment = f"The settings of {self._run.folder.path.name} at {config.steps:,} steps, after {count} "
        comment += f"round{'s' * (count != 1)} of tuning along it."
        comment += f" It began from a model of {config.record.first_step:,} steps (train it with -i)." * bool(
            config.record.first_step
        )
        entry = {key: value for key, value in config.settings.stored().items() if key not in OF_THE_MACHINE}
        conf_file = as_conf_file(comment, config.env_id, entry)
        try:
            write_files(self._report, config.record.tracking_id, conf_file, {"history": rows})
        except (OSError, CannotWriteError) as error:  # A spreadsheet that has it open must not end weeks of training.
            warnings.warn(f"The report in {self._report} cannot be written for now: {error}", stacklevel=1)

    def _rows_of(self, steps: int, name: str) -> Iterator[Row]:
        study = find_study(self._storage, name)
        outcome = study.user_attrs.get(OUTCOME, {})
        standings = dict(outcome.get("standings", ()))
        for branch in study.get_trials(deepcopy=False):
            cause = TrialAttributes.of(branch).cause
            yield {
                "round": steps,
                "branch": branch.number,
                "state": branch.state.name.lower(),
                "won": branch.number == outcome.get("winner"),
                "standing": standings.get(branch.number),
                "cause": cause and cause.partition("\n")[0],
            } | {key: float(f"{factor:.3g}") for key, factor in branch.params.items()}
