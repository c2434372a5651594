"""Tells the user what to do about the reward functions that no built-in term can replace."""

from rlgym_sb3.tasks.reward_conversion.reader import Converted, written


def explanation(rewards: list[Converted]) -> str:
    """What became of each, and then a module of hooks to begin from."""
    return (
        "The reward functions, one by one:"
        + "".join(f"\n  {converted.describe()}" for converted in rewards)
        + "\n\nEach of these hooks runs, and computes the nearest built-in if it can. Edit it into your own reward."
        + "\n\nimport numpy as np"
        + "".join(f"\n\n\n{converted.hook}" for converted in rewards if converted.hook)
        + "\n"
    )


def advice_for_python(rewards: list[Converted]) -> str:
    terms = "".join(f"\n    {written(term)}," for converted in rewards for _, term in converted.terms)
    return (
        "# check_hook(hook, YourReward()) compares the two on real play. Then convert the env with these rewards:"
        f"\nrewards = [{terms}\n]"
    )
