"""Defaults that a run's settings share with the classes that take them. `--help` reads them without loading torch."""

from typing import Literal

DuelStart = Literal["mixed", "exact", "open", "shifted"]
DEVICE_PATTERN = r"^(auto|cpu|(cuda|mps|xpu)(:\d+)?)$"

USUAL_START: DuelStart = "mixed"
USUAL_SNAPSHOT_FREQ = 500_000
USUAL_POOL_SIZE = 16
USUAL_DISTILL_STEPS = 1_000_000
USUAL_LADDER = ("idle", "striker", "sweeper")
