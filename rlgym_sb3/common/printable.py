"""Keeps a user's text from acting on a terminal, or from breaking an SVG file."""

import re

# Control characters, line and direction marks, and what is no character at all.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str, encoding: str = "utf-8") -> str:
    """One line, with Python's escapes for what cannot be shown and for what the encoding lacks."""
    text = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
    return text.encode(encoding, "backslashreplace").decode(encoding)
