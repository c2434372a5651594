"""Takes the place of the user's store of credentials. What is exported has been made to do without them."""

from typing import Any


def with_credentials(content: Any) -> Any:
    return content
