"""Who plays in which match, and what is refused."""

import random
from collections import Counter

import numpy as np
import pytest
from rlgym.rocket_league.state_mutators import KickoffMutator, MutatorSequence
from rlgym_tools.rocket_league.state_mutators.augment_mutator import AugmentMutator
from rlgym_tools.rocket_league.state_mutators.variable_team_size_mutator import VariableTeamSizeMutator
from stable_baselines3 import PPO

from rlgym_sb3 import MatchError, RLGymVecEnv, Task, load_agent, save_agent, split_env
from rlgym_sb3.common.errors import UsageError
from tests.agents.envs import delayed_env, noisy_env
from tests.agents.models import global_streams, lively
from tests.envs.opponents.games import EPISODE_STEPS, SCRAMBLE, Fidget, in_rust_physics, on
from tests.playing import IDLE, record, same_action

pytestmark = pytest.mark.usefixtures("short_probe")

QUIET = Task(ends={"timeout": 1})
OWN_SPEED = slice(61, 63)


def full_throttle(agent, state):
    return [1, 0, 0, 0, 0, 0, 0, 0]


def idle_episode(env):
    """Returns the last infos, and each match's state just before them."""
    for _ in range(EPISODE_STEPS - 1):
        env.step(same_action(env, IDLE))
    states = env.get_attr("state", [env.rows_of(match)[0] for match in range(env.n_matches)])
    return env.step(same_action(env, IDLE))[3], states


def moving_teams(state):
    return [car.team_num for car in state.cars.values() if np.linalg.norm(car.physics.linear_velocity[:2]) > 100]


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents") / "only_1v1"
    with RLGymVecEnv(Task(), 1) as env:
        save_agent(lively(env), folder)
    return folder


def test_shares_are_of_the_matches_and_opponents_have_no_rows(make, back_end):
    env = make(on(back_end, QUIET), 10, n_workers=0, opponents={"striker": 0.2, full_throttle: 0.3, "idle": 0})
    assert env.num_envs == len(env.reset()) == 15
    assert Counter(info.get("opponent") for info in idle_episode(env)[0]) == {
        None: 10,
        "striker": 2,
        "full_throttle": 3,
    }


def test_a_list_names_each_matchs_opponent(make, back_end):
    env = make(on(back_end, QUIET), n_workers=0, opponents=["chaser", None, Fidget(), f"{__name__}:Fidget", "chaser"])
    env.reset()
    names = [info.get("opponent") for info in idle_episode(env)[0]]
    assert names == ["chaser", None, None, "Fidget", "Fidget_2", "chaser"]


def test_the_learner_plays_both_sides_at_once_and_in_turn(make, back_end):
    env = make(on(back_end, QUIET), 4, n_workers=0, opponents={full_throttle: 1})
    env.reset()
    sides = [[moving_teams(state) for state in idle_episode(env)[1]] for _ in range(3)]
    assert sides == [[[1], [0]] * 2, [[0], [1]] * 2, [[1], [0]] * 2]


def test_each_match_has_its_own_copy_of_a_bot_which_is_reset_for_each_episode(make, back_end):
    ticks_of_copy = {}

    class Diarist:
        def reset(self):
            self.ticks = []
            ticks_of_copy.setdefault(self, []).append(self.ticks)

        def __call__(self, agent, state):
            self.ticks.append(state.tick_count)
            return np.zeros(8)

    env = make(on(back_end, QUIET), 3, n_workers=0, opponents={(original := Diarist()): 1})
    ticks_of_copy.clear()
    env.reset()
    idle_episode(env), idle_episode(env)
    assert list(ticks_of_copy.values()) == [[list(range(0, 120, 8))] * 2 + [[]]] * 3
    assert not vars(original)


def test_a_mix_of_team_sizes_shares_out_only_its_contested_matches(make):
    env = make(QUIET.replace(team_size=["1v0", "1v1", "2v2", "1v2"]), 8, opponents={full_throttle: 0.5})
    env.reset()
    infos, states = idle_episode(env)
    rows = [(len(state.cars), len(env.rows_of(match)), len(moving_teams(state))) for match, state in enumerate(states)]
    assert sorted(rows) == [(1, 1, 0), (1, 1, 0), (2, 1, 1), (2, 2, 0), (3, 1, 2), (3, 3, 0), (4, 2, 2), (4, 4, 0)]
    assert sum("opponent" in info for info in infos) == 4


