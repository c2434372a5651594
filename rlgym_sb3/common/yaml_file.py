"""Reads and writes settings. A file and a flag's value are read by the same loader."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.yaml_loader import TEXT, Loader, RefusedValueError, stored_tag, typed_tag

MAX_BYTES = 1_000_000


def read_yaml(file: Path, is_format_1: bool = False) -> Any:
    """:param is_format_1: For a file that was stored in format 1, and has no `format_version` of its own to say so."""
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{file} is larger than the {MAX_BYTES:,} bytes that a settings file may be")
    with _reporting(str(file)):
        loader = Loader(content, file.name)
        loader.is_stored = is_format_1 or bool(re.search(r"^format_version: 1\r?$", loader.buffer, re.MULTILINE))
        return loader.get_single_data()


def parse_yaml(text: str) -> Any:
    """Text that `Dumper` wrote, in this release or an earlier one."""
    with _reporting(f"{text!r:.100}"):
        loader = Loader(text, "the text")
        loader.is_stored = True
        return loader.get_single_data()


def parse_value(text: str) -> Any:
    """A flag's value: what `text` means after `key: ` in a file. Raises ValueError."""
    line = f"key: {text.strip()}"
    try:
        loader = Loader(line, "the flag")
        document = loader.get_single_node()
        assert isinstance(document, yaml.MappingNode)
        node = document.value[0][1]
        is_empty = isinstance(node, yaml.ScalarNode) and not node.value and node.style not in ("'", '"')
        # In a file these would be a comment or markup. In a flag they can only be text that would be lost.
        if is_empty or node.end_mark.index < len(line) or line.startswith("key: &"):
            raise yaml.MarkedYAMLError(problem="a part of it would be left out")
        return loader.construct_document(document)["key"]
    except RefusedValueError as error:
        raise ValueError(error) from None
    except yaml.YAMLError as error:
        problem = getattr(error, "problem", error)
        raise ValueError(f"cannot read {text!r:.100}: {problem}. If it is text, put it in quotes.") from None


def format_value(value: Any) -> str:
    """The text that `parse_value` reads as `value`."""
    return yaml.dump([value], Dumper=Dumper, default_flow_style=True, sort_keys=False, width=math.inf).strip()[1:-1]


class Dumper(yaml.SafeDumper):
    """Quotes all text that would be read as something else, here or by a plain YAML reader."""

    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> Any:
        if kind is not yaml.ScalarNode:
            return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if not implicit[0]:
            return TEXT
        return tag if (tag := typed_tag(value)) == stored_tag(value) else None

    def ignore_aliases(self, data: Any) -> bool:
        """Or an edit of one value would change another."""
        return True


@contextmanager
def _reporting(title: str) -> Iterator[None]:
    try:
        yield
    except RefusedValueError as error:
        raise UsageError(f"{title}, line {error.line}: {error}") from None
    except yaml.YAMLError as error:
        source = getattr(getattr(error, "problem_mark", None), "buffer", "") or ""
        hint = "\nA colon is followed by a no-break space. Type a plain one there." if ":\xa0" in source else ""
        raise UsageError(f"{title} is not valid YAML: {error}{hint}") from None
