import copy
import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from rlgym_sb3.envs.step_infos import LazyInfos, unread_step

USES = [
    *(len, bool, list, tuple, repr, json.dumps, copy.copy, copy.deepcopy),
    lambda infos: list(reversed(infos)),
    lambda infos: (infos[1], infos[-1:], {"a": 0} in infos),
    lambda infos: [{"b": 2}] + infos,  # noqa: RUF005
    lambda infos: infos + [{"b": 2}],  # noqa: RUF005
    lambda infos: [{"a": 0}, {"a": 1}] == infos,  # noqa: SIM300
    lambda infos: np.array(infos).tolist(),
    lambda infos: pickle.loads(pickle.dumps(infos)),
    lambda infos: (infos.append({}), infos),
    lambda infos: (infos[0].clear(), infos),
    lambda infos: isinstance(infos, list) and [*infos],
]


def dicts():
    return [{"a": 0}, {"a": 1}]


@pytest.mark.parametrize("use", USES)
def test_lazy_infos_are_a_list_to_whoever_uses_them_first(use):
    infos = LazyInfos(SimpleNamespace(infos=dicts))
    assert unread_step(infos) is infos.step
    assert use(infos) == use(dicts())
    assert unread_step(infos) is None
