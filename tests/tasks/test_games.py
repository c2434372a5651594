"""Timed games: the score, the clock, the ball at zero, and overtime."""

from functools import partial

import numpy as np
import pytest
from rlgym_tools.rocket_league.shared_info_providers.scoreboard_provider import ScoreboardInfo, ScoreboardProvider

from rlgym_sb3 import MatchError, Task
from rlgym_sb3.agents.components.from_task import _InPlay
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.evaluate import evaluate
from tests.agents.envs import kickoff, scored_game
from tests.agents.models import lively, reloaded
from tests.envs.opponents.games import in_rust_physics
from tests.playing import IDLE, STRAIGHT_BOOST, chase, same_action
from tests.timing import AGENTS, Weaver, last_controls

pytestmark = pytest.mark.usefixtures("short_probe")


def scoreboard(state):
    """For each car: its goals, its opponents', the seconds left, and whether it is overtime."""
    clock = np.stack([state.seconds_left, state.is_overtime], axis=-1)[:, None].repeat(len(state.agents), axis=1)
    return np.concatenate([state.mirrored.score, clock], axis=-1)


def before(state):
    """What a hook sees of the step before."""
    previous = state.previous
    ball = previous.ball.position[:, None, :2].repeat(len(state.agents), axis=1)
    return np.concatenate([scoreboard(previous), previous.cars.controls, ball], axis=-1)


def staged(state, score=(0, 0), seconds=0.2, ball=(0, 1000, 93.15), velocity=(1, 0, 0), overtime=False):
    state.score, state.seconds_left, state.is_overtime = score, seconds, overtime
    state.ball.position, state.ball.linear_velocity = ball, velocity


def game_from(game=None, **stage):
    return Task(starts=partial(staged, **stage), observation=scoreboard, ends={"game": game or {}}, rewards="goal")


@pytest.fixture(params=["native", "twins"])
def open_env(request, make):
    def open_task(task, **arguments):
        source = task if request.param == "native" else partial(in_rust_physics, task)
        return make(source, 1, n_workers=0, seed=0, **arguments)

    return open_task


def episode(env, most_steps=100):
    """Blue's observation after each step of an idle episode, and its last info."""
    env.reset()
    seen = []
    for _ in range(most_steps):
        observations, _, dones, infos = env.step(same_action(env, IDLE))
        seen.append(infos[0].get("terminal_observation", observations[0]).tolist())
        if dones[0]:
            return seen, infos[0]
    return seen, None


SHOT = {"ball": (0, 4900, 300), "velocity": (0, 1000, 0)}


def test_a_game_ends_at_zero_if_the_ball_is_down(open_env):
    seen, info = episode(open_env(game_from(score=(2, 1))))
    np.testing.assert_allclose(seen, [[2, 1, 2 / 15, 0], [2, 1, 1 / 15, 0], [2, 1, 0, 0]], atol=1e-6)
    assert not info["TimeLimit.truncated"]


def test_the_ball_stays_alive_until_it_lands(open_env):
    seen, _ = episode(open_env(game_from(score=(2, 1), ball=(0, 1000, 93.15 + 325))))
    assert len(seen) in (15, 16)  # It falls for a second.
    assert seen[2:] == [[2, 1, 0, 0]] * (len(seen) - 2)


def test_a_goal_after_zero_counts(open_env):
    seen, info = episode(open_env(game_from(score=(1, 1), **SHOT)))
    assert (seen[-2:], info["reward_terms"]) == ([[1, 1, 0, 0], [2, 1, 0, 0]], {"goal": 1})


@pytest.mark.parametrize("stage", [{"score": (1, 1)}, {"score": (0, 1), **SHOT}], ids=["landing", "equaliser"])
def test_a_tie_goes_to_overtime_from_a_kickoff(open_env, stage):
    env = open_env(game_from({"max_overtime": 2}, **stage))
    seen, info = episode(env)
    assert seen[-32:] == [[*stage["score"], pytest.approx(0, abs=0.07), 0]] + [[1, 1, 0, 1]] * 31
    assert not info["TimeLimit.truncated"]
    episode(env, len(seen) - 29)
    assert env.get_attr("state", 0)[0].ball.position[:2].tolist() == [0, 0]


