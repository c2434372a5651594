"""Runs a user's script as the `__main__` of a process of its own."""

import os
import subprocess
import sys
import textwrap

_IMPORTS = """
import os, sys, time
from rlgym_sb3 import RLGymVecEnv
from tests.toys import at_time, walk_env
"""


def start_script(folder, source):
    (folder / "script.py").write_text(_IMPORTS + textwrap.dedent(source))
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "script.py"], cwd=folder, env=environment, text=True, **streams)


def run_script(folder, source):
    with start_script(folder, source) as process:
        output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    return output
