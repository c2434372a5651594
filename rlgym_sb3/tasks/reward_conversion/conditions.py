"""Reads from a function's source which of its conditions play must meet from both sides to show all that it pays."""

import ast
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

Function = ast.FunctionDef | ast.Lambda

_TEAMS = ("team_num", "is_blue", "is_orange", "scoring_team")
_NOT_AT_A_START = ("ball_touches", "is_demoed", "goal_scored")
_SANITY_CHECKS = ("isnan", "isinf", "isfinite", "isinstance", "hasattr")


class Conditions:
    """:param changed: What `changed_names` gives for all the functions that the play ran."""

    def __init__(self, function: Function, changed: Collection[str]) -> None:
        nodes = list(ast.walk(function))
        self._changed = changed
        self._known = _TEAMS + _NOT_AT_A_START if getattr(function, "name", None) == "reset" else _TEAMS
        self._tests = {atom for node in nodes for test in _tests_in(node) for atom in _atoms(test)}
        self._tests -= {part for node in nodes if (check := _check_in(node)) for part in ast.walk(check)}
        self._divisors = {ast.unparse(part) for node in nodes if (own := _divisor_in(node)) for part in ast.walk(own)}
        self._locals = Counter(node.arg for node in nodes if isinstance(node, ast.arg) and node.arg != "self")
        self._locals.update(node.id for node in nodes if isinstance(node, ast.Name) and _is_stored(node))
        self._assigned: defaultdict[str, list[ast.expr]] = defaultdict(list)
        for node in nodes:
            if isinstance(node, ast.Assign):
                for target in node.targets:
                    self._assigned[ast.unparse(target)].append(node.value)

    def outcomes_to_see(self, node: ast.AST) -> tuple[bool, ...]:
        """There are none if it is no condition, or if it cannot hide a payment."""
        if node not in self._tests or self._is_fixed(node, self._known) or self._guards_a_division(node):
            return ()
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_SANITY_CHECKS):
            return ()
        # It is enough that a thing has been there. That it was never missing hides nothing.
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot | ast.In | ast.NotIn):
            return (isinstance(node.ops[0], ast.IsNot | ast.In),)
        return (True, False)

    def is_a_limit(self, call: ast.Call) -> bool:
        """Whether it gives one of its arguments, as `min` does, and play decides which."""
        name = ast.unparse(call.func)
        chooses = name in ("min", "max") or name.endswith((".minimum", ".maximum", ".clip"))
        is_plain = len(call.args) > 1 and not call.keywords and ast.Starred not in map(type, call.args)
        return chooses and is_plain and not all(map(self.is_a_setting, call.args))

    def is_a_setting(self, node: ast.AST) -> bool:
        return self._is_fixed(node, ())

    def _is_fixed(self, node: ast.AST, attributes: Collection[str], depth: int = 4) -> bool:
        """Whether it reads only constants, what play never assigns to, and these attributes."""
        if isinstance(node, ast.Attribute) and node.attr in attributes:
            return True
        if isinstance(node, ast.Name) and node.id in self._locals:
            values = self._assigned[node.id]
            is_a_flag = len(values) > 1 and all(isinstance(value, ast.Constant) for value in values)
            is_known = len(values) == self._locals[node.id] and not is_a_flag and depth > 0
            return is_known and all(self._is_fixed(value, attributes, depth - 1) for value in values)
        if isinstance(node, ast.Call) or _name_of(node) in self._changed:
            return False
        return all(self._is_fixed(child, attributes, depth) for child in ast.iter_child_nodes(node))

    def _guards_a_division(self, node: ast.AST) -> bool:
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else [node]
        varying = [side for side in sides if not self.is_a_setting(side)]
        numbers = (own.value for own in sides if isinstance(own, ast.Constant) and isinstance(own.value, int | float))
        return len(varying) == 1 and ast.unparse(varying[0]) in self._divisors and all(own <= 1 for own in numbers)


def changed_names(functions: Iterable[Function]) -> set[str]:
    """The attributes, containers and outer variables that any of them assigns to."""
    names: set[str] = set()
    for node in (node for function in functions for node in ast.walk(function)):
        if isinstance(node, ast.Global | ast.Nonlocal):
            names.update(node.names)
        elif isinstance(node, ast.Attribute | ast.Subscript) and _is_stored(node):
            while isinstance(node, ast.Subscript):
                node = node.value
            names.add(_name_of(node) or "")
    return names


def _name_of(node: ast.AST) -> str | None:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else None


def _is_stored(node: ast.Name | ast.Attribute | ast.Subscript) -> bool:
    return isinstance(node.ctx, ast.Store)


def _tests_in(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.If | ast.IfExp):
        return [node.test]
    if isinstance(node, ast.comprehension):
        return node.ifs
    return [node] if isinstance(node, ast.Compare | ast.BoolOp) else []


def _atoms(test: ast.expr) -> Iterator[ast.expr]:
    if isinstance(test, ast.BoolOp):
        yield from (atom for value in test.values for atom in _atoms(value))
    elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _atoms(test.operand)
    else:
        yield test


def _check_in(node: ast.AST) -> ast.expr | None:
    """The condition, if the statement only raises."""
    if isinstance(node, ast.Assert) or (isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)):
        return node.test
    return None


def _divisor_in(node: ast.AST) -> ast.expr | None:
    if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Div):
        return node.right if isinstance(node, ast.BinOp) else node.value
    return None
