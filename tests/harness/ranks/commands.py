"""A program for torchrun: several `train` commands in turn, to spare the tests a start of torch for each."""

import argparse
import contextlib
import io
import json
import os
import sys
from pathlib import Path

from rlgym_sb3.batch.workers import batch
from rlgym_sb3.command_line import run_command
from rlgym_sb3.harness.launch import Launch
from rlgym_sb3.harness.tracking.console import TrainingConsole
from rlgym_sb3.train import main
from tests.harness.runs import Spy


def other_command(arguments):
    """One that watches the training through a callback of its own."""
    launch = Launch(TrainingConsole(), {}, callbacks=[Spy()])
    run_command(argparse.ArgumentParser(), lambda: launch.resume(Path(), None, {}, {}, trust=False), [])


if __name__ == "__main__":
    batch._SURVEY_RESETS = 4
    results = {}
    for name, (arguments, fault) in json.loads(Path(sys.argv[1]).read_text()).items():
        os.environ.update(SPY_FILES=name, SPY_FAULT=fault)
        output, status = io.StringIO(), 0
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            try:
                (other_command if name == "other_command" else main)(arguments)
            except SystemExit as end:
                status = end.code
            except ZeroDivisionError:  # the spy's
                status = 1
        results[name] = (status, output.getvalue())
    Path(f"results.{os.environ['RANK']}").write_text(json.dumps(results))
