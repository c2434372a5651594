"""Copies single functions out of a source file, and takes credentials and paths out of those that are shared."""

import ast
import functools
import io
import re
import tokenize
from collections.abc import Iterator
from types import CodeType
from typing import Any

from rlgym_sb3.agents.code.saved_code import at_place, nested
from rlgym_sb3.common.credentials import is_credential
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.privacy import for_others

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Classes = tuple[str, ...]
"""The names of those that a function is in, the nearest last."""

_HEADING = (
    "# Only the functions that the agent needs. What they import, and the values that they use, are in objects.pkl.\n"
)
_CLOSURE = "_closure"
_POSTPONED = "from __future__ import annotations\n"


class Excerpt:
    """Source that is compiled and never run. Of a function's surroundings it has only what the compiler minds: the
    name of its class, and the variables of its closure.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        imports = (node for node in ast.parse(source).body if isinstance(node, ast.ImportFrom))
        is_postponed = any(node.module == "__future__" and "annotations" in ast.unparse(node) for node in imports)
        self.text = _HEADING + _POSTPONED * is_postponed
        self._last_headers = ""
        self._places: dict[ast.AST, tuple[int, int] | None] = {}

    def add(self, code: CodeType) -> tuple[int, int] | None:
        """The line and the index that `at_place` finds it by, or None for code that is no function of the source."""
        if (found := _definition_of(code, self._source)) is None:
            return None
        if found[0] not in self._places:
            self._places[found[0]] = self._append(code, *found)
        return self._places[found[0]]

    def _append(self, code: CodeType, node: _Function, classes: _Classes) -> tuple[int, int] | None:
        lines = [line.encode() for line in self._source.split("\n")[node.lineno - 1 : node.end_lineno]]
        lines[-1] = lines[-1][: node.end_col_offset]
        body = b"\n".join(lines)[node.col_offset :].decode()
        # A function keeps its indentation, as a change would reach into its strings.
        indent, body = (
            ("  ", f"({body})") if isinstance(node, ast.Lambda) else (lines[0][: node.col_offset].decode(), body)
        )
        closure = ", ".join(name for name in code.co_freevars if name != "__class__")
        headers = [f"def {_CLOSURE}({closure}):"] if closure or (indent and not classes) else []
        headers += [f"class {name}:" for name in classes[-1:]]
        opening = "".join(f"{indent[: len(indent) // 2] * depth}{header}\n" for depth, header in enumerate(headers))
        is_same_class = bool(classes) and opening + indent == self._last_headers
        before = self.text + "\n" + ("" if is_same_class else "\n" + opening)
        line = before.count("\n") + 1
        # By itself, since compiling all of the text for each function would take long.
        alone = _POSTPONED * (_POSTPONED in self.text) + opening
        for index, compiled in enumerate(at_place(f"{alone}{indent}{body}\n", code.co_name, alone.count("\n") + 1)):
            if _names_in(compiled) == _names_in(code):
                self.text, self._last_headers = f"{before}{indent}{body}\n", opening + indent
                return line, index
        return None


def _names_in(code: CodeType) -> list[set[str] | tuple[str, ...]]:
    return [set(code.co_names), set(code.co_varnames), code.co_freevars]


def _definition_of(code: CodeType, source: str) -> tuple[_Function, _Classes] | None:
    candidates = _definitions(source).get((code.co_name, code.co_firstlineno), [])
    if len(candidates) == 1:
        return candidates[0]
    # From the last, as a lambda comes after one that holds it.
    return next(
        (candidate for candidate in reversed(candidates) if code in _with_others_changed(source, candidate[0])), None
    )


def _with_others_changed(source: str, kept: _Function) -> list[CodeType]:
    """Python 3.10 does not say where in its line a lambda is. This tells one from the others of its line."""
    tree = ast.parse(source)
    lambdas = [node for node in ast.walk(tree) if isinstance(node, ast.Lambda) and node.lineno == kept.lineno]
    within = {inner for node in lambdas if node.col_offset == kept.col_offset for inner in ast.walk(node)}
    for other in set(lambdas) - within:
        other.args.kwonlyargs.append(ast.copy_location(ast.arg("<changed>"), other))
        other.args.kw_defaults.append(None)
    return list(nested(compile(tree, "", "exec", dont_inherit=True)))


@functools.lru_cache(maxsize=32)
def _definitions(source: str) -> dict[tuple[str, int], list[tuple[_Function, _Classes]]]:
    """By the name and the first line that their code has."""
    found: dict[tuple[str, int], list[tuple[_Function, _Classes]]] = {}
    for node, classes in _walk(ast.parse(source), ()):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append((node, classes))
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            line = min(part.lineno for part in (node, *node.decorator_list))
            found.setdefault((node.name, line), []).append((node, classes))
    return found


def _walk(node: ast.AST, classes: _Classes) -> Iterator[tuple[ast.AST, _Classes]]:
    yield node, classes
    for child in ast.iter_child_nodes(node):
        name = (node.name,) if isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt) else ()
        yield from _walk(child, classes + name)


def definitions_in(excerpt: str) -> list[str]:
    """The names of its classes and functions, for people to read."""
    names = []
    for node in ast.parse(excerpt).body:
        if isinstance(node, ast.FunctionDef) and node.name == _CLOSURE:
            node = node.body[0]
        if not isinstance(node, ast.ImportFrom):
            names.append(getattr(node, "name", "a lambda"))
    return list(dict.fromkeys(names))


def source_for_others(text: str, file: str, credentials: set[Any]) -> tuple[str, list[str]]:
    """The text, with every line where it was, and the names of what was left out.

    :param credentials: Values that are known to be such.
    """
    lines = text.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.COMMENT:
            line = token.start[0] - 1
            lines[line] = lines[line][: token.start[1]] + for_others(token.string)
    left_out = [f"a part of a comment in {file}"] * (text != "\n".join(lines))
    text = "\n".join(lines)
    private = _private_strings(text, credentials)
    for value, shown in private.items():
        if shown == "***":
            text = re.sub(rf"""(?<=['"]){re.escape(value)}(?=['"])""", shown, text)
            continue
        for old, new in zip(value.split("\n"), shown.split("\n"), strict=False):
            if old != new:
                text = text.replace(old.replace("\\", "\\\\"), new.replace("\\", "\\\\")).replace(old, new)
    if _private_strings(text, credentials):
        raise UsageError(f"a function of {file} has a credential or a path in a string that cannot be left out")
    return text, left_out + [f"a {'credential' if '***' in shown else 'path'} in {file}" for shown in private.values()]


def _private_strings(text: str, credentials: set[Any]) -> dict[str, str]:
    """Each with what may be shown of it."""
    nodes = list(ast.walk(ast.parse(text)))
    strings = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    pairs = ((name, held.value) for node in nodes for name, held in _named(node) if isinstance(held, ast.Constant))
    known = credentials | {value for name, value in pairs if is_credential(name, value)}
    shown = {value: "***" if value in known else for_others(value) for value in strings}
    return {value: new for value, new in shown.items() if new != value}


def _named(node: ast.AST) -> Iterator[tuple[object, ast.AST | None]]:
    """The values that it gives names to."""
    if isinstance(node, ast.Assign | ast.AnnAssign):
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            yield ast.unparse(target).rstrip("']"), node.value
    elif isinstance(node, ast.keyword):
        yield node.arg, node.value
    elif isinstance(node, ast.Dict):
        yield from ((getattr(key, "value", None), value) for key, value in zip(node.keys, node.values, strict=True))
    elif isinstance(node, ast.arguments):
        yield from zip(
            [argument.arg for argument in (*node.posonlyargs, *node.args)][::-1], node.defaults[::-1], strict=False
        )
        yield from zip([argument.arg for argument in node.kwonlyargs], node.kw_defaults, strict=True)
