"""Reaches the Hugging Face Hub, where an agent is a repository with the files of its folder."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from rlgym_sb3.common.atomic_files import write_whole
from rlgym_sb3.common.errors import UsageError, missing_extra

SCHEME = "hf://"
AGENTS_FILES = [
    *("agent.yml", "weights.safetensors", "README.md", "task.yml", "task.start*.npy"),
    *("code/components/*", "code/network/*", "training/settings.yml", "training/state.safetensors"),
]
"""Whatever else is in the folder or the repository stays where it is."""


def read_name(name: str) -> tuple[str, str | None]:
    """The repository and the revision of `[hf://]user/name[@revision]`."""
    if not (found := re.fullmatch(r"([\w.-]+/[\w.-]+)(?:@(.+))?", name.removeprefix(SCHEME), re.ASCII)):
        raise UsageError(f"an agent on the Hub is {SCHEME}user/name, with any @revision, not {name!r:.200}")
    return found[1], found[2]


@contextmanager
def _reaching(name: str) -> Iterator[Any]:
    """Gives huggingface_hub, and puts its errors into words."""
    try:
        hub = import_module("huggingface_hub")
    except ImportError:
        raise missing_extra("The Hugging Face Hub", "hub") from None
    try:
        yield hub
    except UsageError:
        raise
    except Exception as error:  # Which HTTP library's they are depends on its release.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise UsageError(
                f"{name} is not on the Hub, or you have no access to it (HTTP {status}). `hf auth login` signs you in."
            ) from error
        raise UsageError(f"the Hub cannot be reached for {name}: {type(error).__name__}: {error!s:.300}") from error


def download(name: str) -> Path:
    """The folder in huggingface_hub's cache, which serves without a network too."""
    repository, revision = read_name(name)
    with _reaching(name) as hub:
        folder = Path(hub.snapshot_download(repository, revision=revision, allow_patterns=AGENTS_FILES))
    if not (folder / AGENTS_FILES[0]).is_file():
        raise UsageError(f"{name} is no agent of this package, which has {AGENTS_FILES[0]}")
    # A task finds its tables beside its own file, and the cache's links lead to files with other names.
    with suppress(OSError):
        for link in filter(Path.is_symlink, list(folder.glob("task.*"))):
            with write_whole(link) as draft:
                shutil.copyfile(link, draft)
    return folder


def upload(folder: Path, repository: str, is_private: bool, message: str) -> None:
    """In one commit, which also takes out what only an earlier agent had."""
    with _reaching(repository) as hub:
        api = hub.HfApi()
        api.create_repo(repository, private=is_private or None, exist_ok=True)
        there = api.model_info(repository)
        files = {file.rfilename for file in there.siblings or ()} - {".gitattributes", "README.md"}
        if is_private and not there.private:
            raise UsageError(f"{repository} is there already and is public, so nothing was pushed")
        if files and AGENTS_FILES[0] not in files:
            raise UsageError(f"{repository} holds something other than an agent: choose a new or empty repository")
        api.upload_folder(repo_id=repository, folder_path=folder, commit_message=message, delete_patterns=AGENTS_FILES)
