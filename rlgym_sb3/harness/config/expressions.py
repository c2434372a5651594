"""Reads the Python that rl-zoo's files and flags hold, such as `dict(activation_fn=nn.ReLU)`, without running it."""

import ast
import operator
import reprlib
from collections.abc import Callable
from typing import Any

from rlgym_sb3.yaml_file import parse_yaml

_LONGEST = 10_000
_WORDS = {"true": True, "false": False, "null": None}
_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}


def read_expression(text: str) -> Any:
    """Literals, arithmetic, `dict(...)` and `int(...)`. A name becomes its own text, and a tuple a list."""
    if len(text) > _LONGEST:
        raise ValueError(f"an expression has at most {_LONGEST:,} characters")
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ArithmeticError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(f"cannot read {reprlib.repr(text)}: {getattr(error, 'msg', error)}") from None


def unpack(value: Any) -> Any:
    """For a setting that rl-zoo writes as a string of Python."""
    return read_expression(value) if isinstance(value, str) else value


def read_argument(text: str) -> Any:
    """The value of a flag's `key:value`: an expression, YAML in brackets, or else plain text such as lin_3e-4."""
    try:
        return read_expression(text)
    except ValueError:
        if "(" in text:
            raise
        return parse_yaml(text) if text.startswith(("[", "{")) else text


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
        case ast.BinOp(left=ast.List() as items, op=ast.Mult(), right=times) if 0 <= _number(times) <= 100:
            return [_number(item) for item in items.elts] * int(_number(times))
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _ARITHMETIC:
            # In floats, which overflow where whole numbers would fill the memory.
            result = float(_ARITHMETIC[type(sign)](float(_number(left)), float(_number(right))))
            return int(result) if result.is_integer() else result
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
