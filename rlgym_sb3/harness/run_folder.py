"""A run's folder, laid out as rl-zoo lays out its own."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from stable_baselines3.common.base_class import BaseAlgorithm

from rlgym_sb3.errors import UsageError
from rlgym_sb3.shipped import package_versions

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RunFolder:
    path: Path
    env_id: str

    @classmethod
    def create(cls, log_folder: Path, algo: str, env_id: str) -> "RunFolder":
        """Take `<log_folder>/<algo>/<env_id>_<n>` with the next number, even if other runs are starting too."""
        parent = log_folder / algo
        try:
            parent.mkdir(parents=True, exist_ok=True)
            taken = (re.fullmatch(rf"{re.escape(env_id)}_([0-9]+)", path.name) for path in parent.iterdir())
            number = max((int(found[1]) for found in taken if found), default=0)
            while True:
                number += 1
                path = parent / f"{env_id}_{number}"
                try:
                    path.mkdir()
                except FileExistsError:
                    continue
                (path / env_id).mkdir()
                return cls(path, env_id)
        except OSError as error:
            raise UsageError(f"cannot make a run folder in {log_folder}: {error.strerror}") from None

    @property
    def model_file(self) -> Path:
        return self.path / f"{self.env_id}.zip"

    @property
    def task_file(self) -> Path:
        return self.path / self.env_id / "task.yml"

    def record(self, hyperparameters: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
        """Store what it would take to train this run again."""
        files = {
            "config.yml": dict(hyperparameters),
            "run.yml": {"format_version": FORMAT_VERSION, **facts, "versions": package_versions()},
        }
        for name, content in files.items():
            (self.path / self.env_id / name).write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")

    def save(self, model: BaseAlgorithm) -> None:
        _write_whole(self.model_file, model.save)
        if normalizer := model.get_vec_normalize_env():
            _write_whole(self.path / self.env_id / "vecnormalize.pkl", normalizer.save)


def _write_whole(file: Path, write: Callable[[str], None]) -> None:
    """A file of this name is never half written."""
    partial = file.with_name(f"{file.name}.partial")
    write(str(partial))
    partial.replace(file)
