"""Finds a branch of a user's code that never ran, and that might pay something."""

import ast
import linecache
import sys
from collections import defaultdict
from numbers import Real
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "numba", "torch", "rlgym", "rlgym_sb3"}


class BranchWatch:
    """A context that notes which lines run, outside the libraries. Code whose source is unknown is not judged."""

    def __init__(self) -> None:
        self._lines_run: defaultdict[str, set[int]] = defaultdict(set)
        self._owners: dict[CodeType, tuple[Any, dict[str, Any]]] = {}
        """The `self` of each function's first call, and its attributes then."""

    def __enter__(self) -> None:
        self._earlier_tracer = sys.gettrace()
        sys.settrace(self._note_call)

    def __exit__(self, *error: object) -> None:
        sys.settrace(self._earlier_tracer)

    def doubt(self) -> str | None:
        trees = {file: ast.parse("".join(linecache.getlines(file))) for file in self._lines_run}
        for code, owner in self._owners.items():
            if (function := _definition(code, trees[code.co_filename])) is None:
                continue
            lines_run = self._lines_run[code.co_filename]
            for node in ast.walk(function):
                if isinstance(node, ast.If) and _has_run([node.test], lines_run):
                    for branch in filter(None, (node.body, node.orelse)):
                        is_harmless = _is_a_guard(node.test, branch) or _asks_for_settings(node.test, function, *owner)
                        if not _has_run(branch, lines_run) and not is_harmless:
                            return f"the play never reached line {branch[0].lineno} of {Path(code.co_filename).name}"
        return None

    def _note_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_code not in self._owners:
            if str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
                return None
            owner = frame.f_locals.get("self")
            self._owners[frame.f_code] = (owner, dict(getattr(owner, "__dict__", {})))
        return self._note_line

    def _note_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        self._lines_run[frame.f_code.co_filename].add(frame.f_lineno)
        return self._note_line


def _definition(code: CodeType, tree: ast.Module) -> ast.FunctionDef | None:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            first_line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            if first_line == code.co_firstlineno:
                return node
    return None


def _has_run(nodes: list[Any], lines_run: set[int]) -> bool:
    return not lines_run.isdisjoint(range(nodes[0].lineno, nodes[-1].end_lineno + 1))


def _asks_for_settings(test: ast.expr, function: ast.FunctionDef, owner: Any, at_first: dict[str, Any]) -> bool:
    """Whether it reads only attributes of `self` that play has left as they were, or local names for them."""
    aliases = {
        ast.unparse(node.targets[0]): node.value.attr
        for node in ast.walk(function)
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Attribute)
        if ast.unparse(node.value.value) == "self"
    }
    names = [node.attr for node in ast.walk(test) if isinstance(node, ast.Attribute)]
    names += [aliases.get(node.id, "") for node in ast.walk(test) if isinstance(node, ast.Name) and node.id != "self"]
    for name in names:
        first = at_first.get(name, getattr(type(owner), name, ()))
        if not isinstance(first, Real | str | None) or not _is_still(first, getattr(owner, name)):
            return False
    return True


def _is_still(first: Any, now: Any) -> bool:
    return type(first) is type(now) and bool(first == now)


def _is_a_guard(test: ast.expr, branch: list[ast.stmt]) -> bool:
    """Whether the branch only raises, or pays nothing when something is missing or next to zero."""
    if isinstance(branch[-1], ast.Raise):
        return True
    values = [statement.value for statement in branch if isinstance(statement, ast.Assign | ast.Return)]
    is_plain = all(isinstance(own, ast.Assign | ast.Return | ast.Pass | ast.Continue | ast.Expr) for own in branch)
    return is_plain and all(map(_is_no_pay, values)) and all(_size(node) <= 1 for node in ast.walk(test))


def _is_no_pay(value: ast.expr | None) -> bool:
    if isinstance(value, ast.DictComp):
        return _is_no_pay(value.value)
    if isinstance(value, ast.Call):
        name = ast.unparse(value.func).rpartition(".")[2]
        return name in ("zeros", "zeros_like", "copy") or (name == "fromkeys" and _is_no_pay(value.args[-1]))
    if isinstance(value, ast.Constant):
        return _size(value) < 1e-3
    # A local name or a part of the state is being passed on, or kept for the next step.
    text = "" if value is None else ast.unparse(value)
    return isinstance(value, ast.Name | ast.Attribute | None) and not text.startswith("self.") and not text.isupper()


def _size(node: ast.AST) -> float:
    return abs(node.value) if isinstance(node, ast.Constant) and isinstance(node.value, int | float) else 0
