"""Reads and writes settings. A file and a flag's value are read by the same loader.

The form of a value without quotes decides its type, and a document's expansion is limited.
"""

import copy
import io
import math
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.expressions import (
    NUMBER,
    AmbiguousValueError,
    bracketed_length,
    is_ambiguous,
    is_expression,
    read_expression,
    refuse_ambiguous,
    refuse_ambiguous_commas,
)

MAX_BYTES = 1_000_000

MAX_ADDED_VALUES = 50_000
"""What aliases and expressions may add to a document. Ten characters of text count as a value."""
MAX_DEPTH = 64

_SCALARS_CACHED = 2048
"""Every checkpoint writes and reads the same few hundred keys and values."""

TEXT, _NULL, _BOOL, _INT, _FLOAT, _DATE, _MERGE = (
    f"tag:yaml.org,2002:{name}" for name in ("str", "null", "bool", "int", "float", "timestamp", "merge")
)
_EXPRESSION, _AMBIGUOUS = "!expression", "!ambiguous"

_BEGINS_WITH_DATE = re.compile(r"[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])(?![0-9])[^(]*")
_WHOLE = re.compile(r"[-+]?(?:[0-9][0-9_]*|0x[0-9a-fA-F_]+|0b[01_]+)")
_DECIMAL = re.compile(rf"[-+]?{NUMBER}")
_EXPONENTIAL = re.compile(r"[-+]?(?:[0-9][0-9_]*(?:\.[0-9]*)?|\.[0-9]+)[eE][-+]?[0-9]+")
_NUMBER_AS_KEY = re.compile(rf"[-+]?{NUMBER}(?=:)")
_PAIR_WITHOUT_SPACE = re.compile(r"(\w+):([-+.0-9'\"].*|[tT]rue|[fF]alse|None|null)")
_YAML_1_1 = yaml.resolver.Resolver()


def read_yaml(file: Path, is_format_1: bool = False) -> Any:
    """:param is_format_1: For a file that was stored in format 1, and has no `format_version` of its own to say so."""
    with _reporting(str(file)):
        return copy.deepcopy(_document(_content_of(file), file.name, is_format_1))


def read_dumped_yaml(file: Path) -> Any:
    """What `yaml.dump` wrote of any Python objects, without importing or calling anything.

    An OrderedDict becomes a dict, a tuple a list, a class or function a `PythonName`, and the rest a `PythonObject`.
    """
    with _reporting(str(file)):
        return _DumpLoader(_content_of(file), file.name).get_single_data()


class PythonName(str):
    """A dotted name."""


class PythonObject(NamedTuple):
    made_by: str


def _content_of(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{file} is larger than the {MAX_BYTES:,} bytes that a settings file may be")
    return content


def parse_yaml(text: str) -> Any:
    """Text that `Dumper` wrote, in this release or an earlier one."""
    with _reporting(f"{text!r:.100}"):
        return copy.deepcopy(_document(text, "the text", is_stored=True))


@lru_cache(maxsize=32)
def _document(content: str | bytes, name: str, is_stored: bool) -> Any:
    """Cached, as PyYAML is slow, and a resume or a save asks for the same few documents many times."""
    loader = Loader(content, name)
    loader.is_stored = is_stored or bool(re.search(r"^format_version: 1\r?$", loader.buffer, re.MULTILINE))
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

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is not yaml.ScalarNode:
            return super().resolve(kind, value, implicit)
        if not implicit[0]:
            return TEXT
        return tag if (tag := typed_tag(value)) == stored_tag(value) else None

    def ignore_aliases(self, data: Any) -> bool:
        """Or an edit of one value would change another."""
        return True

    def analyze_scalar(self, scalar: str) -> yaml.emitter.ScalarAnalysis:
        return _possible_styles(scalar, self.allow_unicode)


@lru_cache(maxsize=_SCALARS_CACHED)
def _possible_styles(scalar: str, allow_unicode: bool | None) -> yaml.emitter.ScalarAnalysis:
    return yaml.emitter.Emitter(io.StringIO(), allow_unicode=allow_unicode).analyze_scalar(scalar)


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


@lru_cache(maxsize=_SCALARS_CACHED)
def stored_tag(text: str) -> str:
    """The type of an unquoted value in YAML 1.1 with exponents, which is the rule that format 1 was written for."""
    if _EXPONENTIAL.fullmatch(text):
        return _FLOAT
    return _YAML_1_1.resolve(yaml.ScalarNode, text, (True, False))


@lru_cache(maxsize=_SCALARS_CACHED)
def typed_tag(text: str) -> str:
    """The type of an unquoted value that a person wrote."""
    if _BEGINS_WITH_DATE.fullmatch(text):
        return TEXT
    if is_ambiguous(text):
        return _AMBIGUOUS
    if _DECIMAL.fullmatch(text) or _WHOLE.fullmatch(text):
        return _INT if _WHOLE.fullmatch(text) else _FLOAT
    if is_expression(text):
        return _EXPRESSION
    tag = _NULL if text == "None" else stored_tag(text)
    return tag if tag in (_NULL, _BOOL, _FLOAT, _MERGE) else TEXT


class RefusedValueError(Exception):
    """Valid YAML that has two meanings, or is too large."""

    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem)
        self.line = line


