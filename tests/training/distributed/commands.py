"""A program for torchrun: several `train` commands in turn, to spare the tests a start of torch for each."""

import contextlib
import io
import json
import os
import sys
from pathlib import Path

from rlgym_sb3.backends.workers import backend
from rlgym_sb3.train import main
from rlgym_sb3.training.evaluation import duels

if __name__ == "__main__":
    backend._PROBE_RESETS, duels.DUEL_TICKS = 4, 16
    results = {}
    for name, (arguments, fault) in json.loads(Path(sys.argv[1]).read_text()).items():
        os.environ.update(SPY_FILES=name, SPY_FAULT=fault)
        output, status = io.StringIO(), 0
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            try:
                main(arguments)
            except SystemExit as end:
                status = end.code
            except ZeroDivisionError:  # the spy's
                status = 1
        results[name] = (status, output.getvalue())
    Path(f"results.{os.environ['RANK']}").write_text(json.dumps(results))
