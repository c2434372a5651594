import argparse
import re
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import rlgym_sb3
from rlgym_sb3 import _core
from rlgym_sb3.__main__ import _COMMANDS, main


def run_python(*arguments, **settings):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **settings)


def test_the_core_is_an_optimised_build():
    assert _core.OPTIMISED


def test_the_cores_stub_matches_it(tmp_path):
    config = tmp_path / "mypy.ini"
    # Following the package's imports would take a minute, in torch.
    config.write_text("[mypy]\n[mypy-rlgym_sb3.*,rlgym.*]\nfollow_imports = skip\nignore_missing_imports = true\n")
    result = run_python("-m", "mypy.stubtest", "rlgym_sb3._core", "--mypy-config-file", config)
    assert result.returncode == 0, result.stdout


def test_importing_the_package_loads_no_learner():
    modules = [*_COMMANDS.values(), "tools.plotting.figure", "game.rendering.painter"]
    imports = (
        f"import sys, {', '.join(f'rlgym_sb3.{name}' for name in modules)}; from rlgym_sb3 import Task, load_agent"
    )
    result = run_python("-c", f"{imports}; load_agent('striker'); print('torch' in sys.modules)")
    assert result.stdout == "False\n"


@pytest.mark.parametrize("command", _COMMANDS)
def test_a_repeated_flag_keeps_all_of_its_values(command, monkeypatch):
    parsers = []
    with monkeypatch.context() as patch:
        patch.setattr(argparse.ArgumentParser, "print_help", lambda parser: parsers.append(parser))
        with pytest.raises(SystemExit):
            main([command, "--help"])
    [parser] = parsers
    assert "%%" not in parser.format_help()
    for flag in (own for own in parser._actions if own.option_strings and own.nargs in ("+", "*")):
        arguments = argparse.Namespace()
        flag(parser, arguments, ["a", "b"])
        flag(parser, arguments, ["c"])
        assert getattr(arguments, flag.dest) == ["a", "b", "c"], flag.option_strings


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ([], r"commands:\n  train +Train a bot.*\n  import +Turn a checkpoint"),
        (["enjoy"], r"who plays:.*--stochastic.*what is played:.*--seconds.*how it is shown.*--video FILE"),
    ],
)
def test_the_help_has_sections(command, shown, capsys):
    with pytest.raises(SystemExit):
        main([*command, "--help"])
    assert re.search(shown, capsys.readouterr().out, re.DOTALL)


def test_the_public_names_are_found_and_no_others():
    assert all(getattr(rlgym_sb3, name).__name__ == name for name in rlgym_sb3.__all__)
    with pytest.raises(AttributeError, match="Tusk"):
        rlgym_sb3.Tusk  # noqa: B018


def test_an_unbuilt_checkout_says_what_to_do(tmp_path):
    unbuilt = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(Path(rlgym_sb3.__file__).parent, tmp_path / "rlgym_sb3", ignore=unbuilt)
    assert "pip install -e ." in run_python("-c", "import rlgym_sb3", cwd=tmp_path).stderr


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("rlgym_sb3", exclude_type_checking_imports=True, cache_dir=None)
    TopologicalSorter({module: graph.find_modules_directly_imported_by(module) for module in graph.modules}).prepare()
