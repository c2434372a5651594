"""Reads numbers in settings, and Python such as rl-zoo's `dict(activation_fn=nn.ReLU)`, without running anything.

A spelling that has two meanings, such as `1,000` or `010`, is refused.
"""

import ast
import math
import operator
import re
import reprlib
from collections.abc import Callable
from typing import Any

NUMBER = r"(?:[0-9][0-9_]*(?:\.[0-9_]*)?|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?"
"""A pattern for a decimal number without its sign."""

_LIST = "Write a list in brackets, with a space after each comma"
_AMBIGUOUS = {
    rf"[-+]?(?=0_*[0-9]){NUMBER}": "Write a number without leading zeros, which some programs read as octal",
    r"[-+]?[0-9][0-9_]*(?::[0-9]+)+(?:\.[0-9_]*)?": "Write a time or a ratio as one number, such as 90 for 1:30",
    rf"[-+]?{NUMBER}(?:, *[-+]?{NUMBER})+,?": f"Write a number without commas, as in 50000 or 0.5. {_LIST}",
    r"[-+]?[0-9]{1,3}(?:(?:[ '\u2019\xa0\u202f][0-9]{3})+(?:[.,][0-9]+)?|(?:\.[0-9]{3}){2,})": (
        "Write a number without separators or with underscores, as in 1000000 or 1_000_000"
    ),
    r"[0-9]+(?:-[0-9]+)+|[0-9]+(?:/[0-9]+){2,}": "Write arithmetic with spaces around its signs, as in 12 - 3",
}
_ADVICE = {re.compile(pattern): advice for pattern, advice in _AMBIGUOUS.items()}

_TEXT_OR_COMMENT = re.compile(r"""'(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?|(?<!\S)#.*""")
_INNERMOST_LIST = re.compile(r"[\[(]([^][(){}]*)[])]")
_NUMBER_WITH_COMMA = re.compile(r"(?<![\w.])[0-9]+(?:,[0-9]+)+(?![0-9])(?!(?<!,[0-9]{3})\.)")
_ITEM = re.compile(r"[\w.*/+-]+")
_OPERAND = re.compile(rf"(?<![\w.]){NUMBER}")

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


class AmbiguousValueError(ValueError):
    """People mean different things by it. The message says how to write each of them."""


def is_ambiguous(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _ADVICE)


def refuse_ambiguous(text: str) -> None:
    for pattern, advice in _ADVICE.items():
        if pattern.fullmatch(text):
            raise AmbiguousValueError(f"{text:.50} is ambiguous. {advice}. If it is text, put it in quotes.")


def refuse_ambiguous_commas(source: str) -> None:
    """`[64,128]` is two numbers. In `[1,024]` and `[1,500, 512]`, a comma may be part of a number."""
    for items in _INNERMOST_LIST.findall(_TEXT_OR_COMMENT.sub("text", source)):
        is_spaced = re.search(r", +\S", items)
        for found in _NUMBER_WITH_COMMA.findall(items):
            if is_spaced or re.search(",0[0-9]", found):
                refuse_ambiguous(found)


def _refuse_ambiguous_expression(source: str) -> None:
    """Python itself reads `[1,000]` as `[1, 0]`, and `2026-12-30` as 1984."""
    refuse_ambiguous_commas(source)
    code = _TEXT_OR_COMMENT.sub("text", source)
    for found in (*_ITEM.findall(code), *_OPERAND.findall(code)):
        refuse_ambiguous(found)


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
    _refuse_ambiguous_expression(text)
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
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(keyword.arg for keyword in keywords):
            return _dict([(keyword.arg, _value(keyword.value)) for keyword in keywords])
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
