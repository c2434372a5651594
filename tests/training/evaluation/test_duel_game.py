"""A bot is judged in the game that it trains in. A bot that looks on tells which game that was."""

import shutil
from collections import Counter, defaultdict

import numpy as np
import pytest
import RocketSim
import yaml
from rlgym.api import StateMutator
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import MutatorSequence

from rlgym_sb3 import EvaluationCallback, Task, drop_ins, load_agent, save_agent
from rlgym_sb3.__main__ import main
from rlgym_sb3.agents.players.duel_starts import draw_start
from rlgym_sb3.agents.storage.readme import design_table
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.envs.rules_probe import rules_in
from rlgym_sb3.evaluate import evaluate
from rlgym_sb3.game.records import fields_of
from rlgym_sb3.tools.zoo.folder import judge
from rlgym_sb3.training.evaluation import arenas, duels
from tests.agents.models import lively
from tests.training.runs import start

pytestmark = pytest.mark.usefixtures("short_probe")

MOON = Task(mutators={"gravity": 0.25, "boost_consumption": 0}, hitbox="merc")


@pytest.fixture(autouse=True)
def short_duels(monkeypatch):
    monkeypatch.setattr(duels, "DUEL_TICKS", 40)


class Onlooker:
    """Holds boost, and keeps what it last saw of each duel."""

    def __init__(self):
        self.seen = []

    def __deepcopy__(self, memo):
        return self

    def __call__(self, agent, state):
        if state.tick_count == 32 and agent.endswith("-0"):
            self.seen.append((state, state.cars[agent]))
        return [0, 0, 0, 0, 0, 0, 1, 0]

    def rules(self):
        """The gravity, whether boost is spent, and the hitbox."""
        return {(state.config.gravity, car.boost_amount < 33, car.hitbox_type) for state, car in self.seen}

    def speed(self):
        return np.mean([np.linalg.norm(car.physics.linear_velocity) for _, car in self.seen])


def judged_in_training(env):
    callback = EvaluationCallback(None, 1, 4, opponents=[onlooker := Onlooker()], start="shifted")
    lively(env, n_steps=2, batch_size=2 * env.num_envs, n_epochs=1).learn(1, callback)
    return onlooker, callback.latest


def judged(*players, **arguments):
    report = evaluate(*players, onlooker := Onlooker(), **{"duels": 2, "start": "shifted", **arguments})
    return onlooker, report


def on_the_moon(state):
    state.config.gravity, state.config.boost_consumption, state.cars.hitbox_type = 0.25, 0, 5


@pytest.mark.parametrize("env", [MOON, MOON.to_rlgym, Task(starts=[on_the_moon])], ids=["task", "factory", "hook"])
def test_duels_have_the_envs_rules(make, env):
    opened = make(env, 1, n_workers=0)
    assert rules_in(opened._origin).duel_shapes() == {(1, 1): 1}
    assert judged_in_training(opened)[0].rules() == {(0.25, False, 5)}
    assert judged("idle", env=env)[0].rules() == {(0.25, False, 5)}


@pytest.mark.parametrize(
    ("env", "physics"), [(MOON, "rlgym"), (MOON.to_rlgym, "rust"), (Task(starts=[on_the_moon]), "rust")]
)
def test_a_saved_agent_is_judged_by_its_rules_unless_an_env_is_named(make, tmp_path, env, physics):
    model = lively(opened := make(env, 1, n_workers=0))
    opened.reset()
    save_agent(model, tmp_path / "agent")
    onlooker, report = judged(tmp_path / "agent", physics=physics)
    assert onlooker.rules() == {(0.25, False, 5)}
    assert report["rules"] == ["gravity 0.25", "boost_consumption 0", "hitbox merc"]
    assert judged(tmp_path / "agent", physics=physics, env=Task())[0].rules() == {(1, True, 0)}


def nothing(state):
    return np.zeros(state.cars.team_num.shape)


def test_an_agent_of_version_1_has_the_rules_of_its_task_file_even_beside_a_hook(make, tmp_path):
    save_agent(lively(make(MOON.replace(rewards=[nothing]), 1)), tmp_path)
    settings = yaml.safe_load((file := tmp_path / "agent.yml").read_text())
    assert (settings["format_version"], bool(settings["game"].pop("rules"))) == (3, True)
    file.write_text(yaml.safe_dump(settings | {"format_version": 1}))
    assert judged(tmp_path)[0].rules() == {(0.25, False, 5)}


def test_a_card_and_a_page_name_the_game(make):
    agent = agent_of(lively(make(MOON.replace(team_size=["1v1", "2v2"], hitbox="octane"), 2)))
    assert judge(agent, 2, 2, "rust", 0).teams == "1v1, 2v2 (gravity 0.25) (boost_consumption 0)"
    assert "| teams | 1v1, 2v2 |" in design_table(agent)


def test_rules_that_belong_to_the_engine_hold_too():
    usual, strong = judged("idle")[0].speed(), Task(mutators={"boost_strength": 3})
    assert judged("idle", env=strong)[0].speed() == pytest.approx(judged("idle", env=strong.to_rlgym)[0].speed())
    assert judged("idle", env=strong)[0].speed() > 1.5 * usual
    prompt = judged("idle", env=lambda: Task().to_rlgym(drop_ins.RocketSimEngine(rlbot_delay=False)))[0].speed()
    assert prompt == pytest.approx(usual * 32 / 31, rel=0.01)
    with pytest.raises(UsageError, match=r"changes boost_strength.*--physics rust"):
        evaluate("idle", "idle", env=strong, physics="rlgym")