def test_a_game_can_do_without_overtime(open_env):
    assert len(episode(open_env(game_from({"max_overtime": 0})))[0]) == 3


def test_the_first_goal_of_overtime_wins(open_env):
    seen, _ = episode(open_env(game_from(score=(3, 3), seconds=0, overtime=True, **SHOT)))
    assert seen[-2:] == [[3, 3, 0, 1], [4, 3, 0, 1]]


def test_after_a_goal_the_clock_waits_five_seconds_for_the_kickoff(open_env):
    seen = np.array(episode(open_env(game_from(seconds=60, **SHOT)))[0])
    goal = seen[:, 0].argmax()
    is_running = np.diff(seen[:, 2]) < 0
    assert np.flatnonzero(~is_running).tolist() == list(range(goal, goal + 75))
    assert seen[-1, :2].tolist() == [1, 0]


def test_each_episode_is_a_new_game_and_a_state_that_is_set_keeps_the_score(open_env):
    def shot(state):
        state.ball.position, state.ball.linear_velocity = SHOT.values()

    env = open_env(Task(starts=shot, observation=scoreboard, ends=[{"game": 90}, {"timeout": 1}]))
    for _ in range(2):
        assert env.reset().tolist() == [[0, 0, 90, 0]] * 2
        last = episode(env, 10)[0][-1]
        [seen] = env.env_method("set_state", kickoff(), indices=0)
        assert (seen["blue-0"].tolist(), seen["orange-0"][:2].tolist(), last[0]) == (last, [0, 1], 1)


def test_a_task_that_is_no_game_counts_too_but_plays_on_at_zero(open_env):
    seen, info = episode(open_env(game_from(**SHOT).replace(ends={"timeout": 2})))
    assert (len(seen), seen[-1], info["TimeLimit.truncated"]) == (30, [1, 0, 0, 0], True)


@pytest.mark.parametrize("delay", [1, 7])
def test_twins_play_the_same_game_through_a_kickoff_against_an_opponent(make, delay):
    """Kickoffs are drawn at random, so they compare what does not depend on a car's place."""

    def speed(state):
        return np.linalg.norm(state.cars.linear_velocity[..., :2], axis=-1, keepdims=True).repeat(2, -1) / 100

    def others_speed(state):
        return speed(state)[:, ::-1]

    task = game_from(seconds=9, **SHOT).replace(
        observation=[scoreboard, before, last_controls, speed, others_speed], action_delay=delay
    )
    plays = []
    for source in (task, partial(in_rust_physics, task)):
        env = make(source, n_workers=0, seed=0, opponents=[Weaver(3, 2)])
        env.reset()
        plays.append([env.step(np.array([action]))[0][0] for action in [STRAIGHT_BOOST, 0, 20] * 5])
    np.testing.assert_allclose(*plays, atol=0.02)
    assert plays[0][-1][0] == 1


def test_the_score_and_the_clock_are_those_of_rlgym_tools_on_real_play(make):
    task = Task(starts="shot", observation=["default", scoreboard], ends=[{"game": 100}, "goal", {"timeout": 4}])
    env, rng, goals = make(task, 1, seed=0), np.random.default_rng(0), 0
    for _ in range(8):
        observations, provider = env.reset(), ScoreboardProvider()
        info = {"scoreboard": ScoreboardInfo(100, 5, 0, 0, False, False)}
        provider.set_state(AGENTS, env.get_attr("state", 0)[0], info)
        twin = in_rust_physics(task)
        twin.reset()
        twin.set_state(env.get_attr("state", 0)[0])
        is_done = False
        while not is_done:
            actions = chase(observations, rng)
            observations, _, [is_done, _], [last, _] = env.step(actions)
            by_agent = twin.step(dict(zip(AGENTS, actions[:, None], strict=True)))[0]
            board = provider.step(AGENTS, twin.state, info)["scoreboard"]
            expected = [board.blue_score, board.orange_score, board.game_timer_seconds, 0]
            for seen in (last.get("terminal_observation", observations[0]), by_agent["blue-0"]):
                np.testing.assert_allclose(seen[-4:], expected, atol=1e-4)
        goals += board.blue_score + board.orange_score
    assert goals


