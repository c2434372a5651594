"""run.yml: what a run is, and how its settings and its env were when it last started."""

from typing import Any, Final, Literal

from pydantic import BaseModel

FORMAT_VERSION: Final = 2
READABLE_VERSIONS: Final = (1, 2)


class RunRecord(BaseModel):
    """Its paths are relative to the run, so that a project can be moved as a whole.

    The defaults of the fields that version 2 added give a run of version 1 the meaning that it had.
    """

    format_version: Literal[1, 2] = FORMAT_VERSION
    algo: str
    env: str
    seed: int
    tracking_id: str
    working_folder: str
    """Where `env` and the names in the settings are looked for."""
    project: list[str] = []
    """Marks by which the working folder is told from another project's."""
    sources: dict[str, str] = {}
    """A digest of each of the user's files that it was trained with, by its path from the working folder."""
    first_step: int = 0
    """The step count of the agent that it began from."""
    schedules_start: int = 0
    """The step count from which the user's schedules and stages count."""
    shipped_schedules: dict[str, Any] | None = None
    """Those that came with the package. They count from step 0, so that they go on after `-i`."""
    trained_agent: str | None = None
    teacher: str | None = None
    conf_file: str | None = None
    """None where edits to it are not followed."""
    bases: list[str] = []
    """The tasks whose hyperparameters its own inherited."""
    entry: dict[str, Any] = {}
    """As it was last read, to tell what has been edited since."""
    settings: dict[str, Any] = {}
    """config.yml as it was last written, likewise."""
    task: dict[str, Any] | None = None
    """What `env` and `env_kwargs` last gave, likewise."""
    overridden_in_task: dict[str, Any] = {}
    """What `env` alone last gave for each key of `env_kwargs`, likewise."""
    task_digest: str | None = None
    """That of task.yml as it was written from that task."""
    env_summary: dict[str, Any] | None = None
    """The env's own weights, and a factory's engine and parts."""
    versions: dict[str, str] = {}
    machines: list[str] = []
    """Each that it has trained on."""
