"""The real weights, against decisions that were recorded from each bot's own code."""

from pathlib import Path

import numpy as np
import pytest
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator, MutatorSequence

from rlgym_sb3 import load_agent
from rlgym_sb3.game.records import as_records
from rlgym_sb3.twins.shared_info import record_of

FOLDER = Path(__file__).parents[4] / "shared" / "public_bots"
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="needs ../shared/public_bots")

SCRIPTED_DECISIONS = 21
# These were recorded with the script, although in RLBot the car would have left the kickoff to a teammate.
LEFT_TO_A_TEAMMATE = ("necto_2v2_orange", "nexto_3v3_blue", "nexto_3v3_orange")


@pytest.fixture(autouse=True)
def real_pack(monkeypatch):
    monkeypatch.setenv("RLGYM_SB3_BOTPACK", str(FOLDER / "RLBotPack"))


def games_of(bot):
    games = {}
    with np.load(FOLDER / "decisions.npz") as recorded:
        for key in recorded:
            if key.startswith(bot):
                games.setdefault(key.partition("/")[0], {})[key.partition("/")[2]] = recorded[key]
    assert len(games) >= 2
    return games


@pytest.fixture(scope="module")
def engine():
    return RocketSimEngine()


def states_of(game, engine):
    """One object, which is changed for each decision."""
    orange = int(game["team_num"][0].sum())
    state = engine.create_base_state()
    MutatorSequence(FixedTeamSizeMutator(len(game["team_num"][0]) - orange, orange), KickoffMutator()).apply(state, {})
    for step, ball in enumerate(game["ball"].astype(np.float32)):
        state.tick_count, state.boost_pad_timers = 8 * step, game["boost_pad_timers"][step].astype(np.float32)
        state.ball.position, state.ball.linear_velocity, state.ball.angular_velocity = ball
        for index, car in enumerate(state.cars.values()):
            for name in ("position", "linear_velocity", "angular_velocity", "rotation_mtx"):
                setattr(car.physics, name, game[name][step, index].astype(np.float32))
            car.boost_amount = float(game["boost_amount"][step, index])
            car.on_ground = bool(game["on_ground"][step, index])
            car.has_flipped = not game["has_flip"][step, index]
        yield state


@pytest.mark.parametrize("name", ["element", "necto", "nexto"])
def test_the_network_decides_as_the_bots_own_code_did(name, engine):
    bot, agreed = load_agent(name), []
    for game in games_of(name).values():
        teams = game["team_num"][0]
        matches = bot.in_matches((int((teams == 0).sum()), int(teams.sum())), 1)
        cars, previous = np.arange(len(teams))[None] == game["car"], game["previous_controls"].astype(np.float32)
        observations = [
            matches.observe(
                np.zeros(1, np.int64), as_records(record_of(state, list(state.cars), None)), cars, last[None]
            )
            for state, last in zip(states_of(game, engine), previous, strict=True)
        ]
        logits = bot.logits(np.concatenate(observations))
        if name == "nexto":
            assert abs(logits - game["logits"]).max() < 1e-3
        agreed += list((bot.actions.controls[bot.actions.choose(logits, 0, None)] == game["decision"]).all(axis=1))
    assert np.mean(agreed) >= 0.99


@pytest.mark.parametrize("name", ["element", "necto", "nexto"])
def test_a_loaded_bot_gives_the_recorded_controls_on_each_tick(name, engine):
    bot, agreed = load_agent(name), []
    for key, game in games_of(name).items():
        bot.reset()
        is_same = []
        for state, recorded in zip(states_of(game, engine), game["controls"], strict=True):
            if name == "element":  # It was recorded without its script, which needs the ball on the very spot.
                state.ball.position = state.ball.position + np.float32([1e-3, 0, 0])
            given = []
            for _ in range(8 // bot.tick_skip):
                given += [bot(list(state.cars)[game["car"]], state)] * bot.tick_skip
                state.tick_count += bot.tick_skip
            is_same.append(np.allclose(given, recorded))
        if key in LEFT_TO_A_TEAMMATE:
            assert not all(is_same[:SCRIPTED_DECISIONS])
            del is_same[: SCRIPTED_DECISIONS + 2]  # Those two still see and hold the script's controls.
        agreed += is_same
    assert np.mean(agreed) >= 0.99
