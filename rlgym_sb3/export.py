"""Write an agent as an RLBot v5 bot, or its policy as ONNX."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from rlgym_sb3.common.atomic_files import SetAside, writing
from rlgym_sb3.common.atomic_folders import rewrite
from rlgym_sb3.common.errors import CannotWriteError, UsageError, unknown_name
from rlgym_sb3.common.trust import trusting
from rlgym_sb3.tools.cli.flags import Location, parser_of
from rlgym_sb3.tools.cli.running import run_command

_USUAL_OUTPUTS = {"rlbot": "exported_bot", "onnx": "policy.onnx"}
_LONGEST_NAME = 100


def export(
    agent: Location,
    output: Location | None = None,
    *,
    format: Literal["rlbot", "onnx"] | None = None,
    name: str | None = None,
    env: Any = None,
    deterministic: bool | None = None,
    trust: bool = False,
) -> Path:
    """Write an agent as an RLBot v5 bot, or its policy as an ONNX file.

    :param agent: A zoo name, a run, a checkpoint or an agent's folder.
    :param output: The bot's folder, or an `.onnx` file. By default it is `exported_bot` or `policy.onnx`.
    :param format: What is written. By default it is `rlbot`, unless the output ends in `.onnx`.
    :param name: The bot's name in the game. By default it is the name of its folder.
    :param env: The env that the model was trained on. Only a bare SB3 zip file needs it.
    :param deterministic: Whether the bot always takes its best action. By default it plays as its agent does.
    :param trust: Whether an agent that was made on another machine may run the code that it brings.
    :return: The folder or the file that was written.
    """
    is_an_onnx_file = output is not None and Path(output).suffix.lower() == ".onnx"
    format = format or ("onnx" if is_an_onnx_file else "rlbot")
    if format not in _USUAL_OUTPUTS:
        raise UsageError(unknown_name("format", format, _USUAL_OUTPUTS))
    path = Path(output or _USUAL_OUTPUTS[format]).expanduser()
    if format == "onnx" and output is not None and not is_an_onnx_file:
        path /= _USUAL_OUTPUTS["onnx"]
    if name is not None and format != "rlbot":
        raise UsageError("--name is for an RLBot bot")
    shown = path.resolve().name if name is None else name
    if format == "rlbot" and not (shown.strip() and shown.isprintable() and len(shown) <= _LONGEST_NAME):
        raise UsageError(f"a bot's --name is one line of up to {_LONGEST_NAME} characters, not {shown!r:.200}")

    with trusting(trust):
        _write(agent, path, format, name, env, deterministic)
    return path


def _write(agent: Location, path: Path, format: str, name: str | None, env: Any, deterministic: bool | None) -> None:
    # Imported here so that --help and a mistyped flag need not wait for torch.
    from rlgym_sb3.agents.agent import Agent
    from rlgym_sb3.agents.name_resolution import refuse_public_bot
    from rlgym_sb3.envs.load_agent import load_agent
    from rlgym_sb3.tools.exporters.onnx import standalone_graph
    from rlgym_sb3.tools.exporters.rlbot import write_bot
    from rlgym_sb3.training.env_kwargs import source_of

    refuse_public_bot(agent, "exported")
    loaded = load_agent(agent, deterministic=deterministic, env=source_of(env))
    try:
        if not isinstance(loaded, Agent):
            raise UsageError("it is a scripted bot in Rust, and has no network")
        if format == "rlbot":
            print(write_bot(loaded, path, name))
        else:
            graph = standalone_graph(loaded)
            with writing(path):
                rewrite({path: graph}, SetAside(path.parent))
    except CannotWriteError:
        raise
    except UsageError as error:
        raise UsageError(f"{agent} cannot be exported as {format}: {error}") from error.__cause__


def _run(**arguments: Any) -> None:
    path = export(**arguments)
    print(f"Wrote {path}" + (". Its README.md says how to add it to RLBot." if path.is_dir() else ""))


def main(argv: Sequence[str] | None = None) -> None:
    run_command(parser_of(export, "export", output="-o"), _run, argv)


if __name__ == "__main__":
    main()
