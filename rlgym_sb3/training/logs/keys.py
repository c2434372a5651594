"""The keys of a run's log that both its writers and its readers know. It loads no torch."""

STEPS_KEY = "time/total_timesteps"
MARK_KEY = "run/event"
COLLECTED_KEY, OVERALL_KEY = SPEED_KEYS = ("time/collected_steps_per_second", "time/overall_steps_per_second")
REGULAR_KEY = "time/fps"
"""Only the lines that SB3 logs at each `log_interval` have it."""


def is_stub(steps: float, steps_last_measured: float) -> bool:
    """Whether a line between the regular ones, as at a stop, covers too few steps to tell the speed or the play by.

    Its time may hold a whole update, for one step.
    """
    return 2 * steps < steps_last_measured
