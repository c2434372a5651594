import copy
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from rlgym.rocket_league.sim import RocketSimEngine

from rlgym_sb3 import MatchError, _core, drop_ins, load_agent
from rlgym_sb3.agents.game_rules import GameRules
from rlgym_sb3.agents.name_resolution import find_player
from rlgym_sb3.agents.players.base import Driver, Player
from rlgym_sb3.agents.players.duel_starts import draw_start
from rlgym_sb3.game.records import agents_of, fields_of, first_flaw
from rlgym_sb3.training.evaluation import arenas, duels
from rlgym_sb3.training.evaluation.duel_game import DuelGame, Pairing
from rlgym_sb3.training.evaluation.duels import DuelFormat

AGENTS = agents_of(1, 1)


def play(first, second, count, shape=(1, 1), physics="rust", seed=0, start="shifted", **form):
    game = DuelGame(GameRules().with_shapes({shape: 1}), physics, form=DuelFormat(start, **form))
    return game.play(find_player(first), find_player(second), count, np.random.default_rng(seed))


@pytest.fixture
def stage(monkeypatch):
    """Takes a function that edits the fields of each duel's start, and returns the list that the starts will fill."""

    def set_stage(arrange, seconds=60):
        starts = []

        def staged(start, shape, rng):
            records = draw_start(start, shape, rng)
            arrange(fields_of(records, sum(shape))[0], len(starts))
            starts.append(records.tobytes())
            return records

        monkeypatch.setattr(arenas, "draw_start", staged)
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
    for start, count in {"shifted": 50, "open": 50, "exact": 5}.items():
        assert len({draw_start(start, (1, 1), rng).tobytes() for _ in range(50)}) == count
    first, again, other = (play("random", "chaser", 6, seed=seed).totals.tolist() for seed in (1, 1, 2))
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


def test_an_open_start_has_a_loose_ball_and_each_car_upright_in_its_own_half():
    rng = np.random.default_rng(0)
    for _ in range(100):
        record = draw_start("open", (3, 2), rng).tobytes()
        assert first_flaw(record, agents_of(3, 2)) is None
        state = _core.game_state_of(record, agents_of(3, 2))
        assert state.ball.linear_velocity.any()
        for car in state.cars.values():
            assert car.physics.position[1] * (1 if car.is_orange else -1) >= 2500
            assert np.cross(car.physics.forward, car.physics.right) == pytest.approx([0, 0, 1], abs=1e-6)
        places = [car.physics.position for car in state.cars.values()]
        assert min(np.linalg.norm(one - other) for one, other in combinations(places, 2)) > 200


def test_mixed_starts_give_each_player_each_start_on_each_side(monkeypatch):
    seen = Counter()

    def noting(agent, state):
        seen[agent, bool(state.ball.linear_velocity.any())] += state.tick_count == 0
        return np.zeros(8)

    monkeypatch.setattr(duels, "DUEL_TICKS", 8)
    tally = play(noting, "idle", 12, start="mixed")
    assert {name: part.duels for name, part in tally.parts["by_start"].items()} == {"exact": 6, "open": 6}
    seen.subtract((agent, False) for agent in AGENTS)  # from trying it out
    assert seen == {(agent, is_open): 3 for agent in AGENTS for is_open in (False, True)}


@pytest.mark.parametrize("most_arenas", [4, 512])
def test_pairs_that_play_together_get_what_each_gets_alone(stage, monkeypatch, most_arenas):
    def always_the_same(start, _):
        start["position"], start["cars"]["position"] = (300, 3500, 93.15), [(0, 2500, 17), (2000, -900, 17)]
        start["cars"]["rotation_mtx"][..., :3] = [(0, 1, 0), (-1, 0, 0), (0, 0, 1)]

    stage(always_the_same, seconds=4)
    monkeypatch.setitem(arenas.MOST_ARENAS, "rust", most_arenas)
    striker, chaser, slow = map(find_player, ("striker", "chaser", Slow("striker", 12)))
    pairs = [(striker, chaser, 2), (striker, striker, 1), (slow, striker, 5), (chaser, slow, 2)]
    game, rng = DuelGame(form=DuelFormat("shifted")), np.random.default_rng(0)
    together = game.play_all([Pairing(*pair) for pair in pairs], rng)
    for pair, tally in zip(pairs, together, strict=True):
        alone = game.play(*pair, rng)
        assert tally.scorelines == alone.scorelines
        assert tally.totals == pytest.approx(alone.totals)
    assert len({tally.ticks / tally.duels for tally in together}) > 2


