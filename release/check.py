"""Builds the wheel and the sdist into dist/, and tries out each, and the last commit, in clean environments."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
DIST = CHECKOUT / "dist"


def run(*command: str | Path, folder: Path = CHECKOUT) -> None:
    # The builds share their compiled dependencies, and nothing else.
    variables = {**os.environ, "CARGO_TARGET_DIR": str(CHECKOUT / "target/check-release"), "PYTHONPATH": ""}
    subprocess.run(command, cwd=folder, env=variables, check=True)


def build() -> list[str]:
    """What pip can install."""
    shutil.rmtree(DIST, ignore_errors=True)
    run(sys.executable, "-m", "maturin", "build", "--release", "--locked", "--out", DIST)
    run(sys.executable, "-m", "maturin", "sdist", "--out", DIST)
    [wheel], [sdist] = DIST.glob("*.whl"), DIST.glob("*.tar.gz")
    return [str(wheel), str(sdist), f"git+{CHECKOUT.as_uri()}"]


def try_out(source: str, base_python: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, uv = Path(name), (sys.executable, "-m", "uv", "--quiet")
        run(*uv, "venv", "--seed", "--python", base_python, "venv", folder=folder)
        python = folder / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        # uv links the dependencies from its cache, where pip would unpack torch's gigabytes each time.
        run(*uv, "pip", "install", "--python", python, "-r", CHECKOUT / "pyproject.toml", folder=folder)
        run(python, "-m", "pip", "install", "--quiet", source, folder=folder)
        run(python, CHECKOUT / "release/try_out.py", folder=folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*", default=["3.10", "3.12"], help="versions or paths (default: 3.10 3.12)")
    pythons = parser.parse_args().pythons
    for source in build():
        for python in pythons:
            print(f"== {source} on Python {python}", flush=True)
            try_out(source, python)
    print("All of them work.")


if __name__ == "__main__":
    main()
