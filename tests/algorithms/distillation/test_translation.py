"""A teacher whose actions mean other things than the student's."""

import numpy as np
import pytest
import torch
from rlgym.rocket_league.action_parsers import LookupTableAction, RepeatAction

from rlgym_sb3.algorithms.distillation.teaching import Teaching
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.game.reflection import SIDEWAYS
from tests.agents.envs import TABLE
from tests.algorithms.distillation.pupils import SHORT, new_model, opinionated

PLAIN = SHORT.replace(observation=["compact", "previous_action"], starts={"random": 1, "air": 1})
SYMMETRIC = PLAIN.replace(observation=[{"compact": {"symmetric": True}}, "previous_action"])
ORDER = np.random.default_rng(0).permutation(len(TABLE))
MIRRORED = np.array([TABLE.tolist().index(row) for row in (TABLE * SIDEWAYS).tolist()])
N_MATCHES, N_STEPS = 8, 8


class ShuffledParser(LookupTableAction):
    def __init__(self):
        super().__init__()
        self._lookup_table = TABLE[ORDER]


def env_with_shuffled_parser():
    env = PLAIN.replace(observation="compact").to_rlgym()
    env.action_parser = RepeatAction(ShuffledParser(), 8)
    return env


def teaching_of(teacher, env):
    env.seed(0)
    return Teaching(agent_of(teacher), new_model(env), np.random.default_rng(0))


def probabilities_of(model, observations):
    with torch.no_grad():
        return model.policy.get_distribution(torch.as_tensor(observations)).distribution.probs.numpy()


@pytest.mark.parametrize(("taught_in", "learns_in"), [(PLAIN, SYMMETRIC), (SYMMETRIC, PLAIN), (SYMMETRIC, SYMMETRIC)])
def test_the_advice_is_what_the_teacher_would_do_in_its_own_env(make, taught_in, learns_in):
    """Both envs play the same controls, so the teacher must also see its previous action as it would there."""
    teacher = opinionated(new_model(own := make(taught_in, N_MATCHES, n_workers=0)))
    teaching = teaching_of(teacher, make(learns_in.replace(action={"lookup": TABLE[ORDER]}), N_MATCHES, n_workers=0))
    own.seed(0)
    observations, rng, n_reflected = own.reset(), np.random.default_rng(0), 0
    for _ in range(N_STEPS):
        is_reflected = observations[:, 0] != teaching.observations[:, 0]
        meant = np.where(is_reflected[:, None], MIRRORED[ORDER], ORDER)
        expected = np.take_along_axis(probabilities_of(teacher, observations), meant, axis=1)
        np.testing.assert_allclose(teaching.advice(None).softmax(1), expected, atol=1e-4)
        teaching.step(actions := rng.integers(len(TABLE), size=own.num_envs))
        observations = own.step(meant[np.arange(own.num_envs), actions])[0]
        n_reflected += is_reflected.sum()
    assert (n_reflected > 0) == (taught_in != learns_in)


@pytest.mark.parametrize("is_teachers", [True, False], ids=["the teacher's", "the student's"])
def test_a_parser_of_ones_own_is_matched_by_its_controls(make, is_teachers):
    stock, shuffled = (
        make(own, 2, n_workers=0) for own in (PLAIN.replace(observation="compact"), env_with_shuffled_parser)
    )
    teacher = opinionated(new_model(shuffled if is_teachers else stock))
    teaching = teaching_of(teacher, stock if is_teachers else shuffled)
    for _ in range(2):
        expected = probabilities_of(teacher, teaching.observations)[:, ORDER.argsort() if is_teachers else ORDER]
        np.testing.assert_allclose(teaching.advice(None).softmax(1), expected, atol=1e-3)
        teaching.step(np.arange(4))


def test_what_the_students_masks_rule_out_goes_to_the_nearest_action_that_they_allow(make):
    env = make(PLAIN.replace(starts="kickoff"), 1)
    teacher, boosting, driving = new_model(env), [1, 1, 0, 1, 0, 0, 1, 0], [1, 1, 0, 1, 0, 0, 0, 0]
    with torch.no_grad():
        teacher.policy.action_net.bias[TABLE.tolist().index(boosting)] = 20
    with_a_tank_and_without = np.stack([np.ones(len(TABLE), bool), TABLE[:, 6] == 0])
    probabilities, actions = teaching_of(teacher, env).advice(with_a_tank_and_without).softmax(1).max(1)
    assert TABLE[actions].tolist() == [boosting, driving]
    assert probabilities.min() > 0.999


@pytest.mark.parametrize("taught_in", ["multi_discrete", "continuous"])
def test_a_teacher_without_a_table_advises_its_best_controls(make, taught_in):
    task = PLAIN.replace(observation="compact")
    teacher = opinionated(new_model(make(task.replace(action=taught_in), 1)))
    teaching = teaching_of(teacher, env := make(task.replace(action={"continuous": 2}), N_MATCHES, n_workers=0))
    best = teacher.predict(teaching.observations, deterministic=True)[0]
    axes = best[:, :5] - (taught_in == "multi_discrete")
    means = teaching.advice(None)[:, :8].numpy()
    np.testing.assert_allclose(2 * means[:, :5], axes, atol=1e-5)
    np.testing.assert_array_equal(means[:, 5:] > 0, best[:, 5:] > 0)
    teaching.step(means.astype(env.action_space.dtype))
