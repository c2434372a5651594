import random
from collections import Counter
from functools import partial
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rlgym.rocket_league.done_conditions import TimeoutCondition
from rlgym.rocket_league.state_mutators import KickoffMutator, MutatorSequence
from rlgym_tools.rocket_league.state_mutators.variable_team_size_mutator import VariableTeamSizeMutator
from stable_baselines3 import PPO

from examples.quickstart_env import build_env
from rlgym_sb3 import MatchError, RLGymVecEnv
from rlgym_sb3.backends.workers.env_probe import allot
from tests.playing import IDLE, same_action
from tests.toys import walk_env


def with_teams(weights):
    env = build_env(3)
    env.state_mutator = MutatorSequence(VariableTeamSizeMutator(weights), KickoffMutator())
    env.truncation_cond = TimeoutCondition(0.2)
    return env


def drawn_size():
    return range(random.choices([1, 2, 3], [0.5, 0.3, 0.2])[0])


def sizes(env):
    return [len(env.rows_of(match)) for match in range(env.n_matches)]


def test_uneven_teams_train_with_no_dead_rows(make):
    env = make([partial(with_teams, {teams: 1}) for teams in [(1, 0), (1, 2), (3, 3)]])
    assert sizes(env) == [1, 3, 6]
    model = PPO("MlpPolicy", env, n_steps=8, batch_size=80, n_epochs=1).learn(80)
    own_height = model.rollout_buffer.observations[..., 54]
    assert (own_height > 0).all()


def test_a_match_keeps_its_size_while_its_teams_are_drawn_again(make):
    env = make(partial(with_teams, {(1, 1): 2, (1, 2): 1, (2, 1): 1}), 4, seed=0)
    assert sorted(sizes(env)) == [2, 2, 3, 3]
    env.reset()
    line_ups = set()
    for _ in range(45):
        env.step(same_action(env, IDLE))
        agents = env.get_attr("agents")
        assert [len(names) for names in agents] == [size for size in sizes(env) for _ in range(size)]
        line_ups.update(map(tuple, agents))
    assert len(line_ups) == 3


def test_each_episode_may_have_other_agents(make):
    names = count()
    env = make(lambda: walk_env(lambda: [next(names), next(names)]), 1, n_workers=0)
    env.reset()
    assert [list(env.step([1, 2])[1]) for _ in range(10)] == [[time, 100 + 2 * time] for time in range(1, 6)] * 2


@pytest.mark.parametrize("one_factory_each", [False, True])
def test_matches_are_shared_out_by_frequency(make, one_factory_each):
    factory = partial(walk_env, drawn_size)
    env = make([lambda: factory() for _ in range(40)] if one_factory_each else factory, 40, n_workers=0)
    counts = Counter(sizes(env))
    np.testing.assert_allclose([counts[1], counts[2], counts[3]], [20, 12, 8], atol=2)


def test_the_rows_depend_on_neither_the_seed_nor_the_workers(make):
    factory = partial(walk_env, drawn_size)
    assert sizes(make(factory, 9, n_workers=0, seed=1)) == sizes(make(factory, 9, n_workers=2))


def test_a_size_fixed_when_the_env_is_built_is_kept(make):
    env = make(lambda: walk_env(drawn_size()), 12, n_workers=0, seed=0)
    assert len(set(sizes(env))) == 3
    assert len(env.reset()) == sum(sizes(env))


def test_a_size_left_without_a_match_is_a_warning_at_the_users_line():
    with pytest.warns(UserWarning, match="have 3 agents, too few to earn one of 2 matches") as caught:
        RLGymVecEnv(partial(walk_env, drawn_size), 2, n_workers=0).close()
    assert caught[0].filename == __file__


def test_a_size_that_stops_coming_is_an_error(make, n_workers):
    env = make(walk_env, 2, n_workers=n_workers)
    env.set_attr("state_mutator", walk_env("abc").state_mutator, indices=2)
    with pytest.raises(MatchError, match="match 1: 1,000 resets in a row did not give the 2 agents"):
        env.reset()


def test_an_env_without_agents_is_an_error():
    with pytest.raises(MatchError, match="no agents"):
        RLGymVecEnv(partial(walk_env, ()), 1, n_workers=0)


@pytest.mark.filterwarnings("ignore:.*too few to earn")
@given(
    weights=st.lists(st.integers(1, 20), min_size=1, max_size=4),
    n_matches=st.integers(1, 600),
    seed=st.integers(0, 99),
)
def test_allotment_follows_what_was_measured(weights, n_matches, seed):
    rng, resets = random.Random(seed), max(2, 512 // n_matches)
    seen = [Counter(rng.choices(range(len(weights)), weights, k=resets)) for _ in range(n_matches)]
    chosen = [agent_count.n_agents for agent_count in allot(seen)]
    assert all(size in counts for size, counts in zip(chosen, seen, strict=True))
    for size in range(len(weights)):
        assert abs(chosen.count(size) - sum(counts[size] for counts in seen) / resets) <= 2
