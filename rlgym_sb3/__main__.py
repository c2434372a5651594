"""Train Rocket League bots with Stable-Baselines3."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

_COMMANDS = {
    name: name for name in ("train", "evaluate", "tune", "enjoy", "plot", "export", "push_to_hub", "benchmark")
}
_COMMANDS |= {"convert": "convert", "import": "import_checkpoint", "list": "listing"}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("rlgym-sb3", description=__doc__)
    parser.add_argument("--version", action="version", version=version("rlgym-sb3"))
    parser.add_argument("command", choices=_COMMANDS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the command's own; see COMMAND --help")
    parsed = parser.parse_args(argv)
    import_module(f"rlgym_sb3.{_COMMANDS[parsed.command]}").main(parsed.arguments)


if __name__ == "__main__":
    main()
