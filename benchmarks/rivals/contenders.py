"""Who competes, and with which settings."""

from typing import NamedTuple

from benchmarks.rivals.jobs import Job, Settings

RIVAL = "rlgym-learn"
# The learner alone differs from "task", whose settings this one is given.
STOCK_ALIKE = "task-stock-alike"
_LEAST_STEPS_A_ROW = 8


class Contender(NamedTuple):
    label: str
    env: str
    """"pipes", "python", "drop-ins" or "task"."""
    learner: str
    """"rlgym-learn", "stock", or a precision of `rlgym_sb3.PPO`."""
    rows_a_core: int

    @property
    def has_a_process_a_match(self) -> bool:
        return self.env == "pipes" or self.learner == RIVAL

    def can_play(self, job: Job) -> bool:
        return self.env != "task" or job.env == "quickstart"


CONTENDERS = {
    "pipes": Contender("SB3, a process a match", "pipes", "stock", 64),
    RIVAL: Contender("rlgym-learn", "python", RIVAL, 128),
    "python": Contender("Python env, unchanged", "python", "float32", 256),
    "drop-ins": Contender("Python env, Rust drop-ins", "drop-ins", "float32", 256),
    "task-stock": Contender("native task, stock PPO", "task", "stock", 1024),
    STOCK_ALIKE: Contender("the same, with the next row's settings", "task", "stock", 1024),
    "task": Contender("native task, our PPO", "task", "auto", 1024),
    "task-bfloat16": Contender("native task, our PPO, bfloat16", "task", "bfloat16", 1024),
}


def default_settings(name: str, job: Job, cores: int) -> Settings:
    """Chosen on 2 cores. More cores get as many rows each, to a power of two. `--tune` searches on from these."""
    contender = CONTENDERS[name]
    matches = min(contender.rows_a_core * 2 ** (cores.bit_length() - 1) // job.rows_a_match, most_matches(job))
    if name == RIVAL:
        return Settings(matches, workers=matches, threads=cores, ready_share=0.5, pieces=4)
    if contender.env == "pipes":
        return Settings(matches, workers=matches, threads=cores, spin=False)
    return Settings(matches, workers=cores, threads=cores)


def changed(name: str, settings: Settings, **changes: float) -> Settings:
    settings = settings._replace(**changes)  # type: ignore[arg-type]
    return settings._replace(workers=settings.matches) if CONTENDERS[name].has_a_process_a_match else settings


def most_matches(job: Job) -> int:
    return max(1, job.rollout // _LEAST_STEPS_A_ROW // job.rows_a_match)