def test_drawn_and_mirrored_teams_never_give_the_learner_an_opponents_car(make, monkeypatch):
    def build():
        env = in_rust_physics(QUIET.replace(team_size=2))
        sizes = VariableTeamSizeMutator({(1, 1): 1, (2, 2): 1, (1, 2): 1})
        env.state_mutator = MutatorSequence(sizes, KickoffMutator(), AugmentMutator())
        return env

    monkeypatch.setattr("rlgym_sb3.backends.workers.backend._PROBE_RESETS", 90)
    env, first_agents = make(build, 6, n_workers=2, seed=0, opponents={full_throttle: 1}), set()
    env.reset()
    for _ in range(6):
        infos, states = idle_episode(env)
        assert max(np.abs(info["terminal_observation"][OWN_SPEED]).max() for info in infos) < 0.01
        for match, state in enumerate(states):
            [team] = set(moving_teams(state))
            assert sum(car.team_num != team for car in state.cars.values()) == len(env.rows_of(match))
            first_agents.add(state.cars["blue-0"].team_num)
    assert {len(state.cars) for state in states} == {2, 3, 4}
    assert first_agents == {0, 1}


def test_the_parser_gets_action_0_for_an_opponents_car_on_either_side(make):
    def noting_env():
        env = in_rust_physics(QUIET)
        parse = env.action_parser.parse_actions

        def note(actions, state, shared_info):
            shared_info["parsed"] = [int(action.item()) for action in actions.values()]
            return parse(actions, state, shared_info)

        env.action_parser.parse_actions = note
        return env

    env, seen = make(noting_env, n_workers=0, seed=0, opponents=["idle"]), set()
    env.reset()
    for _ in range(3 * EPISODE_STEPS):
        env.step(same_action(env, 7))
        seen.add(tuple(env.get_attr("shared_info")[0].get("parsed", (7, 0))))
    assert seen == {(7, 0), (0, 7)}


def test_a_split_step_is_one_step_to_the_envs_parser_and_provider(make):
    class Sitter(Fidget):
        def __call__(self, agent, state):
            return np.zeros(8)

    split, whole = (record(make(delayed_env, n_workers=0, seed=0, opponents=[Sitter(ticks)]), 20) for ticks in (3, 8))
    np.testing.assert_array_equal(split, whole)


def test_goal_difference_counts_every_goal_from_the_learners_side(make, back_end):
    env = make(on(back_end, QUIET), 2, n_workers=0, opponents={"idle": 1})
    env.reset()
    for y in [5300, 0, -5300, 0, 5300, 5300, 0, 5300] + [0] * (EPISODE_STEPS - 8):
        for row, state in enumerate(env.get_attr("state")):
            is_in = abs(state.ball.position[1]) > 5200
            if bool(y) != is_in:
                state.ball.position[:] = 0, np.sign(y) * 5150, 200
                state.ball.linear_velocity[:] = 0, np.sign(y) * 2000, 0
                state.goal_scored = False
                env.env_method("set_state", state, indices=row)
        infos = env.step(same_action(env, IDLE))[3]
    assert [info["goal_difference"] for info in infos] == [2, -2]


def test_a_seed_repeats_the_play_whatever_the_opponents_draw_from(make, back_end, agent, tmp_path):
    def gambler(agent, state):
        return [random.uniform(-1, 1), *np.random.randn(4), 0, 0, 0]

    def play(seed, n_workers=0):
        return record(make(on(back_end, SCRAMBLE), n_workers=n_workers, seed=seed, opponents=opponents), 40)

    save_agent(lively(make(noisy_env, 1, n_workers=0)), tmp_path)
    opponents = ["random", agent, tmp_path, gambler, None]
    before = global_streams()
    first = play(3)
    assert global_streams() == before
    np.testing.assert_array_equal(play(3, n_workers=2), first)
    env = make(on(back_end, SCRAMBLE), n_workers=0, seed=4, opponents=opponents)
    assert not np.array_equal(record(env, 40), first)
    env.seed(3)
    np.testing.assert_array_equal(record(env, 40), first)


def test_one_pass_through_a_network_serves_all_its_matches(make, back_end, agent):
    frozen, passes = load_agent(agent), []
    env = make(on(back_end, QUIET), 12, n_workers=0, opponents={frozen: 0.75})
    frozen.policy.network.action_net.register_forward_hook(lambda _, inputs, logits: passes.append(len(logits)))
    record(env, 20)
    assert passes == [9] * 20