def watched(monkeypatch):
    """Gets each row that an agent observes from now on."""
    rows, observe = [], _InPlay.observe
    monkeypatch.setattr(_InPlay, "observe", lambda *given: rows.extend((seen := observe(*given)).tolist()) or seen)
    return rows


@pytest.fixture
def agent_and_its_view(make, tmp_path, monkeypatch):
    return reloaded(lively(make(Task(observation=scoreboard, ends={"game": 120}), 1)), tmp_path), watched(monkeypatch)


def test_an_opponent_sees_the_game_that_it_plays_in(open_env, agent_and_its_view):
    bot, seen = agent_and_its_view
    env = open_env(game_from(score=(0, 1), **SHOT), opponents={bot: 1})
    seen.clear()
    learners, _ = episode(env, 12)
    assert [[theirs, ours, *clock] for ours, theirs, *clock in seen[1:]] == learners[:-1]
    assert learners[-2] == [1, 1, 0, 1]


@pytest.mark.parametrize("ends", [{"game": 60}, {"timeout": 60}], ids=["timed", "untimed"])
def test_an_opponent_that_decides_seldom_misses_neither_a_goal_nor_the_kickoff(make, monkeypatch, ends):
    bot = agent_of(lively(make(Task(observation=[scoreboard, before], tick_skip=60), 1)))
    env = make(game_from(seconds=60, **SHOT).replace(ends=ends), 1, seed=0, opponents={bot: 1})
    seen = watched(monkeypatch)
    episode(env, 9)
    assert [(row[:2], row[-2:]) for row in seen] == [([0, 0], [0, 4900]), ([0, 1], [0, 0])]


def test_an_agent_reads_the_scoreboard_of_rlgym_tools(agent_and_its_view):
    (bot, seen), env = agent_and_its_view, scored_game(seconds=50)
    env.reset()
    env.shared_info["scoreboard"].orange_score = 3
    bot("orange-0", env.state, env.shared_info)
    assert seen == [[3, 0, 50, 0]]


def test_a_duel_is_a_new_game_of_the_length_of_its_training(agent_and_its_view, monkeypatch):
    bot, seen = agent_and_its_view
    monkeypatch.setattr("rlgym_sb3.training.evaluation.duels.DUEL_TICKS", 24)
    evaluate(bot, "idle", duels=1, start="shifted")  # At an exact kickoff, the clock waits.
    np.testing.assert_allclose(seen[-3:], [[0, 0, 120 - step / 15, 0] for step in range(3)])


def test_so_it_is_for_the_built_in_observation(make, tmp_path, monkeypatch):
    bot = reloaded(lively(make(Task(observation="scoreboard", ends={"game": 120}), 1)), tmp_path)
    seen = watched(monkeypatch)
    bot("blue-0", kickoff())
    np.testing.assert_allclose(seen, [[0, 120 / 300, 0]])


def test_a_game_goes_to_an_env_and_comes_back():
    task = Task(ends={"game": {"seconds": 90, "max_overtime": 30}}, action_delay=7)
    assert Task.from_rlgym(task.to_rlgym()) == task.replace(observation=task.padded_observation())


def test_an_impossible_game_is_refused(make):
    with pytest.raises(UsageError, match="only one game"):
        Task(ends=[{"game": 60}, {"game": 90}])
    for stage, cause in [
        ({"score": (-1, 0)}, "the score must be from 0"),
        ({"seconds": np.nan}, "seconds_left must be from 0"),
        ({"overtime": True}, "and 0 in overtime"),
    ]:
        with pytest.raises(MatchError, match=cause):
            make(game_from(**stage), 1).reset()
