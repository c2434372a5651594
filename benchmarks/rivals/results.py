"""The file of figures. Jobs and parts that are measured in separate runs gather in it."""

import json
import platform
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.rivals.jobs import Job


class Results:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "results.json"
        self.jobs: dict[str, dict[str, Any]] = json.loads(self.path.read_text()) if self.path.exists() else {}

    def add(self, name: str, job: Job, cores: int, part: str, figures: Any) -> None:
        """Saves at once. The job's other parts are kept only if they are of the same work on the same machine."""
        heading = {"job": asdict(job), "machine": f"{cores} cores of {_processor()}, {platform.system()}"}
        if any(self.jobs.get(name, {}).get(key) != value for key, value in heading.items()):
            self.jobs[name] = heading
        self.jobs[name][part] = figures
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(self.jobs, indent=1) + "\n")


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", details.read_text()) if details.exists() else None
    return model[1] if model else platform.processor()
