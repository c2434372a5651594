import json
import random
from functools import partial

import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecMonitor

from examples.quickstart_env import build_env
from rlgym_sb3 import RewardTermsCallback, RLGymVecEnv, Task, learn_together, split_env
from rlgym_sb3.common.errors import UsageError
from tests.algorithms.multi_learner.games import random_walk, swapping_sides
from tests.algorithms.multi_learner.models import AGENTS, Tape, dqn, ppo
from tests.toys import TimeRenderer, walk_env


@pytest.mark.parametrize("source", [Task(team_size=2), partial(build_env, 2)], ids=["task", "factory"])
def test_the_default_groups_are_the_teams(make, source):
    env = Tape(make(source, 2, n_workers=0, seed=0))
    views = split_env(env)
    assert list(views) == ["blue", "orange"]
    for name, rows in {"blue": [0, 1, 4, 5], "orange": [2, 3, 6, 7]}.items():
        np.testing.assert_array_equal(views[name].reset(), env.observations[0][rows])


def test_a_teams_view_follows_it_when_the_cars_change_sides(make, n_workers):
    env = Tape(make(swapping_sides, 2, n_workers=n_workers, seed=0))
    tapes = {name: Tape(view) for name, view in split_env(env).items()}
    models = {name: ppo(tape, n_steps=24) for name, tape in tapes.items()}
    learn_together(models, 48)
    for team, name in enumerate(["blue", "orange"]):
        tape, seen = tapes[name], np.array(tapes[name].observations)
        assert set(seen[..., 0].flat) == {team}
        assert set(seen[..., 1].flat) == {0, 1}, "it has driven both cars"
        assert set(np.ravel(tape.rewards)) == {1 + team}
        last_seen = [info["terminal_observation"] for infos in tape.infos for info in infos if info]
        assert {observation[0] for observation in last_seen} == {team}
        its_rows = np.array(env.observations)[:-1, :, 0] == team
        np.testing.assert_array_equal(np.array(env.actions)[its_rows], np.ravel(tape.actions))


def test_reward_terms_are_of_the_views_rows_even_as_sides_change(make, tmp_path):
    views = split_env(make(swapping_sides, 2, n_workers=0, seed=0))
    models = {name: ppo(view, n_steps=24) for name, view in views.items()}
    for name, model in models.items():
        model.set_logger(configure(str(tmp_path / name), ["json"]))
    learn_together(models, 48, callbacks={name: RewardTermsCallback() for name in models})
    assert [json.loads((tmp_path / name / "progress.json").read_text())["reward/PerAgent"] for name in models] == [1, 2]


def test_unequal_teams_that_change_sides_are_refused(make):
    views = split_env(make(partial(swapping_sides, 1, 2), 2, n_workers=0, seed=0))
    with pytest.raises(UsageError, match=r"match \d had the rows .* number of rows cannot change"):
        learn_together({name: dqn(view) for name, view in views.items()}, 200)


def test_an_agents_view_follows_it_to_other_rows(make):
    def build():
        return walk_env(lambda: random.sample([7, 9], 2), observe=lambda agent, state: np.array([agent], float))

    env = Tape(make(build, 2, n_workers=0, seed=0))
    tapes = {name: Tape(view) for name, view in split_env(env, agents={"seven": [7], "nine": [9]}).items()}
    learn_together({name: ppo(tape) for name, tape in tapes.items()}, 48)
    assert set(np.array(env.observations)[:, 0].flat) == {7, 9}
    assert [set(np.ravel(tape.observations)) for tape in tapes.values()] == [{7}, {9}]


def test_cars_without_rows_leave_only_a_split_by_rows():
    class WithOpponent(RLGymVecEnv):
        def get_attr(self, name, indices=None):
            values = super().get_attr(name, indices)
            return [[*agents, "orange-0"] for agents in values] if name == "agents" else values

    with WithOpponent("TouchBall-v0", 2, n_workers=0) as env:
        for arguments in ({}, {"agents": {"all": ["blue-0"]}}):
            with pytest.raises(UsageError, match=r"against an opponent.*rows="):
                split_env(env, **arguments)
        models = {name: ppo(view) for name, view in split_env(env, rows={"one": [0], "two": [1]}).items()}
        learn_together(models, 8)
        assert [model.num_timesteps for model in models.values()] == [8, 8]