class _Extent(NamedTuple):
    values: int
    depth: int


class Loader(yaml.SafeLoader):
    is_stored = False
    """Whether a `Dumper` wrote it. That of format 1 put no quotes around text such as `None`, `08` or `2*3`."""

    def __init__(self, content: str | bytes, name: str) -> None:
        super().__init__(content)  # Given no stream, it decodes all of it into `buffer`.
        self.name = name
        self._bracket_at_level: dict[int, str] = {}
        self._extents: dict[yaml.Node, _Extent] = {}
        self._added = self._depth = 0

    def fetch_flow_collection_start(self, kind: Any) -> None:
        if not self.is_stored and bracketed_length(self.buffer, self.pointer, bool(self.flow_level)):
            self.fetch_plain()  # such as [256]*3
        else:
            self._bracket_at_level[self.flow_level + 1] = self.peek()
            super().fetch_flow_collection_start(kind)

    def fetch_plain(self) -> None:
        """YAML would cut `dict(a=1, b=2)` at its comma inside a list, and read Python's `{0:1}` as one key."""
        is_key = self.allow_simple_key and self._bracket_at_level.get(self.flow_level) == "{"
        if self.is_stored:
            length = 0
        elif is_key and (number := _NUMBER_AS_KEY.match(self.buffer, self.pointer)):
            length = len(number[0])
        else:
            length = bracketed_length(self.buffer, self.pointer, bool(self.flow_level))
        if not length:
            super().fetch_plain()
            return
        self.save_possible_simple_key()
        self.allow_simple_key = False
        start, text = self.get_mark(), self.prefix(length)
        self.forward(length)
        self.tokens.append(yaml.ScalarToken(text, True, start, self.get_mark()))

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is not yaml.ScalarNode or not implicit[0]:
            return super().resolve(kind, value, implicit)
        return tag if self.is_stored and (tag := stored_tag(value)) in (TEXT, _DATE) else typed_tag(value)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Each node is measured once, as it would be with its aliases written out."""
        event = self.peek_event()  # type: ignore[no-untyped-call]
        self._require_depth(1, event.start_mark)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        with _refusing_at(event.start_mark):
            if isinstance(event, yaml.AliasEvent):
                if node not in self._extents:
                    raise ValueError(f"the alias *{event.anchor} is inside its own anchor, so it would never end")
                self._add(self._extents[node].values)
            else:
                self._extents[node] = self._measure(node)
        self._require_depth(self._extents[node].depth, event.start_mark)
        return node

    def compose_sequence_node(self, anchor: Any) -> yaml.SequenceNode:
        node = super().compose_sequence_node(anchor)
        if node.flow_style and all(isinstance(item, yaml.ScalarNode) for item in node.value):
            with _refusing_at(node.start_mark):
                refuse_ambiguous_commas(self._source(node, node))
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        if node.flow_style:
            self._require_values(node)
        seen: set[Hashable] = set()
        for key, _ in node.value:
            name = key.value if key.tag == _MERGE else self.construct_object(key)
            if isinstance(name, Hashable):
                if (name, key.tag == _MERGE) in seen:  # PyYAML would let the later one win without a word.
                    raise yaml.MarkedYAMLError(problem=f"the key {name!r} is repeated", problem_mark=key.start_mark)
                seen.add((name, key.tag == _MERGE))
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        with _refusing_at(node.start_mark):
            if isinstance(node, yaml.ScalarNode) and node.tag in (_AMBIGUOUS, _INT, _FLOAT):
                refuse_ambiguous(node.value)
            try:
                return super().construct_object(node, deep)
            except (LookupError, AttributeError):  # PyYAML does not check a value that has a tag, as in `!!bool 3`.
                raise ValueError(f"{node.value!r:.50} is no {node.tag.rpartition(':')[2]}") from None

    def _require_values(self, node: yaml.MappingNode) -> None:
        """YAML reads `{a: 0,5}` and `{a:1}` as having keys without values."""
        for place, (key, value) in enumerate(node.value):
            if isinstance(key, yaml.ScalarNode) and not key.style and self._source(key, value).strip() == key.value:
                with _refusing_at(key.start_mark):
                    if pair := _PAIR_WITHOUT_SPACE.fullmatch(key.value):
                        raise ValueError(f"write '{pair[1]}: {pair[2]}', with a colon and a space, not {key.value!r}")
                    if _DECIMAL.fullmatch(key.value) and len(node.value) > 1:
                        before = node.value[place - 1][1]
                        refuse_ambiguous(self._source(before, key) if place else "")
                        raise ValueError(f"the key {key.value} has no value. Write a number without commas.")

    def _source(self, first: yaml.Node, last: yaml.Node) -> str:
        return str(self.buffer[first.start_mark.index : last.end_mark.index])

    def _measure(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            extent = _extent_of(self.construct_object(node) if node.tag == _EXPRESSION else node.value)
            self._add(extent.values if node.tag == _EXPRESSION else 0)
            return extent
        children = (
            [child for pair in node.value for child in pair] if isinstance(node, yaml.MappingNode) else node.value
        )
        return _holding([self._extents[child] for child in children])

    def _add(self, values: int) -> None:
        self._added += values
        if self._added > MAX_ADDED_VALUES:
            raise ValueError(f"aliases and expressions expand to more than the limit of {MAX_ADDED_VALUES:,} values")

    def _require_depth(self, below: int, mark: yaml.Mark) -> None:
        if self._depth + below > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"it is nested more than {MAX_DEPTH} deep", problem_mark=mark)


def _construct_expression(loader: Loader, node: yaml.Node) -> Any:
    try:
        return read_expression(loader.construct_scalar(node))  # type: ignore[arg-type]
    except ValueError as error:
        advice = "" if isinstance(error, AmbiguousValueError) else ". If it is text, put it in quotes."
        raise ValueError(f"{error}{advice}") from None


Loader.add_constructor(_EXPRESSION, _construct_expression)


class _DumpLoader(Loader):
    is_stored = True

    def construct_python(self, tag: str, node: Any) -> Any:
        kind, _, name = tag.partition(":")
        if kind == "tuple":
            return self.construct_sequence(node, deep=True)
        if (kind, name) == ("object/apply", "collections.OrderedDict"):
            try:
                return dict(*self.construct_sequence(node, deep=True))
            except TypeError as error:
                raise ValueError(f"this is no OrderedDict: {error}") from None
        return PythonName(name) if kind == "name" else PythonObject(name or kind)


_DumpLoader.add_multi_constructor("tag:yaml.org,2002:python/", _DumpLoader.construct_python)


def _extent_of(value: Any) -> _Extent:
    if isinstance(value, list | dict):
        return _holding(
            [_extent_of(item) for item in ([*value, *value.values()] if isinstance(value, dict) else value)]
        )
    return _Extent(1 + len(value) // 10 if isinstance(value, str) else 1, 1)


def _holding(items: list[_Extent]) -> _Extent:
    return _Extent(1 + sum(item.values for item in items), 1 + max((item.depth for item in items), default=0))


@contextmanager
def _refusing_at(mark: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise RefusedValueError(str(error), mark.line + 1) from None
