"""Keeps a database's password out of messages and files."""

import re

# To the last @, as a password may hold anything. The bounds keep a long line from taking long.
_IN_URL = re.compile(r"(:/+[^:/\s]{0,200}:).{0,2000}@")
_IN_QUERY = re.compile(r"(password=)[^&\n]*", re.IGNORECASE)


def without_passwords(text: str) -> str:
    return _IN_URL.sub(r"\1***@", _IN_QUERY.sub(r"\1***", text))
