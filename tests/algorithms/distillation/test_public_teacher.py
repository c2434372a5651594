"""A public bot's advice, in each kind of student's own actions. The bots have made-up weights."""

import numpy as np
import pytest
from gymnasium import spaces
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction
from stable_baselines3.common.env_util import make_vec_env

from rlgym_sb3 import load_agent
from rlgym_sb3.agents.policy.distributions import distribution_over
from rlgym_sb3.algorithms.distillation.action_matching import ActionMatcher
from rlgym_sb3.algorithms.distillation.checks import game_of
from rlgym_sb3.algorithms.distillation.public_teacher import PublicTeacher
from rlgym_sb3.algorithms.distillation.teacher import observer_for
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.game.records import fields_of
from tests.agents.public_bots.made_up_pack import made_up_pack
from tests.algorithms.distillation.pupils import SHORT, new_model, reports_of

TABLE = LookupTableAction.make_lookup_table()
LONG = SHORT.replace(ends=[{"timeout": 10}])


@pytest.fixture(scope="module", autouse=True)
def pack(tmp_path_factory):
    with made_up_pack(tmp_path_factory.mktemp("pack")):
        yield


class BackwardsParser(LookupTableAction):
    def parse_actions(self, actions, state, shared_info):
        return super().parse_actions({agent: 89 - action for agent, action in actions.items()}, state, shared_info)


class OneSidedParser(LookupTableAction):
    def parse_actions(self, actions, state, shared_info):
        parsed = super().parse_actions(actions, state, shared_info)
        return {agent: controls * state.cars[agent].is_blue for agent, controls in parsed.items()}


def with_parser(parser):
    def make_env():
        env = LONG.to_rlgym()
        env.action_parser = RepeatAction(parser(), 8)
        return env

    return make_env


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("nexto", LONG.replace(action_delay=7, team_size="2v1")),
        ("nexto", LONG.replace(observation={"compact": {"symmetric": True}})),
        ("nexto", with_parser(BackwardsParser)),
        ("necto", LONG.replace(action={"multi_discrete": 5})),
        ("necto", LONG.replace(action="continuous")),
    ],
)
def test_a_student_that_follows_the_advice_drives_as_the_bot_would(make, name, source):
    # So cold that the likeliest choice in each part is that of the likeliest action.
    env, bot, rng = make(source, 3, n_workers=0, seed=0), load_agent(f"{name}@1e-4"), np.random.default_rng(0)
    teacher, cars, shape = PublicTeacher(bot, game_of(env)), env._origin.cars, env._origin.shape
    observer, driver = observer_for(teacher, env, rng), load_agent(name).driver(shape, 3, rng)
    observer.reset()
    for _ in range(8):
        plans = driver.decide(np.arange(3), cars.records([0, 1, 2]), np.ones((3, sum(shape)), bool))
        actions = distribution_over(env.action_space).mode(teacher.advise(observer.seen, np.zeros(env.num_envs, bool)))
        observer.step(actions.numpy()[:, 0] if isinstance(env.action_space, spaces.Discrete) else actions.numpy())
        played = fields_of(cars.records([0, 1, 2]), sum(shape))["cars"]["controls"]
        np.testing.assert_allclose(played.reshape(-1, 8), plans[:, -1])


def test_the_nearest_action_is_the_one_that_does_the_same_to_the_car(make):
    matcher = ActionMatcher(game_of(make(SHORT, 1)))
    turning, flipping = np.array([[[1, 1, 1, 1, 0, 0, 0, 0]], [[-1, 1, -1, 1, 0, 1, 0, 0]]])
    assert TABLE[matcher.nearest(turning, is_on_ground=True)][0, [0, 1, 6, 7]].tolist() == [1, 1, 0, 0]
    assert TABLE[matcher.nearest(turning, is_on_ground=False)][0, 2:7].tolist() == [1, 1, 0, 0, 0]
    assert TABLE[matcher.nearest(flipping, is_on_ground=False)][0, 2:7].tolist() == [-1, 0, 1, 1, 0]
    for is_on_ground in (False, True):
        assert matcher.nearest(TABLE, is_on_ground).tolist() == list(range(90))


@pytest.mark.parametrize("name", ["element", "nexto"])
def test_the_student_learns_and_is_told_of_the_licence_once(make, name):
    model = new_model(make(SHORT, 16, seed=0, opponents={"chaser": 0.25}))
    with pytest.warns(UserWarning, match="MIT" if name == "element" else "CC BY-NC-SA 4.0.*commercially") as warned:
        first, *_, last = reports_of(load_agent(name), model, 8000)
    assert len(warned) == 1
    assert last.loss < 0.9 * first.loss


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
def test_an_unsuitable_student_is_refused(make):
    envs = {
        "tick skip must be that of the teacher element": make(SHORT.replace(tick_skip=4), 1),
        "element needs an opponent": make(SHORT.replace(team_size="1v0"), 1),
        "different controls for different cars": make(with_parser(OneSidedParser), 1, n_workers=0),
        "plays Rocket League": make_vec_env("CartPole-v1"),
    }
    for reason, env in envs.items():
        with pytest.raises(UsageError, match=reason):
            reports_of(load_agent("element"), new_model(env), 10)
