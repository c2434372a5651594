"""Code from `__main__` or a notebook goes to workers by value, and must behave there as if it had been imported."""

import random
import textwrap
from functools import partial

import numpy as np
import pytest

from tests.playing import record
from tests.toys import PerAgent, walk_env

pytestmark = pytest.mark.usefixtures("short_probe")


class Notebook:
    def __init__(self, source):
        self.names = {"__name__": "__main__", "walk_env": walk_env, "PerAgent": PerAgent, "np": np}
        self.run(source)

    def run(self, source):
        exec(textwrap.dedent(source), self.names)

    def __getitem__(self, name):
        return self.names[name]


def rewards(env):
    return env.step([0] * env.num_envs)[1].tolist()


DRAWING = """
    {}

    def build():
        return walk_env(start=lambda index, shared_info: draw(), reward=lambda agent, state: draw())
    """


@pytest.mark.parametrize(
    "source",
    [
        "from random import uniform; draw = lambda: uniform(0, 1)",
        "from random import random as draw",
        "from numpy.random import rand as draw",
    ],
)
def test_a_function_imported_from_a_global_generator_follows_the_seed(make, source):
    build = Notebook(DRAWING.format(source))["build"]
    in_caller, in_workers = (record(make(build, 3, n_workers=n, seed=1), 6) for n in (0, 2))
    np.testing.assert_array_equal(in_workers, in_caller)
    assert len(np.unique(in_workers[0, :, 0])) == 6


@pytest.mark.parametrize(
    "source",
    [
        "rng = np.random.default_rng(); draw = lambda: np.random.default_rng(rng).uniform()",
        "draw = np.random.RandomState().randn",
        "import functools, random; draw = functools.partial(random.Random().gauss, 0, 1)",
    ],
)
def test_a_captured_generator_gives_each_match_its_own_draws(make, source):
    def start(n_workers):
        return make(Notebook(DRAWING.format(source))["build"], 3, n_workers=n_workers, seed=1)

    env = start(2)
    first = record(env, 6)
    assert len(np.unique(first[0, :, 0])) == 6
    np.testing.assert_array_equal(record(start(1), 6), first)
    env.seed(2)
    assert not np.isin(env.reset()[:, 0], first).any()
    env.seed(1)
    np.testing.assert_array_equal(record(env, 6), first)


def test_a_generator_in_a_closure_does_too(make):
    def build(rng):
        env = walk_env(start=lambda index, shared_info: rng.random())
        env.rng = rng
        return env

    env = make([partial(build, np.random.default_rng()), partial(build, random.Random())] * 2, n_workers=2)
    assert len(np.unique(env.reset()[:, 0])) == 8
    assert [type(rng) for rng in env.get_attr("rng", [0, 2])] == [np.random.Generator, random.Random]


def test_a_generator_that_is_assigned_arrives_as_it_is_and_a_global_one_does_not(make):
    env = make(partial(walk_env, ["solo"]), 2, n_workers=2)
    env.set_attr("rng", np.random.default_rng(3))
    assert [rng.random() for rng in env.get_attr("rng")] == [np.random.default_rng(3).random()] * 2

    notebook = Notebook("rng = np.random.default_rng(); reward = PerAgent(lambda agent, state: rng.random())")
    env.set_attr("reward_fn", notebook["reward"])
    env.reset()
    assert len(set(rewards(env))) == 2


COUNTING = """
    STEPS, BONUS, WEIGHTS, NOT_GIVEN, KINDS = 0, 0, {"step": 1}, object(), {}

    class Part(PerAgent):
        def __init_subclass__(cls):
            KINDS[cls.__name__] = cls

    class Counter(Part):
        made = 0

        def __init__(self):
            Counter.made += 1
            self.own_steps = lambda: STEPS

        def get_rewards(self, agents, *rest):
            global STEPS
            STEPS += 1
            return dict.fromkeys(agents, STEPS * WEIGHTS["step"] + BONUS)

    def build(option=NOT_GIVEN):
        assert option is NOT_GIVEN
        env = walk_env(["solo"])
        env.reward_fn = Counter()
        env.report = lambda: (STEPS, Counter.made)
        return env
    """


@pytest.fixture
def counting(make):
    notebook = Notebook(COUNTING)
    env = make(notebook["build"], 2, n_workers=1)
    env.reset()
    assert rewards(env) == [1, 2]
    return notebook, env


def test_a_workers_matches_share_globals_and_classes_which_set_attr_leaves_alone(counting):
    notebook, env = counting
    assert env.env_method("report") == [(2, 2)] * 2
    env.set_attr("reward_fn", notebook["Counter"](), indices=0)
    assert env.env_method("report") == [(2, 2)] * 2
    assert rewards(env) == [3, 4]


def test_a_global_that_the_parent_has_changed_goes_with_the_code_that_uses_it(counting):
    notebook, env = counting
    notebook.run("BONUS = 100; WEIGHTS['step'] = 2")
    env.set_attr("reward_fn", notebook["Counter"]())
    assert rewards(env) == [106, 108]


def test_get_attr_leaves_the_parents_classes_and_globals_alone(counting):
    notebook, env = counting
    counter = notebook["Counter"]
    before = dict(vars(counter))
    copy = env.get_attr("reward_fn")[0]
    assert type(copy) is counter
    assert dict(vars(counter)) == before
    assert notebook["KINDS"] == {"Counter": counter}
    notebook.run("STEPS += 50")
    assert (copy.get_rewards(["solo"]), copy.own_steps()) == ({"solo": 51}, 51)


def test_a_class_made_in_a_worker_can_come_and_go(make):
    def build():
        class Level:
            number = 1

        env = walk_env(["solo"])
        env.level = Level()
        env.promote = lambda: setattr(Level, "number", Level.number + 1) or (type(env.level) is Level, Level.number)
        return env

    env = make(build, 1)
    [level] = env.get_attr("level")
    assert (level.number, env.env_method("promote")) == (1, [(True, 2)])
    env.set_attr("level", level)
    assert env.env_method("promote") == [(True, 3)]


def test_cached_helpers_travel(make):
    source = """
        import functools

        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        class Rules:
            @functools.lru_cache(maxsize=7)
            def prize(self):
                return fibonacci(self.level)

            @functools.cached_property
            def level(self):
                return 30

        def build():
            env = walk_env(["solo"], reward=lambda agent, state: Rules().prize())
            env.helper = Rules.prize
            return env
        """
    env = make(Notebook(source)["build"], 2, n_workers=1)
    env.reset()
    assert rewards(env) == [832_040] * 2
    assert env.get_attr("helper")[0].cache_parameters()["maxsize"] == 7
