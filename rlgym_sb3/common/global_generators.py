"""The objects behind the functions of `random` and of `np.random`.

They are not in `random_state`, because an exported bot needs them and has no Rust core.
"""

import random
from typing import Any

import numpy as np

GLOBAL_GENERATORS: tuple[Any, Any] = (random.random.__self__, np.random.rand.__self__)  # type: ignore[attr-defined]


def global_generator(kind: type) -> Any:
    """The one of this kind, or None."""
    return next((owner for owner in GLOBAL_GENERATORS if type(owner) is kind), None)
