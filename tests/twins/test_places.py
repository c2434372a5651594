import itertools

import numpy as np
import pytest

from rlgym_sb3 import Task
from rlgym_sb3.tasks.observations import Default, Entities, Relative
from tests.playing import record
from tests.real_play import rows

PARTS = [Default(padding=3), Relative(padding=3), Entities(padding=3)]
ORDERS = [(*mates, *others) for mates in itertools.permutations([0, 1]) for others in itertools.permutations([2, 3, 4])]


def orders_in(shuffled, plain, width):
    """Of each row, which must differ from the plain one by nothing but an order within each team."""
    np.testing.assert_array_equal(shuffled[:, : -5 * width], plain[:, : -5 * width])
    tables = (observations[:, -5 * width :].reshape(-1, 5, width) for observations in (shuffled, plain))
    return [next(order for order in ORDERS if (a == b[list(order)]).all()) for a, b in zip(*tables, strict=True)]


def task_of(observation):
    return Task(team_size="2v3", observation=observation, starts="random", ends={"timeout": 3 * 8 / 120})


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.label())
def test_a_shuffled_task_plays_the_same_matches_in_a_new_order_each_episode(make, part):
    shuffled, again, plain = (
        record(make(task_of(each), 20, seed=0), 5) for each in (*[part.replace(shuffle=True)] * 2, part)
    )
    np.testing.assert_array_equal(shuffled, again)
    np.testing.assert_array_equal(shuffled[..., -2:], plain[..., -2:])
    orders = [orders_in(a[:, :-2], b[:, :-2], part.place_width) for a, b in zip(shuffled, plain, strict=True)]
    assert orders[0] == orders[1] == orders[2] != orders[3] == orders[4]
    assert set(orders[0] + orders[3]) == set(ORDERS)


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.label())
def test_a_twin_shuffles_in_the_same_way(part):
    np.random.seed(0)
    env, plain, seen = task_of(part.replace(shuffle=True)).to_rlgym(), part.to_rlgym(), set()
    for _ in range(40):
        first = orders_in(rows(env.reset()), rows(plain.build_obs(env.agents, env.state, {})), part.place_width)
        shuffled = rows(env.step({agent: np.array([18]) for agent in env.agents})[0])
        assert orders_in(shuffled, rows(plain.build_obs(env.agents, env.state, {})), part.place_width) == first
        seen.update(first)
    assert seen == set(ORDERS)


def test_a_part_that_uses_nothing_new_is_stored_as_the_first_release_stored_it():
    assert Relative(padding=3).stored() == {"type": "relative", "padding": 3}
    assert not {"shuffle", "frame"} & Default().stored().keys()
    assert Default(shuffle=True, frame="car").stored().items() >= {"shuffle": True, "frame": "car"}.items()
