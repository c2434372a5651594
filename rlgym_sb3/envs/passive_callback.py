"""Tells the callbacks that may look at an env between two steps from those that never do."""

from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback


class PassiveCallback(BaseCallback):
    """Its `_on_step` never reads the env's matches, so some of them may be in the next step by then."""


def is_passive(callback: BaseCallback) -> bool:
    if type(callback) is CallbackList:
        return all(map(is_passive, callback.callbacks))
    if type(callback) is ConvertCallback:  # This is what SB3 makes of no callback at all.
        return callback.callback is None
    # A user's subclass of one of ours may do anything.
    return isinstance(callback, PassiveCallback) and type(callback).__module__.startswith("rlgym_sb3.")
