"""How numbers are written in settings, and the spellings that are refused because they have two meanings."""

import re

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


def is_ambiguous(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _ADVICE)


def refuse_ambiguous(text: str) -> None:
    for pattern, advice in _ADVICE.items():
        if pattern.fullmatch(text):
            raise ValueError(f"{text:.50} is ambiguous. {advice}. If it is text, put it in quotes.")


def refuse_ambiguous_commas(source: str) -> None:
    """`[64,128]` is two numbers. In `[1,024]` and `[1,500, 512]`, a comma may be part of a number."""
    for items in _INNERMOST_LIST.findall(_TEXT_OR_COMMENT.sub("text", source)):
        is_spaced = re.search(r", +\S", items)
        for found in _NUMBER_WITH_COMMA.findall(items):
            if is_spaced or re.search(",0[0-9]", found):
                refuse_ambiguous(found)


def refuse_ambiguous_expression(source: str) -> None:
    """Python itself reads `[1,000]` as `[1, 0]`, and `2026-12-30` as 1984."""
    refuse_ambiguous_commas(source)
    code = _TEXT_OR_COMMENT.sub("text", source)
    for found in (*_ITEM.findall(code), *_OPERAND.findall(code)):
        refuse_ambiguous(found)