def test_the_details_are_turned_so_that_the_first_player_attacks_upwards(stage):
    def first_player_scores(start, number):
        push(start, number % 2, direction := (-1) ** number)
        start["position"][0] = start["cars"]["position"][number % 2, 0] = direction * 400
        start["cars"]["position"][1 - number % 2] = (direction * -3000, direction * -1100, 17)

    stage(first_player_scores)
    tally = play("idle", "idle", 2, keeps_details=True)
    assert sorted((goal.number, goal.side, goal.is_own_goal) for goal in tally.goals) == [(0, 0, False), (1, 0, False)]
    for goal in tally.goals:
        assert (goal.touch[0], goal.crossing[0]) == pytest.approx((400, 400), abs=30)
        assert 4900 < goal.touch[1] < 5215 < goal.crossing[1]
        assert goal.seconds == pytest.approx(tally.ticks / 240, abs=0.1)
    ours, theirs, ball = tally.heat_maps
    seconds = pytest.approx(tally.ticks / 120)
    assert (ours[42:, 17].sum(), theirs[19, 4], ball[43:, 17].sum()) == (seconds,) * 3


@pytest.mark.parametrize("physics", ["rust", "rlgym"])
def test_a_whole_game_goes_on_after_a_goal_and_into_overtime(stage, monkeypatch, physics):
    """Blue scores, then orange. Then the ball rolls until the clock runs out, and blue scores in overtime."""
    kickoffs = [(5100, 2000), (-5100, -2000), (100, 10), (5100, 2000)]
    starts = stage(lambda start, number: roll(start, *kickoffs[number]))
    monkeypatch.setattr(duels, "GAME_SECONDS", 2)
    tally = play("idle", "idle", 1, physics=physics, is_whole_game=True, keeps_details=True)
    assert (len(starts), tally.scorelines, tally.overtimes, tally.wins, tally.ticks) == (4, {(2, 1): 1}, 1, 1, 248)
    assert [(goal.side, round(goal.seconds * 120)) for goal in tally.goals] == [(0, 8), (1, 16), (0, 248)]


def test_a_lead_ends_a_game_only_once_the_ball_has_landed(stage, monkeypatch):
    def goal_and_then_a_high_ball(start, number):
        roll(start, 5100, 2000)
        if number:
            start["position"], start["linear_velocity"] = (0, 100, 1393), (0, 0, -1)

    stage(goal_and_then_a_high_ball)
    monkeypatch.setattr(duels, "GAME_SECONDS", 1)
    tally = play("idle", "idle", 1, is_whole_game=True)
    assert (tally.scorelines, tally.overtimes) == ({(1, 0): 1}, 0)
    assert tally.ticks / 120 == pytest.approx(2.1, abs=0.1)  # 1,300 units take two seconds to fall.


def test_a_game_in_which_nobody_can_score_ends_in_a_draw(monkeypatch):
    monkeypatch.setattr(duels, "GAME_SECONDS", 6)
    tally = play("idle", "idle", 2, start="exact", is_whole_game=True)
    assert (tally.draws, tally.overtimes, tally.ticks) == (2, 2, 2 * 18 * 120)


def test_players_see_the_score_and_the_clock_of_a_whole_game(stage, monkeypatch):
    seen = []

    class Watching(Player, Driver):
        name = "watching"

        def driver(self, shape, n_matches, rng):
            return self

        def begin(self, matches):
            seen.append("begin")

        def decide(self, matches, records, cars):
            [state] = fields_of(records, 2)
            seen.append((*state["score"].tolist(), int(state["ticks_left"]), bool(state["is_timed"])))
            return np.zeros((cars.sum(), 8))

    stage(lambda start, _: roll(start, 5000, 2000))
    monkeypatch.setattr(duels, "GAME_SECONDS", 1)
    play(Watching(), "idle", 1, is_whole_game=True)
    assert seen[2:7] == ["begin", (0, 0, 120, True), (0, 0, 112, True), "begin", (1, 0, 104, True)]