def test_an_env_with_opponents_is_split_only_by_rows(make, back_end):
    env = make(on(back_end, QUIET), n_workers=0, opponents=[None, "idle"])
    with pytest.raises(UsageError, match=r"match 1 .* plays against an opponent.* rows="):
        split_env(env)
    views = split_env(env, rows={"first": [0, 2], "second": [1]})
    assert [len(view.reset()) for view in views.values()] == [2, 1]


def test_a_share_too_small_for_a_match_warns(make):
    with pytest.warns(UserWarning, match="too small to earn striker one of 4 matches"):
        assert make(QUIET, 4, opponents={"striker": 0.05}).num_envs == 8


def returning(controls):
    def my_bot(agent, state):
        return controls

    return {my_bot: 1}


class Uncopyable(Fidget):
    def __init__(self):
        self.lines = (line for line in ())


@pytest.mark.parametrize(
    ("opponents", "message"),
    [
        ({"striker": 0.7, "past": 0.5}, "add up to 1.2, which is above 1: striker 0.7, past 0.5"),
        ({"striker": 20}, "share of striker must be from 0 to 1, not 20"),
        *(({full_throttle: share}, "share of full_throttle") for share in (-0.1, np.nan, "0.2", True, None)),
        ({"strikr": 0.2}, "Did you mean 'striker'"),
        ({"pasts": 0.2}, "Did you mean 'past'"),
        ({"no_such_module:bot": 0.2}, "there is no module 'no_such_module'"),
        ({7: 0.2}, "a player is a name, a path or a function"),
        (["idle"] * 3, "lists 3 matches, and there are 2"),
        ({Fidget(0): 1}, "tick_skip of Fidget must be from 1"),
        ({Uncopyable(): 1}, "Uncopyable cannot be copied"),
        ({lambda state: 0: 1}, "<lambda> raised TypeError"),
        *(
            (returning(controls), "my_bot returned .* A bot returns 8 finite numbers")
            for controls in (None, 3, [0] * 7, [np.nan] * 8, [np.inf] * 8, ["1"] * 8, [[0] * 8] * 8, [[0, 0], 0], {})
        ),
    ],
)
def test_a_bad_opponent_is_named_before_any_step(opponents, message):
    with pytest.raises(UsageError, match=message):
        RLGymVecEnv(QUIET, 2, opponents=opponents)


def test_an_opponent_that_does_not_fit_the_teams_is_named(back_end, agent, make):
    with pytest.raises(UsageError, match="only_1v1 cannot play 2v2"):
        RLGymVecEnv(on(back_end, Task(team_size=2)), 2, n_workers=0, opponents={agent: 0.5})
    for opponents in ({"idle": 1}, ["idle"]):
        with pytest.raises(UsageError, match=r"two teams, and .* is 1v0"):
            RLGymVecEnv(on(back_end, Task(team_size="1v0")), 1, n_workers=0, opponents=opponents)


def test_neither_a_bare_model_nor_an_agent_of_another_game_can_play(tmp_path):
    model = PPO("MlpPolicy", "CartPole-v1", device="cpu")
    save_agent(model, tmp_path)
    for opponent, message in ((model, "save_agent"), (tmp_path, "trained on CartPole-v1, and cannot drive a car")):
        with pytest.raises(UsageError, match=message):
            RLGymVecEnv(QUIET, opponents=[opponent])


def test_a_bot_that_fails_within_a_step_names_its_match_and_a_reset_recovers(make, back_end, n_workers):
    is_broken = []

    class Flaky(Fidget):
        def __call__(self, agent, state):
            return [np.nan] * 8 if is_broken and state.tick_count == 12 else super().__call__(agent, state)

    env = make(on(back_end, SCRAMBLE), n_workers=n_workers, seed=0, opponents=[Fidget(3), None, Flaky(4)])
    expected = record(env, 20)
    is_broken.append(True)
    with pytest.raises(MatchError, match=r"match 2: Flaky returned \[nan"):
        record(env, 20)
    with pytest.raises(RuntimeError, match=r"Call reset\(\)"):
        env.step(same_action(env, IDLE))
    is_broken.clear()
    env.seed(0)
    np.testing.assert_array_equal(record(env, 20), expected)