def test_every_team_size_is_played_and_named(make, tmp_path, capsys):
    env = make(Task(team_size={"1v1": 1, "2v2": 2, "3v0": 1}), 4)
    assert {len(state.cars) for state, _ in judged_in_training(env)[0].seen} == {2, 4}
    save_agent(lively(env), tmp_path / "agent")
    onlooker, report = judged(tmp_path / "agent", duels=8)
    assert Counter(len(state.cars) for state, _ in onlooker.seen) == {2: 3, 4: 5}
    assert Counter(car.team_num for _, car in onlooker.seen) == {0: 4, 1: 4}
    assert (report["team_size"], report["duels"]) == ("1v1, 2v2", 8)
    assert {size: part["duels"] for size, part in report["by_team_size"].items()} == {"1v1": 3, "2v2": 5}
    main(["evaluate", str(tmp_path / "agent"), "idle", "-n", "2"])
    assert "in 2v2" in capsys.readouterr().out


class Serve(StateMutator):
    """Blue's car touches the ball. A heatseeker then hits orange's wall, and seeks blue's goal."""

    def apply(self, state, shared_info):
        car = state.cars["blue-0"].physics
        car.position, car.euler_angles = np.array([2000, 2000, 17], np.float32), np.array([0, np.pi / 2, 0], np.float32)
        car.linear_velocity = np.array([0, 1500, 0], np.float32)
        state.ball.position = np.array([2000, 2200, 93.15], np.float32)


def heatseeker():
    env = Task().to_rlgym(engine := RocketSimEngine())
    engine._arena = RocketSim.Arena(RocketSim.GameMode.HEATSEEKER)
    engine._arena.set_ball_touch_callback(engine._ball_touch_callback)
    env.state_mutator = MutatorSequence(env.state_mutator, Serve())
    return env


def test_heatseeker_is_played_in_the_envs_own_engine(make, monkeypatch):
    onlooker, _ = judged_in_training(make(heatseeker, 1, n_workers=0))
    assert [state.ball.linear_velocity[0] < -100 for state, _ in onlooker.seen] == [True] * (4 + 8)  # and a champion's
    monkeypatch.setattr(duels, "DUEL_TICKS", 720)
    report = evaluate("idle", "idle", env=heatseeker, duels=3)
    assert (report["wins"], report["losses"]) == (1, 2)
    assert (report["physics"], report["rules"]) == ("env", ["RocketSimEngine in heatseeker mode"])


def test_a_heatseekers_agent_plays_in_its_runs_env_and_is_refused_without_one(tmp_path):
    run = start(tmp_path, "n_timesteps: 64, eval_freq: 0", env=f"{__name__}:heatseeker")
    assert evaluate(run, "idle", duels=1)["physics"] == "env"
    alone = shutil.copytree(next(run.glob("*.agent")), tmp_path / "alone")
    with pytest.raises(UsageError, match=r"heatseeker mode.*--env"):
        evaluate(alone, "idle")
    with pytest.raises(UsageError, match="no card"):
        judge(load_agent(alone), 2, 2, "rust", 0)


def test_only_an_engine_with_code_of_its_own_counts_as_another(make):
    class Named(RocketSimEngine):
        def __init__(self):
            super().__init__()

    class Windy(drop_ins.RocketSimEngine):
        def step(self, actions, shared_info):
            return super().step(actions, shared_info)

    for engine, name in ((Named, None), (Windy, "Windy")):
        env = make(lambda engine=engine: Task().to_rlgym(engine()), 1, n_workers=0)
        assert rules_in(env._origin).own_engine == name


def test_rules_that_are_drawn_at_random_are_all_played_and_are_no_change(make, n_workers):
    class Weather(StateMutator):
        def apply(self, state, shared_info):
            state.config.gravity = np.random.uniform(0.5, 1.5)

    def build():
        env = Task(hitbox=["plank", "merc"]).to_rlgym(drop_ins.RocketSimEngine())
        env.state_mutator = MutatorSequence(env.state_mutator, Weather())
        return env

    env = make(build, 8, n_workers=n_workers, seed=0)
    before = rules_in(env._origin)
    env.reset()
    after = rules_in(env._origin)
    assert (before != after, after.changes_since(before)) == (True, [])
    gravities, _, hitboxes = map(set, zip(*judged_in_training(env)[0].rules(), strict=True))
    assert (len(gravities) > 2, hitboxes) == (True, {2, 5})


def test_a_whole_game_keeps_its_cars_from_one_kickoff_to_the_next(monkeypatch):
    def scoring(start, shape, rng):
        fields_of(records := draw_start(start, shape, rng), 2)["position"][0, 1] = 5300
        return records

    def noting(agent, state):
        hitboxes[agent].append(tuple(car.hitbox_type for car in state.cars.values()))
        return np.zeros(8)

    monkeypatch.setattr(arenas, "draw_start", scoring)
    monkeypatch.setattr(duels, "GAME_SECONDS", 1)
    hitboxes = defaultdict(list)
    evaluate(noting, "idle", games=1, env=Task(hitbox=["octane", "dominus", "plank", "merc"]))
    assert (len(hitboxes["blue-0"][-15:]), len(set(hitboxes["blue-0"][-15:]))) == (15, 1)
