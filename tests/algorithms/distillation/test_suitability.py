import pytest
from rlgym.rocket_league.action_parsers import RepeatAction
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecEnvWrapper, VecMonitor

from rlgym_sb3 import load_agent
from rlgym_sb3.algorithms.distillation.distill import distill
from rlgym_sb3.common.errors import UsageError
from rlgym_sb3.envs.agent_capture import agent_of
from rlgym_sb3.twins.actions import ContinuousAction
from tests.algorithms.distillation.pupils import SHORT, new_model

STEERED = SHORT.replace(action="continuous", observation="default")
LOOKUP = STEERED.replace(action="lookup")


class OwnParser(ContinuousAction):
    pass


def with_own_parser():
    env = STEERED.to_rlgym()
    env.action_parser = RepeatAction(OwnParser(), 8)
    return env


@pytest.mark.parametrize(
    ("taught_in", "learns_in", "cause"),
    [
        (LOOKUP, with_own_parser, r"cannot be matched, since the student has the actions Box"),
        (with_own_parser, LOOKUP, r"cannot be matched, since the teacher has the actions Box"),
        ("Pendulum-v1", "CartPole-v1", r"action space .* Box.*, not Discrete\(2\)"),
        (STEERED, STEERED.replace(tick_skip=4), "tick skip .* 8, not 4"),
        (STEERED, STEERED.replace(tick_skip=4).to_rlgym, "tick skip .* 8, not 4"),
        (STEERED, STEERED.replace(action_delay=7), "action delay .* 1, not 7"),
        (STEERED, STEERED.replace(team_size=["1v1", "2v2"]), "teacher .* cannot play 2v2"),
        (STEERED, "Pendulum-v1", "plays Rocket League, and the student's env is not"),
        ("Pendulum-v1", STEERED, "trained on Pendulum-v1, and cannot drive a car"),
        ("Acrobot-v1", "MountainCar-v0", "observation space must be"),
    ],
)
def test_a_teacher_that_does_not_suit_the_env_is_refused(make, taught_in, learns_in, cause):
    teacher, model = (
        new_model(own if isinstance(own, str) else make(own, 2, n_workers=0)) for own in (taught_in, learns_in)
    )
    with pytest.raises(UsageError, match=cause):
        distill(agent_of(teacher), model, 100)


def test_a_wrapper_that_gives_the_student_the_teachers_actions_is_refused(make):
    class Renumbered(VecEnvWrapper):
        reset, step_wait = VecMonitor.reset, VecMonitor.step_wait

    teacher = agent_of(new_model(taught_in := make(LOOKUP, 1)))
    env = Renumbered(make(STEERED.replace(action="multi_discrete"), 1), action_space=taught_in.action_space)
    with pytest.raises(UsageError, match=r"A wrapper changes the student's actions to Discrete\(90\)"):
        distill(teacher, new_model(env), 100)


def test_other_mistakes_are_named():
    model = new_model("CartPole-v1")
    teacher, without_env = agent_of(model), new_model("CartPole-v1")
    without_env.env = None
    squashed = PPO("MlpPolicy", "Pendulum-v1", use_sde=True, policy_kwargs={"squash_output": True})
    mistakes = {
        "must be a trained agent": (load_agent("chaser"), model, 100),
        "on-policy model, such as PPO, not DQN": (teacher, new_model("CartPole-v1", DQN, buffer_size=1), 100),
        "no env": (teacher, without_env, 100),
        "squash_output": (teacher, squashed, 100),
        "student needs action masks": (teacher, new_model("CartPole-v1", MaskablePPO), 100),
        "teacher .* needs action masks": (agent_of(new_model("CartPole-v1", MaskablePPO)), model, 100),
        "1 or more, not 0": (teacher, model, 0),
    }
    for cause, arguments in mistakes.items():
        with pytest.raises(UsageError, match=cause):
            distill(*arguments)
