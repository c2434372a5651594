"""Trains, resumes, evaluates and plays with the installed package, in a temporary folder. It fails if any does."""

import json
import subprocess
import sys
import sysconfig
import tempfile
from importlib.metadata import files
from pathlib import Path

ZOO_AGENT = "ppo/Soccar1v1-v0"


def run(command: str, folder: Path) -> str:
    script = Path(sysconfig.get_path("scripts"), "rlgym-sb3")
    print(f"rlgym-sb3 {command}", flush=True)
    return subprocess.run([script, *command.split()], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def require(holds: object, fault: str) -> None:
    if not holds:
        sys.exit(fault)


def main() -> None:
    tops = {file.parts[0] for file in files("rlgym-sb3") or () if ".dist-info" not in file.parts[0]}
    require(tops - {".."} == {"rlgym_sb3"}, f"The package installs {sorted(tops)}.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        require(ZOO_AGENT in run("list agents", folder), "The zoo is not installed.")
        run("train --algo ppo --env TouchBall-v0 -n 6e5 --seed 0", folder)
        resumed = run("train --resume logs/ppo/TouchBall-v0_1 -n 7e5 -params learning_rate:1e-4", folder)
        require("Resuming from" in resumed, f"The training has not resumed: {resumed}")
        trained = json.loads(run("evaluate logs/ppo/TouchBall-v0_1 --json", folder))
        require(trained["success_rate"] > 0.8, f"The training has not learned: {trained}")
        duels = json.loads(run(f"evaluate {ZOO_AGENT} striker --duels 40 --physics rlgym --json", folder))
        require(duels["score"] > 0.7, f"The zoo's agent plays badly: {duels}")
        run(f"enjoy {ZOO_AGENT} striker --seconds 2 --video match.mp4", folder)
        require((folder / "match.mp4").stat().st_size > 10_000, "The video is empty.")
        run(f"export {ZOO_AGENT} --format rlbot -o bot", folder)
        require((folder / "bot/bot.toml").exists(), "The bot has not been exported.")


if __name__ == "__main__":
    main()
