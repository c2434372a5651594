"""Reads the YAML that people write."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from rlgym_sb3.errors import UsageError

MAX_BYTES = 1_000_000


def read_yaml(file: Path) -> Any:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise UsageError(f"{file} is larger than the {MAX_BYTES:,} bytes that a settings file may be")
        with file.open("rb") as stream:
            return yaml.load(stream, _Loader)
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{file} is not valid YAML: {error}") from None


def parse_yaml(text: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{text!r:.100} is not valid YAML: {error}") from None


class _Loader(yaml.SafeLoader):
    """PyYAML would let the later of two equal keys win without a word."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value!r} is repeated", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except ValueError as error:  # such as a date that does not exist
            raise yaml.MarkedYAMLError(problem=str(error), problem_mark=node.start_mark) from None


class Dumper(yaml.SafeDumper):
    """Quotes the text that `read_yaml` would take for a number."""


# PyYAML follows YAML 1.1, in which 1e3 and 3e-4 are text.
for _side in (_Loader, Dumper):
    _side.add_implicit_resolver(
        "tag:yaml.org,2002:float",
        re.compile(r"[-+]?(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)[eE][-+]?[0-9]+$"),
        "-+.0123456789",
    )
