"""Takes the credentials and paths out of source that is to be shared."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator
from typing import Any

from rlgym_sb3.common.credentials import is_credential
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.common.privacy import for_others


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
