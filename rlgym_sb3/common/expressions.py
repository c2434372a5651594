"""Reads the Python that rl-zoo's files and flags hold, such as `dict(activation_fn=nn.ReLU)`, without running it."""

import ast
import math
import operator
import re
import reprlib
from collections.abc import Callable
from typing import Any

from rlgym_sb3.common.numerals import NUMBER, refuse_ambiguous_expression

_LONGEST = 10_000
_MOST_REPEATS = 100
_WORDS = {"true": True, "false": False, "null": None}
_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}

_OPERATION = rf"[-+]?{NUMBER} *(?:\*\*|//|[-+*/]) *"
_ONLY_ARITHMETIC = re.compile(rf"(?:{_OPERATION})+[-+]?{NUMBER}")
_OPENING = re.compile(rf"""(?:{_OPERATION})*-?[\w.]*\(|\[[^][#'"]*\] *\*""")
"""A call, a parenthesis or a repeated list."""
_PIECE = re.compile(r"""'(?:[^'\\\n\0]|\\[^\0])*'?|"(?:[^"\\\n\0]|\\[^\0])*"?|[^\0]""")
_ENDING = re.compile(r"[ \t]*(?:[]}\r\n\0]|$)|[ \t]+#|:\s")


def is_expression(text: str) -> bool:
    """Whether a value without quotes has the form of one. Whether it can be read plays no part."""
    return bool(_OPENING.match(text) or _ONLY_ARITHMETIC.fullmatch(text))


def bracketed_length(source: str, start: int, is_item: bool) -> int:
    """The length of the expression with brackets that begins at `start`, or 0 if none does.

    :param is_item: Whether it is inside a list or a dict, where a comma ends it.
    """
    if not _OPENING.match(source, start):
        return 0
    depth, end = 0, start
    while end - start <= _LONGEST and (piece := _PIECE.match(source, end)):
        if depth <= 0 and (_ENDING.match(source, end) or (is_item and piece[0] == ",")):
            break
        depth += (piece[0] in "([{") - (piece[0] in ")]}")
        end = piece.end()
    return end - start


def read_expression(text: str) -> Any:
    """Literals, arithmetic, `dict(...)` and `int(...)`. A name becomes its own text, and a tuple a list."""
    if len(text) > _LONGEST:
        raise ValueError(f"an expression has at most {_LONGEST:,} characters")
    refuse_ambiguous_expression(text)
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ArithmeticError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(f"cannot read {reprlib.repr(text)}: {getattr(error, 'msg', error)}") from None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=bool() | int() | float() | str() | None as value):
            return value
        case ast.Name(id=name):
            return _WORDS.get(name, name)
        case ast.Attribute(value=ast.Name() | ast.Attribute() as owner, attr=name):
            return f"{_value(owner)}.{name}"
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values) if None not in keys:
            return _dict([(_value(key), _value(value)) for key, value in zip(keys, values, strict=True) if key])
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(own.arg for own in keywords):
            return _dict([(own.arg, _value(own.value)) for own in keywords])
        case ast.Call(func=ast.Name(id="int"), args=[number], keywords=[]):
            return int(_number(number))
        case ast.UnaryOp(op=ast.USub(), operand=number):
            return -_number(number)
        case ast.UnaryOp(op=ast.UAdd(), operand=number):
            return _number(number)
        case ast.BinOp(left=ast.List() as items, op=ast.Mult(), right=times):
            if _number(times) > _MOST_REPEATS:
                raise OverflowError(f"a list can be repeated {_MOST_REPEATS} times at most")
            return [_number(item) for item in items.elts] * int(_number(times))
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _ARITHMETIC:
            operate, first, second = _ARITHMETIC[type(sign)], _number(left), _number(right)
            # First in floats, which overflow where whole numbers would fill the memory. Then exactly.
            if not math.isfinite(operate(float(first), float(second))):
                raise OverflowError("the result is too large")
            result = operate(first, second)
            return int(result) if result == int(result) else result
    raise ValueError(f"{ast.unparse(node):.100} is code, and settings are read without running any")


def _number(node: ast.expr) -> float:
    if not isinstance(value := _value(node), int | float):
        raise ValueError(f"{ast.unparse(node):.100} is no number")
    return value


def _dict(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    content: dict[Any, Any] = {}
    for key, value in pairs:
        if key in content:
            raise ValueError(f"the key {key!r} is repeated")
        content[key] = value
    return content