def test_a_views_indices_are_its_own_rows(make):
    env = make(partial(walk_env, renderer=TimeRenderer()), 3, n_workers=0, render_mode="rgb_array")
    view = split_env(env, rows={"some": [5, 0], "rest": [1, 2, 3, 4]})["some"]
    np.testing.assert_array_equal(view.reset(), [[100, 0], [0, 0]])
    view.set_attr("tag", "none")
    view.set_attr("tag", "last", indices=0)
    assert env.get_attr("tag", [0, 5]) == ["none", "last"]
    assert (view.get_attr("tag"), view.get_attr("tag", [-1])) == (["last", "none"], ["none"])
    assert view.env_method("__getattribute__", "tag", indices=[0]) == ["last"]
    assert (view.has_attr("state"), view.has_attr("action_masks")) == (True, False)
    assert view.env_is_wrapped(VecMonitor) == [False, False]
    assert view.seed(10) == [15, 10]
    np.testing.assert_array_equal(view.render(), env.render())
    with pytest.raises(IndexError, match="no row 2: the view 'some' has 2"):
        view.get_attr("tag", 2)
    view.close()
    with pytest.raises(RuntimeError, match="closed"):
        env.reset()


def test_a_views_seed_seeds_the_matches(make):
    view = split_env(make(random_walk, 2, n_workers=0), agents=AGENTS)["b"]
    starts = [(view.seed(seed), view.reset())[1].tolist() for seed in (1, 2, 1)]
    assert starts[0] == starts[2] != starts[1]


def test_each_view_sets_the_options_of_its_own_rows_once(make):
    def start(index, shared_info):
        return shared_info.get("reset_options", {"at": 0})["at"]

    env = Tape(make(partial(walk_env, start=start), 2, n_workers=0))
    views = split_env(env, rows={"first": [0, 1], "second": [2, 3]})
    views["first"].set_options({"at": 1})
    views["second"].set_options([{"at": 2}, {}])
    views["first"].reset()
    assert env.observations[0][:, 0].tolist() == [1, 1, 2, 2]
    views["second"].set_options({"at": 3})
    views["first"].reset()
    assert env.observations[0][:, 0].tolist() == [0, 0, 3, 3]
    with pytest.raises(UsageError, match="needs 2 dicts"):
        views["first"].set_options([{}])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, r"teams of match 0 cannot be told: its state, a Walk.*agents= or rows="),
        ({"rows": {"a": [0, 1], "b": [2]}}, r"have none: \[3\]"),
        ({"rows": {"a": [0, 1], "b": [1, 2, 3]}}, "row 1 is listed twice: in 'a' and in 'b'"),
        ({"rows": {"a": range(4), "b": []}}, "'b' has no rows"),
        ({"rows": {"a": range(5)}}, "from 0 to 3, not 4"),
        ({"rows": {"a": [True, False]}}, "not True"),
        ({"rows": {"a": 0}}, "rows of 'a' must be a list"),
        ({"rows": [[0, 1], [2, 3]]}, "rows must be a dict"),
        ({"agents": {"one": ["a"]}}, r"have none: \['b'\]"),
        ({"agents": {"one": ["a"], "two": ["c"]}}, r"no match has the agents \['c'\]. There are \['a', 'b'\]"),
        ({"agents": {"one": "ab"}}, "agents of 'one' must be a list"),
        ({"agents": {"one": [["a"]]}}, "is no agent"),
        ({"agents": AGENTS, "rows": {}}, "not both"),
    ],
)
def test_bad_groups_are_refused(make, arguments, message):
    with pytest.raises(UsageError, match=message):
        split_env(make(walk_env, 2, n_workers=0), **arguments)


def test_envs_that_cannot_be_split_are_refused(make):
    with pytest.raises(UsageError, match="needs an RLGymVecEnv, with or without wrappers, not DummyVecEnv"):
        split_env(make_vec_env("CartPole-v1"))
    drill = make("TouchBall-v0", 2, n_workers=0)
    with pytest.raises(UsageError, match="'orange' has no rows"):
        split_env(drill)
    hiding_a_row = Tape(drill)
    hiding_a_row.num_envs = 1
    with pytest.raises(UsageError, match="turns the env's 2 rows into 1"):
        split_env(hiding_a_row)
