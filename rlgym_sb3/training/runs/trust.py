"""Takes the code that a run names through the gate."""

from collections.abc import Iterable
from pathlib import Path

from rlgym_sb3.common.importing import searching
from rlgym_sb3.common.trust import is_trusted, require_trust
from rlgym_sb3.training.runs.folder import Provenance, RunFolder
from rlgym_sb3.training.runs.named_code import code_named_by
from rlgym_sb3.training.runs.project import working_folder_of


def is_users_run(folder: RunFolder) -> bool:
    """Whether it was made on this machine, or is trusted."""
    return is_trusted() or folder.provenance() is not Provenance.ELSEWHERE


def admit(folder: RunFolder, names: Iterable[str]) -> Path:
    """Refuses unless `names`, which come from the run's files, may be imported. Returns where to look for modules.

    A stranger's folder is never searched, as a file in it could take the place of any module.
    """
    record, provenance = folder.read_record(), folder.provenance()
    home, unknown = working_folder_of(folder.path, record), dict.fromkeys(names)
    if provenance is Provenance.ELSEWHERE:
        if unknown:
            require_trust(f"{folder.path} names {', '.join(unknown)}, and was not signed by you on this machine")
        return home if is_trusted() else Path.cwd()
    if provenance is Provenance.COPY:
        with searching(home):
            known = {*code_named_by(record.settings, record.env), record.conf_file}
        if folder.task_digest() == record.task_digest:
            known.update(hooks_in_task_file(folder))
        else:  # It may say anew where its hooks are.
            known.difference_update(hooks_in_task_file(folder))
        if added := [name for name in unknown if name not in known]:
            require_trust(f"{folder.path} is a copy of a run of yours, and has been edited to name {', '.join(added)}")
    return home


def hooks_in_task_file(folder: RunFolder) -> list[str]:
    return code_named_by({}, str(folder.file("task.yml"))) if folder.has("task.yml") else []
