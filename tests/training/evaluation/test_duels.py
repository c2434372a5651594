import copy
from collections import Counter

import numpy as np
import pytest
from rlgym.rocket_league.sim import RocketSimEngine

from rlgym_sb3 import MatchError, _core, drop_ins, load_agent
from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.agents.name_resolution import find_player
from rlgym_sb3.agents.players.kickoffs import varied_kickoff
from rlgym_sb3.game.records import agents_of, fields_of
from rlgym_sb3.training.evaluation import arenas, duels
from rlgym_sb3.training.evaluation.duel_game import DuelGame

AGENTS = agents_of(1, 1)


def play(first, second, count, shape=(1, 1), physics="rust", seed=0):
    game = DuelGame(GameRules().with_shapes({shape: 1}), physics)
    return game.play(find_player(first), find_player(second), count, np.random.default_rng(seed))


@pytest.fixture
def stage(monkeypatch):
    """Takes a function that edits the fields of each duel's start, and returns the list that the starts will fill."""

    def set_stage(arrange, seconds=60):
        starts = []

        def staged(shape, rng):
            records = varied_kickoff(shape, rng)
            arrange(fields_of(records, sum(shape))[0], len(starts))
            starts.append(records.tobytes())
            return records

        monkeypatch.setattr(arenas, "varied_kickoff", staged)
        monkeypatch.setattr(duels, "DUEL_TICKS", 120 * seconds)
        return starts

    return set_stage


def roll(start, y, speed):
    start["position"], start["linear_velocity"] = (0, y, 93.15), (0, speed, 0)


def push(start, car, direction):
    """Unless it is stopped, that car slides into the ball, which rolls into the goal ahead."""
    roll(start, direction * 4900, direction)
    body = start["cars"][car]
    body["position"], body["linear_velocity"] = (0, direction * 4650, 17), (0, direction * 1200, 0)
    body["rotation_mtx"][:, :3] = [(0, direction, 0), (-direction, 0, 0), (0, 0, 1)]


@pytest.mark.parametrize("physics", ["rust", "rlgym"])
def test_the_players_swap_sides(stage, physics):
    stage(lambda start, _: roll(start, 5100, 2000))
    tally = play("idle", "idle", 7, physics=physics)
    assert (tally.wins, tally.losses, tally.draws, tally.own_goals, tally.ticks) == (4, 3, 0, [0, 0], 7 * 8)


def test_with_uneven_teams_each_player_has_each(stage):
    driven = Counter()

    def counting(agent, state):
        driven[agent] += state.tick_count > 0
        return np.zeros(8)

    stage(lambda start, _: roll(start, 5000, 2000))
    play(counting, "idle", 6, shape=(2, 1))
    assert driven == {"blue-0": 3, "blue-1": 3, "orange-0": 3}


def test_every_duel_that_begins_is_counted_so_short_ones_are_not_favoured(stage, monkeypatch):
    monkeypatch.setitem(arenas.MOST_ARENAS, "rust", 4)
    starts = stage(lambda start, number: number % 3 and roll(start, 5100, 2000), seconds=2)
    tally = play("idle", "idle", 21)
    assert (len(starts), tally.duels, tally.draws, tally.ticks) == (21, 21, 7, 7 * 240 + 14 * 8)


def test_a_duel_is_drawn_after_a_minute():
    tally = play("idle", "idle", 2)
    assert (tally.draws, tally.score, tally.ticks) == (2, 0.5, 2 * 60 * 120)


@pytest.mark.parametrize(("direction", "own_goals"), [(1, [0, 0]), (-1, [2, 1])])
def test_an_own_goal_is_one_that_the_loser_touched_last(stage, direction, own_goals):
    stage(lambda start, _: push(start, 0, direction), seconds=2)
    tally = play("idle", "idle", 3)
    assert (tally.own_goals, tally.touches, tally.draws) == (own_goals, [2, 1], 0)
    assert tally.wins == (2 if direction > 0 else 1)


def test_kickoffs_vary_and_follow_the_seed():
    rng = np.random.default_rng(0)
    assert len({varied_kickoff((1, 1), rng).tobytes() for _ in range(50)}) == 50
    first, again, other = (play("random", "chaser", 6, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


class Slow:
    """A built-in bot at another pace."""

    def __init__(self, name, tick_skip):
        self.bot, self.tick_skip = load_agent(name), tick_skip

    def __call__(self, agent, state):
        return self.bot(agent, state)


def plain_duel(engine, state, bots):
    """Returns the winning car, if any, and the ticks."""
    state, controls = engine.set_state(state, {}), {}
    while state.tick_count < duels.DUEL_TICKS and not state.goal_scored:
        for agent, bot in bots.items():
            if state.tick_count % bot.tick_skip == 0:
                controls[agent] = np.tile(bot(agent, state), (4, 1))
        state = engine.step(controls, {})
    return AGENTS[state.scoring_team] if state.goal_scored else None, state.tick_count


@pytest.mark.parametrize(("physics", "engine"), [("rlgym", RocketSimEngine), ("rust", drop_ins.RocketSimEngine)])
def test_results_equal_those_of_a_plain_loop(stage, physics, engine):
    def near_a_goal(start, number):
        """One car at a time, as RLGym's engine does not repeat a collision of two."""
        car, direction = number // 2 % 2, (-1) ** (number // 4)
        push(start, car, direction)
        start["position"] += (60 * (number % 5 - 2), -direction * 200 * (number % 3), 0)
        start["cars"][car]["position"][1] -= direction * 900
        start["cars"][1 - car]["position"] = (0, -direction * 4000, 17)

    starts, players = stage(near_a_goal, seconds=2), [Slow("chaser", 4), Slow("striker", 12)]
    tally, outcomes, ticks = play(*players, 16, physics=physics), Counter(), 0
    for number, start in enumerate(starts):
        cars = AGENTS[::-1] if number % 2 else AGENTS
        bots = dict(zip(cars, copy.deepcopy(players), strict=True))
        winner, length = plain_duel(engine(), _core.game_state_of(start, AGENTS), bots)
        outcomes[winner and cars.index(winner)] += 1
        ticks += length
    assert (tally.wins, tally.losses, tally.draws, tally.ticks) == (outcomes[0], outcomes[1], outcomes[None], ticks)
    assert min(tally.wins, tally.losses, tally.draws) > 0


def test_a_bot_that_fails_names_its_duel(stage):
    def fragile(agent, state):
        return [1 / float(state.ball.position[0] != 1234)] * 8

    stage(lambda start, number: number == 3 and start["position"].fill(1234))
    with pytest.raises(MatchError, match="match 3: fragile raised ZeroDivisionError"):
        play("idle", fragile, 5)
